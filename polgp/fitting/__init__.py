"""From a formula, data and options to a posterior. The one place where units are converted."""

from polgp.fitting.arguments import read_options
from polgp.fitting.fitted import Doubt, Fitted
from polgp.fitting.options import Options
from polgp.fitting.pipeline import fit_formula, with_proper_prior

__all__ = ["Doubt", "Fitted", "Options", "fit_formula", "read_options", "with_proper_prior"]

"""From a formula, data and options to a posterior. `pipeline.py` lists the steps."""

from polgp.fitting.call_arguments import read_options
from polgp.fitting.fitted import Fitted
from polgp.fitting.model.build import build_model
from polgp.fitting.options import Options
from polgp.fitting.pipeline import fit_formula, fit_model, fit_under_prior, with_proper_prior
from polgp.fitting.rows.frame import read_frame_as_written, read_frame_like

__all__ = [
    "Fitted",
    "Options",
    "build_model",
    "fit_formula",
    "fit_model",
    "fit_under_prior",
    "read_frame_as_written",
    "read_frame_like",
    "read_options",
    "with_proper_prior",
]

"""How well a fit predicts rows that it has not seen."""

from polgp.validation.comparison import compare
from polgp.validation.crossval import cross_validate
from polgp.validation.diagnostics import plot_diagnostics
from polgp.validation.loo import leave_one_out
from polgp.validation.result import CrossValidation

__all__ = ["CrossValidation", "compare", "cross_validate", "leave_one_out", "plot_diagnostics"]

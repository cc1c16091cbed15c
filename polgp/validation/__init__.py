"""How well a fit predicts rows that it has not seen."""

from polgp.validation.kfold.crossval import cross_validate
from polgp.validation.loo.by_row import leave_one_out
from polgp.validation.ranking import compare
from polgp.validation.residual_plots import plot_diagnostics
from polgp.validation.score_table import CrossValidation

__all__ = ["CrossValidation", "compare", "cross_validate", "leave_one_out", "plot_diagnostics"]

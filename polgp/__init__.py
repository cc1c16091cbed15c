"""Gaussian process regression for social scientists: from a formula to average marginal effects."""

from importlib.metadata import version

from polgp import datasets
from polgp.api import gp, load
from polgp.comparison.pooling import pool
from polgp.comparison.table import table
from polgp.effects.effects import Effects
from polgp.effects.predictions import Prediction
from polgp.errors import (
    ApproximationWarning,
    ConvergenceWarning,
    DataError,
    ExtrapolationWarning,
    FileError,
    FormulaError,
    OptionError,
    PolgpError,
    PolgpWarning,
    SizeError,
)
from polgp.irt.api import irt
from polgp.irt.results import IRTResults
from polgp.report import Report
from polgp.results import GPResults
from polgp.validation import CrossValidation, compare

__version__ = version("polgp")

__all__ = [
    "ApproximationWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "Effects",
    "ExtrapolationWarning",
    "FileError",
    "FormulaError",
    "GPResults",
    "IRTResults",
    "OptionError",
    "PolgpError",
    "PolgpWarning",
    "Prediction",
    "Report",
    "SizeError",
    "compare",
    "datasets",
    "gp",
    "irt",
    "load",
    "pool",
    "table",
]

"""K as something to solve with: exact, low rank, spectral, or block diagonal."""

from polgp.covariance.basis import Move, Rows, Trend
from polgp.covariance.blocks import Exact
from polgp.covariance.inducing import InducingRows
from polgp.covariance.linalg import NotPositiveDefinite
from polgp.covariance.prior import Layout, Prior, Representation
from polgp.covariance.solver import BlockSolver, FeatureSolver, Solution, factor
from polgp.covariance.spectral import Harmonics, Sines

__all__ = [
    "BlockSolver",
    "Exact",
    "FeatureSolver",
    "Harmonics",
    "InducingRows",
    "Layout",
    "Move",
    "NotPositiveDefinite",
    "Prior",
    "Representation",
    "Rows",
    "Sines",
    "Solution",
    "Trend",
    "factor",
]

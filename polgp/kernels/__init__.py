"""Covariance functions: values, input derivatives and hyperparameter gradients."""

from polgp.kernels.geometry import Circle, Sphere
from polgp.kernels.kernel import Kernel
from polgp.kernels.pairs import PairwiseProducts
from polgp.kernels.points import Points
from polgp.kernels.profiles import PROFILES
from polgp.kernels.stationary import Stationary

__all__ = ["PROFILES", "Circle", "Kernel", "PairwiseProducts", "Points", "Sphere", "Stationary"]

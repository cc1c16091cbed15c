"""The additive parts of a latent function, and the ways to turn them into features."""

from polgp.terms.anova import Anova
from polgp.terms.axes import Axis, Curves, Levels, Waves
from polgp.terms.grouped import Covariate, Grouped
from polgp.terms.products import ProductBasis, Products
from polgp.terms.steps import Step

__all__ = [
    "Anova",
    "Axis",
    "Covariate",
    "Curves",
    "Grouped",
    "Levels",
    "ProductBasis",
    "Products",
    "Step",
    "Waves",
]

"""Terms whose basis no hyperparameter moves: the ANOVA kernel."""

from polgp.terms.anova import Anova
from polgp.terms.axes import Axis, Curves, Levels, Waves
from polgp.terms.products import ProductBasis, Products

__all__ = ["Anova", "Axis", "Curves", "Levels", "ProductBasis", "Products", "Waves"]

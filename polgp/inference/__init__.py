"""From a `Model` to its `Posterior`."""

from polgp.inference.conditional import Conditional, Sites, WeightSites
from polgp.inference.model import Model, distinct_rows
from polgp.inference.posterior import Mixture, Posterior, State
from polgp.inference.projection import Moved, Projection

__all__ = [
    "Conditional",
    "Mixture",
    "Model",
    "Moved",
    "Posterior",
    "Projection",
    "Sites",
    "State",
    "WeightSites",
    "distinct_rows",
]

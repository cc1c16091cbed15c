"""From a `Model` to its `Posterior`."""

from polgp.inference.conditional import Conditional, Projection, Sites, WeightSites
from polgp.inference.model import Model, distinct_rows
from polgp.inference.posterior import Mixture, Posterior, State

__all__ = [
    "Conditional",
    "Mixture",
    "Model",
    "Posterior",
    "Projection",
    "Sites",
    "State",
    "WeightSites",
    "distinct_rows",
]

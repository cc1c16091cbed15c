"""One of several latent functions while its hyperparameters are learned."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from polgp.arrays import Array
from polgp.families.base import LatentScale, Likelihood, Outcomes


@dataclass(frozen=True, eq=False)
class Working(Likelihood):
    """The likelihood's quadratic expansion in this function, with the others held still.

    `Outcomes.further` holds its location and variance. The outcome itself only tells copies apart.
    """

    scale: LatentScale = field(kw_only=True)

    outcome = "count"
    gaussian = True

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        return self.scale

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        # Less its constant, which is huge where a row says little.
        score, precision, _ = self.derivatives(outcomes, np.zeros(1))
        return f * (score - 0.5 * precision * f)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        assert outcomes.further is not None
        location, variance = outcomes.further[0]
        return (location - f) / variance, 1 / variance, np.zeros_like(f)

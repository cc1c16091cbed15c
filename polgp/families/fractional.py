"""Shares from 0 to 1, both included (Papke and Wooldridge 1996)."""

import numpy as np

from polgp.arrays import Array
from polgp.families.base import Likelihood, Outcomes
from polgp.families.links import Sigmoid


class Fractional(Likelihood):
    """E(y) = F(f), with a variance proportional to F(f)(1 − F(f)) and no distribution."""

    name = "fractional"
    outcome = "share"
    links = ("logit", "probit")
    link: Sigmoid

    def is_quasi(self, outcomes: Outcomes) -> bool:
        return True

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return True

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return outcomes.y * self.link.log_cdf(f) + (1 - outcomes.y) * self.link.log_cdf(-f)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        return self.link.binomial_derivatives(outcomes.y, 1 - outcomes.y, f)

    def log_score(self, outcomes: Outcomes, expected: Array) -> Array:
        inside = np.clip(expected, 1e-300, 1 - 1e-16)
        return self.log_density(outcomes, self.link.quantile(inside))

"""Ordered categories."""

import numpy as np

from polgp.arrays import Array
from polgp.families.base import Likelihood, Nuisance, Outcomes
from polgp.families.links import Sigmoid, log_derivatives

_FAR = 1e3  # stands for the infinite outer cutpoints


def interval_log_probability(link: Sigmoid, low: Array, high: Array) -> Array:
    flip = low + high > 0  # by symmetry work in the left tail, where F keeps its digits
    larger = link.log_cdf(np.where(flip, -low, high))
    smaller = link.log_cdf(np.where(flip, -high, low))
    return larger + np.log(-np.expm1(smaller - larger))


class Ordinal(Likelihood):
    """P(y ≤ k) = F(cutpoint[k] − f). The response is each category's probability.

    Where the trend has an intercept, the first cutpoint is held at zero.
    """

    name = "ordinal"
    outcome = "ordinal"
    links = ("logit", "probit")
    link: Sigmoid

    @property
    def n_responses(self) -> int:
        return self.categories

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        counts = np.bincount(outcomes.y.astype(int), minlength=self.categories) + 0.5
        shares = counts / counts.sum()
        cuts = self.link.quantile(np.cumsum(shares)[:-1])
        start, reach = (0.0, 0.0) if intercept else (float(cuts[0]), 50.0)
        first = Nuisance("cutpoint[1]", start, 10.0, -reach, reach, "identity", 0.1, True)
        return [first] + [
            Nuisance(f"cutpoint[{k + 2}]", gap, 1.5, 1e-4, 100.0, "gap", shares[k + 1], True)
            for k, gap in enumerate(np.diff(cuts))
        ]

    def _interval(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        """The ends of y's interval relative to f, and the log of its probability."""
        cuts, y = np.array([-_FAR, *self.values, _FAR]), outcomes.y.astype(int)
        low, high = cuts[y] - f, cuts[y + 1] - f
        return low, high, interval_log_probability(self.link, low, high)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return self._interval(outcomes, f)[2]

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        low, high, log_p = self._interval(outcomes, f)
        a, b = np.exp(self.link.log_pdf(low) - log_p), np.exp(self.link.log_pdf(high) - log_p)
        (a2, a3), (b2, b3) = self.link.pdf_ratios(low), self.link.pdf_ratios(high)
        first, second, third = log_derivatives(a - b, b * b2 - a * a2, a * a3 - b * b3)
        return first, -second, -third

    def expected(self, mean: Array, variance: Array) -> Array:
        exceeds = np.zeros((4, self.categories + 1, len(mean)))
        exceeds[0, 0] = 1.0
        for k, cut in enumerate(self.values):
            exceeds[:, k + 1] = self.link.expected(mean - cut, variance)
        return -np.diff(exceeds, axis=1)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        cuts = np.array([*self.values, _FAR])
        return self.link.expected(cuts[outcomes.y.astype(int)] - mean, variance)[0]

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        return np.full_like(mean, -1.0), np.full_like(mean, self.categories - 1)

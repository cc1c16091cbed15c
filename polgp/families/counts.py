"""Counts of events."""

import numpy as np
from scipy.special import (
    betainc,
    betaincinv,
    expit,
    gammaincc,
    gammaincinv,
    gammaln,
    logit,
    logsumexp,
    ndtri,
)

from polgp.arrays import Array
from polgp.families.base import LatentScale, Likelihood, Nuisance, Outcomes
from polgp.families.quadrature import chance_below


def _stirling_error(x: Array | float) -> Array:
    """log Γ(x) less Stirling's approximation to it."""
    direct = gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    return np.where(x < 100, direct, (1 / 12 - (1 / 360 - 1 / 1260 / x**2) / x**2) / x)


def _log_beta(a: float, b: Array) -> Array:
    """scipy's `betaln` subtracts log-gammas, whose rounding swamps a gradient at huge counts."""
    stirling = -(a - 0.5) * np.log1p(b / a) - (b - 0.5) * np.log1p(a / b)
    errors = _stirling_error(a) + _stirling_error(b) - _stirling_error(a + b)
    return stirling + 0.5 * np.log(2 * np.pi / (a + b)) + errors


class Poisson(Likelihood):
    """y ~ Poisson(exp f). Of amounts that are not whole, it says only that the mean is exp f."""

    name = "poisson"
    outcome = "count"
    reads = "amount"
    links = ("log",)

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return True

    def is_quasi(self, outcomes: Outcomes) -> bool:
        return bool(np.any(outcomes.y % 1))

    def log_score(self, outcomes: Outcomes, expected: Array) -> Array:
        return self.log_density(outcomes, np.log(np.maximum(expected, 1e-300)))

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        total = outcomes.y.sum() + (0 if self.is_quasi(outcomes) else 0.5)  # amounts have units
        return LatentScale(float(np.log(total) - logsumexp(offset)), 1.0)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return outcomes.y * f - self.link.inverse(f) - gammaln(outcomes.y + 1)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        rate = self.link.inverse(f)
        return outcomes.y - rate, rate, rate

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        # At most y events happen if the next, a gamma variable, comes after time exp f.
        return chance_below(
            mean,
            variance,
            lambda f: gammaincc(outcomes.y + 1, self.link.inverse(f)),
            lambda share: np.log(gammaincinv(outcomes.y + 1, share)),
        )

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        tail = (1 - probability) / 2
        high_rate = np.exp(np.minimum(mean - ndtri(tail) * np.sqrt(variance), 30.0))
        return np.full_like(mean, -1.0), np.ceil(high_rate / tail)  # Markov's inequality


class NegativeBinomial(Poisson):
    """Mean μ = exp f and variance μ + αμ², with α the `dispersion`."""

    name = "negbinomial"
    reads = ""

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return False

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        return [Nuisance("dispersion", 0.3, 2.5, 1e-6, 1e3, information=0.2)]

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        y, size = outcomes.y, 1 / self.values[0]
        odds = f - np.log(size)
        ways = -_log_beta(size, y + 1) - np.log(y + size)
        return ways - y * np.logaddexp(0, -odds) - size * np.logaddexp(0, odds)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        y, size = outcomes.y, 1 / self.values[0]
        p, q = expit(f - np.log(size)), expit(np.log(size) - f)
        precision = (y + size) * p * q
        return y * q - size * p, precision, precision * (q - p)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        return negative_binomial_cdf(outcomes.y, 1 / self.values[0], mean, variance)


def negative_binomial_cdf(y: Array, size: Array | float, mean: Array, variance: Array) -> Array:
    """P(Y ≤ y) when the log of its mean is N(mean, variance)."""
    return chance_below(
        mean - np.log(size),
        variance,
        lambda odds: betainc(size, y + 1, expit(-odds)),
        lambda share: -logit(betaincinv(size, y + 1, 1 - share)),
    )

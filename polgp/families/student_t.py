"""Heavy-tailed errors."""

import numpy as np
from scipy.special import betaln, logsumexp, ndtr, ndtri, stdtrit

from polgp.arrays import Array
from polgp.families.base import LatentScale, Nuisance, Outcomes
from polgp.families.gaussian import Continuous
from polgp.families.quadrature import log_normal_density


class StudentT(Continuous):
    """y = f + σ_y t, with `df` degrees of freedom.

    An outlier's curvature is negative, so sites take the Fisher information instead
    (the Laplace–Fisher approximation of Hartmann and Vanhatalo 2019).
    """

    name = "student_t"
    log_concave = False

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        df = Nuisance("df", 5.0, 1.0, 1.0, 300.0, information=0.05)
        return [self.noise_parameter(outcomes, noise), df]

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        # Outliers should not set the size of the priors.
        y = outcomes.y - offset
        low, high = np.quantile(y, [0.25, 0.75])
        reach = 2 * (high - low) or np.inf
        return super().latent_scale(Outcomes(np.clip(y, low - reach, high + reach)), 0 * y)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        sigma, df = self.values
        constant = -betaln(df / 2, 0.5) - np.log(sigma * np.sqrt(df))
        return constant - (df + 1) / 2 * np.log1p(((outcomes.y - f) / sigma) ** 2 / df)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        sigma, df = self.values
        residual = outcomes.y - f
        score = (df + 1) * residual / (df * sigma**2 + residual**2)
        return score, np.full_like(f, (df + 1) / (df + 3) / sigma**2), np.zeros_like(f)

    def cautious_precision(self, outcomes: Outcomes, f: Array) -> Array:
        sigma, df = self.values
        return (df + 1) / (df * sigma**2 + (outcomes.y - f) ** 2)  # the EM algorithm's weights

    def _total_variances(self, variance: Array) -> tuple[Array, Array]:
        """A t is a normal whose precision is gamma: nodes over that precision, and log weights."""
        sigma, df = self.values
        t = np.arange(-16.0, 8.0, 0.2)
        log_precision = np.sqrt(2 / df) * 8 * np.sinh(t / 8)
        log_weights = df / 2 * (log_precision - np.exp(log_precision)) + np.log(np.cosh(t / 8))
        totals = variance + sigma**2 * np.exp(-log_precision)[:, None]
        return totals, (log_weights - logsumexp(log_weights))[:, None]

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        totals, log_weights = self._total_variances(variance)
        mixed = logsumexp(log_normal_density(outcomes.y, mean, totals) + log_weights, axis=0)
        # Past the nodes' reach, the uncertainty of f is nothing beside the residual.
        far = (outcomes.y - mean) ** 2 > 1e4 * (variance + self.values[0] ** 2 * 1e-2)
        return np.where(far, self.log_density(outcomes, mean), mixed)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        totals, log_weights = self._total_variances(variance)
        return (np.exp(log_weights) * ndtr((outcomes.y - mean) / np.sqrt(totals))).sum(axis=0)

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        sigma, df = self.values
        tail = min(probability, 1 - probability) / 2
        reach = -sigma * stdtrit(df, tail) - np.sqrt(variance) * ndtri(tail)
        return mean - reach, mean + reach

"""Normal errors, of one size or of a size that a second GP models."""

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from polgp.arrays import Array
from polgp.families.base import Family, LatentScale, Nuisance, Outcomes
from polgp.families.quadrature import log_normal_density, normal_nodes


class Continuous(Family):
    """Shared by the families whose f is in the outcome's own units."""

    outcome = "continuous"
    links = ("identity",)

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        y = outcomes.y - offset
        spread = float(y.std()) or 1.0
        return LatentScale(float(y.mean()), spread, 100 * spread, 100 * spread)

    @staticmethod
    def noise_parameter(outcomes: Outcomes, noise: float) -> Nuisance:
        return Nuisance("sigma_y", 0.9 * noise, 2.0, 1e-4 * noise, 1e3 * noise, information=2.0)


class Gaussian(Continuous):
    """y ~ N(f, σ_y²)."""

    name = "gaussian"
    gaussian = True

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        typical = 1.0 if outcomes.precision is None else np.mean(1 / outcomes.precision)
        return [self.noise_parameter(outcomes, noise / np.sqrt(typical))]

    def noise_variance(self, outcomes: Outcomes) -> Array:
        precision = np.ones_like(outcomes.y) if outcomes.precision is None else outcomes.precision
        return self.values[0] ** 2 / precision

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return log_normal_density(outcomes.y, f, self.noise_variance(outcomes))

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        precision = 1 / self.noise_variance(outcomes)
        return (outcomes.y - f) * precision, precision, np.zeros_like(f)

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        return log_normal_density(outcomes.y, mean, variance + self.noise_variance(outcomes))

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        return ndtr((outcomes.y - mean) / np.sqrt(variance + self.noise_variance(outcomes)))

    def predictive_quantile(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> Array:
        return mean + ndtri(probability) * np.sqrt(variance + self.noise_variance(outcomes))


class UnequalGaussian(Gaussian):
    """y ~ N(f, σ²) with log σ given for each row; predictions integrate over its uncertainty."""

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        return []

    def noise_variance(self, outcomes: Outcomes) -> Array:
        return np.exp(2 * np.asarray(outcomes.log_sigma))

    def _total_variances(self, outcomes: Outcomes, variance: Array) -> tuple[Array, Array]:
        nodes, weights = normal_nodes(
            2 * np.asarray(outcomes.log_sigma), 4 * np.asarray(outcomes.log_sigma_variance)
        )
        return variance + np.exp(np.clip(nodes, -300, 300)), weights

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        totals, weights = self._total_variances(outcomes, variance)
        return logsumexp(log_normal_density(outcomes.y, mean, totals), b=weights[:, None], axis=0)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        totals, weights = self._total_variances(outcomes, variance)
        return weights @ ndtr((outcomes.y - mean) / np.sqrt(totals))

    predictive_quantile = Family.predictive_quantile

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        z = abs(ndtri(min(probability, 1 - probability) / 2)) + 1
        high_noise = np.exp(2 * z * np.sqrt(np.asarray(outcomes.log_sigma_variance)))
        reach = z * np.sqrt(variance + self.noise_variance(outcomes) * high_noise)
        return mean - reach, mean + reach


class LogScale(Family):
    """The likelihood of f = log σ given y, a squared residual: what a noise model is fitted to."""

    name = "log scale"
    outcome = "continuous"
    links = ("log",)

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        return LatentScale(0.5 * float(np.log(outcomes.y.mean())), 1.0)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return -f - 0.5 * (outcomes.y * self.link.inverse(-2 * f) + np.log(2 * np.pi))

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        ratio = outcomes.y * self.link.inverse(-2 * f)
        return ratio - 1, 2 * ratio, -4 * ratio

"""Errors about f in the outcome's units: of one size, or of a size that a second GP models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from polgp.arrays import Array
from polgp.families.base import LatentScale, Likelihood, Marginal, Nuisance, Outcomes, View
from polgp.families.links import LINKS
from polgp.families.quadrature import log_normal_density, normal_nodes

_MOST_LEVERAGE = 0.99  # so that every row says a little about its noise
_LEAST_NOISE = 1e-6  # standard deviations of y; with much less, the prior cannot be factored


class Continuous(Likelihood):
    """y = f + σ e, where e is a scale mixture of normals. With "noise", log σ is latent too."""

    outcome = "continuous"
    links = ("identity",)
    may_model = ("noise",)

    @property
    def tail(self) -> float:
        """One over the degrees of freedom of e."""
        return 0.0

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        y = outcomes.y - offset
        spread = float(y.std()) or 1.0
        return LatentScale(float(y.mean()), spread, 100 * spread, 100 * spread)

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        noise /= 1.0 if outcomes.precision is None else np.sqrt(np.mean(1 / outcomes.precision))
        sigma = Nuisance("sigma_y", 0.9 * noise, 2.0, 1e-4 * noise, 1e3 * noise, information=2.0)
        return [] if self.further else [sigma]

    def noise_variance(self, outcomes: Outcomes) -> Array:
        """σ², at the mean of log σ."""
        if outcomes.further is not None:
            return np.exp(2 * outcomes.further[0, 0])
        precision = np.ones_like(outcomes.y) if outcomes.precision is None else outcomes.precision
        return self.values[0] ** 2 / precision

    def view(self, index: int, outcomes: Outcomes, marginals: Sequence[Marginal]) -> View:
        """With f integrated out, a squared residual has expectation σ²(1 − leverage), and is
        worth 1 − leverage of a row."""
        if not index:
            return super().view(index, outcomes, marginals)
        free = 1 - np.minimum(marginals[0].leverage, _MOST_LEVERAGE)
        squares = (outcomes.y - marginals[0].mean) ** 2
        typical = np.minimum(squares, np.quantile(squares, 0.99)).mean()
        # An exact zero pulls log σ to −∞, and so, turn by turn, does an f that interpolates.
        squares += max(1e-6 * typical, _LEAST_NOISE**2 * outcomes.y.var()) * free + 1e-300
        residuals = Outcomes(squares, precision=1 / free, frequency=outcomes.frequency)
        return View(Spread(LINKS["log"], tail=self.tail), residuals, free)

    def mixing(self) -> tuple[Array, Array]:
        """Nodes over the log variance of e, and their weights."""
        return np.zeros(1), np.ones(1)

    def error_variances(self, outcomes: Outcomes) -> tuple[Array, Array]:
        """y − f as a mixture of normals: their variances (nodes, rows), and weights (nodes,)."""
        logs, weights = self.mixing()
        doubt = np.zeros(1) if outcomes.further is None else 4 * outcomes.further[0, 1]
        shifts, shares = normal_nodes(0 * doubt, doubt)
        logs = np.clip(logs[:, None, None] + shifts, -300, 300).reshape(-1, len(doubt))
        return self.noise_variance(outcomes) * np.exp(logs), np.outer(weights, shares).ravel()

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        errors, weights = self.error_variances(outcomes)
        densities = log_normal_density(outcomes.y, mean, variance + errors)
        return logsumexp(densities + np.log(weights)[:, None], axis=0)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        errors, weights = self.error_variances(outcomes)
        return weights @ ndtr((outcomes.y - mean) / np.sqrt(variance + errors))

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        (errors, weights), tail = self.error_variances(outcomes), min(probability, 1 - probability)
        # The widest normals, with half the tail's weight between them, are left out.
        order = np.argsort(errors[:, 0])
        widest = errors[order[np.searchsorted(np.cumsum(weights[order]), 1 - tail / 2)]]
        reach = -ndtri(tail / 2) * np.sqrt(variance + widest)
        return mean - reach, mean + reach


class Gaussian(Continuous):
    """y ~ N(f, σ²)."""

    name = "gaussian"
    gaussian = True

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        return log_normal_density(outcomes.y, f, self.noise_variance(outcomes))

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        precision = 1 / self.noise_variance(outcomes)
        return (outcomes.y - f) * precision, precision, np.zeros_like(f)


@dataclass(frozen=True, eq=False)
class Spread(Likelihood):
    """A continuous family as log σ sees it: f is log σ, and y a squared residual, whose
    misfit is multiplied by `Outcomes.precision`."""

    tail: float = 0.0  # see `Continuous`

    outcome = "continuous"
    links = ("log",)

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        squares = outcomes.y * _stretch(outcomes)
        typical = 2 * np.median(squares) if self.tail else squares.mean()
        return LatentScale(0.5 * float(np.log(typical)), 1.0)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        squares, k = outcomes.y * self.link.inverse(-2 * f), self.tail
        misfit = (1 + k) * np.log1p(k * squares) / k if k else squares
        return -f - 0.5 * (_stretch(outcomes) * misfit + np.log(2 * np.pi))

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        squares = outcomes.y * self.link.inverse(-2 * f)
        damping = 1 / (1 + self.tail * squares)
        pull = _stretch(outcomes) * (1 + self.tail) * squares * damping
        return pull - 1, 2 * pull * damping, -4 * pull * damping * (2 * damping - 1)


def _stretch(outcomes: Outcomes) -> Array | float:
    return 1.0 if outcomes.precision is None else outcomes.precision

"""The model of the items' curves: their basis, the prior, and one state of all that is sampled.

    θᵢ ~ N(0, 1),    fⱼ(θ) = aⱼ + bⱼ θ + τⱼ gⱼ(θ),    τⱼ = GREATEST_AMPLITUDE · σ(ηⱼ)

gⱼ is a GP of unit variance. The *bendiness* ηⱼ varies about a mean that all items share and that is
learned, so that a monotone chamber has all but straight curves. Without bends it is idle.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from polgp.arrays import Array
from polgp.irt.likelihood import Likelihood
from polgp.kernels import PROFILES

TREND = 2  # the leading functions, 1 and θ; the others are bends
_LENGTHSCALE = 2.0  # in standard deviations of θ: a shorter one bends more, and needs more bends
_REACH, _KNOTS = 6.0, 481  # 0.025 apart, and beyond all but 2 in 10⁹ of the prior
_VARIANCE_KEPT, _MOST_BENDS = 0.998, 10  # each bend is one more weight to sample for every item

GREATEST_AMPLITUDE = 4.0  # in log odds: ±4 runs from a chance of 0.02 to one of 0.98
BENDINESS_SD = 0.5  # between items; with more, chains stick on someone alone at an end
SHARED_MEAN, SHARED_SD = -3.5, 2.0  # of the mean bendiness: τ about 0.1, all but straight
TREND_SHAPE, TREND_SCALE = 2.0, 4.0  # inverse gamma, for the variances of aⱼ and of bⱼ


@dataclass(frozen=True, eq=False)
class Basis:
    """The m functions of θ that every item's curve is a weighted sum of: 1, θ and the bends.

    Bends are linear between evenly spaced knots, and constant beyond them.
    """

    knots: Array  # (knots,)
    bends: Array  # (knots, m - TREND)

    @classmethod
    def of_kernel(cls, kernel: str) -> Basis:
        """The leading eigenfunctions, under θ ~ N(0, 1), of the GP less its best straight line.

        With standard normal weights, their sum has a variance of 1 on average over θ.
        """
        knots = np.linspace(-_REACH, _REACH, _KNOTS)
        if kernel == "none":
            return cls(knots, np.empty((_KNOTS, 0)))
        mass = np.exp(-(knots**2) / 2)
        mass /= mass.sum()
        line = np.column_stack([np.ones(_KNOTS), knots])
        residual = np.eye(_KNOTS) - line @ np.linalg.solve(line.T * mass @ line, line.T * mass)
        correlation = PROFILES[kernel]((np.subtract.outer(knots, knots) / _LENGTHSCALE) ** 2, 0)[0]
        weighted = residual @ correlation @ residual.T * np.sqrt(mass)
        values, vectors = np.linalg.eigh(np.sqrt(mass)[:, None] * weighted)
        values, vectors = values[::-1], vectors[:, ::-1]
        enough = int(np.searchsorted(values.cumsum(), _VARIANCE_KEPT * values.sum())) + 1
        kept = slice(min(enough, _MOST_BENDS))
        bends = weighted @ vectors[:, kept] / np.sqrt(values[kept] * values[kept].sum())
        return cls(knots, bends * np.sign(bends[-1]))  # LAPACK's signs are arbitrary

    @property
    def size(self) -> int:
        return TREND + self.bends.shape[1]

    @property
    def parities(self) -> Array:
        """(m,): 1 for an even function and −1 for an odd one, as each of them is."""
        return np.r_[1, -1, np.sign((self.bends * self.bends[::-1]).sum(axis=0))]

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """Each straight piece's value at θ = 0 and its slope, with a piece beyond either end."""
        values = np.column_stack([np.ones(len(self.knots)), self.knots, self.bends])
        beyond = np.eye(1, self.size, 1)
        slopes = np.vstack([beyond, np.diff(values, axis=0) / np.diff(self.knots)[:, None], beyond])
        left = np.r_[0, : len(self.knots)]
        return values[left] - slopes * self.knots[left, None], slopes

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """The functions and their derivatives, each (*theta.shape, m)."""
        steps = (theta - self.knots[0]) / (self.knots[1] - self.knots[0])
        piece = (steps + 1).astype(np.intp)
        origins, slopes = (table.take(piece, axis=0, mode="clip") for table in self._pieces)
        return origins + slopes * theta[..., None], slopes

    def __call__(self, theta: Array) -> Array:
        return self.with_slopes(theta)[0]


class State(NamedTuple):
    """One value of every parameter, for n people, J items and m basis functions."""

    theta: Array  # (n,)
    weights: Array  # (J, m)
    log_gaps: Array  # (gaps,), standard normal in the prior
    bendiness: Array  # (J,)
    mean_bendiness: float
    trend_variances: Array  # (TREND,)

    @property
    def amplitudes(self) -> Array:
        return GREATEST_AMPLITUDE * expit(self.bendiness)

    @property
    def precisions(self) -> Array:
        """(J, m): of the weights, in the prior."""
        precisions = np.empty_like(self.weights)
        precisions[:, :TREND] = 1 / self.trend_variances
        precisions[:, TREND:] = self.amplitudes[:, None] ** -2
        return precisions

    @property
    def log_priors(self) -> Array:
        """(J,): of each item's weights."""
        precisions = self.precisions
        return (np.log(precisions) - precisions * self.weights**2).sum(axis=1) / 2


@dataclass(frozen=True, eq=False)
class Model:
    """The posterior density of a `State`, given one table of answers."""

    likelihood: Likelihood
    basis: Basis

    @property
    def bends(self) -> bool:
        return self.basis.size > TREND

    def log_likelihoods(self, state: State) -> Array:
        """(J,): of each item's answers."""
        return self.likelihood.by_item(self.basis(state.theta), state.weights, state.log_gaps)

    def log_density(self, state: State) -> float:
        """The log posterior, with the trend's variances measured in logarithms."""
        squares = state.theta @ state.theta + state.log_gaps @ state.log_gaps
        squares += ((state.bendiness - state.mean_bendiness) ** 2).sum() / BENDINESS_SD**2
        squares += ((state.mean_bendiness - SHARED_MEAN) / SHARED_SD) ** 2
        variances = (
            TREND_SHAPE * np.log(state.trend_variances) + TREND_SCALE / state.trend_variances
        )
        by_item = self.log_likelihoods(state) + state.log_priors
        return float(by_item.sum() - squares / 2 - variances.sum())

    def curvature(self, state: State) -> tuple[Array, Array]:
        """The likelihood's Gauss–Newton curvature in each θ (n,), and in each item's weights (J, m,
        m)."""
        features = self.basis.with_slopes(state.theta)
        return self.likelihood.curvature(*features, state.weights, state.log_gaps)

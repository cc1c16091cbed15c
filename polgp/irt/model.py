"""The prior, and one state of everything that is sampled.

    θᵢ ~ N(0, 1),    fⱼ(θ) = aⱼ + bⱼ θ + τⱼ gⱼ(θ),    τⱼ = GREATEST_AMPLITUDE · σ(ηⱼ)

gⱼ is a GP of unit variance. The *bendiness* ηⱼ varies about a mean that all items share and that is
learned, so that a monotone chamber has all but straight curves. Without bends it is idle.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from polgp.arrays import Array
from polgp.irt.basis import TREND, Basis
from polgp.irt.likelihood import Likelihood

GREATEST_AMPLITUDE = 4.0  # in log odds: ±4 runs from a chance of 0.02 to one of 0.98
BENDINESS_SD = 0.5  # between items; with more, chains stick on someone alone at an end
SHARED_MEAN, SHARED_SD = -3.5, 2.0  # of the mean bendiness: τ about 0.1, all but straight
TREND_SHAPE, TREND_SCALE = 2.0, 4.0  # inverse gamma, for the variances of aⱼ and of bⱼ


class State(NamedTuple):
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
    likelihood: Likelihood
    basis: Basis

    @property
    def bends(self) -> bool:
        return self.basis.size > TREND

    def log_likelihoods(self, state: State) -> Array:
        """(J,)"""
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
        features = self.basis.with_slopes(state.theta)
        return self.likelihood.curvature(*features, state.weights, state.log_gaps)

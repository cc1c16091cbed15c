"""Coordinates in which the posterior is roughly round. They affect only the sampler's speed.

An item's weights are turned to axes along which they are nearly independent. Along an axis of its
bends where the data have precision λ, the posterior's spread is about τ √ρ, with ρ = 1/(1 + λτ²).
Dividing by that lets the weights follow τ where the data say little, and stay where they say much.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.irt import model as prior
from polgp.irt.basis import TREND
from polgp.irt.model import Model, State

_NARROWING = 0.8  # of an item's bendiness by its answers


@dataclass(frozen=True, eq=False)
class Metric:
    """A *position* is θ, the log gaps, the trend's log variances, the mean bendiness, each item's
    departure from that, and the scaled weights. Items run along the last axis, where NumPy's loops
    are fast."""

    axes: Any  # (m, m, J)
    inverse_axes: Any
    information: Any  # (m, J): λ, which is not used for the trend
    sd: Any  # of each entry of a position, given the others

    @classmethod
    def about(cls, model: Model, state: State, in_theta: Array, in_weights: Array) -> Metric:
        """From the likelihood's curvature."""
        trend = in_weights[:, :TREND, :TREND] + np.diag(1 / state.trend_variances)
        cross = in_weights[:, :TREND, TREND:]
        regression = np.linalg.solve(trend, cross)
        information, turn = np.linalg.eigh(in_weights[:, TREND:, TREND:] - cross.mT @ regression)
        axes = np.zeros_like(in_weights)
        axes[:, :TREND, :TREND] = np.linalg.cholesky(np.linalg.inv(trend))
        axes[:, :TREND, TREND:] = -regression @ turn
        axes[:, TREND:, TREND:] = turn
        sd = [
            (1 + in_theta) ** -0.5,
            (2 + model.likelihood.gap_counts) ** -0.5,
            np.full(TREND, (prior.TREND_SHAPE + len(axes) / 2) ** -0.5),
            [_NARROWING * prior.BENDINESS_SD * (1 + len(axes)) ** -0.5],
            np.full(len(axes), _NARROWING * prior.BENDINESS_SD),
            np.ones(state.weights.size),
        ]
        return cls(
            axes.transpose(1, 2, 0).astype(np.float32, "C"),
            np.linalg.inv(axes).transpose(1, 2, 0),
            np.maximum(information, 0).T.astype(np.float32, "C"),
            np.concatenate(sd).astype(np.float32),
        )


class Landscape:
    """The log posterior as a function of position."""

    def __init__(self, model: Model, metric: Metric) -> None:
        self.model, self.metric, likelihood = model, metric, model.likelihood
        sizes = (
            likelihood.signs.shape[1],
            len(likelihood.gap_counts),
            TREND,
            1,
            metric.axes.shape[2],
        )
        ends = np.cumsum([0, *sizes])
        self._slices = list(map(slice, ends, [*ends[1:], None]))

    def _parts(self, position: Any) -> tuple[Any, ...]:
        *others, scaled = (position[own] for own in self._slices)
        return *others, scaled.reshape(self.model.basis.size, -1)

    def _spreads(self, bendiness: Any) -> tuple[Any, Any, Any]:
        """τ as a share of its greatest (J,), then ρ and τ √ρ for each bend."""
        share = 1 / (1 + np.exp(-bendiness))
        amplitude = prior.GREATEST_AMPLITUDE * share
        rho = 1 / (1 + self.metric.information * amplitude**2)
        return share, rho, amplitude * np.sqrt(rho)

    def _weights(self, scaled: Any, spreads: Any) -> Any:
        along = scaled.copy()
        along[TREND:] *= spreads
        return np.einsum("abj,bj->aj", self.metric.axes, along)

    def position_of(self, state: State) -> Any:
        scaled = np.einsum("abj,jb->aj", self.metric.inverse_axes, state.weights)
        scaled[TREND:] /= self._spreads(state.bendiness)[2]
        mean = state.mean_bendiness
        shared = [*np.log(state.trend_variances), mean]
        parts = state.theta, state.log_gaps, shared, state.bendiness - mean, scaled.ravel()
        return np.concatenate(parts).astype(np.float32)

    def state_at(self, position: Any) -> State:
        theta, log_gaps, log_variances, mean, departures, scaled = self._parts(
            position.astype(float)
        )
        return State(
            theta=theta,
            weights=self._weights(scaled, self._spreads(mean + departures)[2]).T,
            log_gaps=log_gaps,
            bendiness=mean + departures,
            mean_bendiness=float(mean[0]),
            trend_variances=np.exp(log_variances),
        )

    def height(self, position: Any) -> float:
        state = self.state_at(position)
        jacobian = np.log(self._spreads(state.bendiness)[2]).sum()
        return self.model.log_density(state) + float(jacobian)

    def gradient(self, position: Any) -> Any:
        theta, log_gaps, log_variances, mean, departures, scaled = self._parts(position)
        share, rho, spreads = self._spreads(mean + departures)
        weights = self._weights(scaled, spreads)
        features, slopes = self.model.basis.with_slopes(theta)
        in_features, in_weights, in_gaps = self.model.likelihood.gradient(
            features, weights.T, log_gaps
        )
        in_weights = np.ascontiguousarray(in_weights.T)
        precisions = np.exp(-log_variances)
        in_weights[:TREND] -= precisions[:, None] * weights[:TREND]
        scales = prior.TREND_SCALE + np.vecdot(weights[:TREND], weights[:TREND]) / 2
        in_scaled = np.einsum("abj,aj->bj", self.metric.axes, in_weights)
        in_bends, pull = in_scaled[TREND:], rho * scaled[TREND:]
        in_bends *= spreads
        in_log_amplitude = in_bends * pull + (1 - rho) * (pull * scaled[TREND:] - 1)
        in_bendiness = in_log_amplitude.sum(axis=0) * (1 - share)
        in_bends -= pull
        parts = [
            np.vecdot(in_features, slopes) - theta,
            in_gaps - log_gaps,
            scales * precisions - prior.TREND_SHAPE - len(share) / 2,
            in_bendiness.sum() - (mean - prior.SHARED_MEAN) / prior.SHARED_SD**2,
            in_bendiness - departures / prior.BENDINESS_SD**2,
            in_scaled.ravel(),
        ]
        return np.concatenate(parts, dtype=np.float32)

"""Hamiltonian Monte Carlo on all ideal points, curves and amplitudes at once.

Updating them in turn is slow to move someone at an end of the scale, since the curves there have
bent to fit her.

The `Metric` gives coordinates in which the posterior is roughly round, and affects only the speed.
An item's weights are turned to axes along which they are nearly independent. Along an axis of its
bends where the data have precision λ, the posterior's spread is about τ √ρ, with ρ = 1/(1 + λτ²).
Dividing by that lets the weights follow τ where the data say little, and stay where they say much.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.irt.item_model import (
    BENDINESS_SD,
    GREATEST_AMPLITUDE,
    SHARED_MEAN,
    SHARED_SD,
    TREND,
    TREND_SCALE,
    TREND_SHAPE,
    Model,
    State,
)

_NARROWING = 0.8  # of an item's bendiness by its answers


@dataclass(frozen=True, eq=False)
class Metric:
    """A *position* is θ, the log gaps, the trend's log variances, the mean bendiness, each item's
    departure from that, and the scaled weights. Items run along the last axis, where NumPy's loops
    are fast."""

    axes: Any  # (m, m, J)
    inverse_axes: Any
    information: Any  # (m - TREND, J): λ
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
            np.full(TREND, (TREND_SHAPE + len(axes) / 2) ** -0.5),
            [_NARROWING * BENDINESS_SD * (1 + len(axes)) ** -0.5],
            np.full(len(axes), _NARROWING * BENDINESS_SD),
            np.ones(state.weights.size),
        ]
        return cls(
            axes.transpose(1, 2, 0).astype(np.float32, "C"),
            np.linalg.inv(axes).transpose(1, 2, 0),
            np.maximum(information, 0).T.astype(np.float32, "C"),
            np.concatenate(sd).astype(np.float32),
        )


class Target:
    """The log posterior and its gradient at a position, which is a flat vector in the metric's
    coordinates and in single precision."""

    def __init__(self, model: Model, metric: Metric) -> None:
        self.model, self.metric, likelihood = model, metric, model.likelihood
        people, gaps = likelihood.signs.shape[1], len(likelihood.gap_counts)
        ends = np.cumsum([0, people, gaps, TREND, 1, metric.axes.shape[2]])
        self._slices = list(map(slice, ends, [*ends[1:], None]))

    def _parts(self, position: Any) -> tuple[Any, ...]:
        *others, scaled = (position[span] for span in self._slices)
        return *others, scaled.reshape(self.model.basis.size, -1)

    def _spreads(self, bendiness: Any) -> tuple[Any, Any, Any]:
        """τ as a share of its greatest (J,), then ρ and τ √ρ for each bend."""
        share = 1 / (1 + np.exp(-bendiness))
        amplitude = GREATEST_AMPLITUDE * share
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

    def log_density(self, position: Any) -> float:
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
        scales = TREND_SCALE + np.vecdot(weights[:TREND], weights[:TREND]) / 2
        in_scaled = np.einsum("abj,aj->bj", self.metric.axes, in_weights)
        in_bends, pull = in_scaled[TREND:], rho * scaled[TREND:]
        in_bends *= spreads
        in_log_amplitude = in_bends * pull + (1 - rho) * (pull * scaled[TREND:] - 1)
        in_bendiness = in_log_amplitude.sum(axis=0) * (1 - share)
        in_bends -= pull
        parts = [
            np.vecdot(in_features, slopes) - theta,
            in_gaps - log_gaps,
            scales * precisions - TREND_SHAPE - len(share) / 2,
            in_bendiness.sum() - (mean - SHARED_MEAN) / SHARED_SD**2,
            in_bendiness - departures / BENDINESS_SD**2,
            in_scaled.ravel(),
        ]
        return np.concatenate(parts, dtype=np.float32)


def hmc_step(
    target: Target, state: State, step: float, n_steps: int, rng: np.random.Generator
) -> tuple[State, float]:
    """One trajectory of `n_steps` leapfrog steps. Returns the next state, and the probability
    with which the proposal was accepted."""
    position, steps = target.position_of(state), float(step) * target.metric.sd
    momentum = rng.standard_normal(len(position), np.float32)
    before = target.log_density(position) - _kinetic_energy(momentum)
    momentum += steps / 2 * target.gradient(position)
    for number in range(1, n_steps + 1):
        position += steps * momentum
        momentum += (steps if number < n_steps else steps / 2) * target.gradient(position)
    gain = target.log_density(position) - _kinetic_energy(momentum) - before
    chance = float(np.exp(min(gain, 0))) if np.isfinite(gain) else 0.0
    return (target.state_at(position) if rng.random() < chance else state), chance


def _kinetic_energy(momentum: Any) -> float:
    return float(np.square(momentum).sum(dtype=float)) / 2

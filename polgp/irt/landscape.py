"""The log posterior and its gradient, in a metric's coordinates and in single precision."""

from typing import Any

import numpy as np

from polgp.irt import model as prior
from polgp.irt.basis import TREND
from polgp.irt.metric import Metric
from polgp.irt.model import Model, State


class Landscape:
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

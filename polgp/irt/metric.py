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

"""The updates between trajectories: people's jumps, and the shared priors."""

import numpy as np

from polgp.arrays import Array, Indices
from polgp.irt import model as prior
from polgp.irt.basis import TREND
from polgp.irt.model import Model, State

_REACH, _CELLS = 4.5, 72  # finer cells would cost more, and get more jumps accepted
_WIDTH = 2 * _REACH / _CELLS
_CENTRES = _WIDTH * (np.arange(_CELLS) + 0.5) - _REACH


def on_grid(model: Model, state: State) -> tuple[Array, Array]:
    """A grid of θ, and each person's log conditional density on it, with a maximum of 0."""
    heights = model.likelihood.on_grid(model.basis(_CENTRES), state.weights, state.log_gaps)
    heights -= _CENTRES**2 / 2
    heights -= heights.max(axis=1, keepdims=True)
    return _CENTRES, np.maximum(heights, -60)  # subnormal densities would be slow


def jump_people(model: Model, state: State, rng: np.random.Generator) -> State:
    """Propose each θ afresh from the whole scale, so that it can cross between modes."""
    centres, heights = on_grid(model, state)
    count, cumulative = len(heights), np.exp(heights).cumsum(axis=1)
    there = (cumulative < rng.random((count, 1)) * cumulative[:, -1:]).sum(axis=1)
    proposed = centres[there] + _WIDTH * (rng.random(count) - 0.5)
    here = np.clip((state.theta + _REACH) // _WIDTH, 0, _CELLS - 1).astype(int)

    def excess(theta: Array, cells: Indices) -> Array:
        exact = model.likelihood.by_person(model.basis(theta), state.weights, state.log_gaps)
        return exact - theta**2 / 2 - heights[np.arange(count), cells]

    accepted = excess(proposed, there) - excess(state.theta, here) > -rng.exponential(size=count)
    accepted &= np.abs(state.theta) < _REACH  # no jump could lead back
    return state._replace(theta=np.where(accepted, proposed, state.theta))


def draw_shared(state: State, rng: np.random.Generator) -> State:
    """Gibbs' steps in the mean bendiness and the trend's variances."""
    count = len(state.weights)
    precision = count / prior.BENDINESS_SD**2 + 1 / prior.SHARED_SD**2
    total = state.bendiness.sum() / prior.BENDINESS_SD**2 + prior.SHARED_MEAN / prior.SHARED_SD**2
    scales = prior.TREND_SCALE + (state.weights[:, :TREND] ** 2).sum(axis=0) / 2
    return state._replace(
        mean_bendiness=rng.normal(total / precision, precision**-0.5),
        trend_variances=scales / rng.gamma(prior.TREND_SHAPE + count / 2, size=TREND),
    )

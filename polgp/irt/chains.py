"""Warm-up and sampling, in segments that workers can run."""

from __future__ import annotations

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from polgp.arrays import Array, Mask
from polgp.irt import moves
from polgp.irt.hamiltonian import glide
from polgp.irt.landscape import Landscape
from polgp.irt.metric import Metric
from polgp.irt.model import Model, State
from polgp.runtime import blas_threads, progress_bar

_SEGMENT = 25  # sweeps between progress reports
_WARM_SEGMENT, _FEWEST_WARM_SEGMENTS = 12, 4  # each but the last ends with a new metric
_DRAWS_PER_WARM_SEGMENT = 64  # so a long run spends about a fifth as many sweeps on warm-up
_MOST_STATES = 60  # that a metric is learned from
_WANTED_ACCEPTANCE = 0.78  # a higher one takes shorter steps, and so more of them
_RATE, _LAST_RATE = 0.25, 0.1  # at which the step adapts; slowly at last, so that it settles
# In the metric's units. A longer one moves further for each draw, and each leap takes a gradient.
_TRAJECTORY, _MOST_LEAPS = 12.0, 64
_JITTER = 0.6, 1.2  # of the step, or some trajectories might always end where they began
_CURVES_KEPT = 500  # draws of the items' weights, over all chains


class Walker(NamedTuple):
    """Where a chain stands between segments."""

    state: State
    metric: Metric
    step: float
    rng: np.random.Generator


class Trace(NamedTuple):
    """One chain's draws. The last three are thinned alike."""

    theta: Any  # (draws, n)
    log_likelihood: Array  # (draws,)
    kept: Any  # which draws the others belong to
    weights: Any  # (kept, J, m)
    log_gaps: Array  # (kept, gaps)


def sweep(model: Model, walker: Walker) -> tuple[State, float]:
    """Every update once. Returns also the trajectory's chance of acceptance."""
    state, metric, step, rng = walker
    leaps = min(int(_TRAJECTORY / step) + 1, _MOST_LEAPS)
    state, chance = glide(Landscape(model, metric), state, step * rng.uniform(*_JITTER), leaps, rng)
    return moves.draw_shared(moves.jump_people(model, state, rng), rng), chance


def warm(model: Model, walker: Walker, rate: float) -> tuple[Walker, list[State]]:
    """One segment, in which the step adapts at this rate."""
    states = []
    with blas_threads(0), np.errstate(all="ignore"):
        for _ in range(_WARM_SEGMENT):
            state, chance = sweep(model, walker)
            step = walker.step * np.exp(rate * (chance - _WANTED_ACCEPTANCE))
            walker = walker._replace(state=state, step=step)
            states.append(state)
    return walker, states


def sample(model: Model, walker: Walker, kept: Mask) -> tuple[Walker, Trace]:
    """A sweep for each entry of `kept`, which says whether to keep the items' draws."""
    states, heights = [], []
    with blas_threads(0), np.errstate(all="ignore"):
        for _ in kept:
            state = sweep(model, walker)[0]
            walker = walker._replace(state=state)
            states.append(state)
            heights.append(model.log_likelihoods(state).sum())
    return walker, Trace(
        np.array([state.theta for state in states], np.float32),
        np.array(heights),
        kept,
        np.array([state.weights for state in states], np.float32)[kept],
        np.array([state.log_gaps for state in states])[kept],
    )


def _learned(model: Model, states: list[State]) -> Metric:
    curvatures = zip(*map(model.curvature, states), strict=True)
    return Metric.about(model, states[-1], *(np.mean(draws, axis=0) for draws in curvatures))


def first_walker(model: Model, start: State, rng: np.random.Generator) -> Walker:
    """People are scattered about the start by twice their conditional error."""
    metric = Metric.about(model, start, *model.curvature(start))
    count = len(start.theta)
    noise = np.minimum(2 * metric.sd[:count], 1) * rng.standard_normal(count)
    step = 0.7 * (start.weights.size + start.theta.size) ** -0.25  # the leapfrog's usual scaling
    return Walker(start._replace(theta=start.theta + noise), metric, step, rng)


def run_chains(
    model: Model,
    starts: list[State],
    *,
    draws: int,
    chains: int,
    n_jobs: int,
    seed: int,
    progress: bool | str,
) -> list[Trace]:
    """The chains share one metric, which is learned from all of them during warm-up."""
    from joblib import Parallel, delayed, effective_n_jobs

    n_warm = max(draws // _DRAWS_PER_WARM_SEGMENT, _FEWEST_WARM_SEGMENTS)
    kept = np.arange(draws) % max(draws * chains // _CURVES_KEPT, 1) == 0
    generators = np.random.default_rng(seed).spawn(chains)
    walkers = [first_walker(model, *pair) for pair in zip(cycle(starts), generators)]
    recent: list[State] = []
    segments = []
    with (
        Parallel(min(effective_n_jobs(n_jobs), chains)) as parallel,
        progress_bar(progress, "Sampling", total=n_warm * _WARM_SEGMENT + draws) as bar,
    ):
        for left in reversed(range(n_warm)):
            rate = _RATE if left else _LAST_RATE
            done = parallel(delayed(warm)(model, walker, rate) for walker in walkers)
            earlier, recent = recent, [state for _, states in done for state in states[2::3]]
            step = float(np.median([walker.step for walker, _ in done]))
            metric = (
                _learned(model, (earlier + recent)[-_MOST_STATES:]) if left else walkers[0].metric
            )
            walkers = [walker._replace(step=step, metric=metric) for walker, _ in done]
            bar.update(_WARM_SEGMENT)
        for first in range(0, draws, _SEGMENT):
            some = kept[first : first + _SEGMENT]
            done = parallel(delayed(sample)(model, walker, some) for walker in walkers)
            walkers = [walker for walker, _ in done]
            segments.append([trace for _, trace in done])
            bar.update(len(some))
    return [
        Trace(*map(np.concatenate, zip(*pieces, strict=True)))
        for pieces in zip(*segments, strict=True)
    ]

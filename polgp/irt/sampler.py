"""The Markov chains. A sweep is one step of HMC, an independence proposal for each θ, and Gibbs'
steps in the shared priors. Warm-up and sampling go in segments that workers can run."""

from __future__ import annotations

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.irt.hmc import Metric, Target, hmc_step
from polgp.irt.item_model import (
    BENDINESS_SD,
    SHARED_MEAN,
    SHARED_SD,
    TREND,
    TREND_SCALE,
    TREND_SHAPE,
    Model,
    State,
)
from polgp.runtime import blas_threads, progress_bar

_REACH, _CELLS = 4.5, 72  # finer cells would cost more, and get more jumps accepted
_WIDTH = 2 * _REACH / _CELLS
_CENTRES = _WIDTH * (np.arange(_CELLS) + 0.5) - _REACH

_SEGMENT = 25  # sweeps between progress reports
_WARM_SEGMENT, _FEWEST_WARM_SEGMENTS = 12, 4  # each but the last ends with a new metric
_DRAWS_PER_WARM_SEGMENT = 64  # so a long run spends about a fifth as many sweeps on warm-up
_MOST_STATES = 60  # that a metric is learned from
_WANTED_ACCEPTANCE = 0.78  # a higher one takes shorter steps, and so more of them
_RATE, _LAST_RATE = 0.25, 0.1  # at which the step adapts; slowly at last, so that it settles
# In the metric's units. A longer one moves further for each draw, and each step takes a gradient.
_TRAJECTORY, _MOST_LEAPFROG_STEPS = 12.0, 64
_JITTER = 0.6, 1.2  # of the step, or some trajectories might always end where they began
_CURVES_KEPT = 500  # draws of the items' weights, over all chains


def on_grid(model: Model, state: State) -> tuple[Array, Array]:
    """A grid of θ (cells,), and each person's log conditional density on it (n, cells), with a
    maximum of 0."""
    log_density = model.likelihood.on_grid(model.basis(_CENTRES), state.weights, state.log_gaps)
    log_density -= _CENTRES**2 / 2
    log_density -= log_density.max(axis=1, keepdims=True)
    return _CENTRES, np.maximum(log_density, -60)  # subnormal densities would be slow


def jump_people(model: Model, state: State, rng: np.random.Generator) -> State:
    """Propose each θ afresh from the whole scale, so that it can cross between modes."""
    centres, log_density = on_grid(model, state)
    count, cumulative = len(log_density), np.exp(log_density).cumsum(axis=1)
    there = (cumulative < rng.random((count, 1)) * cumulative[:, -1:]).sum(axis=1)
    proposed = centres[there] + _WIDTH * (rng.random(count) - 0.5)
    here = np.clip((state.theta + _REACH) // _WIDTH, 0, _CELLS - 1).astype(int)

    def excess(theta: Array, cells: Indices) -> Array:
        exact = model.likelihood.by_person(model.basis(theta), state.weights, state.log_gaps)
        return exact - theta**2 / 2 - log_density[np.arange(count), cells]

    accepted = excess(proposed, there) - excess(state.theta, here) > -rng.exponential(size=count)
    accepted &= np.abs(state.theta) < _REACH  # no jump could lead back
    return state._replace(theta=np.where(accepted, proposed, state.theta))


def draw_shared(state: State, rng: np.random.Generator) -> State:
    """Gibbs' steps in the mean bendiness and the trend's variances."""
    count = len(state.weights)
    precision = count / BENDINESS_SD**2 + 1 / SHARED_SD**2
    total = state.bendiness.sum() / BENDINESS_SD**2 + SHARED_MEAN / SHARED_SD**2
    scales = TREND_SCALE + (state.weights[:, :TREND] ** 2).sum(axis=0) / 2
    return state._replace(
        mean_bendiness=rng.normal(total / precision, precision**-0.5),
        trend_variances=scales / rng.gamma(TREND_SHAPE + count / 2, size=TREND),
    )


class Chain(NamedTuple):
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


def sweep(model: Model, chain: Chain) -> tuple[State, float]:
    """Every update once. Returns also the trajectory's chance of acceptance."""
    state, metric, step, rng = chain
    n_steps = min(int(_TRAJECTORY / step) + 1, _MOST_LEAPFROG_STEPS)
    state, chance = hmc_step(
        Target(model, metric), state, step * rng.uniform(*_JITTER), n_steps, rng
    )
    return draw_shared(jump_people(model, state, rng), rng), chance


def warm(model: Model, chain: Chain, rate: float) -> tuple[Chain, list[State]]:
    """One segment, in which the step adapts at this rate."""
    states = []
    with blas_threads(0), np.errstate(all="ignore"):
        for _ in range(_WARM_SEGMENT):
            state, chance = sweep(model, chain)
            step = chain.step * np.exp(rate * (chance - _WANTED_ACCEPTANCE))
            chain = chain._replace(state=state, step=step)
            states.append(state)
    return chain, states


def sample(model: Model, chain: Chain, kept: Mask) -> tuple[Chain, Trace]:
    """A sweep for each entry of `kept`, which says whether to keep the items' draws."""
    states, log_likelihoods = [], []
    with blas_threads(0), np.errstate(all="ignore"):
        for _ in kept:
            state = sweep(model, chain)[0]
            chain = chain._replace(state=state)
            states.append(state)
            log_likelihoods.append(model.log_likelihoods(state).sum())
    return chain, Trace(
        np.array([state.theta for state in states], np.float32),
        np.array(log_likelihoods),
        kept,
        np.array([state.weights for state in states], np.float32)[kept],
        np.array([state.log_gaps for state in states])[kept],
    )


def _learned(model: Model, states: list[State]) -> Metric:
    curvatures = zip(*map(model.curvature, states), strict=True)
    return Metric.about(model, states[-1], *(np.mean(draws, axis=0) for draws in curvatures))


def first_chain(model: Model, start: State, rng: np.random.Generator) -> Chain:
    """People are scattered about the start by twice their conditional error."""
    metric = Metric.about(model, start, *model.curvature(start))
    count = len(start.theta)
    noise = np.minimum(2 * metric.sd[:count], 1) * rng.standard_normal(count)
    step = 0.7 * (start.weights.size + start.theta.size) ** -0.25  # the leapfrog's usual scaling
    return Chain(start._replace(theta=start.theta + noise), metric, step, rng)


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
    """Each chain's draws after warm-up. The chains take `starts` in turn, and share one metric,
    which is learned from all of them during warm-up."""
    from joblib import Parallel, delayed, effective_n_jobs

    n_warm = max(draws // _DRAWS_PER_WARM_SEGMENT, _FEWEST_WARM_SEGMENTS)
    kept = np.arange(draws) % max(draws * chains // _CURVES_KEPT, 1) == 0
    generators = np.random.default_rng(seed).spawn(chains)
    running = [first_chain(model, *pair) for pair in zip(cycle(starts), generators)]
    recent: list[State] = []
    segments = []
    with (
        Parallel(min(effective_n_jobs(n_jobs), chains)) as parallel,
        progress_bar(progress, "Sampling", total=n_warm * _WARM_SEGMENT + draws) as bar,
    ):
        for left in reversed(range(n_warm)):
            rate = _RATE if left else _LAST_RATE
            done = parallel(delayed(warm)(model, chain, rate) for chain in running)
            earlier, recent = recent, [state for _, states in done for state in states[2::3]]
            step = float(np.median([chain.step for chain, _ in done]))
            metric = (
                _learned(model, (earlier + recent)[-_MOST_STATES:]) if left else running[0].metric
            )
            running = [chain._replace(step=step, metric=metric) for chain, _ in done]
            bar.update(_WARM_SEGMENT)
        for first in range(0, draws, _SEGMENT):
            some = kept[first : first + _SEGMENT]
            done = parallel(delayed(sample)(model, chain, some) for chain in running)
            running = [chain for chain, _ in done]
            segments.append([trace for _, trace in done])
            bar.update(len(some))
    return [
        Trace(*map(np.concatenate, zip(*pieces, strict=True)))
        for pieces in zip(*segments, strict=True)
    ]

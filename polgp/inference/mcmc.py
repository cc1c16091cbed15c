"""Markov chain Monte Carlo over the hyperparameters, and over f where it does not integrate out.

θ moves by Metropolis–Hastings: mostly independent draws from a t distribution fitted to its
posterior, otherwise a random walk. For a non-Gaussian family f is the Laplace mean plus a linear
map of standard normal noise. The noise stays put while θ moves, so that f follows θ, and is
itself moved by elliptical slice sampling (Murray, Adams and MacKay 2010) on what the Gaussian
sites leave of the likelihood.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Matrix
from polgp.covariance import NotPositiveDefinite
from polgp.inference.conditional import Conditional, Sites
from polgp.inference.integration import Proposal, importance_sample
from polgp.inference.laplace import sites_at
from polgp.inference.posterior import Posterior, State
from polgp.runtime import blas_threads, progress_bar

_RANDOM_WALK_SHARE = 0.2
_SLICES_PER_STEP = 3
_SEGMENT = 250  # steps between progress reports
_PINNING = 1e5  # how much more precise than the data a site is that holds f at a draw


class Position:
    """What the target density needs at one θ."""

    def __init__(self, mode: Conditional, expansion: Array, theta: Array) -> None:
        self.model, self.theta = mode.model, theta
        self.family = self.model.family_at(theta)
        sites = sites_at(self.model, self.family, expansion)
        self.gaussian = Conditional(self.model, mode.layout, theta, sites)
        self._fitted, self._scores = self.gaussian.fitted, self.gaussian.scores
        penalty = self.gaussian.solution.penalty + self.gaussian.solver.log_det
        self.log_marginal = self.model.space.log_prior(theta)[0] - 0.5 * penalty

    @cached_property
    def _block_root(self) -> Matrix | None:
        block = self.gaussian.prior.block
        return None if block is None else block.root()

    @property
    def noise_size(self) -> int:
        prior = self.gaussian.prior
        if self.family.gaussian:
            return 0
        return prior.size + (0 if prior.block is None else 2 * len(prior.rows))

    def deviation(self, noise: Array) -> Array:
        """f minus its mean for each column of noise; its covariance is the Gaussian posterior's."""
        prior, solver = self.gaussian.prior, self.gaussian.solver
        if not len(noise):
            return np.zeros((len(self._fitted), noise.shape[1]))
        if self._block_root is None:
            return prior.times(solver.root @ noise)[self.model.row_of]
        weights, local, error = np.split(noise, [prior.size, prior.size + len(prior.rows)])
        draw = prior.times(weights) + self._block_root @ local
        draw += solver.solve(error / np.sqrt(solver.precision)[:, None] - draw).latent
        return draw[self.model.row_of]

    def log_ratio(self, deviation: Array) -> float:
        """The log likelihood minus the log sites."""
        model = self.model
        likelihood = self.family.log_density(model.outcomes, self._fitted + deviation)
        sites = deviation @ (self._scores - 0.5 * self.gaussian.sites.precision * deviation)
        return float(model.weights @ likelihood - sites)

    def state(self, deviation: Array) -> State:
        sites = self.gaussian.sites
        if not self.family.gaussian:
            latent = self._fitted + deviation - self.model.prior_mean
            sites = Sites(_PINNING * (sites.precision + self.model.weights), latent)
        return State(1.0, self.theta, sites)


class Walker(NamedTuple):
    """Where a chain stands between segments."""

    theta: Array
    noise: Array | None
    log_step: float
    rng: np.random.Generator


@dataclass(frozen=True, eq=False)
class Sampler:
    mode: Conditional
    expansion: Array  # where the sites are expanded, by observation
    proposal: Proposal | None  # None when no hyperparameter is free
    warmup: int
    keep_every: int

    def advance(self, walker: Walker, steps: range) -> tuple[Walker, Array, list[State], int]:
        """Returns also the trace, the kept states, and the number of moves that θ made."""
        with blas_threads(len(self.expansion)), np.errstate(over="ignore", invalid="ignore"):
            return self._advance(walker, steps)

    def _advance(self, walker: Walker, steps: range) -> tuple[Walker, Array, list[State], int]:
        theta, noise, log_step, rng = walker
        here = Position(self.mode, self.expansion, theta)
        noise = rng.standard_normal(here.noise_size) if noise is None else noise
        deviation = here.deviation(noise[:, None])[:, 0]
        trace, states, moves = [], [], 0
        for step in steps:
            if self.proposal is not None:
                walking = rng.random() < _RANDOM_WALK_SHARE
                moved = self._move(here, noise, deviation, np.exp(log_step) * walking, rng)
                here, deviation = moved or (here, deviation)
                moves += moved is not None and step >= self.warmup
                if walking and step < self.warmup:
                    log_step += ((moved is not None) - 0.3) / np.sqrt(1 + step / 10)
            if len(noise):
                noise, deviation = _slice(here, noise, deviation, rng)
            if step >= self.warmup:
                f = here.gaussian.fitted + deviation
                fit = here.model.weights @ here.family.log_density(here.model.outcomes, f)
                trace.append([*here.theta, fit])
                if (step - self.warmup) % self.keep_every == 0:
                    states.append(here.state(deviation))
        trace_array = np.array(trace).reshape(-1, len(theta) + 1)
        return Walker(here.theta, noise, log_step, rng), trace_array, states, moves

    def _move(
        self, here: Position, noise: Array, deviation: Array, step: float, rng: np.random.Generator
    ) -> tuple[Position, Array] | None:
        """A random walk of this step, or an independent draw if it is zero. None if refused."""
        assert self.proposal is not None
        space, proposal = here.model.space, self.proposal
        theta, old, log_odds = here.theta.copy(), here.theta[space.free], rng.exponential()
        if step:
            theta[space.free] += step * proposal.root @ rng.standard_normal(len(old))
        else:
            theta[space.free] = proposal.transform(rng.random(len(old) + 1))
            log_odds += proposal.log_density(old) - proposal.log_density(theta[space.free])
        if not space.contains(theta):
            return None
        try:
            there = Position(self.mode, self.expansion, theta)
            new_deviation = there.deviation(noise[:, None])[:, 0]
        except NotPositiveDefinite:
            return None
        log_odds += there.log_marginal + there.log_ratio(new_deviation)
        log_odds -= here.log_marginal + here.log_ratio(deviation)
        return (there, new_deviation) if log_odds > 0 else None


def _slice(
    here: Position, noise: Array, deviation: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    fresh = rng.standard_normal((len(noise), _SLICES_PER_STEP))
    height = here.log_ratio(deviation)
    for other_noise, other in zip(fresh.T, here.deviation(fresh).T, strict=True):
        level, angle = height - rng.exponential(), rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while high - low > 1e-12:
            trial = np.cos(angle) * deviation + np.sin(angle) * other
            if (trial_height := here.log_ratio(trial)) > level:
                noise = np.cos(angle) * noise + np.sin(angle) * other_noise
                deviation, height = trial, trial_height
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
    return noise, deviation


def run_chains(
    posterior: Posterior,
    *,
    draws: int,
    chains: int,
    n_jobs: int,
    seed: int,
    progress: bool | str,
    tick: Callable[[], object],
) -> Posterior:
    """`chains` in the result holds θ, then the log likelihood at the draw of f (or its mean)."""
    from joblib import Parallel, delayed

    mode, model = posterior.mode, posterior.model
    free = model.space.free
    generators = np.random.default_rng(seed).spawn(chains)
    starts, proposal = np.tile(mode.theta, (chains, 1)), None
    if free.any():
        adapted = importance_sample(mode, seed, tick)
        # Chains start from proposed points, which are more dispersed than the posterior.
        starts = np.resize(adapted.thetas[np.isfinite(adapted.log_weights)][::-1], starts.shape)
        proposal = adapted.proposal
    # A Gaussian state carries f's whole conditional distribution, so fewer are needed.
    least, thinning = (100, 40) if model.family.gaussian else (400, 10)
    keep_every = int(np.clip(draws * chains // least, 1, thinning))
    warmup = int(np.clip(draws // 5, 50, 200))
    expansion = mode.solution.latent[model.row_of]
    sampler = Sampler(mode, expansion, proposal, warmup, keep_every)
    log_step = np.log(2 / np.sqrt(max(free.sum(), 1)))
    walkers = [Walker(s, None, log_step, rng) for s, rng in zip(starts, generators, strict=True)]
    traces, states, moves = [], [], 0
    steps = range(warmup + draws)
    with progress_bar(progress, "Sampling", total=len(steps)) as bar, Parallel(n_jobs) as parallel:
        for segment in (steps[i : i + _SEGMENT] for i in steps[::_SEGMENT]):
            results = parallel(delayed(sampler.advance)(walker, segment) for walker in walkers)
            walkers = [result[0] for result in results]
            traces.append(np.array([result[1] for result in results]))
            states += [state for result in results for state in result[2]]
            moves += sum(result[3] for result in results)
            bar.update(len(segment))
    return replace(
        posterior,
        states=[state._replace(weight=1 / len(states)) for state in states],
        pinned=not model.family.gaussian,
        chains=np.concatenate(traces, axis=1),
        diagnostics=posterior.diagnostics | {"acceptance": moves / (draws * chains)},
    )


def chain_diagnostics(chains: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk effective sample size; NaN for a constant column."""
    from arviz_stats.base import array_stats

    r_hat, ess = np.full((2, chains.shape[-1]), np.nan)
    for index in np.flatnonzero(np.ptp(chains, axis=(0, 1)) > 0):
        values = chains[..., index]
        if len(values) == 1:  # compare a lone chain's halves
            values = values[0, : values.size // 2 * 2].reshape(2, -1)
        r_hat[index], ess[index] = array_stats.rhat(values), array_stats.ess(values)
    return r_hat, ess

"""Where to begin the search: a linear fit, and several starts on a small sample at a low rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.evidence import Evidence
from polgp.inference.latent.model import Model
from polgp.inference.latent.space import Space
from polgp.inference.search.optimiser import Optimum, Tick, maximise
from polgp.inference.search.rank_doubling import FIRST_RANK
from polgp.inference.search.representation import Policy, block_group, exact_layout, ranked_layout
from polgp.linalg import NotPositiveDefinite
from polgp.solvers.sparse import Sparse

ROUGH = 5e-2  # nats left to gain: close enough to rank the starts
_PILOT_ROWS = 1_000  # few, since up to five starts are climbed from
_WORTH_A_SEARCH = 5  # nats by which a fine start may trail the best mode
_FINE_STARTS = ((16, 192), (64, 192), (192, 320))  # how much shorter, and at what rank


def linear_fit(model: Model, tick: Tick) -> Conditional:
    """Of the trend and any absorbed effects alone, roughly: where searches start."""
    space = Space(model.space.parameters[model.n_kernel_parameters :], model.space.use_prior)
    line = replace(model, kernels=model.fixed_terms, pairs=None, space=space)
    evidence, theta = Evidence(line, line.layout([Sparse()] * len(line.kernels))), space.start
    if space.free.any() and not model.family.gaussian:
        theta = maximise(evidence, Optimum(theta), 1.0, tick).theta
    return evidence(theta, 0.3).conditional


def sample_of(model: Model, policy: Policy, size: int) -> Model:
    group = block_group(model, policy)
    if group is not None and model.rows.points.x[:, group].max() * size < 25 * len(model.rows):
        group = None  # too few whole groups would be drawn
    return model.subset(size, group)


def best_start(model: Model, policy: Policy, exact: bool, tick: Tick) -> tuple[Optimum, int]:
    """The best climb from typical and from shorter length-scales, and the rank that it needs."""
    space = model.space
    if not space.free.any():
        return Optimum(space.start), FIRST_RANK
    pilot = sample_of(model, policy, _PILOT_ROWS)
    policy = replace(policy, approx="lowrank")

    def evidence(theta: Array, rank: int) -> Evidence:
        if exact:
            return Evidence(pilot, exact_layout(pilot, theta, policy))
        return Evidence(pilot, ranked_layout(pilot, theta, policy, rank, headroom=3))

    usual = evidence(space.start, int(np.clip(policy.rank or 0, FIRST_RANK, 4 * FIRST_RANK)))
    best = maximise(usual, Optimum(space.start), ROUGH, tick)
    lengthscales = space.has_role("lengthscale") & space.free
    if not lengthscales.any():
        return best, FIRST_RANK

    def better_of(evidence: Evidence, theta: Array, best: Optimum) -> Optimum:
        other = maximise(evidence, Optimum(theta), ROUGH, tick, incumbent=best)
        if other.log_posterior <= best.log_posterior:
            return best
        # Student-t's approximate evidence flatters a curve that runs through the noise.
        leverage = evidence(other.theta, ROUGH).conditional.leverage
        return other if model.family.log_concave or leverage.mean() < 0.5 else best

    best = better_of(usual, space.clip(space.start - np.log(4) * lengthscales), best)
    if min(len(kernel.columns) for kernel in model.kernels if kernel.factors) > 2:
        return best, FIRST_RANK
    # A series or a map can hide fine structure in what the first searches took for noise.
    noise = np.array([name == "sigma_y" for name in space.names])
    louder = 0.9 * space.has_role("amplitude") - noise
    rank = FIRST_RANK
    for ratio, fine_rank in _FINE_STARTS:
        theta = np.where(space.has_role("family"), best.theta, space.start)
        theta = theta - np.log(ratio) * lengthscales
        trials = [space.clip(theta - 0.3 * noise), space.clip(theta + louder)]
        fine = evidence(trials[0], fine_rank)
        log_posteriors = [_log_posterior(fine, trial) for trial in trials]
        if max(log_posteriors) > best.log_posterior - _WORTH_A_SEARCH:
            before, best = best, better_of(fine, trials[np.argmax(log_posteriors)], best)
            # At the first rank, the polish would lose the fine structure again.
            if (before.theta - best.theta)[lengthscales].max() > 1:
                rank = 2 ** int(np.log2(fine_rank))
    return best, rank


def _log_posterior(evidence: Evidence, theta: Array) -> float:
    try:
        return evidence(theta, ROUGH).evidence + evidence.model.space.log_prior(theta)[0]
    except NotPositiveDefinite:
        return -np.inf

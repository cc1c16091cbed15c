"""From a model to the mode of its hyperparameters, at a rank that is enough.

The best start is polished on more rows, at the rank where the effects settle, and the posterior is
then conditioned on every row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Mask
from polgp.hyper.optimiser import Optimum, Tick, maximise, remaining_gain, usual_curvature
from polgp.hyper.rank import (
    FIRST_RANK,
    SETTLED_TOLERANCE,
    Probes,
    Reading,
    highest_rank,
    read,
    settle,
    warm_start,
)
from polgp.hyper.representation import (
    Policy,
    block_group,
    check_exact_size,
    exact_layout,
    ranked_layout,
)
from polgp.hyper.starts import ROUGH, best_start, sample_of
from polgp.hyper.vecchia import (
    check_vecchia,
    more,
    neighbour_counts,
    obstacle,
    outruns_low_rank,
    patches,
    rough_term,
    vecchia_layout,
)
from polgp.latent.conditional import Conditional
from polgp.latent.evidence import Evidence
from polgp.latent.laplace import Approximation
from polgp.latent.model import Model
from polgp.latent.space import Space
from polgp.solvers.prior import Layout
from polgp.solvers.sparse import Sparse
from polgp.terms.basis import Rows

FEW_RESIDUALS = 10  # degrees of freedom, too few to measure a variance by
_LEAST_DISPERSION = 1e-8  # the noise's variance on the link scale, where a fit leaves no residual
_ALWAYS_EXACT = 400  # distinct rows
_SOMETIMES_EXACT = 3_500  # exact is the cheaper once the rank nears the number of rows
_APPROACH_ROWS = 6_000
_POLISH_WORK = 2e9  # rows × features²
_POLISH_ROWS = (10_000, 30_000)
_PATCH_PILOT_ROWS, _PATCH_ROWS = 1_500, (4_000, 12_000)
_PILOT_NEIGHBOURS, _AMPLE_NEIGHBOURS = 10, 45
_CLOSE, _FINE, _FINEST = 1e-2, 3e-3, 1e-6  # nats


class Mode(NamedTuple):
    fit: Approximation
    converged: bool
    unsettled: bool = False  # the rank, capped or given, may be too low
    searched_rows: int | None = None  # observations that θ was fitted on, if not all


class Lesson(NamedTuple):
    """What a search has learned, for a final fit that may be of a somewhat different model."""

    theta: Array
    converged: bool = True
    overdispersion: float = 1.0  # that the residuals show
    rows: int = 0  # the observations that it was learned on
    surface: Callable[[Rows], Array] | None = None  # a guess at f, less its prior mean
    mode: Mode | None = None  # the fit itself, if the search made one


def linear_fit(model: Model, tick: Tick) -> Conditional:
    """Of the trend and any absorbed effects alone, roughly: where searches start."""
    space = Space(model.space.parameters[model.parameter_edges[-1] :], model.space.use_prior)
    absorbed = tuple(term for term in model.kernels if term.group in model.absorbed)
    line = replace(model, kernels=absorbed, pairs=None, space=space)
    evidence, theta = Evidence(line, line.layout([Sparse()] * len(absorbed))), space.start
    if space.free.any() and not model.family.gaussian:
        theta = maximise(evidence, Optimum(theta), 1.0, tick).theta
    return evidence(theta, 0.3).conditional


def pearson(model: Model, theta: Array, fitted: Array, freedom: float) -> float:
    """The outcomes' variance over the family's own. For counts it is 1, unless plainly more."""
    n = model.n_observations
    left = n - freedom
    if not model.family.may_be_overdispersed(model.outcomes) or left < FEW_RESIDUALS:
        return model.overdispersion if model.is_quasi else 1.0
    score, precision, _ = model.family_at(theta).derivatives(model.outcomes, fitted)
    squares, shares = score**2 / np.maximum(precision, 1e-10), model.weights / model.weights.sum()
    ratio = shares @ squares * n / left
    if model.is_quasi:
        return float(max(ratio, _LEAST_DISPERSION * (shares @ precision)))
    spread = max(shares @ (squares / (shares @ squares + 1e-300) - 1) ** 2, 2)
    error = np.sqrt(spread * (shares @ (shares / model.outcomes.copies)) * n / left)
    return float(ratio) if ratio > 1 + 3 * error else 1.0


def pearson_of(fit: Conditional) -> float:
    if not fit.model.family.may_be_overdispersed(fit.model.outcomes):
        return 1.0
    return pearson(fit.model, fit.theta, fit.fitted, fit.solver.freedom)


def find_mode(
    model: Model,
    policy: Policy,
    probes: Callable[[], Probes],
    tick: Tick,
    start: Array | None = None,
) -> Mode:
    """With `start`, the search only polishes it."""
    n = len(model.rows)
    if not model.is_smooth:  # no term has a rank to settle
        return _exact_mode(
            model, policy, Optimum(model.space.start if start is None else start), tick
        )
    automatic = policy.approx == "auto" and policy.rank is None
    exact = policy.approx == "exact" or (automatic and n <= _ALWAYS_EXACT)
    if exact:
        check_exact_size(n)
    check_vecchia(model, policy)
    if start is None:
        optimum, rank = best_start(model, policy, exact and n <= _ALWAYS_EXACT, tick)
    else:
        optimum, rank = Optimum(start), FIRST_RANK
    if exact:
        return _exact_mode(model, policy, optimum, tick)
    term = rough_term(model, policy)
    may_be_vecchia = automatic and n > _SOMETIMES_EXACT and obstacle(model, policy) is None
    if term is not None and (may_be_vecchia or policy.approx == "vecchia"):
        search = _VecchiaSearch(model, policy, term, min(rank, highest_rank(model) // 2), tick)
        rough, pilot = search.pilot(optimum, start is None)
        if policy.approx == "vecchia" or outruns_low_rank(pilot, model, term):
            return search.mode(rough, probes())
    if start is None:
        optimum = _approach(model, policy, optimum, rank, tick)
    if {k.group for k in model.kernels if k.factors} == {block_group(model, policy)} - {None}:
        return _blocks_mode(model, policy, optimum, tick)
    if policy.rank is not None:
        return _fixed_rank_mode(model, policy, optimum, probes(), tick)
    mode = _settled_mode(model, policy, optimum, rank, probes(), tick)
    return search.mode(rough, probes()) if mode.unsettled and may_be_vecchia else mode


def _polish(
    model: Model,
    layout: Layout,
    optimum: Optimum,
    warm: Conditional | None,
    tick: Tick,
    tolerance: float = _FINE,
) -> tuple[Optimum, Evidence]:
    evidence = Evidence(model, layout, warm_start(warm, model))
    if model.space.free.any():
        cheap = _ALWAYS_EXACT if model.is_smooth else _POLISH_ROWS[0]
        if len(model.rows) <= cheap or not model.kernels:
            tolerance = _FINEST
        if (curvature := optimum.curvature) is not None:
            # The family's parameters gain information with every row.
            usual = usual_curvature(model)
            growth = np.sqrt(np.maximum((usual - 2) / curvature.diagonal(), 1))
            optimum = optimum._replace(curvature=curvature * np.outer(growth, growth))
        optimum = maximise(evidence, optimum, tolerance, tick)
    return optimum, evidence


def _finish(optimum: Optimum, evidence: Evidence) -> Mode:
    fit = evidence(optimum.theta)
    return Mode(fit, optimum.converged and fit.converged)


def _exact_mode(model: Model, policy: Policy, optimum: Optimum, tick: Tick) -> Mode:
    return _finish(*_polish(model, exact_layout(model, optimum.theta, policy), optimum, None, tick))


def _polish_sample(model: Model, policy: Policy, rank: int) -> Model:
    width = rank + model.trend.size + (model.pairs.size if model.pairs else 0)
    return sample_of(model, policy, int(np.clip(_POLISH_WORK / width**2, *_POLISH_ROWS)))


def _approach(model: Model, policy: Policy, optimum: Optimum, rank: int, tick: Tick) -> Optimum:
    """On large data, take the long steps on a middling sample, where they are cheap."""
    if len(model.rows) < 2 * _APPROACH_ROWS:
        return optimum
    sample = sample_of(model, policy, _APPROACH_ROWS)
    layout = ranked_layout(sample, optimum.theta, replace(policy, approx="lowrank"), 2 * rank)
    return _polish(sample, layout, optimum, None, tick, ROUGH)[0]


def _searched_rows(model: Model, sample: Model) -> int | None:
    return None if sample is model or not model.space.free.any() else len(sample.offset)


def _polish_at_rank(
    model: Model, sample: Model, policy: Policy, rank: int, optimum: Optimum, tick: Tick
) -> tuple[Optimum, Layout, Conditional]:
    """The mode on a sample, the layout of all rows, and the sample's posterior."""
    for _ in range(4):  # features chosen for one θ may not suit another
        before = optimum.theta
        layout = ranked_layout(model, before, policy, rank)
        own = sample.layout(layout.representations)
        optimum, evidence = _polish(sample, own, optimum, None, tick)
        if np.abs(optimum.theta - before).max() < 0.3:
            break
    return optimum, layout, evidence(optimum.theta, SETTLED_TOLERANCE).conditional


def _blocks_mode(model: Model, policy: Policy, start: Optimum, tick: Tick) -> Mode:
    """Every smooth is exact within its groups, so there is no rank to settle."""
    sample, layout = _polish_sample(model, policy, 0), ranked_layout(model, start.theta, policy, 1)
    own = layout if sample is model else ranked_layout(sample, start.theta, policy, 1)
    optimum, evidence = _polish(sample, own, start, None, tick, _CLOSE)
    mode = _finish(optimum, evidence if sample is model else Evidence(model, layout))
    return mode._replace(searched_rows=_searched_rows(model, sample))


def _fixed_rank_mode(
    model: Model, policy: Policy, start: Optimum, probes: Probes, tick: Tick
) -> Mode:
    """The rank is the user's. Its effects are still checked against those of another."""
    rank = policy.rank
    assert rank is not None
    sample = _polish_sample(model, policy, rank)
    optimum, layout, given = _polish_at_rank(model, sample, policy, rank, start, tick)
    other_rank = max(2 * rank, 2 * FIRST_RANK) if 2 * rank <= highest_rank(sample) else rank // 2
    if rank < FIRST_RANK:  # so few features bend θ until it needs no more
        other = _polish_at_rank(model, sample, policy, other_rank, start, tick)[2]
    else:
        evidence = Evidence(sample, ranked_layout(sample, optimum.theta, policy, other_rank))
        other = evidence(optimum.theta, SETTLED_TOLERANCE).conditional
    coarse, fine = (given, other) if other_rank > rank else (other, given)
    unsettled = read(coarse, probes).distance(read(fine, probes)) > 1
    mode = _finish(optimum, Evidence(model, layout))
    return mode._replace(unsettled=unsettled, searched_rows=_searched_rows(model, sample))


def _settled_mode(
    model: Model, policy: Policy, optimum: Optimum, rank: int, probes: Probes, tick: Tick
) -> Mode:
    n, highest = len(model.rows), highest_rank(model)
    may_be_exact = (
        policy.approx == "auto" and n <= _SOMETIMES_EXACT and block_group(model, policy) is None
    )
    if may_be_exact:
        highest = max(2 ** int(np.log2(n / 2)), 2 * FIRST_RANK)
        if rank >= highest:
            return _exact_mode(model, policy, optimum, tick)

    rank, warm = min(rank, highest // 2), None
    for _ in range(8):
        sample, before = _polish_sample(model, policy, rank), optimum.theta
        layout = ranked_layout(sample, before, policy, rank)
        tolerance = _CLOSE if len(sample.rows) < _APPROACH_ROWS else ROUGH
        optimum, evidence = _polish(sample, layout, optimum, warm, tick, tolerance)
        coarse = evidence(optimum.theta, tolerance / 3).conditional
        layout_at = partial(ranked_layout, sample, optimum.theta, policy)
        result = settle(sample, coarse, layout_at, rank, highest, probes, tick)
        if may_be_exact and result.distance > 1:
            return _exact_mode(model, policy, optimum, tick)
        # An HSGP's box holds the length-scales back, so it is widened until they stop moving.
        boxed_in = policy.approx == "hsgp" and np.abs(optimum.theta - before).max() > 0.3
        moved = (
            result.rank > rank and remaining_gain(result.fine, optimum.curvature) > 7 * tolerance
        )
        rank, warm = result.rank, result.fine.conditional
        if not (moved or boxed_in):
            break
    if sample is not model:
        start = warm_start(result.fine.conditional, model)
        layout_at = partial(ranked_layout, model, optimum.theta, policy)
        del result, warm, evidence
        coarse = Evidence(model, layout_at(rank), start)(optimum.theta, 1e-2).conditional
        result = settle(model, coarse, layout_at, rank, highest, probes, tick)
    elif model.space.free.any() and len(model.rows) < _APPROACH_ROWS:
        # The finer fit has a mode of its own, and the way there can move an effect by 0.1 SE.
        optimum = maximise(result.evidence, optimum, _CLOSE, tick)
        result = result._replace(fine=result.evidence(optimum.theta, SETTLED_TOLERANCE))
    converged = optimum.converged and result.fine.converged
    return Mode(result.fine, converged, result.distance > 1, _searched_rows(model, sample))


@dataclass(frozen=True, eq=False)
class _VecchiaSearch:
    model: Model
    policy: Policy
    term: int
    rank: int  # of the other terms
    tick: Tick

    @property
    def _own(self) -> Mask:
        """The term's length-scales, in θ."""
        edges, lengthscales = self.model.parameter_edges, self.model.space.has_role("lengthscale")
        at = np.arange(len(lengthscales))
        return lengthscales & (edges[self.term] <= at) & (at < edges[self.term + 1])

    def _layout(self, model: Model, theta: Array, count: int, rank: int | None = None) -> Layout:
        return vecchia_layout(model, theta, self.policy, self.term, count, rank or self.rank)

    def _climb(
        self, model: Model, optimum: Optimum, count: int, tolerance: float
    ) -> tuple[Optimum, Evidence]:
        others = model.space.has_role("lengthscale") & ~self._own
        for _ in range(4):
            before, layout = optimum.theta, self._layout(model, optimum.theta, count)
            optimum, evidence = _polish(model, layout, optimum, None, self.tick, tolerance)
            # Neighbours depend on the length-scales' ratios, and features on their sizes.
            moved = optimum.theta - before
            if np.ptp(moved[self._own]) < 0.5 and np.abs(moved[others]).max(initial=0) < 0.5:
                break
        return optimum, evidence

    def pilot(self, start: Optimum, rival: bool) -> tuple[Optimum, Conditional]:
        """The mode on a few patches. A low rank's start may have taken fine structure for noise."""
        space, own = self.model.space, self._own
        sample = patches(self.model, start.theta, self.term, _PATCH_PILOT_ROWS)
        best, evidence = self._climb(sample, Optimum(start.theta), _PILOT_NEIGHBOURS, ROUGH)
        if rival and space.free[own].any():
            gap = len(self.model.rows) ** (-1 / len(self.model.kernels[self.term].columns))
            theta = np.where(own, np.log(10 * gap), best.theta)
            amplitude = self.model.parameter_edges[self.term]
            theta[amplitude] = space.start[amplitude]
            layout = self._layout(sample, theta := space.clip(theta), _PILOT_NEIGHBOURS)
            other = maximise(
                fine := Evidence(sample, layout), Optimum(theta), ROUGH, self.tick, best
            )
            if other.height > best.height:
                best, evidence = other, fine
        return best, evidence(best.theta, ROUGH).conditional

    def _neighbours(self, theta: Array, counts: list[int], probes: Probes) -> tuple[int, bool]:
        """Which count to use, and whether more would still move the effects on a few patches."""
        sample = patches(self.model, theta, self.term, _PATCH_PILOT_ROWS)

        @cache
        def reading(count: int) -> Reading:
            evidence = Evidence(sample, self._layout(sample, theta, count))
            return read(evidence(theta, SETTLED_TOLERANCE).conditional, probes)

        for count in counts:
            if count >= _AMPLE_NEIGHBOURS or reading(count).distance(reading(more(count))) <= 1:
                return count, False
        return count, True

    def mode(self, optimum: Optimum, probes: Probes) -> Mode:
        """θ is climbed to on ever more rows, with the fewest neighbours."""
        model, search, unsettled = self.model, self, False
        counts = neighbour_counts(model, self.policy, self.term)
        for size in _PATCH_ROWS:
            sample = patches(model, optimum.theta, self.term, size)
            tolerance = _CLOSE if sample is model and size == _PATCH_ROWS[0] else 2 * ROUGH
            optimum, evidence = self._climb(sample, optimum, counts[0], tolerance)
            if sample is model:
                break
        if sum(bool(kernel.factors) for kernel in model.kernels) > 1:
            layout_at = partial(self._layout, sample, optimum.theta, counts[0])
            coarse, highest = evidence(optimum.theta, SETTLED_TOLERANCE), highest_rank(model)
            result = settle(
                sample, coarse.conditional, layout_at, self.rank, highest, probes, self.tick
            )
            search, unsettled = replace(self, rank=2 * result.rank), result.distance > 1
            optimum, evidence = search._climb(sample, optimum, counts[0], tolerance)
        count, too_few = search._neighbours(optimum.theta, counts, probes.thinned(3))
        if sample is not model or count != counts[0]:
            start = warm_start(evidence(optimum.theta, ROUGH).conditional, model)
            evidence = Evidence(model, search._layout(model, optimum.theta, count), start)
        mode, searched = _finish(optimum, evidence), _searched_rows(model, sample)
        return mode._replace(unsettled=unsettled or too_few, searched_rows=searched)

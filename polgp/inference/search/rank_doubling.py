"""Doubling the rank until the effects stop moving."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.evidence import Evidence
from polgp.inference.latent.laplace import Approximation
from polgp.inference.latent.model import Model
from polgp.inference.latent.projection import Moved, Projection
from polgp.inference.posterior.sums import Adder, Sums, data_covariance
from polgp.solvers.prior import Layout
from polgp.terms.basis import Move, Rows

FIRST_RANK = 64  # low, since each doubling costs four times the last
MODE_TOLERANCE = 1e-6  # of the mode of f: 0.001 sd, far under the shifts that are judged below
_HIGHEST_RANK = 2_048  # each step costs its cube, however few the rows
_MOST_WORK = 1e11  # rows × rank²
# What the last doubling may change. The finer of the two fits is kept, so its error is smaller.
_EFFECT_SHIFT = 0.15  # standard errors
_ERROR_RATIO = 0.08
_SURFACE_SHIFT = 0.25  # root mean square, in posterior standard deviations


@dataclass(frozen=True, eq=False)
class MonitoredEffects:
    """The effects whose convergence in the rank is checked, on a sample of rows: f itself at
    `base`, and contrasts or slopes, each a signed sum of moves of those rows.
    """

    base: Rows
    effects: Sequence[Sequence[tuple[float, Move]]]
    subgroups: Array  # (groups, rows): averaging weights

    def thinned(self, step: int) -> MonitoredEffects:
        some = slice(None, None, step)
        effects = [[(sign, move[some]) for sign, move in parts] for parts in self.effects]
        members = self.subgroups[:, some][self.subgroups[:, some].any(axis=1)]
        return MonitoredEffects(
            self.base[some], effects, members / members.sum(axis=1, keepdims=True)
        )


class EffectMoments(NamedTuple):
    """One fit's posterior moments of the monitored effects, (effects × subgroups,), and of f at
    some of their rows.
    """

    effects: Array
    variances: Array  # under the features alone
    carried: Array  # the effects' prior variance that inducing rows carry
    surface: Array
    surface_variance: Array

    def distance(self, finer: EffectMoments) -> float:
        """Above 1, the two fits disagree."""
        live = finer.variances > 0
        shift = np.abs(self.effects - finer.effects)[live] / np.sqrt(finer.variances[live])
        # Reported errors include the prior variance that the features leave out.
        reported = self.variances + np.maximum(finer.carried - self.carried, 0)
        ratio = np.abs(np.sqrt(reported[live] / finer.variances[live]) - 1)
        surface = np.mean((self.surface - finer.surface) ** 2 / (finer.surface_variance + 1e-300))
        return max(
            shift.max(initial=0) / _EFFECT_SHIFT,
            ratio.max(initial=0) / _ERROR_RATIO,
            np.sqrt(surface) / _SURFACE_SHIFT,
        )


def effect_moments(conditional: Conditional, monitored: MonitoredEffects) -> EffectMoments:
    found = [np.empty((3, 0))]
    base = Projection(conditional, monitored.base)
    for parts in monitored.effects:
        sums = Sums(conditional, len(monitored.subgroups))
        adder = Adder(base)
        for sign, move in parts:
            adder.add(sums, Moved(base, move), sign * monitored.subgroups)
        adder.finish()
        carried = np.zeros(sums.count)
        for _, span in conditional.prior.incomplete:
            carried += (sums.features[:, span] ** 2).sum(axis=1)
        variances = ((sums.loadings @ conditional.solver.root) ** 2).sum(axis=1)
        if conditional.solver.has_remainder:  # the block, too, is an approximation to be judged
            variances = data_covariance([sums]).diagonal()
        found.append(np.array([sums.mean, variances, carried]))
    effects, variances, carried = np.hstack(found)
    return EffectMoments(effects, variances, carried, *conditional.marginals(monitored.base[::3]))


def highest_rank(model: Model) -> int:
    affordable = 2 ** int(np.log2(_MOST_WORK / len(model.rows)) / 2)
    # Sines go on for ever, but far more features than rows only cost time.
    useful = 2 ** int(np.log2(4 * len(model.rows)))
    return max(min(_HIGHEST_RANK, affordable, useful), 2 * FIRST_RANK)


class RankCheck(NamedTuple):
    """Where the doubling stopped. A `distance` over 1 means that the last two ranks disagree."""

    rank: int  # the coarser of the last two
    fine: Approximation
    distance: float
    evidence: Evidence  # what made the finer


def warm_start(previous: Conditional | None, model: Model) -> Array | None:
    if previous is None or model.family.gaussian:
        return None
    if previous.model is model:
        return previous.solution.latent
    return previous.mean(model.rows) - model.rows.H @ model.trend.mean


def double_rank(
    model: Model,
    coarse: Conditional,
    layout_at: Callable[[int], Layout],
    rank: int,
    highest: int,
    monitored: MonitoredEffects,
    tick: Callable[[], object],
) -> RankCheck:
    """Compare `coarse`, a fit at `rank`, with one at twice that, and so on up to `highest`."""
    theta, moments = coarse.theta, effect_moments(coarse, monitored)
    start = warm_start(coarse, model)
    while True:
        tick()
        evidence = Evidence(model, layout_at(2 * rank), start)
        fine = evidence(theta, MODE_TOLERANCE)
        finer = effect_moments(fine.conditional, monitored)
        distance = moments.distance(finer)
        if distance <= 1 or 2 * rank >= highest:
            return RankCheck(rank, fine, distance, evidence)
        rank, moments, start = 2 * rank, finer, fine.conditional.solution.latent
        del fine, evidence  # free its features before the next, larger ones are made

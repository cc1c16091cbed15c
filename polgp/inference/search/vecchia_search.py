"""The search for θ and for the number of neighbours, where one term is Vecchia's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from polgp.arrays import Array, Mask
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.evidence import Evidence
from polgp.inference.latent.model import Model
from polgp.inference.search.mode import CLOSE, Mode, finish, polish, searched_rows
from polgp.inference.search.optimiser import Optimum, Tick, maximise
from polgp.inference.search.rank_doubling import (
    MODE_TOLERANCE,
    EffectMoments,
    MonitoredEffects,
    double_rank,
    effect_moments,
    highest_rank,
    warm_start,
)
from polgp.inference.search.representation import (
    Policy,
)
from polgp.inference.search.starts import ROUGH
from polgp.inference.search.vecchia_layout import (
    more,
    neighbour_counts,
    patches,
    vecchia_layout,
)
from polgp.solvers.prior import Layout

# Rows of the pilot and of the later climbs. Each starts from the last, so long steps are cheap.
_PATCH_PILOT_ROWS, _PATCH_ROWS = 1_500, (4_000, 12_000)
_PILOT_NEIGHBOURS = 10  # few, since a place costs their cube and the pilot need only be rough
_AMPLE_NEIGHBOURS = 45  # so many are not checked against more


@dataclass(frozen=True, eq=False)
class VecchiaSearch:
    model: Model
    policy: Policy
    term: int
    rank: int  # of the other terms
    tick: Tick

    @property
    def _lengthscales(self) -> Mask:
        """The term's length-scales, in θ."""
        of_term = np.zeros(len(self.model.space.names), dtype=bool)
        of_term[self.model.parameters_of(self.term)] = True
        return of_term & self.model.space.has_role("lengthscale")

    def _layout(self, model: Model, theta: Array, count: int, rank: int | None = None) -> Layout:
        return vecchia_layout(model, theta, self.policy, self.term, count, rank or self.rank)

    def _optimise(
        self, model: Model, optimum: Optimum, count: int, tolerance: float
    ) -> tuple[Optimum, Evidence]:
        others = model.space.has_role("lengthscale") & ~self._lengthscales
        for _ in range(4):
            before, layout = optimum.theta, self._layout(model, optimum.theta, count)
            optimum, evidence = polish(model, layout, optimum, None, self.tick, tolerance)
            # Neighbours depend on the length-scales' ratios, and features on their sizes.
            moved = optimum.theta - before
            if (
                np.ptp(moved[self._lengthscales]) < 0.5
                and np.abs(moved[others]).max(initial=0) < 0.5
            ):
                break
        return optimum, evidence

    def pilot(self, start: Optimum, try_fine_start: bool) -> tuple[Optimum, Conditional]:
        """The mode on a few patches. A low rank's start may have taken fine structure for noise."""
        space, lengthscales = self.model.space, self._lengthscales
        sample = patches(self.model, start.theta, self.term, _PATCH_PILOT_ROWS)
        best, evidence = self._optimise(sample, Optimum(start.theta), _PILOT_NEIGHBOURS, ROUGH)
        if try_fine_start and space.free[lengthscales].any():
            gap = len(self.model.rows) ** (-1 / len(self.model.kernels[self.term].columns))
            theta = np.where(lengthscales, np.log(10 * gap), best.theta)
            amplitude = self.model.parameters_of(self.term).start
            theta[amplitude] = space.start[amplitude]
            layout = self._layout(sample, theta := space.clip(theta), _PILOT_NEIGHBOURS)
            other = maximise(
                fine := Evidence(sample, layout), Optimum(theta), ROUGH, self.tick, best
            )
            if other.log_posterior > best.log_posterior:
                best, evidence = other, fine
        return best, evidence(best.theta, ROUGH).conditional

    def _neighbours(
        self, theta: Array, counts: list[int], monitored: MonitoredEffects
    ) -> tuple[int, bool]:
        """Which count to use, and whether more would still move the effects on a few patches."""
        sample = patches(self.model, theta, self.term, _PATCH_PILOT_ROWS)

        @cache
        def moments(count: int) -> EffectMoments:
            evidence = Evidence(sample, self._layout(sample, theta, count))
            return effect_moments(evidence(theta, MODE_TOLERANCE).conditional, monitored)

        for count in counts:
            if count >= _AMPLE_NEIGHBOURS or moments(count).distance(moments(more(count))) <= 1:
                return count, False
        return count, True

    def mode(self, optimum: Optimum, monitored: MonitoredEffects) -> Mode:
        """θ is climbed to on ever more rows, with the fewest neighbours."""
        model, search, rank_too_low = self.model, self, False
        counts = neighbour_counts(model, self.policy, self.term)
        for size in _PATCH_ROWS:
            sample = patches(model, optimum.theta, self.term, size)
            tolerance = CLOSE if sample is model and size == _PATCH_ROWS[0] else 2 * ROUGH
            optimum, evidence = self._optimise(sample, optimum, counts[0], tolerance)
            if sample is model:
                break
        if sum(bool(kernel.factors) for kernel in model.kernels) > 1:
            layout_at = partial(self._layout, sample, optimum.theta, counts[0])
            coarse, highest = evidence(optimum.theta, MODE_TOLERANCE), highest_rank(model)
            result = double_rank(
                sample, coarse.conditional, layout_at, self.rank, highest, monitored, self.tick
            )
            search, rank_too_low = replace(self, rank=2 * result.rank), result.distance > 1
            optimum, evidence = search._optimise(sample, optimum, counts[0], tolerance)
        count, too_few = search._neighbours(optimum.theta, counts, monitored.thinned(3))
        if sample is not model or count != counts[0]:
            start = warm_start(evidence(optimum.theta, ROUGH).conditional, model)
            evidence = Evidence(model, search._layout(model, optimum.theta, count), start)
        mode, searched = finish(optimum, evidence), searched_rows(model, sample)
        return mode._replace(rank_too_low=rank_too_low or too_few, searched_rows=searched)

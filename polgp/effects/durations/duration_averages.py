"""Averages of survival and of the restricted mean duration. Each row is seen in every interval."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Matrix
from polgp.effects.durations.survival_window import Expansion, Window, check_survival
from polgp.effects.estimator.averages import Advance, Averages, CellBatch, Slab, stepped
from polgp.effects.estimator.response import EffectPosterior
from polgp.effects.question.scale import Scale
from polgp.fitting import Fitted
from polgp.fitting.functionals import value_move
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.projection import Moved, Projection
from polgp.inference.posterior.sums import Adder, Sums


def averages_of(fitted: Fitted, blocks: Sequence[CellBatch], scale: Scale) -> Averages:
    return (DurationAverages if fitted.design.spells else Averages)(fitted, blocks, scale)


@dataclass(eq=False)
class DurationAverages(Averages):
    """The response is taken at the mean of f, as a Cox model's is at its estimate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.linear:
            check_survival(self.fitted, self.scale)
        design, self.window = self.fitted.design, Window.of(self.fitted, self.scale)
        assert design.spells is not None
        intervals = np.arange(self.window.n_intervals)
        some_rows = design.frame.iloc[0 * intervals]
        self._to_intervals = value_move(design, some_rows, design.spells.time, intervals)[0]

    def _chunks(self, conditional: Conditional) -> Iterator[tuple[Slab, slice, Projection]]:
        """Some rows of a slab in the first interval, then in the second, and so on."""
        count = self.window.n_intervals
        for slab in self._slabs():
            n = len(slab.value.rows)
            step = max(conditional.chunks(n * count)[0].stop // count, 1)
            for start in range(0, n, step):
                positions = np.arange(start, min(start + step, n))
                move = self._to_intervals[np.repeat(np.arange(count), len(positions))]
                rows = move.applied_to(slab.value.rows[np.tile(positions, count)])
                yield slab, slice(start, positions[-1] + 1), Projection(conditional, rows)

    def _responses(
        self, slab: Slab, part: slice, base: Projection
    ) -> Iterator[tuple[int, int, Expansion, list[tuple[Projection, Array]]]]:
        """For each block and cell, its quantity, and that one's coefficients on projections."""
        window = self.window
        respond = window.on_link_scale if self.linear else window.on_response_scale
        tiled = np.tile(np.arange(part.start, part.stop), window.n_intervals)

        def mean(projection: Projection, offset: Array) -> Array:
            return projection.mean.reshape(window.n_intervals, -1) + offset[part]

        for block, cell, change in slab.uses:
            moved = base if change is None else Moved(base, change.move[tiled])
            f = mean(moved, (change or slab.value).offset)
            if change is not None and change.move.is_slope:
                found = respond(mean(base, slab.value.offset), f)
                assert found.by_slope is not None
                yield block, cell, found, [(moved, found.by_slope), (base, found.by_f)]
            else:
                found = respond(f, None)
                yield block, cell, found, [(moved, found.by_f)]

    def sums(
        self, effect_posterior: EffectPosterior, advance: Advance, kept: list[Array] | None = None
    ) -> tuple[Array, list[Sums]]:
        window, nodes = self.window, len(self.window.interval)
        means = [np.zeros(count) for count in self.counts]
        batch = [Sums(effect_posterior.conditional, count) for count in self.counts]
        by_reading = [np.zeros((len(b.cells), b.population.n_groups, nodes)) for b in self.blocks]
        for slab, part, base in self._chunks(effect_posterior.conditional):
            adder, population, positions = Adder(base), slab.population, slab.rows(part)
            places = population.group[positions], np.arange(positions.stop - positions.start + 1)
            shape = population.n_groups, positions.stop - positions.start
            for block, cell, found, parts in self._responses(slab, part, base):
                if kept is not None:
                    kept[block][cell, :, positions] = found.value
                averaging = self._averaging(slab, part, block)
                shares = sparse.csc_array((self._weights[block][positions], *places), shape)
                first, averages = self._first(slab, cell), (shares @ found.value.T).ravel()
                means[block][first : first + len(averages)] += averages
                by_reading[block][cell] += shares @ found.by_reading.T
                for projection, values in parts:
                    adder.add(batch[block], projection, _beside([*map(averaging, values)]), first)
                advance(part.stop - part.start)
            adder.finish()
        for sums, slopes in zip(batch, by_reading, strict=True):
            loadings = (slopes[:, :, None] * window.weights).reshape(
                -1, nodes
            ) @ window.reading_root
            sums.unseen.append((-1 - np.arange(nodes), loadings))  # no group has a negative key
        return stepped(means, batch), batch

    def row_values(self, effect_posterior: EffectPosterior) -> list[Array]:
        values = self.blank_values()
        for slab, part, base in self._chunks(effect_posterior.conditional):
            positions = slab.rows(part)
            for block, cell, found, _ in self._responses(slab, part, base):
                values[block][cell, :, positions] = found.value
        return values

    def level_slopes(self, effect_posterior: EffectPosterior) -> tuple[Array, Array]:
        """Of one cell's rows: the first log hazard, and how the quantity (responses, rows) moves
        as that rises in every interval."""
        levels, slopes = [], []
        for slab, part, base in self._chunks(effect_posterior.conditional):
            f = base.mean.reshape(self.window.n_intervals, -1) + slab.value.offset[part]
            levels.append(f[0])
            slopes.append(next(self._responses(slab, part, base))[2].by_f.sum(axis=0))
        return np.concatenate(levels), np.hstack(slopes)

    def simulate(self, count: int, rng: np.random.Generator) -> None:
        return None


def _beside(matrices: Sequence[Matrix]) -> Matrix:
    return sparse.hstack(matrices, "csc") if sparse.issparse(matrices[0]) else np.hstack(matrices)

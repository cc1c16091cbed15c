"""Effects that rest on a trend column which was dropped as aliased. They are reported as NaN.

Their differences may still be identified, as in a difference in differences. So each effect
carries its gap (see `design.aliasing`), and is judged again whenever effects are combined.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices, Mask, Matrix
from polgp.design import Design
from polgp.design.factors import Cases
from polgp.design.wording import listing
from polgp.effects.averages import Averages, CellBatch
from polgp.effects.contrasts import Contrast
from polgp.effects.estimand import Moments, Source
from polgp.effects.population import frame_chunks
from polgp.effects.response import Cell, is_linear, set_values
from polgp.fitting import Fitted

_CANCELLED = 1e-6  # of the gaps' own size


def unidentified_warning(names: list[str]) -> list[str]:
    return [
        f"Not identified, and so left blank: effects of {listing(dict.fromkeys(names))}. They set "
        "rows to combinations that the data cannot tell apart or do not have (see the columns "
        "dropped in the summary). Use by= or newdata= to keep to rows that vary, or differences() "
        "for an interaction."
    ] * bool(names)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Of some averages, and the matrix (effects, averages) that combines them."""

    sums: Matrix  # (averages, directions)
    sizes: Matrix  # the same sums of absolute values
    matrix: Matrix

    @staticmethod
    def at(blank: Mask) -> Gaps:
        """Of effects that have no value for another reason."""
        own = sparse.diags_array(1.0 * blank, format="csr")
        return Gaps(own, own, sparse.eye_array(len(blank), format="csr"))

    def combined(self, matrix: Matrix) -> Gaps:
        return Gaps(self.sums, self.sizes, matrix @ self.matrix)

    @cached_property
    def remain(self) -> Mask:
        """For each effect, whether it is not identified."""
        excess = abs(self.matrix @ self.sums) - _CANCELLED * (abs(self.matrix) @ self.sizes)
        return np.asarray((excess > 0).sum(axis=1)).ravel() > 0


class _Blanked(Moments):
    """The moments `whole`, with NaN for each effect that is not identified."""

    whole: Moments
    gaps: Gaps

    @staticmethod
    def of(whole: Moments, gaps: Gaps) -> _Blanked:
        blank = np.where(gaps.remain, np.nan, 0.0)
        covariance = whole.covariance + blank + blank[:, None]
        own = _Blanked(*whole._replace(estimate=whole.estimate + blank, covariance=covariance))
        own.whole, own.gaps = whole, gaps
        return own

    @property
    def p_value(self) -> Array:
        return np.where(self.gaps.remain, np.nan, self.whole.p_value)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        low, high = np.where(self.gaps.remain, np.nan, self.whole.interval(alpha))
        return low, high

    def equality_test(self, first: Indices, second: Indices) -> tuple[float, int, float]:
        identity = sparse.eye_array(len(self.estimate), format="csr")
        if self.gaps.combined(identity[second] - identity[first]).remain.any():
            return np.nan, 0, np.nan
        return self.whole.equality_test(first, second)


@dataclass(frozen=True, eq=False)
class PartlyIdentified:
    source: Source
    gaps: Gaps

    @cached_property
    def by_term(self) -> Moments:
        return _Blanked.of(self.source.by_term, self.gaps)

    @cached_property
    def joint(self) -> Moments:
        return _Blanked.of(self.source.joint, self.gaps)

    def combined(self, matrix: Matrix) -> PartlyIdentified:
        return PartlyIdentified(self.source.combined(matrix), self.gaps.combined(matrix))

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return np.where(self.gaps.remain, np.nan, self.source.draws(count, rng))

    def row_weights(self) -> pd.DataFrame | None:
        return self.source.row_weights()


def average_gaps(averages: Averages, matrix: Matrix) -> Gaps | None:
    """None if every average is identified."""
    design, found = averages.fitted.design, []
    if averages.fitted.design_on(averages.scale).aliases is None:
        return None
    for block in averages.blocks:
        known: dict[Cell, Array] = {}
        for cell in block.cells:
            cell = _relevant(design, cell)
            if cell not in known:
                known[cell] = _sums(design, block, cell, averages.linear)
            found.append(known[cell])
    sums, sizes = np.repeat(np.concatenate(found, axis=1), averages.responses, axis=1)
    if not sizes.any():
        return None
    if not averages.linear:  # Nothing cancels through a link, so each gap has its own direction.
        sums = sizes = sparse.diags_array(sizes.sum(axis=1))
    return Gaps(sparse.csr_array(sums), sparse.csr_array(sizes), matrix)


def _relevant(design: Design, cell: Cell) -> Cell:
    """Without the settings that no gap depends on, so that like cells are computed once."""
    assert design.aliases is not None
    moving, aliased = design.ties.moving_with, design.aliases.variables
    settings = tuple(own for own in cell.settings if moving(own[0]) & aliased)
    return Cell(settings, None if cell.value else cell.variable)


def _sums(design: Design, block: CellBatch, cell: Cell, linear: bool) -> Array:
    """The average gap and the average absolute gap, (2, groups, dropped columns)."""
    total: Any = 0.0
    population, weights = block.population, block.weights
    for part, gaps in _row_gaps(design, population.frame, cell, linear):
        where = population.group[part], np.arange(len(gaps))
        shares = sparse.csr_array((weights[part], where), (population.n_groups, len(gaps)))
        total = total + np.array([shares @ gaps, abs(shares) @ np.abs(gaps)])
    return total


def _row_gaps(
    design: Design, frame: pd.DataFrame, cell: Cell, linear: bool
) -> Iterator[tuple[slice, Array]]:
    aliases, slope_in = design.aliases, None if cell.value else cell.variable
    assert aliases is not None
    for part in frame_chunks(len(frame), len(aliases.null)):
        rows = Cases(set_values(design, frame.iloc[part], cell.settings), design.variables)
        if slope_in is None:
            gaps = aliases.gaps(rows)
        elif design.ties.moving_with(slope_in) & aliases.variables:
            rates, spread = design.ties.rates(rows.frame, slope_in), rows.variables[slope_in].spread
            gaps = aliases.gaps(rows, {name: spread * rate for name, rate in rates.items()})
        else:
            gaps = np.zeros((len(rows), len(aliases.spreads)))
        if slope_in is not None and not linear:  # The link's slope depends on the row's level.
            gaps = np.abs(gaps) + np.abs(aliases.gaps(rows))
        yield part, gaps


def unidentified_rows(fitted: Fitted, frame: pd.DataFrame, contrast: Contrast, scale: str) -> Mask:
    """(the contrast's labels, rows): whether that row's own effect is not identified."""
    design, linear = fitted.design, is_linear(fitted, scale)
    if fitted.design_on(scale).aliases is None:
        return np.zeros((len(contrast.labels), len(frame)), dtype=bool)

    def gaps(*value: Any) -> Array:
        cell = Cell(()) if value == (None,) else Cell((), contrast.term, value)
        return np.vstack([own for _, own in _row_gaps(design, frame, cell, linear)])

    if not contrast.pairs:
        return np.array([gaps().any(axis=1)])
    base, found = gaps(contrast.values[contrast.pairs[0][0]]), []
    for _, high in contrast.pairs:
        other = gaps(contrast.values[high])
        size = np.abs(other) + np.abs(base)
        found.append((np.abs(other - base) > _CANCELLED * size if linear else size > 0).any(axis=1))
    return np.array(found)

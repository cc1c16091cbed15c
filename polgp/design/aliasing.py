"""Trend columns that the others span are dropped, as `lm` drops them. What then stays known?

In the fitted rows each dropped column equals a combination of kept ones. A row's *gap* is how far
it breaks that equality. A linear function of the trend is identified if its rows' gaps cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polgp.arrays import Array
from polgp.design.collinearity import Spanned
from polgp.design.factors import Cases
from polgp.design.trend import ColumnBlock, fill_trend
from polgp.design.wording import listing

_ROUNDING = 1e-4  # of a dropped column's spread


@dataclass(frozen=True, eq=False)
class Aliases:
    blocks: tuple[ColumnBlock, ...]  # those that take part in a dependence, with all their columns
    null: Array  # (their columns, dropped columns): zero when applied to a fitted row
    spreads: Array  # of the dropped columns
    note: str

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(v for b in self.blocks for part in b.parts for v in part.factor.variables)

    def gaps(self, rows: Cases, slope_in: str | None = None) -> Array:
        """(rows, dropped columns); or their slopes, per standard deviation of a variable."""
        slopes = None
        if slope_in is not None:
            factors = {part.factor for block in self.blocks for part in block.parts}
            spread = rows.variables[slope_in].spread
            slopes = {f: s * spread for f in factors if (s := f.slope(rows, slope_in)) is not None}
        gaps = fill_trend(self.blocks, rows, slopes) @ self.null
        return np.where(np.abs(gaps) > _ROUNDING * self.spreads, gaps, 0.0)


def without_columns(blocks: Sequence[ColumnBlock], dropped: Sequence[int]) -> list[ColumnBlock]:
    starts = np.cumsum([0, *(len(block.names) for block in blocks)])
    return [
        replace(block, dropped=tuple(int(j - start) for j in dropped if start <= j < stop))
        for block, start, stop in zip(blocks, starts, starts[1:], strict=False)
    ]


def find_aliases(blocks: Sequence[ColumnBlock], spanned: Spanned) -> Aliases:
    """`spanned` is of the blocks' columns, before any is dropped."""
    owner = np.repeat(np.arange(len(blocks)), [len(block.names) for block in blocks])
    involved = np.unique(owner[spanned.null.any(axis=1)]).tolist()
    return Aliases(
        tuple(blocks[index] for index in involved),
        spanned.null[np.isin(owner, involved)],
        spanned.spreads,
        _note([blocks[index] for index in owner.tolist()], spanned),
    )


def _note(owners: list[ColumnBlock], spanned: Spanned) -> str:
    names = [name for block in dict.fromkeys(owners) for name in block.names]
    # A smooth's input joins the trend unasked, so nobody need hear that it left again.
    written = [k for k, j in enumerate(spanned.columns) if owners[j].term is not None]
    if not written:
        return ""
    dropped = [spanned.columns[k] for k in written]
    note = f"Dropped from the trend, as empty or collinear: {listing(names[j] for j in dropped)}."
    others = np.setdiff1d(np.flatnonzero(spanned.null[:, written].any(axis=1)), dropped)
    if terms := dict.fromkeys(owners[j].term or names[j] for j in others):
        note += f" Coefficients of {listing(terms)} absorb them, and depend on that choice."
    return note

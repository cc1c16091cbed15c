"""Trend columns that the others span are dropped, as `lm` drops them. What then stays known?

In the fitted rows each dropped column equals a combination of kept ones and of absorbed effects.
A row's *gap* is how far it breaks that equality. A linear function of the trend is identified if
its rows' gaps cancel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polgp.arrays import Array
from polgp.design.collinearity import Spanned
from polgp.design.factors import Cases, Factor, factor_slopes
from polgp.design.trend_matrix import ColumnBlock, fill_trend
from polgp.messages import Message, on_data

_ROUNDING = 1e-4  # of a dropped column's spread: a smaller gap counts as none


@dataclass(frozen=True, eq=False)
class Aliases:
    blocks: tuple[ColumnBlock, ...]  # those that take part in a dependence, with all their columns
    null: Array  # (their columns, dropped columns): zero when applied to a fitted row
    spreads: Array  # of the dropped columns
    note: Message | None = None
    # What each level of an absorbed effect adds to the gaps: (levels, dropped columns).
    levels: tuple[tuple[Factor, Array], ...] = ()

    @cached_property
    def variables(self) -> frozenset[str]:
        factors = [part.factor for block in self.blocks for part in block.parts]
        factors += [effect for effect, _ in self.levels]
        return frozenset(name for factor in factors for name in factor.variables)

    def gaps(self, rows: Cases, rates: Mapping[str, Array] | None = None) -> Array:
        """(rows, dropped columns); or their slopes, when variables move at these rates."""
        factors = (part.factor for block in self.blocks for part in block.parts)
        slopes = None if rates is None else factor_slopes(factors, rows, rates)
        gaps = fill_trend(self.blocks, rows, slopes) @ self.null
        for effect, values in self.levels if rates is None else ():
            gaps += values[rows[effect]]
        return np.where(np.abs(gaps) > _ROUNDING * self.spreads, gaps, 0.0)


def without_columns(blocks: Sequence[ColumnBlock], dropped: Sequence[int]) -> list[ColumnBlock]:
    starts = np.cumsum([0, *(len(block.names) for block in blocks)])
    return [
        replace(block, dropped=tuple(int(j - start) for j in dropped if start <= j < stop))
        for block, start, stop in zip(blocks, starts, starts[1:], strict=False)
    ]


def find_aliases(
    blocks: Sequence[ColumnBlock], spanned: Spanned, absorbing: bool = False
) -> Aliases:
    """`spanned` is of the blocks' columns, before any is dropped."""
    owner = np.repeat(np.arange(len(blocks)), [len(block.names) for block in blocks])
    involved = np.unique(owner[spanned.null.any(axis=1)]).tolist()
    return Aliases(
        tuple(blocks[index] for index in involved),
        spanned.null[np.isin(owner, involved)],
        spanned.spreads,
        _note([blocks[index] for index in owner.tolist()], spanned, absorbing),
    )


def with_levels(
    aliases: Aliases | None, levels: Sequence[tuple[Factor, Array]], extra: int
) -> Aliases:
    """The last `extra` columns of `levels` are gaps of the absorbed effects alone, of size 1."""
    known = aliases or Aliases((), np.empty((0, 0)), np.empty(0))
    null, spreads = (
        np.pad(known.null, [(0, 0), (0, extra)]),
        np.append(known.spreads, np.ones(extra)),
    )
    return replace(known, null=null, spreads=spreads, levels=tuple(levels))


def _note(owners: list[ColumnBlock], spanned: Spanned, absorbing: bool) -> Message | None:
    names = [name for block in dict.fromkeys(owners) for name in block.names]
    # A smooth's input joins the trend unasked, so nobody need hear that it left again.
    written = [k for k, j in enumerate(spanned.columns) if owners[j].term or absorbing]
    written = [k for k in written if not owners[spanned.columns[k]].cohorts]
    if not written:
        return None
    dropped = [spanned.columns[k] for k in written]
    others = np.setdiff1d(np.flatnonzero(spanned.null[:, written].any(axis=1)), dropped)
    terms = list(dict.fromkeys(owners[j].term or names[j] for j in others))
    return on_data.aliased_columns([names[j] for j in dropped], terms, absorbing)

"""A treatment that units take up at different times, whose effect differs by cohort and period.

Beside effects of units and periods, one coefficient makes early adopters the controls of later
ones (Goodman-Bacon 2021). With one for each cohort in each period, only rows that the treatment
has not touched inform those effects (Wooldridge's extended two-way fixed effects).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices, Mask
from polgp.data import limits
from polgp.data.bounded_sample import numbers
from polgp.data.columns import as_levels
from polgp.data.period_labels import label_ranks
from polgp.design.factors import Cases, Factor, group_factor
from polgp.errors import DataError, SizeError
from polgp.formula.expressions import Expression
from polgp.linalg import linked_sets
from polgp.wording import listing


class Rollout(NamedTuple):
    """Which variables say who is treated, and when."""

    name: str
    untreated: float  # its value before adoption, or that level's code
    unit: tuple[str, ...]
    time: str
    strata: tuple[str, ...]  # within which periods have their effects, as in region^year

    def is_on(self, frame: pd.DataFrame) -> Mask:
        return np.asarray(numbers(frame[self.name]) != self.untreated)


def combined_codes(rows: Cases, names: tuple[str, ...]) -> Indices:
    codes = np.zeros(len(rows), np.intp)
    for name in names:
        level = rows[group_factor(name, rows)]
        codes = pd.factorize(codes * (level.max() + 1) + level, sort=True)[0]
    return codes


def time_ranks(time: Factor) -> Indices | None:
    """Each level's place in time, whichever a formula has made the reference. None for labels that
    do not tell."""
    assert time.coder is not None
    levels = time.coder.levels
    if order := time.coder.order:
        levels = tuple(map(order.index, levels))
    elif time.coder.storage == "label":
        return label_ranks(levels)
    return as_levels(pd.Series(levels))[0]


def unknown_order(treatment: str, time: Factor) -> DataError:
    assert time.coder is not None
    return DataError(
        f"{treatment} seems to begin at different times in different units, but the labels of "
        f"{time.label!r} ({listing(time.coder.levels, 3)}) do not tell which period came first. "
        "Convert that column with pd.to_datetime and its format=, number the periods, or make it "
        "an ordered categorical. For two-way fixed effects, pass kernel='none'."
    )


def _carried(values: Indices, seen: Mask) -> Indices:
    """(units, periods): in each period, the value in the last one that was seen, or the first."""
    last = np.maximum.accumulate(np.where(seen, np.arange(seen.shape[1]), -1), axis=1)
    return np.take_along_axis(values, np.where(last < 0, seen.argmax(axis=1)[:, None], last), 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Cohorts(Factor):
    """Columns of the trend. A cell holds the units with one history of treatment, in one period.
    After a repeal they still have one, since the effect may linger."""

    rollout: Rollout
    units: tuple[Factor, ...]
    keys: Indices  # of the units, in order
    time: Factor
    ranks: Indices  # see `time_ranks`
    cell: Indices  # (units, periods); −1 before adoption, or where no row was fitted
    since: Indices  # of each cell: periods since the treatment began; −1 after a repeal
    compared: Mask  # of each cell: whether it is treated, and untreated rows say what else would be
    # Of each cell. A treatment of two values keeps its own column, so one cell has none. That one
    # has these shares of the others', negated, and the treatment's coefficient is their average.
    shares: Array
    reference: int

    @staticmethod
    def of(rollout: Rollout, rows: Cases) -> "Cohorts":
        units = tuple(group_factor(name, rows) for name in rollout.unit)
        time = group_factor(rollout.time, rows)
        keys, unit = np.unique(_keys(units, rows), return_inverse=True)
        if (ranks := time_ranks(time)) is None:
            raise unknown_order(rollout.name, time)
        period, is_on = ranks[rows[time]], rollout.is_on(rows.frame)
        _check_size(rollout, len(keys) * len(ranks), limits.MAX_UNIT_PERIODS, "units × periods")
        seen, on = np.zeros((2, len(keys), len(ranks)), bool)
        seen[unit, period], on[unit[is_on], period[is_on]] = True, True
        clock, on = np.arange(len(ranks)), _carried(1 * on, seen) > 0
        touched = np.maximum.accumulate(on, axis=1)
        changed = np.maximum.accumulate(np.diff(on, prepend=False) * clock, axis=1)

        stratum = np.zeros(len(keys), np.intp)
        stratum[unit] = combined_codes(rows, rollout.strata)
        slot, before = stratum[:, None] * len(ranks) + clock, seen & ~touched
        links = np.ones(before.sum()), (np.nonzero(before)[0], slot[before])
        of_unit, of_slot = linked_sets(sparse.csr_array(links, (len(keys), slot.max() + 1)))
        compared = on & (of_unit[:, None] == of_slot[slot])

        key = (on.argmax(axis=1)[:, None] * len(ranks) + changed) * (slot.max() + 1) + slot
        key = np.where(touched, 4 * key + 2 * on + compared, -1)
        kinds, first = np.unique(key[seen & touched], return_index=True)
        _check_size(rollout, len(kinds), limits.MAX_COHORT_PERIODS, "cohorts × periods")
        cell = pd.Index(kinds).get_indexer(key.ravel()).reshape(key.shape)
        since = np.where(on, clock - changed, -1)[seen & touched][first]
        known = compared[seen & touched][first]
        sizes = np.bincount(cell[unit, period][is_on], minlength=len(kinds)) * known
        has_column = bool(rows.variables[rollout.name].levels) and sizes.any()
        reference = int(sizes.argmax()) if has_column else -1
        names = (rollout.name, *rollout.unit, rollout.time)
        label = f"{rollout.name} by cohort and {rollout.time}"
        return Cohorts(
            label,
            Expression(label, "", names),
            fields=tuple(str(k) for k in range(len(kinds)) if k != reference),
            steps=frozenset(names),
            rollout=rollout,
            units=units,
            keys=keys,
            time=time,
            ranks=ranks,
            cell=cell,
            since=since,
            compared=known,
            shares=sizes / max(sizes.max(), 1) * has_column,
            reference=reference,
        )

    def untreated(self, rows: Cases) -> Any:
        """As the user's data have it."""
        levels, value = rows.variables[self.rollout.name].levels, self.rollout.untreated
        return levels[int(value)] if levels else value

    def places(self, rows: Cases) -> tuple[Indices, Indices]:
        """Each row's unit and period, or −1 for a new one."""
        period = np.append(self.ranks, -1)[np.minimum(rows[self.time], len(self.ranks))]
        return pd.Index(self.keys).get_indexer(_keys(self.units, rows)), period

    def cells(self, rows: Cases) -> Indices:
        """−1 also for a row whose treatment is not what its unit then had."""
        unit, period = self.places(rows)
        cell = np.where((unit < 0) | (period < 0), -1, self.cell[unit, period])
        return np.where((self.since[cell] >= 0) == self.rollout.is_on(rows.frame), cell, -1)

    def columns(self, cells: Indices) -> Array:
        found = np.zeros((len(cells), len(self.since)))
        found[np.flatnonzero(cells >= 0), cells[cells >= 0]] = 1.0
        if self.reference < 0:
            return found
        found[cells == self.reference] -= self.shares
        return np.delete(found, self.reference, axis=1)

    def evaluate(self, rows: Cases) -> Array:
        return self.columns(self.cells(rows))

    def raw(self, rows: Cases) -> Array:
        return self.evaluate(rows)


def _keys(parts: tuple[Factor, ...], rows: Cases) -> Indices:
    """All of a part's new levels share one code."""
    keys = np.zeros(len(rows), np.intp)
    for part in parts:
        assert part.coder is not None
        count = len(part.coder.levels)
        keys = keys * (count + 1) + np.minimum(rows[part], count)
    return keys


def _check_size(rollout: Rollout, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SizeError(
            f"{rollout.name} begins at different times in different units, so it needs an effect "
            f"for each cohort in each period. That takes {count:,} {what}; the limit is {limit:,}. "
            "Use longer periods, or polgp.did. For two-way fixed effects, pass kernel='none'."
        )

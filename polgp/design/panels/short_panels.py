"""Whether a formula's unit effects rest on too few rows to be estimated one by one.

Their errors then bias the rest, however many the units: for a binary or ordered outcome (the
incidental-parameter problem), and for any outcome beside its own lag (Nickell 1981).
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.columns import as_levels, storage_of
from polgp.data.period_labels import period_codes, tells_order
from polgp.design.panels.absorbed import lone_factors
from polgp.design.panels.absorbed_rows import combined_codes
from polgp.design.response_reader import Response
from polgp.formula.atoms import GroupAtom
from polgp.formula.derived import Shift
from polgp.formula.parsing import Formula, labels_of
from polgp.linalg import is_nested
from polgp.settings import SETTINGS

_LONGEST_LAG, _SEARCHED_ROWS = 4, 5_000  # for a lag that was made beforehand
_FEWER_MISSES, _ROUNDING = 3, 1e-6  # times, than in any other pairing of rows; single precision's
_NEAR = 0.1  # of the outcome's mean change: what rounding may have done to its lag
_LEAST_CHANGES = 15  # rows in which a column differs from the outcome: fewer could match by chance


class ShortPanels(Enum):
    """What a design does about a short panel."""

    IGNORE = auto()
    REPORT = auto()  # it keeps the fixed effects, and records that the panel is short
    CORRELATE = auto()  # it has correlated random effects in their place


class ShortPanel(NamedTuple):
    """Effects go by their columns' names."""

    short: tuple[tuple[str, ...], ...]  # the units first
    lags: tuple[str, ...]  # the variables that hold earlier outcomes
    time: str | None  # the column that orders a unit's rows, if any does
    each: float  # outcomes a unit
    newest_first: bool = False  # of the rows' own order, where no column is the time

    @property
    def labels(self) -> list[str]:
        return ["^".join(names) for names in self.short]

    @property
    def unit(self) -> str:
        return self.labels[0]


def find_short_panel(
    formula: Formula, data: pd.DataFrame, response: Response, kind: str, copies: Array
) -> ShortPanel | None:
    """`copies`: how many observations each row stands for."""
    fixed = [*map(labels_of, formula.absorbed), *((name,) for name in _dummies(formula, data))]
    random = [
        term.group for term in formula.random if isinstance(term, GroupAtom) and term.intercept
    ]
    codes = {names: combined_codes(names, data) for names in (*fixed, *map(labels_of, random))}
    counts = {names: int(level.max()) + 1 for names, level in codes.items()}
    finest_first = sorted(codes, key=lambda names: -counts[names])
    trials = 1.0 if response.trials is None else response.trials
    total = float(np.sum(trials * copies))
    short = [
        names
        for names in finest_first
        if kind in ("binary", "ordinal")
        and names in fixed
        and counts[names] >= SETTINGS.many_units
        and total < SETTINGS.few_outcomes * counts[names]
    ]
    for names in finest_first:
        each = len(data) / counts[names]
        if counts[names] < SETTINGS.fewest_units or each > SETTINGS.long_panel * counts[names]:
            continue
        if (panel := formula.derived.panel) is not None and (
            panel.unit is None or not is_nested(codes[names], as_levels(data[panel.unit])[0])
        ):
            continue
        others = [key[0] for key in codes if len(key) == 1 and key != names]
        some = np.flatnonzero(codes[names] <= counts[names] * _SEARCHED_ROWS // len(data))
        searched, unit = data.iloc[some], codes[names][some]
        for time, period in _orders(formula, searched, unit, others):
            if period is not None and not pd.Index(unit * len(some) + period).is_unique:
                continue
            newest_first = period is None and _is_newest_first(searched, unit)
            order = in_order(unit, period, newest_first)
            if lags := _lags(formula, searched, response.values[some], unit, order):
                effects = tuple(dict.fromkeys([names, *short]))
                return ShortPanel(effects, lags, time, each, newest_first)
    return ShortPanel(tuple(short), (), None, total / counts[short[0]]) if short else None


def _dummies(formula: Formula, data: pd.DataFrame) -> list[str]:
    named = ((atom.wrapped, atom.expression.label) for atom in lone_factors(formula))
    return [name for wrapped, name in named if wrapped or storage_of(data[name]) == "label"]


def _predictors(formula: Formula) -> list[str]:
    uses = (atom for atom, role in formula.uses if role == "predictor")
    return list(dict.fromkeys(name for atom in uses for name in atom.expression.variables))


def _orders(
    formula: Formula, data: pd.DataFrame, unit: Indices, others: Sequence[str]
) -> Iterator[tuple[str | None, Indices | None]]:
    """The columns that may say which of a unit's rows came first, each with its periods. None is
    the rows' own order."""
    if (panel := formula.derived.panel) is not None:
        yield panel.time, period_codes(data[panel.time])
        if not tells_order(data[panel.time]):
            yield None, None
        return
    yield from ((name, period_codes(data[name])) for name in others)
    for name in _predictors(formula):
        if _counts_periods(data[name], unit):
            yield name, period_codes(data[name])
    yield None, None


def _counts_periods(series: pd.Series, unit: Indices) -> bool:
    """Whether it mostly goes up by one level within a unit, as a year does."""
    if series.nunique() > len(series) / 2:
        return False
    period = period_codes(series)
    order = in_order(unit, period)
    steps = np.diff(period[order])[np.diff(unit[order]) == 0]
    return 2 * int(np.count_nonzero(steps == 1)) > len(steps)


def _is_newest_first(data: pd.DataFrame, unit: Indices) -> bool:
    """Whether more dates, years and ages fall down each unit's rows than rise. Nothing else tells a
    lag in such rows from a lead in the usual ones."""
    order = in_order(unit, None)
    follows, rising = np.diff(unit[order]) == 0, 0
    for _, series in data.items() if follows.sum() >= _LEAST_CHANGES else ():
        if series.dtype.kind in "iufM" and not series.hasnans:
            values = series.to_numpy()[order]
            later, earlier = values[1:][follows], values[:-1][follows]
            sign = int((later > earlier).all()) - int((later < earlier).all())
            if sign and (series.dtype.kind == "M" or series.nunique() <= len(series) / 2):
                rising += sign  # but not for row numbers
    return rising < 0


def _lags(
    formula: Formula, data: pd.DataFrame, outcome: Array, unit: Indices, order: Indices
) -> tuple[str, ...]:
    derived = formula.derived
    columns = [name for part in formula.outcome for name in part.variables]
    behind = set(derived.sources(columns))
    outcomes = [outcome[order]]
    for values in (_comparable(data[name], order) for name in columns):
        outcomes += [] if np.array_equal(values, outcomes[0]) else [values]
    pairs = [np.flatnonzero(unit[order][k:] == unit[order][:-k]) for k in _distances()]

    def is_lag(name: str) -> bool:
        if isinstance(shift := derived.recipes.get(name), Shift):
            return shift.periods > 0 and bool(behind & set(derived.sources([name])))
        values = _comparable(data[name], order)
        return any(
            _follows(values, y, at, at + k)
            for y in outcomes
            if y.dtype == values.dtype
            for k, at in zip(_distances(), pairs, strict=True)
        )

    return tuple(filter(is_lag, _predictors(formula)))


def _distances() -> range:
    return range(1, _LONGEST_LAG + 1)


def in_order(unit: Indices, period: Indices | None, newest_first: bool = False) -> Indices:
    period = -np.arange(len(unit)) if newest_first else period
    return np.argsort(unit, kind="stable") if period is None else np.lexsort([period, unit])


def _comparable(series: pd.Series, rows: Indices) -> np.ndarray:
    chosen = series.iloc[rows]
    numeric = pd.api.types.is_numeric_dtype(chosen.dtype)
    return chosen.to_numpy(dtype=float) if numeric else chosen.astype(str).to_numpy(dtype=object)


def _follows(values: np.ndarray, y: np.ndarray, earlier: Indices, later: Indices) -> bool:
    """Whether the later rows' values are the earlier rows' outcomes, perhaps rounded, centred or
    scaled. Dropped rows spoil some matches. But a column that is merely like the outcome, or nearly
    constant, or its mirror in forced choices, matches other rows' outcomes nearly as well."""
    if len(later) < _LEAST_CHANGES:
        return False

    def stands_out(misses: Callable[[np.ndarray, np.ndarray], int]) -> bool:
        needed = max(_FEWER_MISSES * misses(values[later], y[earlier]), _LEAST_CHANGES)
        others = (later, later), (later, earlier[::-1]), (earlier, later)
        return needed <= len(later) and all(misses(values[i], y[j]) >= needed for i, j in others)

    if stands_out(_unequal):
        return True
    if y.dtype == object:
        return False
    tolerance = _NEAR * float(np.abs(y[later] - y[earlier]).mean())
    return stands_out(partial(_off_line, tolerance=tolerance))


def _unequal(values: np.ndarray, y: np.ndarray) -> int:
    unlike = values != y if y.dtype == object else abs(values - y) > _ROUNDING * abs(y)
    return int(np.count_nonzero(unlike))


def _off_line(values: Array, y: Array, tolerance: float) -> int:
    """How many outcomes are off a line in the values. It is fitted to the median row and the median
    slope, between rows half the sample apart in their values, so stray rows do not move it."""
    order = np.argsort(values, kind="stable")
    low, high = order[: len(order) // 2], order[(len(order) + 1) // 2 :]
    run, rise = values[high] - values[low], y[high] - y[low]
    if not run.any():
        return len(y)
    left = y - np.median(rise[run > 0] / run[run > 0]) * values
    return int(np.count_nonzero(np.abs(left - np.median(left)) > tolerance))

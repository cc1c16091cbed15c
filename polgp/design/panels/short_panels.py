"""Whether a formula's unit effects rest on too few rows to be estimated one by one.

Their errors then bias the rest, however many the units: for a binary or ordered outcome (the
incidental-parameter problem), and for any outcome beside its own lag (Nickell 1981).
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.columns import as_levels, storage_of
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
        others = [key[0] for key in codes if len(key) == 1 and key != names]
        for time in _orders(formula, data, codes[names], others):
            if lags := _lags(formula, data, response, codes[names], time):
                return ShortPanel(tuple(dict.fromkeys([names, *short])), lags, time, each)
    return ShortPanel(tuple(short), (), None, total / counts[short[0]]) if short else None


def _dummies(formula: Formula, data: pd.DataFrame) -> list[str]:
    named = ((atom.wrapped, atom.expression.label) for atom in lone_factors(formula))
    return [name for wrapped, name in named if wrapped or storage_of(data[name]) == "label"]


def _orders(
    formula: Formula, data: pd.DataFrame, unit: Indices, others: Sequence[str]
) -> Iterator[str | None]:
    """The columns that may say which of a unit's rows came first. None is the rows' own order."""
    if (panel := formula.derived.panel) is not None:
        if panel.unit is not None and is_nested(unit, as_levels(data[panel.unit])[0]):
            yield panel.time
        return
    yield from others
    yield None


def _lags(
    formula: Formula, data: pd.DataFrame, response: Response, unit: Indices, time: str | None
) -> tuple[str, ...]:
    derived = formula.derived
    columns = [name for part in formula.outcome for name in part.variables]
    behind = set(derived.sources(columns))
    some = np.flatnonzero(unit <= (unit.max() + 1) * _SEARCHED_ROWS // len(unit))
    period = None if time is None else as_levels(data[time].iloc[some])[0]
    order = some[in_order(unit[some], period)]
    if period is not None and not pd.Index(unit[some] * len(some) + period).is_unique:
        return ()
    outcomes = [response.values[order], *(_comparable(data[name], order) for name in columns)]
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

    uses = (atom for atom, role in formula.uses if role == "predictor")
    return tuple(filter(is_lag, dict.fromkeys(v for a in uses for v in a.expression.variables)))


def _distances() -> range:
    return range(1, _LONGEST_LAG + 1)


def in_order(unit: Indices, period: Indices | None) -> Indices:
    return np.argsort(unit, kind="stable") if period is None else np.lexsort([period, unit])


def _comparable(series: pd.Series, rows: Indices) -> np.ndarray:
    chosen = series.iloc[rows]
    numeric = pd.api.types.is_numeric_dtype(chosen.dtype)
    return chosen.to_numpy(dtype=float) if numeric else chosen.astype(str).to_numpy(dtype=object)


def _follows(values: np.ndarray, y: np.ndarray, earlier: Indices, later: Indices) -> bool:
    """Whether the later rows' values are the earlier rows' outcomes. Dropped rows spoil some
    matches. But a column that is merely like the outcome, or nearly constant, or its mirror in
    forced choices, matches other rows' outcomes nearly as well."""

    def misses(rows: Indices, outcomes: Indices) -> int:
        held, other = values[rows], y[outcomes]
        unlike = (
            held != other if held.dtype == object else abs(held - other) > _ROUNDING * abs(other)
        )
        return int(np.count_nonzero(unlike))

    needed = max(_FEWER_MISSES * misses(later, earlier), _LEAST_CHANGES)
    other_pairings = (later, later), (later, earlier[::-1]), (earlier, later)
    return needed <= len(later) and all(misses(*pairing) >= needed for pairing in other_pairings)

"""Where each row of a panel lies: its unit, and its time as a whole number."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Indices, Mask
from polgp.data import columns
from polgp.data.frames import column
from polgp.errors import DataError, OptionError
from polgp.wording import count_rows, shown

_MICROSECONDS = {"day": 86_400_000_000, "hour": 3_600_000_000, "second": 1_000_000}


class Panel(NamedTuple):
    unit: str | None  # None for one series
    time: str


class Step(NamedTuple):
    """The length of one period, such as 3 months."""

    size: int
    measure: str  # "unit" of a number, "period", "month", "day", "hour", "second" or "microsecond"

    def __str__(self) -> str:
        return f"{self.size} {self.measure}{'s' * (self.size != 1)}"

    @staticmethod
    def parse(text: str) -> "Step":
        size, measure = text.split()
        return Step(int(size), measure.removesuffix("s"))


def read_panel(panel: Any, data: pd.DataFrame) -> Panel | None:
    """The user's `panel=`, checked against the data's columns."""
    if panel is None:
        return None
    if not (
        isinstance(panel, tuple | list)
        and len(panel) == 2
        and isinstance(panel[0], str | None)
        and isinstance(panel[1], str)
        and panel[0] != panel[1]
    ):
        raise OptionError(
            "panel must name the columns of unit and time, as in ('state', 'year'), or "
            f"(None, 'month') for one series, not {shown(panel)}."
        )
    for name in filter(None, panel):
        column(data, name, "panel")
    return Panel(*panel)


def _codes(series: pd.Series) -> Indices:
    """-1 where missing."""
    # Only objects can be alike in different types, or be containers.
    codes = (columns.distinct if series.dtype == object else pd.factorize)(series)[0]
    return np.where(columns.is_missing(series), -1, codes)


def check_unique(panel: Panel, data: pd.DataFrame, remedy: str) -> None:
    names = list(filter(None, panel))
    codes = [_codes(column(data, name, "panel")) for name in names]
    known = np.flatnonzero((codes[0] >= 0) & (codes[-1] >= 0))
    cells = pd.Index((codes[0] * len(data) + codes[-1])[known])
    if not cells.is_unique:
        repeats = known[cells.duplicated()]
        example = " and ".join(f"{name} = {data[name].iloc[repeats[0]]}" for name in names)
        raise DataError(
            f"panel= needs one row for each {' and '.join(names)}, but they are repeated in "
            f"{count_rows(len(repeats))}, such as {example}. {remedy}"
        )


def learn_step(series: pd.Series) -> Step:
    """The longest step that reaches every time, so that elections four years apart are adjacent."""
    times = series[~columns.is_missing(series)].drop_duplicates()
    measure = _measure(times)
    ticks = _ticks(times, measure)
    size = int(np.gcd.reduce(ticks - ticks[:1])) or 1
    if measure == "microsecond":
        for name, length in _MICROSECONDS.items():
            if name != "day" and size % length == 0:
                return Step(size // length, name)
    return Step(size, measure)


def _measure(times: pd.Series) -> str:
    if isinstance(times.dtype, pd.PeriodDtype):
        return "period"
    if columns.storage_of(times) != "date":
        return "unit"
    dates = columns.as_dates(times).tz_localize(None)
    if (dates - dates.normalize()).nunique() > 1:
        return "microsecond"
    return "month" if dates.day.nunique() == 1 or dates.is_month_end.all() else "day"


def _ticks(times: pd.Series, measure: str) -> Indices:
    """Complete times, counted in the measure."""
    if measure == "period" and isinstance(times.dtype, pd.PeriodDtype):
        return times.array.asi8
    if measure == "unit" and columns.storage_of(times) != "date":
        if times.dtype.kind == "i":
            return times.to_numpy(dtype=np.int64)
        codes, levels = columns.distinct(times)
        if all(isinstance(level, int) and abs(level) < 2**62 for level in levels):
            return np.array(levels, dtype=np.int64)[codes]
    elif measure not in ("period", "unit") and columns.storage_of(times) == "date":
        dates = columns.as_dates(times)
        if measure == "month":
            return (12 * dates.year + dates.month).to_numpy(dtype=np.int64)
        # Days follow the local clock, whose midnights are not always 24 hours apart.
        dates = dates.tz_localize(None) if measure == "day" else dates
        return dates.as_unit("us").asi8 // _MICROSECONDS.get(measure, 1)
    raise DataError(
        f"{times.name!r} (the time in panel) must hold whole numbers, dates or periods, and the "
        "same kind in new data. Convert it with pd.to_datetime, or number the periods 1, 2, 3, ..."
    )


class Places(NamedTuple):
    """Of the rows whose unit and time are known."""

    known: Mask
    unit: Indices
    tick: Indices


def locate(panel: Panel, step: Step, frames: list[pd.DataFrame]) -> list[Places]:
    """Each frame's places, with the units coded alike in all."""
    code_of: dict[str, int] = {}
    found = []
    for frame in frames:
        times, units = column(frame, panel.time, "panel"), np.zeros(len(frame), dtype=np.intp)
        if panel.unit is not None and len(frames) == 1:
            units = _codes(column(frame, panel.unit, "panel"))
        elif panel.unit is not None:
            codes, levels = columns.distinct(column(frame, panel.unit, "panel"))
            units = columns.recode(
                codes, [code_of.setdefault(str(v), len(code_of)) for v in levels]
            )
        known = (units >= 0) & ~columns.is_missing(times)
        ticks = _ticks(times[known], step.measure) if known.any() else units[:0]
        found.append(Places(known, units[known], ticks))
    return found


def positions(wanted: Places, among: list[Places]) -> Indices:
    """Each wanted place's first position among the others laid end to end, or -1."""
    times, distinct = pd.factorize(np.concatenate([p.tick for p in (*among, wanted)]))
    cells = np.concatenate([p.unit for p in (*among, wanted)]) * len(distinct) + times
    count = len(cells) - len(wanted.tick)
    offered = pd.Index(cells[:count])
    first = np.flatnonzero(~offered.duplicated())
    return np.append(first, -1)[offered[first].get_indexer(cells[count:])]

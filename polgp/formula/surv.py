"""Read Surv(time, event) and Surv(start, stop, event), as R's survival package writes them."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import columns
from polgp.errors import DataError, FormulaError
from polgp.formula.expressions import Expression
from polgp.wording import count_rows, listing, quoted

_ARGUMENTS = ("time", "time2", "event")
_CODINGS = ((0, 1), (1, 2), ("no", "yes"), ("false", "true"))  # censored, then the event
# A column with more numbers is a measurement: when some are picked, and when it is cut at a point.
_MOST_CAUSES, _MOST_RANKED_CAUSES = 12, 4


def is_surv(formula: Any) -> bool:
    return isinstance(formula, str) and bool(re.match(r"\s*Surv\s*\(", formula))


def surv_arguments(call: ast.Call, name: str) -> list[ast.expr]:
    named = {option.arg: option.value for option in call.keywords}
    kind = named.pop("type", None)
    positional = iter(call.args)
    given = [named[key] if key in named else next(positional, None) for key in _ARGUMENTS]
    parts = [part for part in given if part is not None]
    implied = "counting" if len(parts) == 3 else "right"
    agrees = kind is None or (isinstance(kind, ast.Constant) and kind.value == implied)
    if given[0] is None or set(named) - set(_ARGUMENTS) or next(positional, None) or not agrees:
        raise FormulaError(
            f"{name} must have the form Surv(time, event) or Surv(start, stop, event). Only "
            "censoring on the right, and late entry, can be fitted."
        )
    return parts


def stop_position(n_parts: int) -> int:
    return int(n_parts == 3)


def read_times(parts: Sequence[pd.Series]) -> Array:
    """(2, rows): when each row's time at risk starts and stops. Without a start it is −∞."""
    for series in parts[: stop_position(len(parts)) + 1]:
        if (storage := columns.storage_of(series)) in ("date", "boolean"):
            remedy = "Subtract the date of entry, as in Surv(end - begin, event)."
            raise DataError(
                f"{series.name!r} (in Surv) must hold lengths of time, not {storage}s. "
                + (remedy if storage == "date" else "The time comes first, and the event last.")
            )
    last = parts[stop_position(len(parts))]
    stop = columns.as_numbers(last)
    if len(parts) < 3:
        if bad := np.count_nonzero(stop < 0):
            raise DataError(
                f"The duration {last.name!r} is negative in {count_rows(bad)}. Correct those "
                "values, or set them to NaN to leave the rows out."
            )
        return np.array([np.full(len(stop), -np.inf), stop])
    start = columns.as_numbers(parts[0])
    if bad := np.count_nonzero(start >= stop):
        raise DataError(
            f"In Surv(start, stop, event), {last.name!r} must be later than {parts[0].name!r}, but "
            f"is not in {count_rows(bad)}. Add part of a period to those stops, or leave the rows "
            "out with subset=."
        )
    return np.array([start, stop])


def _folded(series: pd.Series) -> tuple[Any, list[Any]]:
    codes, levels = columns.as_levels(series)
    return codes, [
        level.strip().casefold() if isinstance(level, str) else level for level in levels
    ]


def event_coding(parts: Sequence[pd.Series], whole: pd.Series) -> tuple[Any, ...]:
    """The values that mean censoring and an event. A label's meaning is never guessed.

    `whole` is the event's column before rows were left out: only it can tell what a 1 means.
    """
    if len(parts) == 1:
        return _CODINGS[0]
    seen = set(_folded(parts[-1])[1]) | (set(_folded(whole)[1]) & {0, 1, 2})
    for coding in _CODINGS:
        if seen <= set(coding):
            return coding
    name, levels = str(parts[-1].name), columns.as_levels(whole)[1]
    raise DataError(
        f"The event {name!r} must be 0 and 1, False and True, or 1 and 2, but it holds "
        f"{listing(levels)}. Say which value is the event, as in Surv(..., {quoted(name)} == "
        f"{levels[-1]!r}). That models its hazard alone."
    )


def read_events(parts: Sequence[pd.Series], coding: tuple[Any, ...]) -> Array:
    """1 where a row ends in an event. Surv(time) has no censoring."""
    if len(parts) == 1:
        return np.ones(len(parts[0]))
    codes, levels = _folded(parts[-1])
    return np.array([level == coding[1] for level in levels], dtype=float)[codes]


def competing_ends(parts: Sequence[Expression], data: pd.DataFrame, events: Array) -> str:
    """What the rows without the event end in, if that is several things, as it is in
    Surv(time, cause == "war"). All but one of them may then be events that rule this one out."""
    timing = {name for part in parts[:-1] for name in part.variables}
    if len(parts) == 1 or len(names := parts[-1].variables) != 1 or names[0] in timing:
        return ""
    series = data[names[0]]
    storage, ends = columns.storage_of(series), columns.as_levels(series[events == 0])[1]
    most = _MOST_RANKED_CAUSES if re.search("[<>]", parts[-1].code) else _MOST_CAUSES
    are_codes = storage == "number" and series.nunique() <= most
    if parts[-1].is_variable or len(ends) < 2 or not (storage == "label" or are_codes):
        return ""
    return f"{names[0]!r} is {listing(ends)}"


def check_events(name: str, events: Array, times: Array) -> None:
    if not events.any():
        raise DataError(
            f"There are no events in {name}: all {len(events):,} rows used are censored, so "
            "nothing shows how long a duration lasts. Check that the event is coded 1 or True."
        )
    if events.all() and np.ptp(times[1]) == 0:
        raise DataError(
            f"The outcome {name} is constant: every duration ends at {times[1, 0]:g}, so there is "
            "nothing to explain. Check which column holds the times."
        )

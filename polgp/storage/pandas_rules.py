"""Rules for DataFrames, and for whatever their cells and labels may hold.

Arrow's and pandas' formats lose too much: see docs/file-format.md. Tags are part of the format.
"""

import contextlib
import datetime
import operator
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from polgp.data.limits import MAX_ROWS
from polgp.formula.trust import require_trust
from polgp.storage.arrow import read_arrow, split_arrow
from polgp.storage.codec import Rule, Unsupported

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_ZONE_NAME = re.compile(r"[\w+:-]+(/[\w+-]+)*")  # and no path


def _values(holder: pd.Series | pd.Index) -> Any:
    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def _series(values: Any, index: Any = None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, values.dtype, name)  # the dtype, or objects become text


def _frame(columns: pd.Index, index: pd.Index, values: list[Any], attrs: Any = ()) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, values))), pd.RangeIndex(len(index)))
    frame.attrs = dict(attrs)
    return frame.set_axis(index).set_axis(columns, axis=1)


def _range_index(start: int, stop: int, step: int, name: Any) -> pd.RangeIndex:
    return _within_limit(pd.RangeIndex(start, stop, step, name=name))


def _within_limit(values: Any) -> Any:
    """For those whose length takes no room in a file."""
    if len(values) > MAX_ROWS:
        require_trust(f"it has over {MAX_ROWS:,} rows")
    return values


def _index(values: Any, name: Any, frequency: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        with contextlib.suppress(ValueError):  # a calendar of holidays has no name
            index.freq = frequency
    return index


def _split_zone(zone: datetime.tzinfo) -> list[Any]:
    """Its name in the IANA database (from zoneinfo, pytz or dateutil), or its fixed offset."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if hasattr(zone, "_filename"):
        name = "dateutil/" + zone._filename.rpartition("zoneinfo/")[2]
    if not name and zone.utcoffset(None) is None:
        raise Unsupported(f"the time zone {zone}")
    return [name or zone.utcoffset(None)]


def _check_zone_name(name: str) -> None:
    if not _ZONE_NAME.fullmatch(name):
        require_trust(f"it would read the time zone {name!r:.200} from a file")


def _zone(name: str | datetime.timedelta) -> datetime.tzinfo:
    if not isinstance(name, str):
        return datetime.timezone(name)
    _check_zone_name(name)
    return pd.DatetimeTZDtype(tz=name).tz


def check_zone(zone: Any) -> None:
    if not isinstance(zone, datetime.tzinfo | None):  # pandas would take text for a path
        raise TypeError("a time zone is malformed")


def _in_zone(dates: Any, zone: datetime.tzinfo | None) -> Any:
    check_zone(zone)
    return dates if zone is None else dates.tz_localize("UTC").tz_convert(zone)


def _split_text(array: Any) -> list[Any]:
    codes, texts = pd.factorize(array)
    return [codes, list(map(str, texts)), array.dtype.storage, array.dtype.na_value is pd.NA]


def _text(codes: np.ndarray, texts: list[str], storage: str, nullable: bool) -> Any:
    """In the nearest dtype that this installation of pandas offers."""
    values = np.array([*texts, None], dtype=object)[codes]
    missing = {} if nullable else {"na_value": np.nan}
    for choice in (storage, "python"):
        with contextlib.suppress(ImportError, TypeError):
            return pd.array(values, dtype=pd.StringDtype(choice, **missing))
    return values


def _arrow(stream: np.ndarray) -> Any:
    values = _within_limit(read_arrow(stream))
    if zone := getattr(values.dtype.pyarrow_dtype, "tz", None):
        _check_zone_name(zone)
    return values


def _masked(values: np.ndarray, missing: np.ndarray) -> Any:
    return _MASKED[{"f": 1, "b": 2}.get(values.dtype.kind, 0)](values, missing)


def _scalar(dtype: str, raw: bytes) -> Any:
    if not re.fullmatch(r"[<>|][biufcmM]\d\d?(\[\w+\])?", dtype):
        raise ValueError(f"{dtype!r:.50} is no type of number")
    return np.frombuffer(raw, dtype)[0]


def _fraction(text: str) -> Fraction:
    """Fraction itself would write out 1e999999999."""
    numerator, _, denominator = text.partition("/")
    return Fraction(int(numerator), int(denominator or 1))


_FRAMES = [
    Rule(
        "frame",
        pd.DataFrame,
        lambda f: [f.columns, f.index, [_values(column) for _, column in f.items()], f.attrs],
        _frame,
    ),
    Rule("series", pd.Series, lambda s: [_values(s), s.index, s.name], _series),
    Rule(
        "range index",
        pd.RangeIndex,
        lambda i: [i.start, i.stop, i.step, i.name],
        _range_index,
    ),
    Rule(
        "multi-index",
        pd.MultiIndex,
        lambda i: [list(i.levels), list(i.codes), list(i.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    Rule("index", pd.Index, lambda i: [_values(i), i.name, getattr(i, "freqstr", None)], _index),
]

_COLUMNS = [
    Rule(
        "categorical",
        pd.Categorical,
        lambda c: [c.codes, c.categories, c.ordered],
        pd.Categorical.from_codes,
    ),
    Rule("text", (pd.arrays.StringArray, pd.arrays.ArrowStringArray), _split_text, _text),
    Rule("arrow", pd.arrays.ArrowExtensionArray, split_arrow, _arrow),
    Rule(
        "nullable",
        _MASKED,
        lambda a: [a.to_numpy(a.dtype.numpy_dtype, na_value=a.dtype.type(0)), a.isna()],
        _masked,
    ),
    Rule(
        "dates",
        pd.arrays.DatetimeArray,
        lambda a: [np.asarray(a if a.tz is None else a.tz_convert(None)), a.tz],
        lambda values, zone: _in_zone(pd.DatetimeIndex(values), zone).array,
    ),
    Rule(
        "periods",
        pd.arrays.PeriodArray,
        lambda a: [a.asi8, a.freqstr],
        lambda ordinals, frequency: pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).array,
    ),
    Rule(
        "intervals",
        pd.arrays.IntervalArray,
        lambda a: [a.left, a.right, a.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    Rule(
        "sparse",
        pd.arrays.SparseArray,
        lambda a: [a.to_dense(), a.fill_value],
        lambda values, fill: pd.arrays.SparseArray(values, fill_value=fill),
    ),
    Rule("other column", ExtensionArray, lambda a: [np.asarray(a, dtype=object)], np.ndarray.view),
]

_CELLS = [
    Rule("NA", type(pd.NA), lambda _: [], lambda: pd.NA),
    Rule("NaT", type(pd.NaT), lambda _: [], lambda: pd.NaT),
    Rule("str", str, lambda text: [str(text)], str.__str__),
    Rule(
        "scalar",
        (np.number, np.bool_, np.datetime64),
        lambda number: [number.dtype.str, number.tobytes()],
        _scalar,
    ),
    Rule("int", int, lambda number: [int(number)], operator.index),
    Rule("complex", complex, lambda number: [number.real, number.imag], complex),
    Rule("decimal", Decimal, lambda number: [str(number)], Decimal),
    Rule("fraction", Fraction, lambda number: [str(number)], _fraction),
    Rule("uuid", UUID, lambda code: [str(code)], UUID),
    Rule("bytes", bytes, lambda raw: [raw.hex()], bytes.fromhex),
    Rule(
        "timestamp",
        pd.Timestamp,
        lambda t: [t.to_datetime64(), t.tz],
        lambda value, zone: _in_zone(pd.Timestamp(value), zone),
    ),
    Rule("datetime", datetime.datetime, lambda t: [pd.Timestamp(t)], pd.Timestamp.to_pydatetime),
    Rule("date", datetime.date, lambda day: [day.isoformat()], datetime.date.fromisoformat),
    Rule("time", datetime.time, lambda time: [time.isoformat()], datetime.time.fromisoformat),
    Rule("zone", datetime.tzinfo, _split_zone, _zone),
    Rule("duration", pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    Rule(
        "timedelta",
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        datetime.timedelta,
    ),
    Rule(
        "period",
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
    Rule("interval", pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    Rule("tuple", tuple, list, lambda *items: items),
    Rule("set", set, list, lambda *items: set(items)),
    Rule("frozenset", frozenset, list, lambda *items: frozenset(items)),
    Rule("dict", dict, lambda d: [list(item) for item in d.items()], lambda *items: dict(items)),
]

FRAME_RULES = [*_FRAMES, *_COLUMNS, *_CELLS]

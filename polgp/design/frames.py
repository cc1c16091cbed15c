"""Take the user's table, and look up the columns that arguments name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.design import limits
from polgp.design.columns import as_levels, as_numbers, check_spelling, is_missing, storage_of
from polgp.design.wording import count_rows, listing, suggest
from polgp.errors import DataError, OptionError, SizeError

# More distinct fractions than this are measurements, not codes for groups.
_MAX_FRACTIONAL_LEVELS = 10


def as_frame(data: Any) -> pd.DataFrame:
    """A private pandas copy of a pandas or Polars frame, or of a dict of columns."""
    library = {cls.__module__.partition(".")[0] for cls in type(data).__mro__}
    if isinstance(data, pd.DataFrame):
        _check_length(len(data))
        frame = data.copy()
    elif "polars" in library and hasattr(data, "get_columns"):
        _check_length(len(data))
        frame = pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame(dict(data), copy=True)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"A dict of data must hold columns of one length, but: {error}."
            ) from error
        _check_length(len(frame))
    else:
        hint = {
            "tuple": " pyreadstat returns (frame, metadata): pass the frame.",
            "LazyFrame": " Call .collect() first.",
            "str": " Read the file first, for instance with pd.read_csv.",
        }.get(type(data).__name__, "")
        raise DataError(
            "The data must be a pandas or Polars DataFrame or a dict of columns, "
            f"not {type(data).__name__}.{hint}"
        )
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError("The data's columns have several levels of names. Give each one name.")
    if not all(isinstance(name, str) for name in frame.columns):
        frame.columns = [str(name) for name in frame.columns]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"Several columns are named {listing(repeated)}. Rename or drop them.")
    return frame


def _check_length(rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise SizeError(
            f"The data have {rows:,} rows; the limit is {limits.MAX_ROWS:,}. "
            "Use a random sample, such as data.sample(1_000_000)."
        )


def _from_polars(series: Any) -> Any:
    """Convert a column without pyarrow, which Polars' own to_pandas needs."""
    kind = series.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        return pd.Categorical(series.to_list())
    if series.dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.null_count():  # As floats, long codes would merge.
        return pd.arrays.IntegerArray(
            series.fill_null(0).to_numpy(), series.is_null().to_numpy(), copy=True
        )
    values = pd.Series(series.to_numpy(), copy=True)
    if kind == "Datetime" and series.dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(series.dtype.time_zone)
    return values


def column(frame: pd.DataFrame, name: Any, argument: str) -> pd.Series:
    """The column that `argument` names."""
    if not isinstance(name, str):
        raise OptionError(
            f"{argument} must be the name of a column of the data, not {type(name).__name__}."
        )
    if name not in frame.columns:
        remedy = (
            "It is in the index: call data.reset_index() first."
            if name in frame.index.names
            else suggest(name, frame.columns)
        )
        raise DataError(f"{name!r} (in {argument}) is not a column of the data. {remedy}")
    return frame[name]


def complete_rows(frame: pd.DataFrame, names: Sequence[str]) -> Mask:
    complete = np.ones(len(frame), dtype=bool)
    for name in names:
        complete &= ~is_missing(frame[name])
    return complete


def read_weights(frame: pd.DataFrame, name: str) -> Array:
    """Sampling weights: finite and positive."""
    series = column(frame, name, "weights")
    missing = np.count_nonzero(is_missing(series))
    if missing:
        raise DataError(
            f"The weights {name!r} are missing in {count_rows(missing)}. Fill or drop those rows."
        )
    if storage_of(series) in ("date", "duration"):
        raise DataError(f"The weights {name!r} must be numbers, not dates or durations.")
    weights = as_numbers(series)
    bad = np.count_nonzero(weights <= 0)
    if bad:
        raise DataError(
            f"The weights {name!r} are zero or negative in {count_rows(bad)}. "
            f"Keep the rows that count: data[data[{name!r}] > 0]."
        )
    return weights.copy()


def looks_continuous(levels: Sequence[Any]) -> bool:
    return len(levels) > _MAX_FRACTIONAL_LEVELS and any(isinstance(v, float) for v in levels)


def read_groups(
    frame: pd.DataFrame, name: str, argument: str, max_levels: int | None = None
) -> tuple[Indices, list[Any]]:
    """Each row's group (-1 where missing), and the groups' labels in order."""
    series = column(frame, name, argument)
    codes, levels = as_levels(series)
    labelled = storage_of(series) == "label"
    if max_levels is not None:
        if labelled and len(levels) > max_levels:
            raise DataError(
                f"{name!r} (in {argument}) has {len(levels):,} levels; the limit is "
                f"{max_levels:,}. Merge them into fewer groups."
            )
        if not labelled and (len(levels) > max_levels or looks_continuous(levels)):
            raise DataError(
                f"{name!r} (in {argument}) is continuous, with {len(levels):,} distinct values. "
                f"Cut it into groups first, as with pd.qcut(data[{name!r}], 4), or draw an "
                f"effect across it with fit.plot_slopes(variable, over={name!r})."
            )
    if labelled:
        check_spelling(name, levels)
    return codes, levels

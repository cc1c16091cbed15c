"""Other libraries' tables, and other shapes of data, as pandas frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp.data import limits
from polgp.errors import DataError, SizeError


def to_pandas(data: Any) -> pd.DataFrame:
    """A frame that shares nothing with `data` that either could change."""
    library = _libraries(data)
    if isinstance(data, pd.DataFrame):
        _check_length(len(data))
        return data.copy()
    if "polars" in library and hasattr(data, "lazy"):
        data = data.lazy().collect()
        _check_length(len(data))
        return pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    if "pyarrow" in library and hasattr(data, "column_names"):
        _check_length(len(data))
        return _from_arrow(data)
    try:
        frame = _from_python(data)
    except (ValueError, TypeError) as error:
        raise DataError(f"The data must hold columns of one length, but: {error}.") from error
    if frame is None:
        hint = " Give the columns names, as in pd.DataFrame(values, columns=[...])."
        if isinstance(data, str) or "pathlib" in library:
            hint = " Read the file first, for instance with pd.read_csv."
        raise DataError(
            "The data must be a pandas, Polars or Arrow table, a dict of columns, a list of dicts "
            f"or a record array, not {type(data).__name__}.{hint}"
        )
    _check_length(len(frame))
    return frame


def _libraries(data: Any) -> set[str]:
    return {cls.__module__.partition(".")[0] for cls in type(data).__mro__}


def _check_length(rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise SizeError(
            f"The data have {rows:,} rows; the limit is {limits.MAX_ROWS:,}. "
            "Use a random sample, such as data.sample(1_000_000)."
        )


def _from_python(data: Any) -> pd.DataFrame | None:
    if isinstance(data, pd.Series):
        return data.to_frame().copy()
    if isinstance(data, np.ndarray | np.void) and data.dtype.names:
        records = np.ravel(data)
        return pd.DataFrame({name: records[name] for name in data.dtype.names}, copy=True)
    if isinstance(data, Mapping):
        if not any(map(pd.api.types.is_list_like, data.values())):
            return pd.DataFrame([dict(data)])
        converted = {
            k: _from_polars(v) if "polars" in _libraries(v) else v for k, v in data.items()
        }
        return pd.DataFrame(converted, copy=True)
    rows = [data] if hasattr(data, "_fields") else data
    if isinstance(rows, list | tuple) and rows and all(map(_is_named_row, rows)):
        return pd.DataFrame([row._asdict() if hasattr(row, "_fields") else {**row} for row in rows])
    return None


def _is_named_row(row: Any) -> bool:
    return isinstance(row, Mapping | pd.Series) or hasattr(row, "_fields")


def _from_polars(series: Any) -> Any:
    """Convert a column without pyarrow, which Polars' to_pandas needs."""
    kind = series.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        return pd.Categorical(series.to_list())
    if kind in ("Int128", "UInt128"):  # NumPy has no such type.
        narrow = series.cast(int, strict=False)
        if narrow.null_count() == series.null_count():
            return _from_polars(narrow)
    if series.dtype.is_nested() or kind in ("Int128", "UInt128"):
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.null_count():  # As floats, long codes would merge.
        return pd.arrays.IntegerArray(
            series.fill_null(0).to_numpy(), series.is_null().to_numpy(), copy=True
        )
    values = pd.Series(series.to_numpy(), copy=True)
    if kind == "Datetime" and series.dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(series.dtype.time_zone)
    return values


def _from_arrow(table: Any) -> pd.DataFrame:
    frame = table.to_pandas(integer_object_nulls=True, date_as_object=False).copy()
    if table.schema.pandas_metadata is None:
        # An unordered dictionary lists its values as the rows happened to meet them.
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                values = frame.iloc[:, position].array
                frame.isetitem(position, values.reorder_categories(dtype.categories.sort_values()))
    return frame


def from_arrow_dtype(series: pd.Series) -> Any:
    """The Arrow types whose order pandas ignores, or whose rows it cannot select; else None."""
    import pyarrow as pa

    kind, values = series.dtype.pyarrow_dtype, series.array.__arrow_array__()
    if pa.types.is_dictionary(kind) and kind.ordered:
        return values.to_pandas().array
    if kind == pa.string_view():
        return pd.arrays.ArrowExtensionArray(values.cast(pa.large_string()))
    return None

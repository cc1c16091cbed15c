"""Take the user's table, and look up the columns that arguments name."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.data import limits
from polgp.data.codebook import VALUE_LABELS, apply_codebook, without_stata_codes
from polgp.data.columns import as_levels, as_numbers, is_missing, storage_of
from polgp.data.other_tables import from_arrow_dtype, to_pandas
from polgp.data.spelling import check_spelling, check_typing
from polgp.errors import DataError, OptionError
from polgp.wording import count_rows, listing, suggest

# The key in a frame's attrs that names the columns copied from its index.
_FROM_INDEX = "polgp_from_index"
# In the data of a saved fit. The first is there if columns were left out, and lists those of them
# that a formula names only to subtract. The second says that positions have replaced the index.
LEFT_OUT, RENUMBERED = "polgp_left_out", "polgp_renumbered"
# More distinct fractions than this are measurements, not codes for groups.
_MAX_FRACTIONAL_LEVELS = 10
_HEADER_ROWS = 10  # searched for a header that lies below a title


def as_frame(data: Any) -> pd.DataFrame:
    """A private pandas copy of any table, with a column for each named level of its index.

    What a file declares about its values is written into them, so a second reading changes nothing.
    """
    codebook = None
    if isinstance(data, tuple) and len(data) == 2 and hasattr(data[1], VALUE_LABELS):
        data, codebook = data[0], vars(data[1])  # as pyreadstat returns them
    frame = to_pandas(data)
    # pandas copies attrs at every step, and an SPSS file's are large.
    attrs, frame.attrs = frame.attrs, {}
    _name_columns(frame)
    copied = [name for name in attrs.get(_FROM_INDEX, ()) if name in frame.columns]
    for level, name in enumerate(frame.index.names):
        if isinstance(name, str) and name not in frame.columns:
            frame[name] = frame.index.get_level_values(level)
            copied.append(name)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) or pd.api.types.is_object_dtype(dtype):
            read = from_arrow_dtype if isinstance(dtype, pd.ArrowDtype) else without_stata_codes
            if (values := read(frame[name])) is not None:
                frame[name] = values
    apply_codebook(frame, codebook or attrs)
    if copied:
        frame.attrs[_FROM_INDEX] = copied
    if LEFT_OUT in attrs:
        frame.attrs[LEFT_OUT] = attrs[LEFT_OUT]
    return frame


def only_columns(frame: pd.DataFrame, names: list[str], named: Collection[str]) -> pd.DataFrame:
    """With nothing of the others in its `attrs`, but the names of those that are `named`."""
    attrs, gone = dict(frame.attrs), frame.columns.difference(names)
    if len(gone):
        attrs[LEFT_OUT] = [*attrs.get(LEFT_OUT, ()), *(name for name in gone if name in named)]
    if _FROM_INDEX in attrs:
        attrs[_FROM_INDEX] = [name for name in attrs[_FROM_INDEX] if name in names]
    if VALUE_LABELS in attrs:
        attrs[VALUE_LABELS] = {k: v for k, v in attrs[VALUE_LABELS].items() if k in names}
    frame = frame[names].copy()
    frame.attrs = attrs
    return frame


def with_subtracted(frame: pd.DataFrame) -> pd.DataFrame:
    """So that 'y ~ . - id' can be read again, though no id was saved."""
    blank = [name for name in frame.attrs.get(LEFT_OUT, ()) if name not in frame]
    return frame.reindex(columns=[*frame, *blank]) if blank else frame


def keep_remedy(frame: pd.DataFrame, name: str) -> str:
    """For a column that is not found. Empty unless `save` left some out."""
    remedy = (
        "This fit was saved without the columns that its model does not use. Save it again from "
        f"the original fit, with keep=[{name!r}]."
    )
    return remedy if LEFT_OUT in frame.attrs else ""


def as_rows(newdata: Any, variables: Collection[str]) -> pd.DataFrame:
    """`as_frame`, except that a Series is one row unless it is named after one of `variables`."""
    if isinstance(newdata, pd.Series) and newdata.name not in variables:
        newdata = newdata.to_frame().T.infer_objects()
    return as_frame(newdata)


def user_columns(frame: pd.DataFrame) -> list[str]:
    """Those that a dot in a formula stands for: none that came from the index."""
    copied = frame.attrs.get(_FROM_INDEX, ())
    return [name for name in frame.columns if name not in copied]


def _name_columns(frame: pd.DataFrame) -> None:
    if isinstance(frame.columns, pd.MultiIndex):
        frame.columns = ["_".join(filter(None, map(str, parts))) for parts in frame.columns]
    elif not all(isinstance(name, str) for name in frame.columns):
        frame.columns = [str(name) for name in frame.columns]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"Several columns are named {listing(repeated)}. Rename or drop them.")


def column(frame: pd.DataFrame, name: Any, argument: str) -> pd.Series:
    """The column that `argument` names."""
    if not isinstance(name, str):
        raise OptionError(
            f"{argument} must be the name of a column of the data, not {type(name).__name__}."
        )
    if name not in frame.columns:
        remedy = _misreading(frame, name) or suggest(name, frame.columns)
        remedy = f"{remedy} {keep_remedy(frame, name)}".strip()
        raise DataError(f"{name!r} (in {argument}) is not a column of the data. {remedy}")
    return frame[name]


def _misreading(frame: pd.DataFrame, name: str) -> str:
    """How a file was read wrongly, if that is why it has no column `name`."""
    for header in frame.columns:
        for separator in ";\t|,":
            if separator in header and name in [p.strip('" ') for p in header.split(separator)]:
                return (
                    f"It is part of the column {header!r}, so the file was not split into columns. "
                    f"Read it again with sep={separator!r}."
                )
    top = frame.head(_HEADER_ROWS).astype(str).to_numpy()
    labels = frame.index[:_HEADER_ROWS].to_frame().astype(str).to_numpy()
    if (top == name).any() or (labels == name).any():
        return (
            "It is a value in one of the first rows. If the file's header lies below a title, "
            "read it again with skiprows=."
        )
    return ""


def complete_rows(frame: pd.DataFrame, names: Sequence[str]) -> Mask:
    """(rows,): where none of the named columns is missing."""
    complete = np.ones(len(frame), dtype=bool)
    for name in names:
        complete &= ~is_missing(frame[name])
    return complete


def read_weights(frame: pd.DataFrame, name: str, *, zeros: bool = False) -> Array:
    """Weights: finite and positive. With `zeros`, some may be zero."""
    series = column(frame, name, "weights")
    missing = np.count_nonzero(is_missing(series))
    if missing:
        raise DataError(
            f"The weights {name!r} are missing in {count_rows(missing)}. Fill or drop those rows."
        )
    if storage_of(series) in ("date", "duration"):
        raise DataError(f"The weights {name!r} must be numbers, not dates or durations.")
    weights = as_numbers(series)
    bad = np.count_nonzero(weights < 0 if zeros else weights <= 0)
    if bad:
        raise DataError(
            f"The weights {name!r} are {'' if zeros else 'zero or '}negative in {count_rows(bad)}. "
            f"Keep the rows that count: data[data[{name!r}] > 0]."
        )
    if len(weights) and not weights.any():
        raise DataError(f"The weights {name!r} are zero in every row used. Some must be positive.")
    return weights.copy()


def looks_continuous(levels: Sequence[Any]) -> bool:
    return len(levels) > _MAX_FRACTIONAL_LEVELS and any(
        issubclass(kind, float) for kind in set(map(type, levels))
    )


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
        if max_levels is not None:  # Clusters are read again for saved fits: see `check_labels`.
            check_typing(name, levels)
    return codes, levels


def numbers_rows(index: pd.Index) -> bool:
    """As what is left of pandas' default index does, after sampling or filtering."""
    whole = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu"
    return whole and index.name is None and index.min() >= 0 and index.max() < limits.MAX_ROWS

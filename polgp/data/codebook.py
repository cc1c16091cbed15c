"""What Stata and SPSS files say about their values: which are missing, and in what order.

A codebook is pyreadstat's metadata as a dict, which `pd.read_spss` leaves in `frame.attrs`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

VALUE_LABELS = "variable_value_labels"


def without_stata_codes(series: pd.Series) -> pd.Series | None:
    """A column of objects with NaN for Stata's `.` and `.a` to `.z`; None if it has none."""
    values = series.to_numpy()
    if not len(values) or isinstance(values[0], str):  # Only numbers have such codes.
        return None
    if not pd.api.types.infer_dtype(values).startswith("mixed"):
        return None
    coded = np.array([isinstance(value, StataMissingValue) for value in values])
    return series.mask(coded).infer_objects() if coded.any() else None


def apply_codebook(frame: pd.DataFrame, codebook: Mapping[str, Any]) -> None:
    """Set declared missing codes to NaN, and put labels in the order of their codes, in place.

    The labels of two-valued numbers stay in `attrs`, to say what an outcome's codes mean.
    """
    labels, ranges, letters = (
        codebook.get(key) or {} for key in (VALUE_LABELS, "missing_ranges", "missing_user_values")
    )
    pairs = {}
    for name in filter({*labels, *ranges, *letters}.__contains__, frame.columns):
        series, declared = frame[name], labels.get(name, {})
        spans = [(span["lo"], span["hi"]) for span in ranges.get(name, ())]
        spans += [(letter, letter) for letter in letters.get(name, ())]
        valid = {code: label for code, label in declared.items() if not _is_within(code, spans)}
        if spans:
            series = _without_codes(series, spans, set(declared.values()) - set(valid.values()))
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = _in_order_of_codes(series, valid)
        elif len(valid) == 2:
            pairs[name] = valid
        frame[name] = series.array if series.dtype != object else series
    if pairs:
        frame.attrs[VALUE_LABELS] = pairs


def _is_within(value: Any, spans: list[tuple[Any, Any]]) -> bool:
    kind: Any = str if isinstance(value, str) else int | float | np.number
    return any(
        isinstance(value, kind) and isinstance(low, kind) and low <= value <= high
        for low, high in spans
    )


def _without_codes(series: pd.Series, spans: list[tuple[Any, Any]], labels: set[str]) -> pd.Series:
    if series.dtype.kind in "iuf":
        for low, high in spans:
            if not isinstance(low, str):
                series = series.mask(series.between(low, high).fillna(False))
        return series
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    values = series.dtype.categories if declared else series.dropna().unique()
    gone = [value for value in values if value in labels or _is_within(value, spans)]
    if declared:
        return series.cat.set_categories([value for value in values if value not in gone])
    return series.mask(series.isin(gone)).infer_objects()


def _in_order_of_codes(series: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    categories = list(series.dtype.categories)
    text = [category for category in categories if isinstance(category, str)]
    codes = {label: code for code, label in labels.items() if not isinstance(code, str)}
    # The reader sorts labels by the alphabet. Any other order, or other label, is the user's.
    if series.dtype.ordered or not text or text != sorted(text) or not set(text) <= set(codes):
        return series
    categories.sort(key=lambda category: codes.get(category, category))
    return series.cat.reorder_categories(categories, ordered=True)

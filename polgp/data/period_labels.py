"""The order in time of periods that are written as text, such as "wave 2" or "Jan 2005"."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.data.columns import all_numbers, as_levels, declared_order, recode, storage_of

_NUMBER = re.compile(r"\d+")
_WORD_OR_NUMBER = re.compile(r"\d+|[^\W\d_]+")
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_WITH_DAY = [
    layout.format(month=month, year=year)
    for layout in ("{month} %d {year}", "%d {month} {year}", "{year} {month} %d")
    for month in ("%m", "%b")
    for year in ("%Y", "%y")
]
_FORMATS = (*_WITH_DAY, "%b %Y", "%Y %b")
_HALF_CENTURY = 50  # years of two digits that lie further apart may be in different centuries


def names_periods(labels: Sequence[Any]) -> bool:
    """Whether each has a number in it, or begins as a month does."""
    return all(_NUMBER.search(text) or _MONTH.match(text) for text in map(str, labels))


def label_ranks(labels: Sequence[Any]) -> Indices | None:
    """Each distinct label's place in time, or None if they do not tell."""
    if all_numbers(labels):
        return _ranks(np.array([labels], dtype=float))
    if not names_periods(labels):
        return None
    text = list(map(str, labels))
    if readings := _as_dates(text):  # "01/02/2005" has two, which may well agree
        return readings[0] if all(np.array_equal(r, readings[0]) for r in readings) else None
    if len({_NUMBER.sub("0", label) for label in text}) > 1:
        return None
    return _by_numbers(np.array([_NUMBER.findall(label) for label in text]).T)


def period_codes(series: pd.Series) -> Indices:
    """As `as_levels` gives them, but in the order of time wherever labels tell it."""
    codes, levels = as_levels(series)
    is_text = storage_of(series) == "label" and not declared_order(series)
    ranks = label_ranks(levels) if is_text else None
    return codes if ranks is None else recode(codes, ranks.tolist())


def tells_order(series: pd.Series) -> bool:
    if storage_of(series) != "label" or declared_order(series):
        return True
    return label_ranks(as_levels(series)[1]) is not None


def _ranks(fields: np.ndarray) -> Indices:
    """`fields` is (fields, labels), and the first counts most."""
    return np.argsort(np.lexsort(fields[::-1]))


def _as_dates(text: list[str]) -> list[Indices]:
    """The ranks under each format that reads every label."""

    def spaced(label: str) -> str:
        parts = _WORD_OR_NUMBER.findall(label)
        return " ".join(part[:3] if _MONTH.match(part) else part for part in parts)

    found, first = [], spaced(text[0])
    for form in (form for form in _FORMATS if form.count(" ") == first.count(" ")):
        with suppress(ValueError):
            pd.to_datetime(first, format=form)  # rules most formats out cheaply
            dates = pd.to_datetime(list(map(spaced, text)), format=form)
            if "%Y" in form or np.ptp(dates.year) <= _HALF_CENTURY:
                found.append(_ranks(dates.asi8[None]))
    return found


def _by_numbers(digits: np.ndarray) -> Indices | None:
    """Of labels that differ only in their numbers, which are text: (numbers, labels)."""
    if not digits.size:
        return None
    fields, widths = digits.astype(float), np.char.str_len(digits)
    is_year, varying = (widths == 4).all(axis=1), np.ptp(fields, axis=1) > 0
    if is_year[0]:  # "2000Q1"
        return _ranks(fields)
    if is_year[-1] and varying[:-1].sum() <= 1:  # "Q1 2000"
        return _ranks(fields[::-1])
    gaps = np.diff(np.sort(fields), axis=1).max(axis=1, initial=0)
    if ((widths == 2).all(axis=1) & (gaps > _HALF_CENTURY)).any():  # "FY99" and "FY00"
        return None
    ranks = _ranks(fields)
    return ranks if np.array_equal(ranks, _ranks(fields[::-1])) else None

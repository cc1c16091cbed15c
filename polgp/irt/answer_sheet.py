"""Wide or long data as one sheet of people by items, before any answer is given a meaning."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.data.columns import declared_order, distinct, recode
from polgp.data.frames import as_frame, column, user_columns
from polgp.data.spelling import check_spelling, check_typing
from polgp.errors import DataError, OptionError, SizeError
from polgp.wording import count_rows, listing, shown

MAX_PEOPLE, MAX_ITEMS = 50_000, 10_000
MAX_CELLS = 5_000_000  # people × thresholds, answered or not


class Layout(NamedTuple):
    """The columns that the user named. Long data have all three."""

    person: str | None
    item: str | list[str] | None
    response: str | None


class Entry(NamedTuple):
    """A value as the data have it, with the order that its column declares, if any."""

    value: Any
    order: tuple[Any, ...]


class Sheet(NamedTuple):
    people: pd.DataFrame  # indexed by their labels, with any columns that describe them
    items: pd.Index
    cells: Indices  # (people, items): positions in `entries`, or -1 where missing
    entries: list[Entry]

    def items_holding(self, entry: int) -> list[Any]:
        return self.items[(self.cells == entry).any(axis=0)].tolist()


def check_size(people: int, items: int, thresholds: int = 0) -> None:
    """Refuse a table before its memory is asked for. K categories make K − 1 thresholds."""
    if people > MAX_PEOPLE or items > MAX_ITEMS:
        raise SizeError(
            f"The data have {people:,} people and {items:,} items; the limits are {MAX_PEOPLE:,} "
            f"and {MAX_ITEMS:,}. Use a sample. If each row is one answer, name the columns with "
            "person=, item= and response=."
        )
    if (cells := people * max(items, thresholds)) > MAX_CELLS:
        raise SizeError(
            f"{people:,} people by {items:,} items make {cells:,} cells; the limit is "
            f"{MAX_CELLS:,}. Unanswered cells count, and an item of K categories counts K - 1 "
            "times. Fit one session at a time, use a sample, or merge categories with codes=."
        )


def read_layout(person: Any, item: Any, response: Any) -> Layout:
    is_list = isinstance(item, Iterable) and not isinstance(item, str)
    if response is None and (item is None or is_list):
        return Layout(person, list(dict.fromkeys(map(str, item))) if is_list else None, None)
    names = [person, item, response]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < 3:
        raise OptionError(
            "Long data need person=, item= and response=, the names of three different columns, "
            f"not {', '.join(map(shown, names))}. For wide data leave out response=, and give "
            "item= a list of columns or nothing."
        )
    return Layout(*names)


def read_sheet(data: Any, layout: Layout) -> Sheet:
    """Wide or long data as people by items."""
    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = pd.DataFrame(data)
    if layout.response is not None:
        return _long(as_frame(data), layout)
    if layout.item is None and isinstance(data, pd.DataFrame):  # before it is copied
        check_size(len(data), len(data.columns) - (layout.person is not None))
    frame = as_frame(data)
    # Items keep labels such as the numbers of roll calls, which `as_frame` turns into text.
    labels = {str(name): name for name in data.columns} if isinstance(data, pd.DataFrame) else {}
    return _wide(frame, layout, labels)


def _wide(frame: pd.DataFrame, layout: Layout, labels: dict[str, Any]) -> Sheet:
    names = layout.item
    if names is None:
        names = [name for name in user_columns(frame) if name != layout.person]
    check_size(len(frame), len(names))
    index = frame.index
    if layout.person is not None:
        codes, index = _labelled(frame, layout.person, "person")
        index = index[codes]
    if missing := np.count_nonzero(index.to_frame().isna().all(axis=1)):
        raise DataError(
            f"The index, which labels the people, is missing in {count_rows(missing)}. Fill or "
            "drop them, or name a column of labels in person=."
        )
    if index.has_duplicates:
        raise DataError(
            f"Several rows have the label {listing(index[index.duplicated()].unique().tolist())}. "
            "Wide data need one row for each person: make the labels unique, as with "
            "data.reset_index(drop=True). For long data, give person=, item= and response=."
        )
    cells = np.empty((len(frame), len(names)), np.intp)
    entries: dict[Entry, int] = {}
    for position, name in enumerate(names):
        cells[:, position] = _entered(column(frame, name, "item"), entries)
    items = pd.Index([labels.get(name, name) for name in names])
    if items.to_flat_index().hasnans:
        raise DataError("A column has no label. Name that item, or drop it.")
    return Sheet(frame.drop(columns=names).set_axis(index), items, cells, list(entries))


def _long(frame: pd.DataFrame, layout: Layout) -> Sheet:
    rows, people = _labelled(frame, layout.person, "person")
    columns, items = _labelled(frame, layout.item, "item")
    answers = column(frame, layout.response, "response")
    check_size(len(people), len(items))
    if (repeated := np.flatnonzero(pd.Index(rows * len(items) + columns).duplicated())).size:
        who, what = people.tolist()[rows[repeated[0]]], items.tolist()[columns[repeated[0]]]
        raise DataError(
            f"A pair of {layout.person!r} and {layout.item!r} comes again in "
            f"{count_rows(len(repeated))}, first {who!r} and {what!r}. Keep one row for each pair, "
            "or make the labels unique, as by joining the session to a roll call's number."
        )
    entries: dict[Entry, int] = {}
    cells = np.full((len(people), len(items)), -1)
    cells[rows, columns] = _entered(answers, entries)
    others = frame.drop(columns=[layout.item, layout.response])
    constant = [name for name, values in others.items() if _is_constant_within(values, rows)]
    traits = others[constant].iloc[np.unique(rows, return_index=True)[1]]
    return Sheet(traits.set_axis(people), items, cells, list(entries))


def _labelled(frame: pd.DataFrame, name: Any, argument: str) -> tuple[Indices, pd.Index]:
    """Each row's position among the labels, which keep the order of the data."""
    codes, values = distinct(column(frame, name, argument))
    if missing := np.count_nonzero(codes < 0):
        raise DataError(
            f"{name!r} (in {argument}) is missing in {count_rows(missing)}. Fill or drop them."
        )
    codes, used = pd.factorize(codes)
    labels = [values[code] for code in used]
    if any(isinstance(label, str) for label in labels):
        check_spelling(name, labels)
        check_typing(name, labels)
    return codes, pd.Index(labels, name=name)


def _entered(series: pd.Series, entries: dict[Entry, int]) -> Indices:
    """The column as positions in `entries`, to which its new values are added."""
    (codes, values), order = distinct(series), declared_order(series)
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    positions = [
        entries.setdefault(Entry(value, order), len(entries)) if count else -1
        for value, count in zip(values, counts, strict=True)
    ]
    return recode(codes, positions)


def _is_constant_within(series: pd.Series, groups: Indices) -> bool:
    try:
        return bool(series.groupby(groups).nunique(dropna=False).max() == 1)
    except (TypeError, NotImplementedError):  # lists, which no plot could be coloured by
        return False

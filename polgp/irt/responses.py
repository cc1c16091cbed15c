"""The answers that a fit uses, as categories, and new answers in the same terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices
from polgp.errors import DataError, OptionError
from polgp.irt import answer_codes
from polgp.irt.answer_sheet import Layout, Sheet, check_size, read_sheet
from polgp.irt.likelihood import MISSING
from polgp.linalg import linked_sets
from polgp.wording import listing, shown, suggest

MIN_PEOPLE, MIN_ITEMS = 3, 2


@dataclass(frozen=True, eq=False)
class Responses:
    """The answers of n people to J items, without those who or which say nothing of the scale."""

    layout: Layout
    people: pd.DataFrame  # indexed by their labels, with any columns that describe them
    items: pd.Index
    categories: Any  # (people, items): counted from 0 within each item, or MISSING
    scores: list[Array]  # of each item's categories, rising
    labels: list[list[Any]]  # of the same, as the data have them
    codes: answer_codes.Codes | None
    idle_people: pd.Index  # set aside, for want of an answer to any item that is used
    unanimous_items: pd.Index  # set aside, with those that nobody answered

    @property
    def sizes(self) -> Indices:
        return np.array([len(scores) for scores in self.scores])

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.categories != MISSING))

    def person_position(self, label: Any, argument: str) -> int:
        why = "has no answer to a contested item"
        return _position(label, self.people.index, argument, "people", self.idle_people, why)

    def item_position(self, label: Any) -> int:
        why = "has fewer than two different answers"
        return _position(label, self.items, "item", "items", self.unanimous_items, why)

    def category_of(self, item: int, answer: Any) -> int:
        """MISSING if nobody gave that answer to the item."""
        key, labels = (
            answer_codes.folded(answer),
            [answer_codes.folded(label) for label in self.labels[item]],
        )
        if key in labels:
            return labels.index(key)
        # Without codes, only a no and a yes have other spellings. On a scale, 1 is not a yes, and
        # under a declared order "Agree" has the score of its place.
        meanings = [answer_codes.meaning(label, self.codes) for label in self.labels[item]]
        if self.codes is None and not meanings == list(self.scores[item]) == [0, 1]:
            return MISSING
        found = np.flatnonzero(self.scores[item] == answer_codes.meaning(answer, self.codes))
        return int(found[0]) if len(found) else MISSING


def _position(label: Any, index: pd.Index, argument: str, noun: str, aside: Any, why: str) -> int:
    """A position is never taken for a label, nor part of a label for the whole."""
    labels = index.tolist()
    if not (pd.api.types.is_scalar(label) or isinstance(label, tuple)) or label is pd.NA:
        raise OptionError(f"{argument} must be one label, not {shown(label)}.")
    if label in labels:
        return labels.index(label)
    if label in aside.tolist():
        raise OptionError(f"{label!r} (in {argument}) {why}, and was set aside. Choose another.")
    within = [known for known in labels if str(label).casefold() in str(known).casefold()]
    hint = f"Did you mean {within[0]!r}?" if len(within) == 1 else suggest(label, labels, noun)
    raise OptionError(f"{label!r} (in {argument}) is not among the {noun}. {hint}")


def read_responses(data: Any, layout: Layout, codes: answer_codes.Codes | None) -> Responses:
    """The user's table as categories. Raises `DataError` unless one scale can hold them all."""
    sheet = read_sheet(data, layout)
    by_entry = answer_codes.read_scores(sheet, codes)
    categories, scores, labels = np.full(sheet.cells.shape, MISSING, np.int8), [], []
    for position, (item, cells) in enumerate(zip(sheet.items.tolist(), sheet.cells.T, strict=True)):
        answered = ~np.isnan(by_entry[cells])
        item_scores, found = np.unique(by_entry[cells[answered]], return_inverse=True)
        answer_codes.check_categories(item, len(item_scores))
        categories[answered, position] = found
        commonest = (
            np.bincount(cells[answered][found == k]).argmax() for k in range(len(item_scores))
        )
        scores.append(item_scores)
        labels.append(
            answer_codes.labels_of(item_scores, [sheet.entries[i].value for i in commonest], codes)
        )
    if codes is None:
        answer_codes.check_numbers(sheet, by_entry)
    contested = np.array([len(item_scores) > 1 for item_scores in scores], bool)
    active = (categories[:, contested] != MISSING).any(axis=1)
    if active.sum() < MIN_PEOPLE or contested.sum() < MIN_ITEMS:
        raise DataError(
            f"A scale needs at least {MIN_ITEMS} items on which people differ and "
            f"{MIN_PEOPLE} people who answered them, but the data have {contested.sum()} "
            f"and {active.sum()}. Wide data have a row for each person and a column for each item."
        )
    responses = Responses(
        layout,
        sheet.people[active],
        sheet.items[contested],
        categories[np.ix_(active, contested)],
        [scores[j] for j in np.flatnonzero(contested)],
        [labels[j] for j in np.flatnonzero(contested)],
        codes,
        sheet.people.index[~active],
        sheet.items[~contested],
    )
    check_size(len(responses.people), len(responses.items), int((responses.sizes - 1).sum()))
    _check_linked(responses)
    return responses


def _check_linked(responses: Responses) -> None:
    part = np.concatenate(linked_sets(sparse.csr_array(responses.categories != MISSING)))
    if (count := part.max() + 1) > 1:
        first, other = responses.people.index[[0, (part != part[0]).argmax()]].tolist()
        raise DataError(
            f"The people fall into {count:,} groups that have no contested item in common, such as "
            f"those of {first!r} and {other!r}, so no one scale holds them. Fit each group apart."
        )


def read_new(responses: Responses, newdata: Any) -> tuple[Any, int]:
    """New answers in the shape of `categories`, and how many others the fit cannot score."""
    layout = responses.layout
    if isinstance(layout.item, list) and hasattr(newdata, "columns"):
        layout = layout._replace(item=[n for n in map(str, newdata.columns) if n in layout.item])
    sheet = read_sheet(newdata, layout)
    rows = _matched(sheet.people.index, responses.people.index, responses.idle_people, "people")
    columns = _matched(sheet.items, responses.items, responses.unanimous_items, "items")
    blank = [*(_is_blank(responses, sheet, i) for i in range(len(sheet.entries))), True]
    given = ~np.array(blank)[sheet.cells]
    categories = np.full_like(responses.categories, MISSING)
    for position in np.flatnonzero(columns >= 0):
        item, answered = columns[position], given[:, position] & (rows >= 0)
        entries, which = np.unique(sheet.cells[answered, position], return_inverse=True)
        found = [responses.category_of(item, sheet.entries[entry].value) for entry in entries]
        categories[rows[answered], item] = np.array(found, int)[which]
    return categories, int(given.sum() - np.count_nonzero(categories != MISSING))


def _is_blank(responses: Responses, sheet: Sheet, entry: int) -> bool:
    """Refuses an answer that no item of the fit had."""
    value = sheet.entries[entry].value
    if (score := answer_codes.meaning(value, responses.codes)) is not None and np.isnan(score):
        return True
    if all(responses.category_of(j, value) == MISSING for j in range(len(responses.items))):
        raise DataError(
            f"The item {sheet.items_holding(entry)[0]!r} of newdata holds {value!r}, which is no "
            "answer in the fitted data. Code both alike, or set it to NaN."
        )
    return False


def _matched(labels: pd.Index, used: pd.Index, aside: pd.Index, noun: str) -> Indices:
    """Positions among those used, or -1 for those set aside."""
    known = dict.fromkeys(aside.tolist(), -1) | {label: i for i, label in enumerate(used.tolist())}
    new = [label for label in labels.tolist() if label not in known]
    if len(new) > aside.tolist().count(None):  # a saved fit knows only how many were set aside
        raise DataError(
            f"newdata has {noun} that the fit has not seen: {listing(new)}. Only further answers "
            "of the same people to the same items can be scored. Hold out answers by setting them "
            "to NaN, or use cv()."
        )
    return np.array([known.get(label, -1) for label in labels.tolist()], np.intp)

"""What each answer means: a *score* that orders it, or NaN for no answer. Nothing is guessed."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array
from polgp.data.columns import plain
from polgp.data.non_answers import non_answers, without_code
from polgp.data.spelling import fold_typing
from polgp.errors import DataError, OptionError
from polgp.irt.answer_sheet import Entry, Sheet
from polgp.wording import listing, shown

Codes = dict[Any, float]  # by `folded` answer

MAX_CATEGORIES = 11  # of one item, as on a scale from 0 to 10
_YES = "yea", "yes", "aye", "y", "true", "for", "agree", "support", "favor", "favour", "approve"
_NO = "nay", "no", "n", "false", "against", "disagree", "oppose", "disapprove"
_WORDS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
# Stata and SPSS files put these in the declared order, as if they were the highest answers.
_NO_OPINION = (
    "not sure", "no opinion", "refus", "not voting", "absent", "absten", "abstain", "present",
)  # fmt: skip
_VOTEVIEW = dict(enumerate([np.nan, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, np.nan, np.nan, np.nan]))
# Among so many answers to an item, two unused numbers in a row may be chance, but hardly more.
_ANSWERS_TO_TRUST_A_GAP, _WIDEST_STEP = 30, 3
_LARGEST_WHOLE = 1e15  # that a score, which is a float, surely holds exactly
_HOW = (
    "Say what each answer means, as in codes={'Yea': 1, 'Nay': 0, 'Absent': None}, or list a scale "
    "in order, as in codes=[1, 2, 3, 4, 5]. For Voteview's roll calls use codes='voteview'."
)
_NO_ITEM = (
    "If that column is no item, drop it or list the items in item=; a column of names goes in "
    "person=, and long data also need response=."
)


def folded(answer: Any) -> Any:
    """Without differences of case, spaces or type: " Yea" is "yea", and "1.0" and True are 1."""
    answer = plain(answer)
    if isinstance(answer, str):
        answer = fold_typing(answer)
        with contextlib.suppress(ValueError):
            return plain(number) if np.isfinite(number := float(answer)) else answer
    return int(answer) if isinstance(answer, bool) else answer


def read_codes(codes: Any) -> Codes | None:
    if codes is None:
        return None
    if isinstance(codes, str) and codes.lower() == "voteview":
        return dict(_VOTEVIEW)
    if isinstance(codes, list | tuple | range | np.ndarray | pd.Index):
        are_scores = all(map(checks.is_number, codes)) and list(codes) == sorted(codes)
        pairs = [(answer, answer if are_scores else rank) for rank, answer in enumerate(codes)]
    elif isinstance(codes, Mapping | pd.Series):
        pairs = list(codes.items())
    else:
        raise OptionError(f"codes cannot be {shown(codes)}. {_HOW}")
    found: Codes = {}
    for answer, score in pairs:
        is_missing = pd.isna(score) is True
        is_score = is_missing or checks.is_number(score) or isinstance(score, bool)
        if not (is_score and pd.api.types.is_scalar(answer)):
            raise OptionError(
                f"codes must give each answer a number or None, but has {shown(answer)}: "
                f"{shown(score)}. {_HOW}"
            )
        if pd.isna(answer) and not is_missing:
            raise OptionError(
                f"codes gives a place to {answer!r}, which is no answer. To count it as one, fill "
                "it in first, as with data.fillna('Absent')."
            )
        score = np.nan if is_missing else float(score)
        if not np.array_equal(found.setdefault(folded(answer), score), score, equal_nan=True):
            raise OptionError(f"codes gives {answer!r} two meanings. Case and spaces do not count.")
    return found


def read_scores(sheet: Sheet, codes: Codes | None) -> Array:
    """The score of each of the sheet's entries, and then NaN for the cells that are -1."""
    scores = []
    for position, entry in enumerate(sheet.entries):
        if (score := _score(entry, codes)) is None:
            item = sheet.items_holding(position)[0]
            held = np.unique(sheet.cells[:, sheet.items.get_loc(item)])
            item_entries = [sheet.entries[i] for i in held[held >= 0]]
            unknown = listing(other.value for other in item_entries if _score(other, codes) is None)
            if codes is None:
                cause = f"whose place among the answers is not known. {_HOW}"
            else:
                cause = "which codes= does not have. Add each, with None if it is no answer."
            raise DataError(f"The item {item!r} holds {unknown}, {cause} {_NO_ITEM}")
        scores.append(score)
    return np.array([*scores, np.nan], float)


def meaning(answer: Any, codes: Codes | None) -> float | None:
    """The score of an answer whose column declares no order; None if it is not known."""
    return _score(Entry(answer, ()), codes)


def _score(entry: Entry, codes: Codes | None) -> float | None:
    """None if it is not known."""
    answer = folded(entry.value)
    if codes is not None:
        return codes.get(answer, np.nan if answer == "" else None)
    if answer == "":
        return np.nan
    if _speaks_for_itself(entry):
        return (
            answer
            if isinstance(answer, int) and abs(answer) < _LARGEST_WHOLE
            else _WORDS.get(answer)
        )
    if without_code(answer).startswith(_NO_OPINION) or entry.value in non_answers(entry.order):
        return None
    return entry.order.index(entry.value)


def _speaks_for_itself(entry: Entry) -> bool:
    """Whether its column declares no order, or only that of its numbers or of yes and no."""
    order = [folded(level) for level in entry.order]
    are_numbers = all(isinstance(level, int) for level in order)
    words = set(order)  # of two that mean the same, only the declared order tells which is higher
    are_opposites = words <= _WORDS.keys() and len({_WORDS[word] for word in words}) == len(words)
    return are_opposites or (are_numbers and order == sorted(order))


def labels_of(scores: Array, commonest: list[Any], codes: Codes | None) -> list[Any]:
    """What to call an item's categories, given the commonest way of writing each."""
    return [("Nay", "Yea")[int(score)] for score in scores] if codes == _VOTEVIEW else commonest


def check_categories(item: Any, count: int) -> None:
    if count > MAX_CATEGORIES:
        raise DataError(
            f"The item {item!r} has {count:,} different answers; the limit is "
            f"{MAX_CATEGORIES}. Merge them with codes= or pd.cut. {_NO_ITEM}"
        )


def check_numbers(sheet: Sheet, scores: Array) -> None:
    """Refuse numbers that may be codes, such as 9 for absent, and not the steps of a scale."""
    numbers = np.where([*map(_speaks_for_itself, sheet.entries), False], scores, np.nan)
    table = numbers[sheet.cells]
    values, counts = np.unique(table[~np.isnan(table)], return_counts=True)
    used, tally = [int(value) for value in values], dict(zip(values, counts, strict=True))
    if len(used) < 2 or used == [-1, 1]:
        return
    # Voteview's 9 is an absence, and nearly all of its votes are 1 for yea or 6 for nay.
    cast = [tally.get(code, 0) for code in range(1, 7)]
    is_roll_call = set(used) <= _VOTEVIEW.keys() and (
        used[-1] == 9 or (cast[5] > 0.1 * sum(cast) and cast[0] + cast[5] > 0.8 * sum(cast))
    )
    if is_roll_call or used == [-1, 0, 1] or np.diff(used).max() > 1:
        rarest = values[counts.argmin()]
        item = sheet.items.tolist()[(table == rarest).any(axis=0).argmax()]
        raise DataError(
            f"The answers are the numbers {listing(used, 12)}, which may be codes and not the "
            f"steps of a scale ({rarest:.0f} is in {item!r}). {_HOW} {_NO_ITEM}"
        )
    for item, answers in zip(sheet.items.tolist(), table.T, strict=True):
        answers = answers[~np.isnan(answers)]
        if (
            len(answers) >= _ANSWERS_TO_TRUST_A_GAP
            and (np.diff(np.unique(answers)) > _WIDEST_STEP).any()
        ):
            raise DataError(
                f"The item {item!r} holds {listing(map(int, np.unique(answers)), 12)}, some of "
                f"which may be codes for no answer. Set those to NaN. {_HOW}"
            )

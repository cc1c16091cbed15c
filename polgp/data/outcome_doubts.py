"""Doubts about an outcome that its labels or values raise."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.data.non_answers import non_answers
from polgp.data.spelling import fold_typing
from polgp.wording import listing, quoted

_NEGATIVE = re.compile(
    r"\b(no|not|non|none|never|neither|nay|nein|não|nee|nej|nie|false|against|anti|absent"
    r"|oppos\w*|disagree\w*|disapprov\w*|dissatisf\w*|distrust\w*|unfavou?r\w*|reject\w*"
    r"|abstain\w*|nonvoter\w*|cannot|\w+n't)\b"
)
_PREFIXES = ("un", "dis", "non", "in", "im", "il", "ir")
_FEWEST_ADDENDS, _LEAST_WHOLE_TOTAL = 8, 100  # below these, a match is often chance
_ROUNDING = 1e-5  # of the total, which a file may give to only six digits


def binary_doubts(name: str, levels: Sequence[Any], labels: Mapping[Any, str]) -> tuple[str, ...]:
    """If the level that counts as 1 reads as the negative one. `labels` name numeric levels."""
    labelled = set(labels) == set(levels)
    low, high = (fold_typing(str(labels[level] if labelled else level)) for level in levels)
    negated = any(high == prefix + low for prefix in _PREFIXES)
    if not negated and (not _NEGATIVE.search(high) or _NEGATIVE.search(low)):
        return ()
    zero, one = (
        f"{level!r} ({labels[level]!r} in the file)" if labelled else repr(level)
        for level in levels
    )
    first, second = (f"I({quoted(name)} == {level!r})" for level in levels)
    return (
        f"The outcome {name!r} counts {one} as 1 and {zero} as 0, so a positive effect makes "
        f"{levels[1]!r} more likely. Write {first} ~ ... for the reverse, or {second} ~ ... to "
        "keep it.",
    )


def unanswered_doubts(name: str, levels: Sequence[Any]) -> tuple[str, ...]:
    """If one of a binary outcome's levels reads as no answer at all."""
    if not (odd := non_answers(levels)):
        return ()
    return (f"The outcome {name!r} has {listing(odd)} as a level. {masking(name, odd)}",)


def masking(name: str, levels: list[Any]) -> str:
    column = f"data[{name!r}]"
    return f"If that means no answer, set it to missing: {column}.mask({column}.isin({levels!r}))."


def total_doubts(series: pd.Series) -> tuple[str, ...]:
    """If the last or the largest value of a complete column is the sum of the others."""
    if series.dtype.kind not in "iuf":
        return ()
    values = series.to_numpy(dtype=float)
    for row in (len(values) - 1, int(values.argmax())):
        total = values[row]
        if (
            abs(values.sum() - 2 * total) < _ROUNDING * abs(total)
            and np.count_nonzero(values) > _FEWEST_ADDENDS
            and (abs(total) >= _LEAST_WHOLE_TOTAL or not total.is_integer())
        ):
            return (
                f"{series.name!r} is {total:,.6g} in the row {series.index[row]}, which is the sum "
                "of its other rows. If that is a row of totals, drop it.",
            )
    return ()

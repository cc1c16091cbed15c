"""Doubts about an outcome that its labels or values raise."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.data.codebook import VALUE_LABELS
from polgp.data.non_answers import non_answers
from polgp.data.spelling import fold_typing
from polgp.design import Design
from polgp.messages import Doubt, on_data

_NEGATIVE = re.compile(
    r"\b(no|not|non|none|never|neither|nay|nein|não|nee|nej|nie|false|against|anti|absent"
    r"|oppos\w*|disagree\w*|disapprov\w*|dissatisf\w*|distrust\w*|unfavou?r\w*|reject\w*"
    r"|abstain\w*|nonvoter\w*|cannot|\w+n't)\b"
)
_PREFIXES = ("un", "dis", "non", "in", "im", "il", "ir")
_FEWEST_ADDENDS, _LEAST_WHOLE_TOTAL = 8, 100  # below these, a match is often chance
_ROUNDING = 1e-5  # of the total, which a file may give to only six digits


def outcome_value_doubts(design: Design) -> tuple[Doubt, ...]:
    """On a binary outcome's coding, or on a row of totals among other outcomes' values."""
    reader, response, data = design.recipe.response, design.response, design.data
    assert reader is not None and response is not None
    if len(reader.parts) > 1 or not response.levels:
        names = (name for part in reader.parts for name in part.variables)
        return next(filter(None, (_total_doubts(data[name]) for name in names)), ())
    if reader.kind != "binary":
        return ()
    name, levels = reader.name, response.levels
    labels = data.attrs.get(VALUE_LABELS, {}).get(name, {})
    return _unanswered_doubts(name, levels) or _binary_doubts(name, levels, labels)


def _binary_doubts(
    name: str, levels: Sequence[Any], labels: Mapping[Any, str]
) -> tuple[Doubt, ...]:
    """If the level that counts as 1 reads as the negative one. `labels` name numeric levels."""
    labelled = set(labels) == set(levels)
    low, high = (fold_typing(str(labels[level] if labelled else level)) for level in levels)
    negated = any(high == prefix + low for prefix in _PREFIXES)
    if not negated and (not _NEGATIVE.search(high) or _NEGATIVE.search(low)):
        return ()
    return (on_data.negative_level_as_one(name, levels, labels if labelled else {}),)


def _unanswered_doubts(name: str, levels: Sequence[Any]) -> tuple[Doubt, ...]:
    """If one of a binary outcome's levels reads as no answer at all."""
    if not (odd := non_answers(levels)):
        return ()
    return (on_data.no_answer_as_level(name, odd),)


def _total_doubts(series: pd.Series) -> tuple[Doubt, ...]:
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
            return (on_data.row_of_totals(series.name, total, series.index[row]),)
    return ()

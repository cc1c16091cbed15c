"""Labels in a survey's scale that stand for no answer, such as "-9. Refused"."""

import re
from collections.abc import Sequence
from typing import Any

from polgp.data.spelling import fold_typing

_CODED = re.compile(r"[(\[]?(-?\d+)(?:([.):\]]+(?!\d) *| *= *|$)|(?: -)? +)")
_NO_ANSWER = re.compile(
    r"(no (answer|response)|missing|inap\w*|iap|skipped|not (applicable|asked|ascertained)"
    r"|prefer not|can't choose|dk|n/a)\b|na$"
    r"|.*\b((don'?t|do not|doesn't) know|refus(ed|al))\b"
)
_HIGH_CODE = re.compile(r"9*[6-9]")
_WIDEST_STEP = 2  # of a scale, times the step before


def _split(level: Any) -> tuple[int | None, str]:
    text = fold_typing(str(level))
    if not (coded := _CODED.match(text)):
        return None, text
    # With no mark after it, the number may be the answer itself, as in "6 or more".
    return None if coded[2] is None else int(coded[1]), text[coded.end() :]


def without_code(level: Any) -> str:
    return _split(level)[1]


def non_answers(levels: Sequence[Any]) -> list[Any]:
    """Those that say so, and in any language those whose codes lie apart from the scale's: below
    a scale that starts at 0 or 1, or at 8, 9, 98, 99 and so on above it."""
    read = [_split(level) for level in levels]
    codes = [code for code, _ in read if code is not None]
    odd: set[int] = set()
    if len(codes) == len(levels) and any(text for _, text in read):
        scale = sorted(code for code in codes if code >= 0)
        if scale and scale[0] <= 1:
            while (cut := _first_apart(scale)) is not None:
                odd, scale = odd | set(scale[cut:]), scale[:cut]
            if min(codes) != -scale[-1]:  # or else it runs from -2 to 2
                odd |= {code for code in codes if code < 0}
    return [
        level
        for level, (code, text) in zip(levels, read, strict=True)
        if code in odd or _NO_ANSWER.match(text)
    ]


def _first_apart(scale: list[int]) -> int | None:
    for at in range(len(scale) - 1, 1, -1):
        if not _HIGH_CODE.fullmatch(str(scale[at])):
            break
        if scale[at] - scale[at - 1] > _WIDEST_STEP * (scale[at - 1] - scale[at - 2]):
            return at
    return None

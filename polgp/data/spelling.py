"""Levels that are one label typed in two ways."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from polgp.errors import DataError

# Not every compatibility form: 10² is not 102.
_WIDE_OR_JOINED = re.compile(r"[\uff00-\uffef\ufb00-\ufb06]+")
_LOOKALIKES = str.maketrans("‘’“”‐‑–—−。", "''\"\"-----.", "\xad\u200b\u200e\u200f\u2060\ufeff")
# Signs, and marks inside a word or before a number, tell levels apart: A+, <5, .5, 1.0.
_STRAY_MARKS = re.compile(r"(?<=[\w)]) ?[.,;:]+$|(?<=[^\W\d])[.,](?= )")
_WRAPPED = re.compile(r"""(['"]|\*\*)(.*\w.*)\1|<(\w+)>(.+)</\3>""")
_PASTED = re.compile(r"&nbsp;|\x1b\[[\d;]*m")  # from a web page, or a terminal's colours
_PLAIN = re.compile(r"[\w /()+-]*", re.ASCII)


def fold_text(text: str) -> str:
    """Without differences of case and spacing."""
    return " ".join(text.split()).casefold()


def fold_typing(text: str) -> str:
    """Nor of stray stops, quotes and markup, the width of letters, or how an accent is encoded."""
    if not text.isascii():
        text = _WIDE_OR_JOINED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", text.translate(_LOOKALIKES))
    text = fold_text(_PASTED.sub(" ", text))
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[2] or wrapped[4]
    return _STRAY_MARKS.sub("", text)


def check_spelling(name: object, levels: Iterable[Any]) -> None:
    """Refuse levels that differ only in case or spaces, or only in being text."""
    seen: dict[str, Any] = {}
    for level in levels:
        first = seen.setdefault(fold_text(str(level)), level)
        if first is not level:
            raise DataError(
                f"{name!r} has the levels {first!r} and {level!r}, which differ only in case, "
                f"spaces or type. Merge them, for instance with "
                f"data[{name!r}].astype('string').str.strip().str.lower(), or rename one."
            )


def check_typing(name: object, levels: Iterable[Any]) -> None:
    """Refuse the further pairs of levels that `fold_typing` makes equal."""
    texts = [level for level in levels if isinstance(level, str)]
    if _PLAIN.fullmatch(" ".join(texts)):  # Many thousands of groups are cleared at once.
        return
    seen: dict[str, str] = {}
    for level in texts:
        first = seen.setdefault(fold_typing(level), level)
        if first is not level and fold_text(first) != fold_text(level):
            # Escaped, since the two may look the same.
            raise DataError(
                f"{name!r} has the levels {first!a} and {level!a}, which differ only in case, "
                "spaces, punctuation or the encoding of their letters. Merge them, for "
                f"instance with data[{name!r}].astype('string').replace({level!a}, {first!a}), "
                "or rename one."
            )

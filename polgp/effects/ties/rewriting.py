"""The user's formula, with each tied column replaced by its expression."""

import ast
import re

from polgp.design.syntax import BACKTICKED, NAME, NUMBER, STRING
from polgp.design.wording import quoted
from polgp.effects.ties.columns import Tie

_TOKEN = re.compile(
    rf"Q\(\s*(?P<q>{STRING})\s*\)|(?P<ticks>{BACKTICKED})|{STRING}|{NUMBER}|\.{NAME}"
    rf"|(?P<name>{NAME})(?P<called>\s*(?:\(|=(?!=)))?|\S"
)


def rewritten(formula: str, ties: dict[str, Tie]) -> str:
    tilde = next(token for token in _TOKEN.finditer(formula) if token[0] == "~")
    right, *absorbed = _split(formula[tilde.end() :], "|")
    terms = []
    for term in _split(right, "+"):
        whole = _TOKEN.fullmatch(re.sub(r"^(?:C|factor|as\.factor)\((.*)\)$", r"\1", term))
        tie = ties.get(_name(whole)) if whole else None
        terms.append(_substituted(tie.term if tie else term, ties))
    text = " + ".join(dict.fromkeys(filter(None, terms)))
    if any(token[0] == "." for token in _TOKEN.finditer(right)):
        text += "".join(f" - {quoted(name)}" for name in ties)
        added = dict.fromkeys(_substituted(tie.term, ties) for tie in ties.values() if tie.term)
        text = " + ".join([text, *(term for term in added if term not in terms)])
    return f"{formula[: tilde.start()].strip()} ~ {' | '.join([text, *absorbed])}"


def _split(text: str, operator: str) -> list[str]:
    """At each operator that is outside all brackets."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0][-1] in "([{") - (token[0] in ")]}")
        if token[0] == operator and not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def _name(token: re.Match[str]) -> str:
    """The column that a token names, if any."""
    if token["q"]:
        return str(ast.literal_eval(token["q"]))
    return token[0][1:-1] if token["ticks"] else token[0] * bool(token["name"])


def _substituted(text: str, ties: dict[str, Tie]) -> str:
    def replacement(token: re.Match[str]) -> str:
        tie = ties.get(_name(token))
        return _substituted(tie.exact, ties) if tie else token[0]

    return _TOKEN.sub(replacement, text)

"""R's operators between terms, over atoms that are named a0, a1, ...

formulaic reads several of them otherwise. In R, 0 and 1 are no terms: wherever they stand, they
switch the one intercept, and the last of them decides.
"""

import re
from collections.abc import Iterable
from itertools import chain

from polgp.formula.trust import require_trust

Product = tuple[int, ...]  # atoms, in the order written; the intercept is ()

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 6, "**": 6}
_SIGN_BINDING = 5
_MOST_UNTRUSTED_TERMS = 100_000  # a*b*c*… doubles them with each name


def expand(skeleton: str) -> list[Product]:
    """The terms that R's `terms()` finds. Raises ValueError if an operator lacks a term."""
    parser = _Parser(re.findall(r"\w+|%in%|\*\*|\S", skeleton))
    terms = parser.read(0, adding=True)
    return [()] * parser.intercept + terms


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = [")", *reversed(tokens)]
        self.intercept = True

    def read(self, above: int, adding: bool) -> list[Product]:
        """Up to the first operator that binds no more tightly than `above`."""
        terms = self._operand(adding)
        while _BINDING.get(self.tokens[-1], 0) > above:
            operator = self.tokens.pop()
            if operator in ("^", "**"):
                base = terms
                for _ in range(int(self.tokens.pop()) - 1):
                    terms = _combine(":", base, terms)
            else:
                right = self.read(_BINDING[operator], adding != (operator == "-"))
                terms = _combine(operator, terms, right)
        return terms

    def _operand(self, adding: bool) -> list[Product]:
        token = self.tokens.pop()
        if token == "(":
            terms = self.read(0, adding)
            self.tokens.pop()
            return terms
        if token in ("+", "-"):
            return _combine(token, [], self.read(_SIGN_BINDING, adding != (token == "-")))
        if token in ("0", "1"):
            self.intercept = adding == (token == "1")
            return []
        return [(int(token.removeprefix("a")),)]


def _combine(operator: str, left: list[Product], right: list[Product]) -> list[Product]:
    if operator == "+":
        return _distinct(left + right)
    if operator == "-":
        removed = set(map(frozenset, right))
        return [term for term in left if frozenset(term) not in removed]
    if not (left and right):  # R would lose the other side without a word, as in 1:x.
        raise ValueError(f"{operator} lacks a term")
    if operator == "%in%":
        return _distinct((*term, *chain(*right)) for term in left)
    if operator == "/":
        return _distinct([*left, *((*chain(*left), *term) for term in right)])
    if len(left) * len(right) > _MOST_UNTRUSTED_TERMS:
        require_trust(f"its formula expands to over {_MOST_UNTRUSTED_TERMS:,} terms")
    products = [first + second for first in left for second in right]
    return _distinct(products if operator == ":" else left + right + products)


def _distinct(terms: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[int], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(found.values())

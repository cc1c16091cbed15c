"""Which columns each factor gives to each term, so that the trend spans what R's does.

formulaic's choice has full rank and statsmodels' names, so it stands wherever its span is R's.
The spans part in two ways. R takes a logical for a factor. And R drops a factor's first level
whenever the rest of the term lies within an earlier one, as in x:z + x:g.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

import formulaic
import pandas as pd

Kind = Literal["number", "logical", "levels", "basis"]  # a "basis" spans the intercept
# A logical is "reduced" to its indicator of True, or "negated" to that of False.
Coding = Literal["full", "reduced", "negated"]
Terms = tuple[tuple[int, ...], ...]  # the factors of each, numbered as they first appear


class Slot(NamedTuple):
    """One block of columns."""

    term: int
    members: tuple[tuple[int, Coding], ...]


class Arrangement(NamedTuple):
    slots: list[Slot]
    lacking: tuple[tuple[int, ...], ...] = ()  # margins whose absence lets reference levels matter


@lru_cache(maxsize=128)
def lay_out(terms: Terms, kinds: tuple[Kind, ...], intercept: bool) -> Arrangement:
    usual = _as_formulaic(terms, kinds, intercept)
    if "basis" in kinds or set(kinds) <= {"number"}:
        return Arrangement(usual)
    constant = {frozenset[int]()} if intercept else set()
    slots = list(_as_r(terms, kinds, intercept))
    span = _span(slots, kinds) | constant
    whole = [Slot(0, tuple((i, "full") for i in term)) for term in terms]
    lacking = tuple(sorted(tuple(sorted(margin)) for margin in _span(whole, kinds) - span))
    return Arrangement(usual if _span(usual, kinds) | constant == span else slots, lacking)


def _span(slots: list[Slot], kinds: tuple[Kind, ...]) -> set[frozenset[int]]:
    """The products of contrasts that the blocks hold: all of a factor's levels hold 1 as well."""
    span = set()
    for slot in slots:
        choices = [
            [(i,)] if kinds[i] == "number" or coding == "reduced" else [(i,), ()]
            for i, coding in slot.members
        ]
        span |= {frozenset(i for part in chosen for i in part) for chosen in product(*choices)}
    return span


def _as_r(terms: Terms, kinds: tuple[Kind, ...], intercept: bool) -> Iterator[Slot]:
    earlier: list[set[int]] = [set()]
    for index, term in enumerate(terms):
        factors = [i for i in term if kinds[i] != "number"]
        reduced = {i for i in factors if any(map((set(term) - {i}).issubset, earlier))}
        earlier.append(set(term))
        if factors and not intercept:  # The first factor stands in for the intercept.
            reduced.discard(min(factors))
            intercept = True
        choices: list[list[Coding]] = [
            ["reduced"]
            if i in reduced
            else ["reduced", "negated"]
            if kinds[i] == "logical"
            else ["full"]
            for i in term
        ]
        for codings in product(*choices):
            yield Slot(index, tuple(zip(term, codings, strict=True)))


def _as_formulaic(terms: Terms, kinds: tuple[Kind, ...], intercept: bool) -> list[Slot]:
    """It depends on the formula alone, so formulaic works it out on two stand-in rows."""

    def member(i: int, reduced: bool) -> tuple[int, Coding]:
        return i, "reduced" if reduced or kinds[i] == "logical" else "full"

    spans = [kind in ("levels", "basis") for kind in kinds]
    if not any(spans):
        return [Slot(t, tuple(member(i, False) for i in term)) for t, term in enumerate(terms)]
    stand_in = pd.DataFrame(
        {
            f"f{i}": pd.Categorical([0, 1]) if spanning else [0.0, 1.0]
            for i, spanning in enumerate(spans)
        }
    )
    products = [":".join(f"f{i}" for i in term) for term in terms]
    formula = formulaic.Formula(" + ".join([str(int(intercept)), *products]), _ordering="none")
    structure = formula.get_model_matrix(stand_in, output="numpy").model_spec.structure
    return [
        Slot(
            index,
            tuple(member(int(scoped.factor.expr[1:]), scoped.reduced) for scoped in block.factors),
        )
        for index, term in enumerate(structure[intercept:])
        for block in term.scoped_terms
    ]

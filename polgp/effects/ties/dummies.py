"""Dummies that were split from one factor: no row has two of them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Indices, Mask
from polgp.effects.ties.columns import Tie, literal
from polgp.effects.ties.units import groupings
from polgp.fitting import Fitted

_LOG_CHANCE_OF_SET = np.log(1e-4)  # that any set of its size is exclusive by accident
_LOG_CHANCE_OF_ONE = np.log(0.01)  # that a dummy joins a true set by accident


def dummy_ties(fitted: Fitted, names: Sequence[str]) -> list[Tie]:
    """Checked on every row, eight to a byte."""
    design = fitted.design
    variables, ties = [design.variables[name] for name in names], list[Tie]()
    codes = {name: design.frame[name].array.codes for name in names}
    for level in dict.fromkeys(v.levels[position] for position in (1, 0) for v in variables):
        marks = {
            v.name: codes[v.name] == v.levels.index(level)
            for v in variables
            if level in v.levels and all(v.name != tie.name for tie in ties)
        }
        for exclusive in _exclusive_sets(marks):
            own = {name: marks[name] for name in exclusive}
            if members := _beyond_chance(own, groupings(fitted), len(names)):
                taken = {*design.data.columns, *(tie.sources[0] for tie in ties)}
                ties += _ties(members, level, taken)
    return ties


def _exclusive_sets(marks: dict[str, Mask]) -> Iterator[list[str]]:
    if len(marks) < 2:
        return
    names, bits = list(marks), np.array([np.packbits(mark) for mark in marks.values()])
    apart = np.array([~(own & bits).any(axis=1) for own in bits])
    sizes = np.array([mark.mean() for mark in marks.values()])
    while apart.any():
        members, open_to = [], apart.any(axis=1)
        while open_to.any():
            # The dummy that leaves most others free to join, and among those the commonest.
            members.append(np.argmax(np.where(open_to, apart[:, open_to].sum(axis=1) + sizes, -1)))
            open_to &= apart[members[-1]]
        apart[members] = apart[:, members] = False
        yield [names[member] for member in sorted(members)]


def _beyond_chance(marks: dict[str, Mask], units: Sequence[Indices], dummies: int) -> list[str]:
    """The members that independent dummies of their sizes would not have kept apart."""
    code = np.zeros(len(next(iter(marks.values()))), dtype=np.intp)
    for position, mark in enumerate(marks.values(), 1):
        code[mark] = position
    counted = code
    for unit in units:
        by_unit = np.zeros(unit.max() + 1, dtype=np.intp)
        np.maximum.at(by_unit, unit, code)
        mixed = np.bincount(unit, by_unit[unit] != code)[unit] > 0
        constant = np.bincount(code[mixed], minlength=len(marks) + 1)[1:] == 0
        if len(by_unit) < len(counted) and constant.any():
            counted = by_unit
    n, sizes = len(counted), np.bincount(counted, minlength=len(marks) + 1)[1:]
    kept = _log_chance_apart(n, sizes, sizes.sum() - sizes) < _LOG_CHANCE_OF_ONE
    sizes = sizes[kept]
    chance = _log_chance_apart(n, sizes, sizes.cumsum() - sizes).sum()
    choices = gammaln(dummies + 1) - gammaln(len(sizes) + 1) - gammaln(dummies - len(sizes) + 1)
    members = [name for name, keep in zip(marks, kept, strict=True) if keep]
    return members if chance + choices < _LOG_CHANCE_OF_SET else []


def _log_chance_apart(n: int, size: Any, others: Any) -> Any:
    """That `size` of n rows, drawn at random, miss all of `others` rows."""
    free = gammaln(n - others + 1) - gammaln(n - others - size + 1)
    return free - gammaln(n + 1) + gammaln(n - size + 1)


def _ties(members: list[str], level: Any, taken: set[Any]) -> list[Tie]:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*members, strict=False))
    stem = "".join(letters[0] for letters in shared).rstrip("_. ")
    factor = stem if len(stem) > 2 and stem.isidentifier() else "category"
    while factor in taken:
        factor += "_"
    preparation = (
        f"dummies = data[{members!r}]; data[{factor!r}] = dummies.eq({literal(level)})"
        ".assign(**{'(none)': True}).idxmax(axis=1).mask(dummies.isna().any(axis=1))"
    )
    return [
        Tie(name, (factor,), factor, f"I({factor} == {name!r})", preparation=preparation)
        for name in members
    ]

"""Dummies that were split from one factor: no row has two of them."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Array, Indices, Mask
from polgp.design.ties.following import Dummies, Tie
from polgp.design.ties.units import Evidence

_LOG_CHANCE_OF_SET = np.log(1e-4)  # that any set of its size is exclusive by accident
_LOG_CHANCE_OF_ONE = np.log(0.01)  # that a dummy joins a true set by accident
_STEM = 3  # letters that the names of a factor's dummies share, at the least


def split_factors(data: Evidence, names: Sequence[str]) -> Iterator[tuple[Dummies, Tie | None]]:
    """Checked on every row, eight to a byte. If no level was omitted, the first serves as the base,
    and comes as a column made from the others."""
    variables = [data.variables[name] for name in sorted(names)]
    codes = {name: data.frame[name].array.codes for name in names}
    for level in dict.fromkeys(v.levels[position] for position in (1, 0) for v in variables):
        on = {v.name: v.levels.index(level) for v in variables if level in v.levels}
        marks = {name: codes[name] == code for name, code in on.items() if name in codes}
        for exclusive in _exclusive_sets(marks):
            own = {name: marks[name] for name in exclusive}
            if not (members := _beyond_chance(own, data.groupings, len(names))):
                continue
            # A level may be too rare to prove itself, but then its name speaks for it.
            if len(stem := commonprefix(members)) >= _STEM:  # noqa: RUF071 - they are not paths
                members = [name for name in own if name.startswith(stem)]
            codes = {name: values for name, values in codes.items() if name not in members}
            base = None
            if sum(np.count_nonzero(own[name]) for name in members) == len(data.frame):
                base = _base_tie(members[0], members := members[1:], on)
            yield tuple((name, level) for name in members), base


def _base_tie(name: str, others: list[str], on: dict[str, int]) -> Tie:
    def function(*codes: Array) -> Array:
        taken = np.any([own == on[other] for other, own in zip(others, codes, strict=True)], axis=0)
        return np.where(taken, 1.0 - on[name], on[name])

    return Tie(name, tuple(others), function)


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

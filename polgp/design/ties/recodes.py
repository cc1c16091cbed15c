"""Recodes: thresholds and bins of a number, factors that merge the levels of another, and dummies
that were split from one factor.
"""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Array, Indices, Mask
from polgp.data.bounded_sample import numbers
from polgp.design.ties.sampled_columns import LOG_CHANCE, Column, Evidence
from polgp.design.ties.tied_columns import Cut, Dummies, Tie

MOST_BINS = 30  # a column with more is a curve, not a recode
_NEIGHBOURS = 5  # values on each side of a cut, whose spacing it is compared with
_CHASM = 15  # times that spacing, which a true cut exceeds once in 10,000


def most_cuts(levels: int) -> int:
    """Each bin may come twice, as "not of working age" does."""
    return min(2 * levels - 2, MOST_BINS)


def binned_tie(data: Evidence, source: Column, target: Column) -> Tie | None:
    """Checked on every row, so that the cuts are exact."""
    every = [numbers(data.frame[column.name]) for column in (source, target)]
    order = np.argsort(every[0])
    x, z = (column[order] for column in every)
    fresh = np.diff(x, prepend=-np.inf) > 0
    if (np.diff(z) != 0)[~fresh[1:]].any():
        return None
    points, bins = x[fresh], z[fresh]
    cuts = np.flatnonzero(np.diff(bins)) + 1
    values = bins[np.r_[0, cuts]]
    levels = len(np.unique(values))
    if len(cuts) > most_cuts(levels) or len(cuts) + 1 == len(points) or _apart(points, cuts):
        return None
    # Rows that share a measurement are one unit, and so one piece of evidence.
    # But rows with none of an amount, beside many that have some, are so many pieces.
    none = points[0] == 0 and cuts.tolist() == [1] and len(points) > MOST_BINS
    evidence = data.once_a_unit(*every) if source.is_scale or none else bins
    placings = len(cuts) * np.log(len(points)) - gammaln(len(cuts) + 1) + gammaln(levels + 1)
    if placings - _log_orderings(evidence) > LOG_CHANCE:
        return None
    found = tuple(_cut_between(float(points[cut - 1]), float(points[cut])) for cut in cuts)
    edges = [max(cut.at, np.nextafter(cut.low, cut.high)) for cut in found]
    return Tie(target.name, (source.name,), lambda x: values[np.digitize(x, edges)], found)


def merged_tie(data: Evidence, source: Column, target: Column) -> Tie | None:
    fine, coarse = source.variable.levels, target.variable.levels
    merged = np.zeros(len(fine))

    def agree(x: Array, z: Array) -> bool:
        merged[x.astype(np.intp)] = z
        return bool((merged[x.astype(np.intp)] == z).all())

    if not agree(source.values, target.values):
        return None
    every = [numbers(data.frame[column.name]) for column in (source, target)]
    if not agree(*every):
        return None
    if len(fine) * np.log(len(coarse)) - _log_orderings(data.once_a_unit(*every)) > LOG_CHANCE:
        return None
    return Tie(target.name, (source.name,), lambda codes: merged[codes.astype(np.intp)])


def _log_orderings(values: Array) -> float:
    return float(gammaln(len(values) + 1) - gammaln(np.unique_counts(values).counts + 1).sum())


def _apart(points: Array, cuts: Indices) -> bool:
    """Whether the bins are groups that lie far apart, as countries do in population."""
    ends, ratios = np.r_[0, cuts, len(points)], []
    for start, cut, stop in zip(ends, cuts, ends[2:], strict=False):
        below, above = points[start:cut][-_NEIGHBOURS - 1 :], points[cut:stop][: _NEIGHBOURS + 1]
        if min(len(below), len(above)) > 1:  # a lone value, such as no income, may lie anywhere
            spacing = (np.ptp(below) + np.ptp(above)) / (len(below) + len(above) - 2)
            ratios.append((above[0] - below[-1]) / spacing)
    return bool(ratios and np.median(ratios) > _CHASM)


def _cut_between(low: float, high: float) -> Cut:
    """At the number of fewest digits that is above `low` and not above `high`."""
    if low == 0 and high != 1:  # any amount, against none
        return Cut(low, low, high)
    nearby = (float(f"{near:.{n}g}") for n in range(1, 17) for near in (high, (low + high) / 2))
    return Cut(next(at for at in (0.0, *nearby, high) if low < at <= high), low, high)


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
            candidates = {name: marks[name] for name in exclusive}
            if not (members := _beyond_chance(candidates, data.groupings, len(names))):
                continue
            # A level may be too rare to prove itself, but then its name speaks for it.
            if len(stem := commonprefix(members)) >= _STEM:  # noqa: RUF071 - they are not paths
                members = [name for name in candidates if name.startswith(stem)]
            codes = {name: values for name, values in codes.items() if name not in members}
            base = None
            if sum(np.count_nonzero(candidates[name]) for name in members) == len(data.frame):
                base = _base_tie(members[0], members := members[1:], on)
            yield tuple((name, level) for name in members), base


def _base_tie(name: str, others: list[str], on: dict[str, int]) -> Tie:
    def function(*codes: Array) -> Array:
        taken = np.any(
            [code == on[other] for other, code in zip(others, codes, strict=True)], axis=0
        )
        return np.where(taken, 1.0 - on[name], on[name])

    return Tie(name, tuple(others), function)


def _exclusive_sets(marks: dict[str, Mask]) -> Iterator[list[str]]:
    if len(marks) < 2:
        return
    names, bits = list(marks), np.array([np.packbits(mark) for mark in marks.values()])
    apart = np.array([~(packed & bits).any(axis=1) for packed in bits])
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

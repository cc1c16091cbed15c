"""Thresholds and bins of a number, and factors that merge the levels of another."""

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Array, Indices
from polgp.data.bounded_sample import numbers
from polgp.design.ties.columns import LOG_CHANCE, Column
from polgp.design.ties.following import Cut, Tie
from polgp.design.ties.units import Evidence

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
    x, z = (own[order] for own in every)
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

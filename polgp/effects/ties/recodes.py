"""Thresholds and bins of a number, and factors that merge the levels of another."""

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Array, Indices
from polgp.effects.population import numbers
from polgp.effects.ties.columns import LOG_CHANCE, Column, Tie, literal, numeral
from polgp.effects.ties.units import once_a_unit
from polgp.fitting import Fitted

MOST_BINS = 30  # a formula with more cuts is no longer one to type
_NEIGHBOURS = 5  # values on each side of a cut, whose spacing it is compared with
_CHASM = 15  # times that spacing, which a true cut exceeds once in 10,000


def most_cuts(levels: int) -> int:
    """Each bin may come twice, as "not of working age" does."""
    return min(2 * levels - 2, MOST_BINS)


def binned_tie(fitted: Fitted, source: Column, target: Column) -> Tie | None:
    """Checked on every row, so that the cuts are exact."""
    every = [numbers(fitted.design.frame[column.name]) for column in (source, target)]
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
    evidence = once_a_unit(fitted, *every) if source.is_scale else bins
    placings = len(cuts) * np.log(len(points)) - gammaln(len(cuts) + 1) + gammaln(levels + 1)
    if placings - _log_orderings(evidence) > LOG_CHANCE:
        return None
    sides = tuple((float(points[cut - 1]), float(points[cut])) for cut in cuts)
    shown = [target.variable.levels[int(v)] if target.variable.levels else float(v) for v in values]
    edges = ", ".join(_cutoff_text(low, high) for low, high in sides)
    position = f"np.digitize({source.text}, [{edges}])"
    term = exact = f"np.take([{', '.join(map(literal, shown))}], {position})"
    if levels == 2:
        term = _condition(source.text, sides, below=shown == [1, 0])
        exact = term if shown in ([0, 1], [1, 0], [0, 1, 0]) else exact
    elif target.variable.levels:
        term = f"C({position if len(values) == levels else exact})"
    return Tie(target.name, (source.name,), term, exact, sides if levels == 2 else ())


def merged_tie(fitted: Fitted, source: Column, target: Column) -> Tie | None:
    fine, coarse = source.variable.levels, target.variable.levels
    merged = np.zeros(len(fine))

    def agree(x: Array, z: Array) -> bool:
        merged[x.astype(np.intp)] = z
        return bool((merged[x.astype(np.intp)] == z).all())

    if not agree(source.values, target.values):
        return None
    every = [numbers(fitted.design.frame[column.name]) for column in (source, target)]
    if not agree(*every):
        return None
    if len(fine) * np.log(len(coarse)) - _log_orderings(once_a_unit(fitted, *every)) > LOG_CHANCE:
        return None
    pairs = (f"{literal(a)}: {literal(coarse[int(b)])}" for a, b in zip(fine, merged, strict=True))
    return Tie(target.name, (source.name,), "", f"I({source.text}.map({{{', '.join(pairs)}}}))")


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


def _condition(text: str, sides: tuple[tuple[float, float], ...], below: bool) -> str:
    (low, high), *others = sides
    if below:
        return f"I({text} < {_cutoff_text(low, high)})"
    start = f"{text} > 0" if low == 0 and high != 1 else f"{text} >= {_cutoff_text(low, high)}"
    return f"I(({start}) & ({text} < {_cutoff_text(*others[0])}))" if others else f"I({start})"


def cutoff_between(low: float, high: float) -> float:
    """The number of fewest digits that is above `low` and not above `high`."""
    if low < 0 <= high:
        return 0.0
    for digits in range(1, 17):
        for near in (high, (low + high) / 2):
            if low < (short := float(numeral(near, digits))) <= high:
                return short
    return high


def _cutoff_text(low: float, high: float) -> str:
    return repr(cutoff_between(low, high)).removesuffix(".0")

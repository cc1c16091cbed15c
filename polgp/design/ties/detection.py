"""Find the ties among predictors: screen all pairs on a few rows, and check the rest."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Mask
from polgp.data.bounded_sample import MOST_LEVELS, Sample
from polgp.design.ties.recodes import MOST_BINS, binned_tie, merged_tie, most_cuts, split_factors
from polgp.design.ties.sampled_columns import Column, Evidence, derived_rank
from polgp.design.ties.tied_columns import Tie, Ties
from polgp.design.ties.transforms import (
    MOST_ERROR,
    common_tie,
    copy_tie,
    curve_tie,
    product_ties,
    unknown_tie,
)

_FEWEST_ROWS = 10  # fewer fall into patterns by chance
_SCREEN_ROWS = 100  # every pair of columns is tried on these, and few pairs on the rest
_BEND = 0.2  # of the rise between its neighbours: a curve's point is nearer their chord than this
_ROUGH = 0.5  # a function has under this share of the kinks that shuffled values would have
_FLOOR = 1e-4  # of the spread: the least slack, for columns stored as float32
_MOST_MISSES = 4  # then searches for curves stop, so that a table of smooth trends stays cheap


class _Pair(NamedTuple):
    source: Column
    target: Column
    is_curve: bool
    is_binned: bool  # constant between a few cuts
    smooth_share: float  # of the source's distinct values


def _origins(name: str, made: dict[str, Tie]) -> set[str]:
    """A column, and all that it is made from."""
    return {name}.union(*(_origins(s, made) for s in (made[name].sources if name in made else ())))


def find_ties(
    data: Evidence, sample: Sample, aliased: Collection[str], declared: Sequence[Tie] = ()
) -> Ties:
    """Copies and nested factors among the `aliased` variables are no ties: nothing says which of
    them carries the effect, so they stay unidentified."""
    made = {tie.name: tie for tie in declared}
    if len(sample.values) < 2 or len(data.frame) < _FEWEST_ROWS:
        return Ties(data.variables, made, ())
    columns = [Column(data.variables[name], values) for name, values in sample.values.items()]
    columns = [c for c in columns if len(c.variable.levels) <= MOST_BINS and len(c.distinct) > 1]
    made, factors = _made_columns(data, columns, aliased, made), []
    free = [n for n in sample.values if len(data.variables[n].levels) == 2 and n not in made]
    for dummies, base in split_factors(data, free):
        if base and len(dummies) == 1 and {base.name, *base.sources} <= {*aliased}:
            continue
        factors += [dummies] * (len(dummies) > 1)
        made |= {base.name: base} if base else {}
    in_order = sorted(made, key=lambda name: len(_origins(name, made)))
    return Ties(data.variables, {name: made[name] for name in in_order}, factors)


def _made_columns(
    data: Evidence, columns: list[Column], aliased: Collection[str], known: dict[str, Tie]
) -> dict[str, Tie]:
    """No column depends on itself, and the order of the formula's terms has no say."""
    names, made = [column.name for column in columns], dict(known)
    rank = {column.name: derived_rank(column, names) for column in columns}
    columns = sorted(columns, key=lambda column: (rank[column.name], len(column.name), column.name))
    small = [column for column in columns if len(column.variable.levels) <= MOST_LEVELS]

    def is_open(name: str, *sources: str) -> bool:
        return name not in made and all(name not in _origins(source, made) for source in sources)

    def is_new(pair: _Pair) -> bool:
        return pair.source.name not in made and is_open(pair.target.name, pair.source.name)

    def are_aliased(*pair: Column) -> bool:
        return all(column.name in aliased for column in pair)

    def record(tie: Tie | None) -> None:
        if tie:
            made[tie.name] = tie

    pairs, misses = [], 0
    for pair in _followers(columns):
        copy = copy_tie(pair.source, pair.target) if pair.is_curve and is_new(pair) else None
        if copy and are_aliased(pair.source, pair.target):
            continue
        record(copy)
        pairs.append(pair)
        source, target = pair.source.name, pair.target.name
        if pair.is_curve and is_open(target, source) and rank[source] <= rank[target]:
            record(common_tie(pair.source, pair.target))
    for pair in pairs:
        if pair.is_curve and misses < _MOST_MISSES and is_new(pair):
            record(tie := curve_tie(pair.source, pair.target))
            misses += tie is None and not pair.is_binned
    for ways in product_ties(small, rank):
        if not any(tie.name in made for tie in ways):
            record(next((tie for tie in ways if is_open(tie.name, *tie.sources)), None))
    for pair in pairs:
        if pair.is_binned and is_new(pair):
            record(binned_tie(data, pair.source, pair.target))
    for fine, coarse in _nested_factors(small):
        if is_open(coarse.name, fine.name) and not are_aliased(fine, coarse):
            record(merged_tie(data, fine, coarse))
    for pair in pairs:
        if pair.is_curve and is_new(pair):
            record(unknown_tie(pair.source, pair.target, pair.smooth_share))
    return made


def _nested_factors(columns: list[Column]) -> Iterator[tuple[Column, Column]]:
    """Pairs in which, on a few rows, each level of the first has one level of the second."""
    factors = [column for column in columns if column.variable.levels]
    codes = np.array([column.values[:_SCREEN_ROWS] for column in factors])
    for source, source_codes in zip(factors, codes, strict=True):
        _, first, place = np.unique(source_codes, return_index=True, return_inverse=True)
        for index in np.flatnonzero((codes == codes[:, first[place]]).all(axis=1)):
            if len(factors[index].variable.levels) <= len(source.variable.levels):
                yield source, factors[index]


def _followers(columns: list[Column]) -> Iterator[_Pair]:
    """Each number, with the columns that change little between its neighbouring values."""
    if all(column.variable.levels for column in columns):
        return
    Z = np.array([column.values / column.spread for column in columns]).T
    roundings = np.array([column.rounding / column.spread for column in columns])
    roundings[roundings > MOST_ERROR] = 0  # such slack would let any short scale pass
    few = Z[:_SCREEN_ROWS]
    varied = np.array([np.mean(few != np.roll(few, k, 0), axis=0) for k in (1, 2, 3)]).mean(axis=0)
    for i, source in enumerate(columns):
        if source.variable.levels:
            continue
        slack = roundings + roundings[i] + _FLOOR
        ordered = few[np.argsort(few[:, i], kind="stable")]
        near = _is_smooth(_kinks(ordered[:, i], ordered, slack), varied)
        near[i] = False
        if not near.any():
            continue
        x, first, place = np.unique(Z[:, i], return_index=True, return_inverse=True)
        every = Z[:, near]
        points = every[first]
        scatter = np.abs(every - points[place])
        kinks = _kinks(x, points, slack[near])
        agree = scatter.mean(axis=0) < MOST_ERROR * np.abs(every - every.mean(axis=0)).mean(axis=0)
        curved = agree & _is_smooth(kinks, varied[near])
        cuts = np.count_nonzero(np.diff(points, axis=0), axis=0)
        for k, target in enumerate(columns[j] for j in np.flatnonzero(near)):
            is_curve = curved[k] and not target.variable.levels and len(x) > 2
            is_binned = cuts[k] <= most_cuts(len(target.distinct)) and not scatter[:, k].any()
            if is_curve or is_binned:
                yield _Pair(source, target, is_curve, is_binned, 1 - kinks[:, k].sum() / len(x))


def _kinks(x: Array, Z: Array, slack: Array) -> Mask:
    """For rows in the order of x, the entries that are off the chord between their neighbours."""
    width = x[2:] - x[:-2]
    along = (x[1:-1] - x[:-2]) / np.where(width > 0, width, 1)
    rise = Z[2:] - Z[:-2]
    return np.abs(Z[1:-1] - Z[:-2] - along[:, None] * rise) > _BEND * np.abs(rise) + slack


def _is_smooth(kinks: Mask, varied: Array) -> Mask:
    """`varied` is the chance that two rows differ. A single jump makes two kinks."""
    return kinks.sum(axis=0) <= _ROUGH * varied * len(kinks) + 2

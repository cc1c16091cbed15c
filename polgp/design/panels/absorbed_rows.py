"""The rows that absorbed effects fit perfectly, and that so say nothing of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.data import limits
from polgp.data.columns import as_levels
from polgp.design.response_reader import Response
from polgp.errors import DataError
from polgp.formula.after_bar import Crossing
from polgp.messages import Message, on_data


def crossing_codes(crossing: Crossing, data: pd.DataFrame) -> Indices:
    return combined_codes([atom.label for atom in crossing], data)


def combined_codes(names: Sequence[str], data: pd.DataFrame) -> Indices:
    codes = as_levels(data[names[0]])[0]
    for name in names[1:]:
        column, levels = as_levels(data[name])
        codes = pd.factorize(codes * len(levels) + column)[0]
    return codes


@dataclass(frozen=True, eq=False)
class ConstantGroups:
    """The rows of groups whose outcome lies wholly on one bound. Averages count them."""

    data: pd.DataFrame
    bounds: Array  # each row's mean: 0 or 1
    effects: tuple[tuple[str, ...], ...]  # the columns of each absorbed effect
    causes: Mask  # (effects, rows): whether the fit lacks the row's level

    @property
    def columns(self) -> set[str]:
        return {name for names in self.effects for name in names}

    def codes(self, data: pd.DataFrame) -> list[Indices]:
        return [combined_codes(names, data) for names in self.effects]

    def find(self, data: pd.DataFrame) -> Array:
        """The bound (rows,) that each row of new data has by its level, or NaN."""
        found = np.full(len(data), np.nan)
        for names, cause in zip(self.effects, self.causes, strict=True):
            if cause.any() and set(names) <= set(data):
                dropped = self.data.loc[cause, list(names)].astype(object)
                by_level = pd.Series(self.bounds[cause]).groupby(
                    [dropped[n].to_numpy() for n in names]
                )
                bounds = by_level.min().where(by_level.min() == by_level.max())
                asked = data[list(names)].astype(object)
                levels = pd.MultiIndex.from_frame(asked) if names[1:] else asked[names[0]]
                found = np.where(np.isnan(found), bounds.reindex(levels), found)
        return found


def outcome_bounds(response: Response, kind: str | None) -> list[Mask]:
    """For each end of the outcome's range that a link cannot reach, the rows that lie on it."""
    if kind in ("binary", "share"):
        return [
            response.values == end for end in (0, 1 if response.trials is None else response.trials)
        ]
    return [response.values == 0] * (kind in ("count", "amount"))


def useless_rows(
    codes: Sequence[Indices], bounds: Sequence[Mask], singletons: Mask | bool = True
) -> tuple[Mask, Mask]:
    """The rows that are alone in a group, and those of groups that lie wholly on one bound.

    Their effects fit them perfectly. Dropping some can make others so, until none is left.
    `singletons` marks the rows that may count as alone.
    """
    alone, constant = np.zeros((2, len(codes[0])), dtype=bool)
    single = np.broadcast_to(singletons, len(alone))
    left: Indices | slice = slice(None)
    unchanged, turn = 0, 0
    while unchanged < len(codes):
        level = codes[turn % len(codes)][left]
        sizes = np.bincount(level)
        lone, same = sizes == 1, np.zeros(len(sizes), dtype=bool)
        lone[level[~single[left]]] = False
        for bound in bounds:
            same |= (np.bincount(level, bound[left]) == sizes) & (sizes > 0) & ~lone
        unchanged, turn = unchanged + 1, turn + 1
        if lone.any() or same.any():
            alone[left], constant[left] = lone[level], same[level]
            left, unchanged = np.flatnonzero(~(alone | constant)), 1
    return alone, constant


def useful_rows(
    crossings: Sequence[Crossing],
    data: pd.DataFrame,
    response: Response,
    kind: str | None,
    singletons: Mask,
) -> tuple[Mask, ConstantGroups | None, list[Message]]:
    """With those of the others that averages count, and notes on them all."""
    codes = [crossing_codes(crossing, data) for crossing in crossings]
    alone, constant = useless_rows(codes, outcome_bounds(response, kind), singletons)
    notes = [on_data.singletons_dropped(alone.sum())] if alone.any() else []
    notes += [on_data.constant_groups_dropped(constant.sum(), kind)] if constant.any() else []
    useful = ~(alone | constant)
    if useful.sum() < limits.MIN_ROWS:
        raise DataError(" ".join(["Too few rows are left.", *notes, "Absorb coarser groups."]))
    if not constant.any():
        return useful, None, notes
    effects = tuple(tuple(atom.label for atom in crossing) for crossing in crossings)
    lacking = np.array([~np.isin(level[constant], level[useful]) for level in codes])
    bounds = np.sign(response.values[constant])
    return useful, ConstantGroups(data[constant], bounds, effects, lacking), notes

"""The fixed effects that lie wholly in one cluster, so that no other cluster can tell them."""

from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.design import Design
from polgp.design.factors import Cases, Factor


class Indicated(NamedTuple):
    """Indicators of some levels, each times some columns."""

    place: Indices  # each row's level, counted from 0 within its cluster; −1 for other levels
    times: Array  # (rows, columns)

    @staticmethod
    def of(codes: Indices, wanted: Mask, clusters: Indices, times: Array) -> "Indicated":
        count, place = int(codes.max()) + 1, np.full(len(codes), -1)
        cells, cell = np.unique((clusters * count + codes)[wanted], return_inverse=True)
        place[wanted] = cell - np.searchsorted(cells, clusters[wanted] * count)
        return Indicated(place, times)

    def columns(self, rows: Indices) -> Array:
        """(clusters, rows, columns), for rows that are (clusters, rows)."""
        place = self.place[rows]
        marks = place[..., None] == np.arange(place.max() + 1)
        return (marks[..., None] * self.times[rows][..., None, :]).reshape(*rows.shape, -1)


def in_one_cluster(codes: Indices, clusters: Indices) -> Mask:
    home = np.zeros(int(codes.max()) + 1, np.intp)
    home[codes] = clusters
    return (np.bincount(codes, home[codes] != clusters) == 0)[codes]


def effects_within(design: Design, clusters: Indices) -> list[Indicated]:
    """Absorbed, or written as dummies; and their slopes."""
    rows, ones, found = Cases(design.frame, design.variables), np.ones((len(clusters), 1)), []
    for codes in design.absorbed_codes:
        if (inside := in_one_cluster(codes, clusters)).any():
            found.append(Indicated.of(codes, inside, clusters, ones))
    for block in design.recipe.blocks:
        for part in block.parts:
            levels = _levels(part.factor, rows)
            if levels is None or not (inside := in_one_cluster(levels, clusters)).any():
                continue
            times = ones
            for other in (p.columns(rows[p.factor]) for p in block.parts if p is not part):
                other = other / (np.abs(other).max(axis=0) + 1e-300)
                times = (times[:, :, None] * other[:, None]).reshape(len(times), -1)
            found.append(Indicated.of(levels, inside, clusters, times))
    return found


def _levels(factor: Factor, rows: Cases) -> Indices | None:
    if factor.coder:
        return rows[factor]
    binary = factor.expression.is_variable and rows.variables[factor.variables[0]].levels
    return rows.frame[factor.variables[0]].array.codes if binary else None

"""Z: grouped terms at the data's rows, as a sparse matrix with a column for each coefficient.

Coordinates run through the groupings, the one with the most coefficients first; within a grouping
through its levels; and within a level through its k coefficients.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from polgp.arrays import Array, Indices, Matrix
from polgp.kernels import Points
from polgp.linalg import equal_but_for_rounding, spans
from polgp.terms.grouped import Grouped


class Grouping:
    """The terms that share one column of group codes, and the levels that the data have."""

    span: slice  # its coordinates

    def __init__(self, x: Array, column: int, terms: Sequence[Grouped]) -> None:
        self.column = column
        self._terms = {i: term for i, term in enumerate(terms) if term.group == column}
        sizes = [term.size for term in self._terms.values()]
        # Where each term's coefficients lie among a level's.
        self.places = dict(zip(self._terms, spans(sizes), strict=True))
        seen = np.bincount(x[:, column].astype(np.intp)) > 0
        self.count, self.width = int(seen.sum()), sum(sizes)
        self._level_of = np.append(np.where(seen, np.cumsum(seen) - 1, -1), -1)

    def levels(self, points: Points) -> Indices:
        """Of each functional, or −1 where the data lack its group."""
        last = len(self._level_of) - 1
        return self._level_of[points.x[:, self.column].astype(np.intp).clip(-1, last)]

    def design(self, points: Points) -> Array:
        return np.hstack([term.design(points) for term in self._terms.values()])

    def root(self, terms: Sequence[Grouped]) -> Array:
        """Of a level's prior covariance, given all the block's terms at a θ."""
        roots = [terms[i].root for i in self._terms]
        return roots[0] if len(roots) == 1 else block_diag(*roots)

    def by_level(self, values: Matrix) -> Matrix:
        """Its part of (coordinates, q), as a view (levels, k, q)."""
        return values[self.span].reshape(self.count, self.width, values.shape[1])


class Moments(NamedTuple):
    """ZᵀWZ in parts: the first grouping's coordinates, and the rest."""

    blocks: Array  # (levels, k, k)
    between: Matrix  # (first, rest)
    rest: Matrix


class GroupDesign:
    def __init__(self, points: Points, terms: Sequence[Grouped]) -> None:
        columns = dict.fromkeys(term.group for term in terms)
        self.groupings = [Grouping(points.x, column, terms) for column in columns]
        self.groupings.sort(key=lambda grouping: -grouping.count * grouping.width)
        self.size = 0
        for grouping in self.groupings:
            grouping.span = slice(self.size, self.size + grouping.count * grouping.width)
            self.size = grouping.span.stop
        self.width = sum(grouping.width for grouping in self.groupings)  # entries in a row
        self.n_first = self.groupings[0].span.stop
        self.matrix = self.at(points)
        self._moments: tuple[Array, Moments] | None = None  # with the precisions that they are for

    def at(self, points: Points, roots: Sequence[Array] | None = None) -> Matrix:
        """Z, or Z L given each grouping's root: (functionals, coordinates), zeros stored too."""
        values, columns = [], []
        for index, grouping in enumerate(self.groupings):
            level, z = grouping.levels(points)[:, None], grouping.design(points)
            values.append((level >= 0) * (z if roots is None else z @ roots[index]))
            columns.append(
                grouping.span.start + level.clip(0) * grouping.width + np.arange(grouping.width)
            )
        return _equal_rows(np.hstack(values), np.hstack(columns), self.size)

    def parts(self, values: Array) -> tuple[Matrix, Matrix]:
        """Z's first grouping and its rest, with other values (rows, entries) in place of Z's."""
        columns, k = self.matrix.indices.reshape(values.shape), self.groupings[0].width
        return (
            _equal_rows(values[:, :k], columns[:, :k], self.n_first),
            _equal_rows(values[:, k:], columns[:, k:] - self.n_first, self.size - self.n_first),
        )

    @cached_property
    def pattern(self) -> Matrix:
        """Which of the first grouping's coordinates share a row with which of the rest."""
        first, rest = self.parts(np.ones((self.matrix.shape[0], self.width)))
        pattern = sparse.csr_array(first.T @ rest)
        pattern.sort_indices()
        return pattern

    def moments(self, precision: Array) -> tuple[float, Moments]:
        """A common factor, and the rest: that is formed again only when it changes."""
        factor, first = float(precision.max()), self.groupings[0]
        shape = precision / factor
        if self._moments is None or not equal_but_for_rounding(shape, self._moments[0]):
            values = self.matrix.data.reshape(-1, self.width) * np.sqrt(shape)[:, None]
            k = first.width
            level, blocks = self.matrix.indices[:: self.width] // k, np.empty((first.count, k, k))
            for i, j in zip(*np.tril_indices(k), strict=True):
                blocks[:, i, j] = blocks[:, j, i] = np.bincount(level, values[:, i] * values[:, j])
            between = rest = None
            if len(self.groupings) > 1:
                leading, others = self.parts(values)
                between, rest = (sparse.csr_array(side.T @ others) for side in (leading, others))
            self._moments = shape, Moments(blocks, between, rest)
        return factor, self._moments[1]

    def transform(self, matrices: Sequence[Array], values: Array) -> Array:
        """Multiply each level's part of (coordinates,) or (coordinates, q) by its grouping's
        matrix. Overwrites the values."""
        columns = values[:, None] if values.ndim == 1 else values
        for grouping, matrix in zip(self.groupings, matrices, strict=True):
            multiply_levels(matrix, grouping.by_level(columns))
        return values


def multiply_levels(matrices: Array, values: Array) -> None:
    """values (levels, k, q) becomes matrices @ values, for one matrix or one for each level."""
    if values.shape[1] == 1:
        values *= matrices
    else:
        values[:] = matrices @ values


def _equal_rows(values: Array, columns: Indices, width: int) -> Matrix:
    pointers = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), pointers), (len(values), width))

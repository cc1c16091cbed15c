"""Pairwise products of inputs: a kernel with finitely many features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array, Indices
from polgp.kernels.points import Points


@dataclass(frozen=True, eq=False)
class PairwiseProducts:
    """τ² Σ u_j u_k u′_j u′_k over chosen pairs of centred, scaled coordinates u.

    Coordinate j is input `column[j]`, or its indicator of `level[j]` where that is not negative.
    """

    tau: float
    column: Indices
    level: Array
    centre: Array
    scale: Array
    first: Indices
    second: Indices

    @property
    def size(self) -> int:
        return len(self.first)

    def features(self, points: Points) -> Array:
        """(q, size): the functionals of each product, times τ."""
        x = points.x[:, self.column]
        u = (np.where(self.level < 0, x, x == self.level) - self.centre) / self.scale
        first, second = self.tau * u[:, self.first], u[:, self.second]
        slope = None
        if points.direction is not None:
            du = points.direction[:, self.column] / self.scale
            slope = self.tau * du[:, self.first] * second + first * du[:, self.second]
        return np.asarray(points.combine(first * second, slope))

"""The factor of a block of absorbed effects alone, whose prior is taken to be exactly flat.

C is then LᵀZᵀWZL, without the prior's identity. It only scales with the noise, and may be singular.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polgp.arrays import Array, Indices
from polgp.indicators import Indicators
from polgp.solvers.sparse_design import GroupDesign


def indicators_of(design: GroupDesign) -> Indicators:
    columns = design.matrix.indices.reshape(-1, design.width)
    return Indicators(
        [columns[:, j] - grouping.span.start for j, grouping in enumerate(design.groupings)]
    )


class FlatFactor:
    """A `Factor`. All the groupings have the same root, which is one number."""

    def __init__(self, indicators: Indicators, precision: Array, roots: Sequence[Array]) -> None:
        self._normal, common = indicators.normal(precision)
        self._size = common * float(roots[0][0, 0]) ** 2
        self.n_flat = self._normal.rank
        self.log_det = self._normal.log_det + self.n_flat * float(np.log(self._size))

    def solve(self, right: Array) -> Array:
        right /= self._size
        return self._normal.solve(right)

    def quadratic(self, right: Array) -> Array:
        return self._normal.quadratic(right) / self._size

    def draw(self, noise: Array) -> Array:
        noise /= np.sqrt(self._size)
        return self._normal.draw(noise)

    def entries(self, i: Indices, j: Indices) -> Array:
        return self._normal.entries(i, j) / self._size

    def submatrix(self, coordinates: Indices) -> Array:
        i, j = np.broadcast_arrays(coordinates[:, None], coordinates)
        return self.entries(i.ravel(), j.ravel()).reshape(i.shape)

"""Draws from priors, as columns after a first column of zeros that stands for the mean."""

import numpy as np

from polgp.arrays import Array
from polgp.kernels import Kernel, Points
from polgp.linalg import members
from polgp.terms.pivoting import pivoted_cholesky

_ROOT_CELLS = 3e7  # rows × rank of a prior root; what it leaves out is drawn independently


class Draws:
    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def __call__(self, rows: int) -> Array:
        """(rows, 1 + count): a column of zeros, and then standard normals."""
        values = self.rng.standard_normal((rows, self.count + 1))
        values[:, 0] = 0
        return values

    def process(self, kernel: Kernel, points: Points, known: Array | None = None) -> Array:
        """Draws of the kernel's process, less the part that the `known` features carry."""
        out = np.empty((len(points), self.count + 1))
        by_group = kernel.group is not None and known is None
        for rows in members(points.x[:, kernel.group]) if by_group else [np.arange(len(points))]:
            rank = int(np.clip(_ROOT_CELLS / max(len(rows), 1), 32, 3_000))
            _, root, remainder = pivoted_cholesky(kernel, points[rows], rank, known=known)
            out[rows] = root @ self(root.shape[1]) + np.sqrt(remainder)[:, None] * self(len(rows))
        return out

"""The joint posterior of weighted sums of functionals. Rows are summed first, so that no
covariance between rows is ever held."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Matrix
from polgp.covariance import BlockSolver
from polgp.covariance.blocks import dense
from polgp.inference.conditional import Conditional, Functionals, Projection
from polgp.kernels import Points

Piece = tuple[Points, Matrix]


class Sums(Functionals):
    """`count` sums, built up chunk by chunk. Read them only after the last."""

    def __init__(self, conditional: Conditional, count: int) -> None:
        self.conditional, self.count = conditional, count
        prior = conditional.prior
        self.raw = np.zeros((count, prior.size))
        self.cross = None if prior.block is None else np.zeros((count, len(prior.rows)))
        self._added: list[Piece] = []

    def add(self, projection: Projection, weights: Matrix) -> None:
        """Add weights (count, rows) times the projection's rows."""
        self.raw += weights @ projection.raw
        if self.cross is not None:
            self.cross += dense(weights @ projection.cross)
        self._added.append((projection.rows.points, weights))

    @property
    def n_rows(self) -> int:
        return sum(len(points) for points, _ in self._added)

    @property
    def chunks(self) -> list[Piece]:
        return self._added

    @cached_property
    def pieces(self) -> list[Piece]:
        """The chunks merged into at most two pieces: values, and derivatives."""
        kinds = [
            [piece for piece in self._added if (piece[0].direction is None) == is_value]
            for is_value in (True, False)
        ]
        return [
            (Points.stack([p for p, _ in kind]), sparse.hstack([w for _, w in kind], "csc"))
            for kind in kinds
            if kind
        ]


def stack(batch: Sequence[Sums]) -> tuple[Array, Array | None]:
    """The loadings and block covariances of all the sums."""
    crosses = [sums.cross for sums in batch if sums.cross is not None]
    return np.vstack([sums.loadings for sums in batch]), np.vstack(crosses) if crosses else None


def data_covariance(batch: Sequence[Sums]) -> Array:
    """RΣRᵀ − kAkᵀ: the posterior covariance, less the prior variance outside the features."""
    solver = batch[0].conditional.solver
    loadings, cross = stack(batch)
    spread = loadings @ solver.root
    covariance = spread @ spread.T
    if isinstance(solver, BlockSolver) and cross is not None:
        covariance -= cross @ (solver.inverse @ cross.T)
    return covariance

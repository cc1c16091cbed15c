"""The solver for terms that are kept exactly, as a matrix over the data's rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polgp.arrays import Array, Indices, Matrix
from polgp.kernels import Kernel, Points
from polgp.linalg import chunks, dense
from polgp.solvers.draws import Draws
from polgp.solvers.kernel_matrices import DenseBlock, GroupedBlock, GroupPattern, matrix_row_dot
from polgp.solvers.prior import Block, Local, Prior
from polgp.solvers.solver import Solution, Solver
from polgp.terms.basis import Rows
from polgp.terms.term import Term


def shared_group(kernels: Sequence[Term]) -> int | None:
    """The input, if any, between whose groups all these kernels vanish."""
    groups = {kernel.group for kernel in kernels}
    return groups.pop() if len(groups) == 1 else None


@dataclass(frozen=True)
class Exact(Local):
    """Holds terms as their covariance matrix over the data: dense, or one block a group."""

    def blocks(self, rows: Rows, terms: Sequence[Kernel]) -> Callable[[Sequence[Kernel]], Block]:
        if (group := shared_group(terms)) is None:
            return lambda kernels: ExactBlock(DenseBlock(kernels, rows.points))
        pattern = GroupPattern(rows.points.x, group)
        return lambda kernels: ExactBlock(GroupedBlock(kernels, rows.points, pattern))

    def describe(self, terms: Sequence[Kernel]) -> str:
        return "exact" if shared_group(terms) is None else "exact blocks"


class ExactBlock:
    def __init__(self, matrix: DenseBlock) -> None:
        self.matrix, self.width, self.outside = matrix, matrix.width, matrix.kernels

    def solver(self, prior: Prior, precision: Array, extra: Array | None) -> ExactSolver:
        return ExactSolver(prior, precision, extra)


class ExactSolver(Solver):
    """For priors in which some terms are kept exactly."""

    def __init__(self, prior: Prior, precision: Array, extra: Array | None = None) -> None:
        assert isinstance(prior.block, ExactBlock)
        self.block, self.n_local = prior.block.matrix, len(precision)
        self.inverse = self.block.invert(precision)
        self.solved_features = self.inverse @ prior.data_features  # AΦ
        self._solved: tuple[Matrix, Matrix] = None, None
        super().__init__(prior, precision, extra)
        self.log_det += self.inverse.log_det

    def gram(self) -> Array:
        return self.prior.data_features.T @ self.solved_features

    def weights(self, z: Array, shift: Array | float = 0.0) -> Array:
        return self.root @ (self.root.T @ (self.solved_features.T @ z + shift))

    def solve(self, z: Array, shift: Array | float = 0.0) -> Solution:
        weights = self.weights(z, shift)
        shared = self.prior.times(weights)
        alpha = self.inverse @ (z - shared)
        local = self.block.K @ alpha
        return Solution(weights, alpha, alpha, local, shared + local)

    def loadings(self) -> Iterator[tuple[slice, Array]]:
        # Φ − KAΦ = W⁻¹AΦ, and the right side has no cancellation.
        yield slice(None), self.solved_features / self.precision[:, None]

    def local_variances(self) -> Array:
        return matrix_row_dot(self.inverse.matrix, self.block.K) / self.precision

    def data_root(self, rows: Indices) -> Array:
        return self.solved_features[rows] / self.precision[rows, None] @ self.root

    def data_covariance(self, rows: Indices) -> Array:
        product = self.inverse.matrix[rows] @ self.block.K[rows].T
        return dense(product) / self.precision[rows, None]

    def cross(self, points: Points) -> Matrix:
        return self.block.cross(points)

    def adaptation(self, cross: Matrix) -> Array:
        return cross @ self.solved_features

    def local_covariance(self, cross: Matrix) -> Array:
        return -cross @ (self.inverse @ cross.T)

    def paired_covariance(
        self, points: tuple[Points, Points], cross: tuple[Matrix, Matrix]
    ) -> Array:
        if self._solved[0] is not cross[0]:  # one set is paired with many of its moves
            self._solved = cross[0], cross[0] @ self.inverse.matrix
        prior = sum(kernel(*points, paired=True) for kernel in self.block.kernels)
        return prior - matrix_row_dot(self._solved[1], cross[1])

    def draw_local(
        self, points: Sequence[Points], residual: Array | None, draws: Draws
    ) -> dict[int, Array]:
        kernels = dict(zip(self.prior.layout.local, self.block.kernels, strict=True))
        if residual is None:
            return {term: draws.process(kernel, points[term]) for term, kernel in kernels.items()}
        # Matheron's rule: draw from the prior, then correct by the simulated data's residual.
        n, drawn = self.n_local, {}
        residual = residual - draws(n) / np.sqrt(self.precision)[:, None]
        for term, kernel in kernels.items():
            both = Points.stack([self.prior.rows.points, points[term]])
            at_data, drawn[term] = np.split(draws.process(kernel, both), [n])
            residual -= at_data
        alpha = self.inverse @ residual
        for term, kernel in kernels.items():
            alone = copy(self.block)
            alone.kernels = [kernel]
            for part in chunks(len(points[term]), self.block.width):
                drawn[term][part] += alone.cross(points[term][part]) @ alpha
        return drawn

    @property
    def noise_size(self) -> int:
        return self.prior.size + 2 * self.n_local

    def deviation(self, noise: Array) -> Array:
        weights, local, error = np.split(noise, [self.prior.size, -self.n_local])
        draw = self.prior.times(weights) + self._block_root @ local
        return draw + self.solve(error / np.sqrt(self.precision)[:, None] - draw).latent

    @cached_property
    def _block_root(self) -> Matrix:
        return self.block.root()

    def influence(self, loadings: Array, cross: Matrix) -> Iterator[tuple[slice, Array]]:
        for part, shared in super().influence(loadings, cross):
            yield part, shared + (self.inverse @ cross.T) / self.precision[:, None]

    def _block_gradients(self, rows: Array, mixing: Array) -> dict[int, Array]:
        spread = self.solved_features @ self.root
        left, right = np.hstack([rows @ mixing, spread]), np.hstack([rows, spread])
        gradients = self.block.gradients(self.inverse.matrix, left, right)
        return dict(zip(self.prior.layout.local, gradients, strict=True))

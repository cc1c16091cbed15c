"""The solver for one rough term under Vecchia's prior (see `vecchia_prior`), whose precision is Q.

Nothing after that prior is approximated at the data, whatever the likelihood. With Z the rows'
places, the term's values g have precision P = Q + ZᵀWZ given the features' weights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import spsolve_triangular

from polgp.arrays import Array, Indices, Matrix
from polgp.kernels import Kernel, Points
from polgp.linalg import chunks, dense, scale_rows
from polgp.solvers.draws import Draws
from polgp.solvers.kriging import Regressions, clique_chunks
from polgp.solvers.neighbours import coarse_to_fine, earlier_neighbours
from polgp.solvers.prior import Block, Local, Prior
from polgp.solvers.solver import Solution, Solver
from polgp.solvers.vecchia_prior import Network, NetworkPrior, sparse_rows
from polgp.terms.basis import Rows


@dataclass(frozen=True, eq=False)
class Vecchia(Local):
    """Holds one stationary term by regressions of each place on its nearest earlier ones."""

    x: Array  # (places, the term's inputs), in order
    neighbours: Indices  # (places, k): earlier places, or −1
    lengthscale: Array  # in which nearness is measured

    @staticmethod
    def choose(kernel: Kernel, x: Array, count: int) -> Vecchia:
        """For the rows x of all the inputs, with `count` neighbours each."""
        factor = kernel.factors[0]
        x = x[np.unique(x[:, factor.numeric], axis=0, return_index=True)[1]]
        x = x[coarse_to_fine(factor.position(x))]
        neighbours = earlier_neighbours(factor.position(x), max(min(count, len(x) - 1), 1))
        return Vecchia(x[:, factor.numeric], neighbours, factor.lengthscale)

    def blocks(self, rows: Rows, terms: Sequence[Kernel]) -> Callable[[Sequence[Kernel]], Block]:
        (term,) = terms
        network = Network(self.x, self.neighbours, term.at(np.append(1.0, self.lengthscale)), rows)
        return lambda kernels: VecchiaBlock(network, kernels[0])

    def describe(self, terms: Sequence[Kernel]) -> str:
        return f"Vecchia ({self.neighbours.shape[1]} neighbours)"


class VecchiaBlock(NetworkPrior):
    outside: Sequence[Kernel] = ()

    def solver(self, prior: Prior, precision: Array, extra: Array | None) -> VecchiaSolver:
        return VecchiaSolver(prior, precision, extra)


class VecchiaSolver(Solver):
    """The block's coordinates are the term's values at the places."""

    has_remainder = True

    def __init__(self, prior: Prior, precision: Array, extra: Array | None = None) -> None:
        assert isinstance(prior.block, VecchiaBlock)
        self.block, self.network = prior.block, prior.block.network
        self.n_local, self.precision = self.network.size, precision
        self.factor = self.block.factor(self.network.summing @ precision)
        self.absorbed = self._smooth(prior.data_features)  # g's share of each feature
        self.left = prior.data_features - self.absorbed[self.network.place_of]
        super().__init__(prior, precision, extra)
        self.log_det += self.factor.log_det + float(np.log(self.block.variance).sum())

    def _pull(self, z: Array) -> Array:
        return self.network.summing @ scale_rows(self.precision, z)

    def _smooth(self, z: Array) -> Array:
        return self.factor.solve(self._pull(z))

    def gram(self) -> Array:
        # ΦᵀAΦ as a sum of squares, which has no cancellation.
        left = scale_rows(np.sqrt(self.precision), self.left)
        rough = scale_rows(self.block.variance**-0.5, self.block.B @ self.absorbed)
        return left.T @ left + rough.T @ rough

    def weights(self, z: Array, shift: Array | float = 0.0) -> Array:
        return self.root @ (self.root.T @ (self.left.T @ scale_rows(self.precision, z) + shift))

    def solve(self, z: Array, shift: Array | float = 0.0) -> Solution:
        weights = self.weights(z, shift)
        shared = self.prior.times(weights)
        values = self._smooth(z - shared)
        local = values[self.network.place_of]
        alpha = scale_rows(self.precision, z - shared - local)
        return Solution(weights, values, alpha, local, shared + local)

    def loadings(self) -> Iterator[tuple[slice, Array]]:
        yield slice(None), self.left

    def local_variances(self) -> Array:
        return self.factor.inverse[self.network.diagonal[self.network.place_of]]

    def data_root(self, rows: Indices) -> Array:
        return self.left[rows] @ self.root

    def data_covariance(self, rows: Indices) -> Array:
        places = self.network.place_of[rows, None]
        slots, stored = self.network.pattern.slots(places, places.T)
        if stored.all():
            return self.factor.inverse[slots]
        return self.factor.products(sparse_rows(np.ones(places.shape), places, self.n_local))

    def cross(self, points: Points) -> Matrix:
        return self.block.kriged(points)[0]

    def adaptation(self, cross: Matrix) -> Array:
        return cross @ self.absorbed

    def local_covariance(self, cross: Matrix) -> Array:
        spread = self.factor.forward(dense(cross).T)
        return spread.T @ spread

    def remainder(self, points: Points, weights: Matrix) -> Array:
        select, triangle, sd = self.block.remainders(points)
        if not len(sd):
            return np.zeros((weights.shape[0],) * 2)
        summed = dense(weights @ select).T
        spread = sd[:, None] * spsolve_triangular(triangle.T, summed, lower=False)
        return spread.T @ spread

    def paired_covariance(
        self, points: tuple[Points, Points], cross: tuple[Matrix, Matrix]
    ) -> Array:
        return self._paired_places(*cross) + self.block.paired_remainders(*points)

    def _paired_places(self, left: Matrix, right: Matrix) -> Array:
        """From the inverse's stored entries, where a row needs no others; else by a solve."""
        total, complete = np.zeros(left.shape[0]), np.ones(left.shape[0], dtype=bool)
        counts = np.diff(left.indptr), np.diff(right.indptr)
        shapes = counts[0] * (counts[1].max(initial=0) + 1) + counts[1]
        for shape in np.unique(shapes[(counts[0] > 0) & (counts[1] > 0)]):
            rows = np.flatnonzero(shapes == shape)
            a, b = (np.arange(count[rows[0]]) for count in counts)
            if max(len(a), len(b)) > self.network.count + 1:  # it reaches places far apart
                complete[rows] = False
                continue
            for part in chunks(len(rows), len(a) * len(b)):
                chunk = rows[part]
                i, j = left.indptr[chunk, None] + a, right.indptr[chunk, None] + b
                pair = left.indices[i][:, :, None], right.indices[j][:, None]
                slots, stored = self.network.pattern.slots(*pair)
                entries = self.factor.inverse[slots]
                total[chunk] = np.einsum("qa,qab,qb->q", left.data[i], entries, right.data[j])
                complete[chunk] = stored.all(axis=(1, 2))
        if len(rest := np.flatnonzero(~complete)):
            chunk = left[rest]
            total[rest] = self.factor.products(chunk, chunk if right is left else right[rest])
        return total

    def residual(self, location: Array, weights: Array) -> Array:
        """As its pull on the places."""
        pull = self._pull(self.prior.data_features) @ -weights
        pull += self._pull(location)[:, None]
        return pull

    def draw_local(
        self, points: Sequence[Points], residual: Array | None, draws: Draws
    ) -> dict[int, Array]:
        (term,) = self.prior.layout.local
        if residual is None:
            noise = np.sqrt(self.block.variance)[:, None] * draws(self.n_local)
            values = spsolve_triangular(self.block.B, noise)
        else:
            values = self.factor.forward(residual)
            for part in chunks(*values.shape):
                values[part] += draws(part.stop - part.start)
            values = self.factor.backward(values)
        drawn = self.cross(points[term]) @ values
        select, triangle, sd = self.block.remainders(points[term])
        if len(sd):
            drawn += select @ spsolve_triangular(triangle, sd[:, None] * draws(len(sd)))
        return {term: drawn}

    @property
    def noise_size(self) -> int:
        return self.prior.size + self.n_local

    def deviation(self, noise: Array) -> Array:
        weights, local = np.split(noise, [self.prior.size])
        values = self.factor.backward(local.copy())
        return self.left @ (self.root @ weights) + values[self.network.place_of]

    def influence(self, loadings: Array, cross: Matrix) -> Iterator[tuple[slice, Array]]:
        local = self.factor.solve(dense(cross).T)[self.network.place_of]
        for part, shared in super().influence(loadings, cross):
            yield part, shared + local

    def _block_gradients(self, rows: Array, mixing: Array) -> dict[int, Array]:
        """The expected gradient of log p(g), under g's posterior second moments."""
        network, block = self.network, self.block
        # Each column of `rows` is an α, whose mean of g is Q⁻¹Zᵀα.
        means = spsolve_triangular(block.B.T, network.summing @ rows, lower=False)
        errors = block.variance[:, None] * means
        means = spsolve_triangular(block.B, errors)
        spread = self.absorbed @ self.root
        left, right = np.hstack([means @ mixing, spread]), np.hstack([errors, block.B @ spread])
        square = np.empty((network.count + 1,) * 2, dtype=np.intp)
        square[network.pairs] = square.T[network.pairs] = np.arange(len(network.pairs[0]))
        total = np.zeros(block.kernel.n_parameters)
        for part in clique_chunks(network.size, network.count + 1):
            chunk = network.pattern.order[part]
            covariances = self.factor.inverse[network.slots[chunk]][:, square]
            moments = np.einsum("qij,qj->iq", covariances, block.residuals[chunk])
            for member, places in zip(moments, network.filled[chunk].T, strict=True):
                member += np.einsum("qm,qm->q", left[places], right[chunk])
            total += Regressions(block.kernel, block.scaled, network.cliques[chunk]).gradient(
                moments
            )
        return {self.prior.layout.local[0]: total}

"""Vecchia's approximation of one rough term, and the solver for it.

The term's values g at the data's distinct places are put in order, and each is a regression on its
nearest earlier neighbours: B g ~ N(0, D). That is a proper prior with a sparse precision
Q = BᵀD⁻¹B, whatever the likelihood, and nothing after it is approximated at the data. With Z the
rows' places, g has precision P = Q + ZᵀWZ given the features' weights. Any other functional is
its regression on the places around it, plus a remainder that the data say nothing about.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial import KDTree

from polgp.arrays import Array, Indices, Matrix
from polgp.kernels import Kernel, Points
from polgp.linalg import chunks, scale_rows
from polgp.solvers.blocks import dense
from polgp.solvers.dissection import Dissection, Factor
from polgp.solvers.draws import Draws
from polgp.solvers.kriging import Regressions, Scaled, clique_chunks, krige
from polgp.solvers.neighbours import Surroundings, coarse_to_fine, earlier_neighbours
from polgp.solvers.prior import Block, Local, Prior
from polgp.solvers.weights import Solution, Solver
from polgp.terms.basis import Rows

_SAME_PLACE = 1e-11  # length-scales


@dataclass(frozen=True, eq=False)
class Vecchia(Local):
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
        network = Network(self, term, rows.points.x)
        return lambda kernels: VecchiaBlock(network, kernels[0])

    def describe(self, terms: Sequence[Kernel]) -> str:
        return f"Vecchia ({self.neighbours.shape[1]} neighbours)"


def _rows_of(weights: Array, columns: Indices, width: int) -> Matrix:
    """A sparse matrix from each row's weights and their columns, leaving out those of −1."""
    present = columns >= 0
    pointers = np.append(0, np.cumsum(present.sum(axis=1)))
    parts = weights[present], columns[present].astype(np.int32), pointers.astype(np.int32)
    return sparse.csr_array(parts, (len(columns), width))


class Network:
    """What no θ changes: the places, their cliques, and the pattern of P's factor."""

    def __init__(self, vecchia: Vecchia, term: Kernel, x: Array) -> None:
        self.size, self.count = vecchia.neighbours.shape
        self.metric = term.at(np.append(1.0, vecchia.lengthscale)).factors[0]
        self.points = Points(np.zeros((self.size, x.shape[1])))
        self.points.x[:, self.metric.numeric] = vecchia.x
        self.tree = KDTree(self.metric.position(self.points.x), balanced_tree=False)
        self.surroundings = Surroundings(self.tree)
        self.place_of = self.tree.query(self.metric.position(x))[1]  # for each row
        self.summing = _rows_of(np.ones((len(x), 1)), self.place_of[:, None], self.size).T  # Zᵀ
        self.cliques = np.column_stack([vecchia.neighbours, np.arange(self.size)])
        joined = _rows_of(np.ones(self.cliques.shape, np.float32), self.cliques, self.size)
        self.pattern = Dissection(self.tree.data, joined.T @ joined)
        self.diagonal = self.pattern.slots(*[np.arange(self.size)] * 2)[0]
        # A missing neighbour has no weight, so any stored entry can stand in for it.
        self.filled = np.where(self.cliques < 0, self.cliques[:, -1:], self.cliques)
        self.pairs = np.tril_indices(self.count + 1)
        self.slots = np.empty((self.size, len(self.pairs[0])), dtype=np.int32)
        for part in clique_chunks(self.size, self.count + 1):
            own = self.pattern.order[part]  # near one another, which makes the search quick
            self.slots[own] = self.pattern.slots(*(self.filled[own][:, p] for p in self.pairs))[0]


class VecchiaBlock:
    outside: Sequence[Kernel] = ()

    def __init__(self, network: Network, kernel: Kernel) -> None:
        self.network, self.kernel, self.width = network, kernel, network.count
        self.scaled = Scaled.of(kernel, network.points)
        weights, self.variance = krige(kernel, self.scaled, network.cliques)
        self.residuals = np.column_stack([-weights, np.ones(network.size)])  # B, by clique
        self.B = _rows_of(self.residuals, network.cliques, network.size)
        self._kriged: tuple[Points | None, tuple[Matrix, Array]] = None, (None, np.empty(0))

    def solver(self, prior: Prior, precision: Array, extra: Array | None) -> VecchiaSolver:
        return VecchiaSolver(prior, precision, extra)

    def factor(self, precision: Array) -> Factor:
        """Of P, given the places' precisions."""
        network, (i, j) = self.network, self.network.pairs
        values = np.zeros(network.pattern.size)
        values[network.diagonal] = precision
        for part in clique_chunks(network.size, network.count + 1):
            own = network.pattern.order[part]
            root = self.residuals[own] / np.sqrt(self.variance[own, None])
            np.add.at(values, network.slots[own].ravel(), (root[:, i] * root[:, j]).ravel())
        return Factor(network.pattern, values)

    def _known(self, points: Points) -> tuple[Matrix, Indices]:
        """The functionals that are multiples of a place's value, and the numbers of the others."""
        network, level = self.network, points.levels()
        sloped = np.zeros(len(points), dtype=bool)
        if points.direction is not None:
            sloped |= points.direction[:, network.metric.numeric].any(axis=1)
        values, place = np.flatnonzero((level != 0) & ~sloped), np.full(len(points), -1)
        distance, nearest = network.tree.query(network.metric.position(points.x[values]))
        place[values] = np.where(distance < _SAME_PLACE, nearest, -1)
        others = np.flatnonzero(sloped | ((level != 0) & (place < 0)))
        return _rows_of(level[:, None], place[:, None], network.size), others

    def _regress(self, points: Points, earlier: Indices) -> tuple[Indices, Array, Array]:
        """On the places around them, and then on some `earlier` ones of themselves."""
        network = self.network
        near = network.surroundings(network.metric.position(points.x), network.count + 1)
        own = np.column_stack([earlier, np.arange(len(points))])
        cliques = np.hstack([near, np.where(own < 0, -1, own + network.size)])
        scaled = self.scaled.then(Scaled.of(self.kernel, points))
        return near, *krige(self.kernel, scaled, cliques, near.shape[1])

    def kriged(self, points: Points) -> tuple[Matrix, Array]:
        """The functionals' weights on the places (q, places), and their remainders' variances."""
        if self._kriged[0] is points:  # a variance is asked for right after the weights
            return self._kriged[1]
        (cross, others), variance = self._known(points), np.zeros(len(points))
        if len(others):
            alone = np.empty((len(others), 0), dtype=np.intp)
            near, weights, variance[others] = self._regress(points[others], alone)
            spread = _rows_of(np.ones((len(others), 1)), others[:, None], len(points)).T
            cross = sparse.csr_array(cross + spread @ _rows_of(weights, near, self.network.size))
        self._kriged = points, (cross, variance)
        return cross, variance

    def paired_remainders(self, left: Points, right: Points) -> Array:
        """The covariance of each functional's remainder with its partner's."""
        if left is right:
            return self.kriged(left)[1]
        both = np.intersect1d(self._known(left)[1], self._known(right)[1])
        total, count = np.zeros(len(left)), len(both)
        if count:  # the slope of the right one on the left one, times the left one's variance
            earlier = np.append(np.full(count, -1), np.arange(count))[:, None]
            _, weights, variance = self._regress(Points.stack([left[both], right[both]]), earlier)
            total[both] = weights[count:, -1] * variance[:count]
        return total

    def remainders(self, points: Points) -> tuple[Matrix, Matrix, Array]:
        """The functionals' remainders are S T⁻¹ (sd × standard normals). Returns S, T and sd.

        This is Vecchia's approximation again, of the functionals given the places' values.
        """
        others, metric = self._known(points)[1], self.network.metric
        if not len(others):
            return sparse.csr_array((len(points), 0)), None, np.empty(0)
        own = points[others]
        slopes = [] if own.direction is None else [own.direction[:, metric.numeric], own.levels()]
        keys = np.column_stack([own.x[:, metric.numeric], *slopes])
        first, copy_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]
        order = coarse_to_fine(metric.position(own.x[first]))
        own, which = own[first[order]], np.full((len(points), 1), -1)
        which[others, 0] = np.argsort(order)[copy_of.ravel()]
        count = min(self.network.count // 2 + 1, len(own))
        earlier = earlier_neighbours(metric.position(own.x), count)
        near, weights, variance = self._regress(own, earlier)
        steps = _rows_of(weights[:, near.shape[1] :], earlier, len(own))
        triangle = sparse.eye_array(len(own), format="csr") - steps
        return _rows_of(np.ones(which.shape), which, len(own)), triangle, np.sqrt(variance)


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

    def _gram(self) -> Array:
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

    def _loadings(self) -> Iterator[tuple[slice, Array]]:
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
        return self.factor.products(_rows_of(np.ones(places.shape), places, self.n_local))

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
                own = rows[part]
                i, j = left.indptr[own, None] + a, right.indptr[own, None] + b
                pair = left.indices[i][:, :, None], right.indices[j][:, None]
                slots, stored = self.network.pattern.slots(*pair)
                entries = self.factor.inverse[slots]
                total[own] = np.einsum("qa,qab,qb->q", left.data[i], entries, right.data[j])
                complete[own] = stored.all(axis=(1, 2))
        if len(rest := np.flatnonzero(~complete)):
            own = left[rest]
            total[rest] = self.factor.products(own, own if right is left else right[rest])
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
            own = network.pattern.order[part]
            covariances = self.factor.inverse[network.slots[own]][:, square]
            moments = np.einsum("qij,qj->iq", covariances, block.residuals[own])
            for member, places in zip(moments, network.filled[own].T, strict=True):
                member += np.einsum("qm,qm->q", left[places], right[own])
            total += Regressions(block.kernel, block.scaled, network.cliques[own]).gradient(moments)
        return {self.prior.layout.local[0]: total}

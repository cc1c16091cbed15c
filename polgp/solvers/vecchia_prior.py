"""Vecchia's prior for one rough term: a network of regressions between places.

The term's values g at the data's distinct places are put in order, and each is a regression on its
nearest earlier neighbours: B g ~ N(0, D). That is a proper prior with a sparse precision
Q = BᵀD⁻¹B. Any other functional is its regression on the places around it, plus a remainder that
the data say nothing about.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from polgp.arrays import Array, Indices, Matrix
from polgp.kernels import Kernel, Points
from polgp.solvers.dissection import Dissection, Factor
from polgp.solvers.kriging import Scaled, clique_chunks, krige
from polgp.solvers.neighbours import Surroundings, coarse_to_fine, earlier_neighbours
from polgp.terms.basis import Rows

_SAME_PLACE = 1e-11  # length-scales; only rounding parts places that are nearer


def sparse_rows(weights: Array, columns: Indices, width: int) -> Matrix:
    """A sparse matrix from each row's weights and their columns, leaving out those of −1."""
    present = columns >= 0
    pointers = np.append(0, np.cumsum(present.sum(axis=1)))
    parts = weights[present], columns[present].astype(np.int32), pointers.astype(np.int32)
    return sparse.csr_array(parts, (len(columns), width))


class Network:
    """What no θ changes: the places, their cliques, and the pattern of Q's factor.

    Nearness is measured in the `kernel`'s length-scales.
    """

    def __init__(self, places: Array, neighbours: Indices, kernel: Kernel, rows: Rows) -> None:
        self.size, self.count = neighbours.shape
        self.metric, x = kernel.factors[0], rows.points.x
        self.points = Points(np.zeros((self.size, x.shape[1])))
        self.points.x[:, self.metric.numeric] = places
        self.tree = KDTree(self.metric.position(self.points.x), balanced_tree=False)
        self.surroundings = Surroundings(self.tree)
        self.place_of = self.tree.query(self.metric.position(x))[1]  # for each row
        self.summing = sparse_rows(np.ones((len(x), 1)), self.place_of[:, None], self.size).T  # Zᵀ
        self.cliques = np.column_stack([neighbours, np.arange(self.size)])
        joined = sparse_rows(np.ones(self.cliques.shape, np.float32), self.cliques, self.size)
        self.pattern = Dissection(self.tree.data, joined.T @ joined)
        self.diagonal = self.pattern.slots(*[np.arange(self.size)] * 2)[0]
        # A missing neighbour has no weight, so any stored entry can stand in for it.
        self.filled = np.where(self.cliques < 0, self.cliques[:, -1:], self.cliques)
        self.pairs = np.tril_indices(self.count + 1)
        self.slots = np.empty((self.size, len(self.pairs[0])), dtype=np.int32)
        for part in clique_chunks(self.size, self.count + 1):
            chunk = self.pattern.order[part]  # near one another, which makes the search quick
            self.slots[chunk] = self.pattern.slots(*(self.filled[chunk][:, p] for p in self.pairs))[
                0
            ]


class NetworkPrior:
    """The regressions at one θ."""

    def __init__(self, network: Network, kernel: Kernel) -> None:
        self.network, self.kernel, self.width = network, kernel, network.count
        self.scaled = Scaled.of(kernel, network.points)
        weights, self.variance = krige(kernel, self.scaled, network.cliques)
        self.residuals = np.column_stack([-weights, np.ones(network.size)])  # B, by clique
        self.B = sparse_rows(self.residuals, network.cliques, network.size)
        self._kriged: tuple[Points | None, tuple[Matrix, Array]] = None, (None, np.empty(0))

    def factor(self, precision: Array) -> Factor:
        """Of Q plus these precisions at the places."""
        network, (i, j) = self.network, self.network.pairs
        values = np.zeros(network.pattern.size)
        values[network.diagonal] = precision
        for part in clique_chunks(network.size, network.count + 1):
            chunk = network.pattern.order[part]
            root = self.residuals[chunk] / np.sqrt(self.variance[chunk, None])
            np.add.at(values, network.slots[chunk].ravel(), (root[:, i] * root[:, j]).ravel())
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
        return sparse_rows(level[:, None], place[:, None], network.size), others

    def _regress(self, points: Points, earlier: Indices) -> tuple[Indices, Array, Array]:
        """On the places around them, and then on some `earlier` ones of themselves."""
        network = self.network
        near = network.surroundings(network.metric.position(points.x), network.count + 1)
        among_new = np.column_stack([earlier, np.arange(len(points))])
        cliques = np.hstack([near, np.where(among_new < 0, -1, among_new + network.size)])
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
            spread = sparse_rows(np.ones((len(others), 1)), others[:, None], len(points)).T
            cross = sparse.csr_array(cross + spread @ sparse_rows(weights, near, self.network.size))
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
        new = points[others]
        slopes = [] if new.direction is None else [new.direction[:, metric.numeric], new.levels()]
        keys = np.column_stack([new.x[:, metric.numeric], *slopes])
        first, copy_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]
        order = coarse_to_fine(metric.position(new.x[first]))
        new, which = new[first[order]], np.full((len(points), 1), -1)
        which[others, 0] = np.argsort(order)[copy_of.ravel()]
        count = min(self.network.count // 2 + 1, len(new))
        earlier = earlier_neighbours(metric.position(new.x), count)
        near, weights, variance = self._regress(new, earlier)
        steps = sparse_rows(weights[:, near.shape[1] :], earlier, len(new))
        triangle = sparse.eye_array(len(new), format="csr") - steps
        return sparse_rows(np.ones(which.shape), which, len(new)), triangle, np.sqrt(variance)

"""The Cholesky factor of a sparse matrix whose unknowns have places in space.

Nested dissection (George 1973) cuts the places in two along a thin separator, again and again.
Each separator is then eliminated as one dense front, so that BLAS does the work. The same fronts
give the inverse wherever the factor has an entry, which SciPy's sparse factors do not.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas
from scipy.sparse.csgraph import breadth_first_order, maximum_bipartite_matching

from polgp.arrays import Array, Indices, Mask, Matrix
from polgp.linalg import cholesky, chunks, invert_lower

_LEAF = 160  # unknowns; smaller fronts cost more in Python than they save in arithmetic


class Front(NamedTuple):
    """Unknowns are numbered in the order of elimination."""

    pivots: slice  # the unknowns that it eliminates
    border: Indices  # the later unknowns that these are joined to, directly or by fill
    children: list[tuple[int, Indices]]  # each with its border's places in pivots + border
    stored: slice  # of the flat storage: pivots + border rows, by pivots

    @property
    def size(self) -> int:
        return self.pivots.stop - self.pivots.start


def _cover(left: Indices, right: Indices) -> Indices:
    """The fewest ends that touch all these edges, by König's theorem."""
    (lefts, a), (rights, b) = (np.unique(ends, return_inverse=True) for ends in (left, right))
    source = len(lefts)
    mate = maximum_bipartite_matching(_graph(a, b, (source, len(rights))), perm_type="row")
    single = np.setdiff1d(np.arange(source), mate)
    starts = np.append(a, np.full(len(single), source))
    paths = _graph(starts, np.append(np.where(mate[b] < 0, a, mate[b]), single), (source + 1,) * 2)
    reached = np.zeros(source + 1, dtype=bool)
    reached[breadth_first_order(paths, source, return_predecessors=False)] = True
    return np.append(lefts[~reached[:-1]], rights[np.unique(b[reached[a]])])


def _graph(a: Indices, b: Indices, shape: tuple[int, int]) -> Matrix:
    return sparse.csr_array((np.ones(len(a)), (a.astype(np.int32), b.astype(np.int32))), shape)


def _separators(places: Array, graph: Matrix) -> list[tuple[Indices, list[int]]]:
    """Each separator or leaf after its children, with their numbers."""
    found: list[tuple[Indices, list[int]]] = []
    side = np.zeros(len(places), dtype=np.int8)

    def cut(nodes: Indices, a: Indices, b: Indices) -> int:
        children = []
        if len(nodes) > _LEAF:
            centred = places[nodes] - places[nodes].mean(axis=0)
            along = np.argsort(centred[:, centred.var(axis=0).argmax()], kind="stable")
            side[nodes[along]] = np.where(np.arange(len(nodes)) < len(nodes) // 2, 1, 2)
            crossing = np.flatnonzero(side[a] != side[b])
            ends = a[crossing], b[crossing]
            left = side[ends[0]] == 1
            cover = (
                _cover(np.where(left, *ends), np.where(~left, *ends)) if len(left) else nodes[:1]
            )
            side[cover] = 0
            within = side[a] & side[b]
            halves = [
                (nodes[side[nodes] == half], np.flatnonzero(within == half)) for half in (1, 2)
            ]
            children = [cut(half, a[edges], b[edges]) for half, edges in halves if len(half)]
            nodes = cover
        found.append((nodes, children))
        return len(found) - 1

    edges = sparse.triu(graph, 1, "coo")
    cut(np.arange(len(places)), edges.row.astype(np.intp), edges.col.astype(np.intp))
    return found


class Dissection:
    """The factor's pattern, for a symmetric `graph` (n, n) on `places` (n, dimensions)."""

    def __init__(self, places: Array, graph: Matrix) -> None:
        separators = _separators(places, graph)
        self.order = np.concatenate([nodes for nodes, _ in separators])
        self.position = np.argsort(self.order)
        graph = sparse.csr_array(graph)[self.order]
        self.fronts: list[Front] = []
        keys, start, self.size = [], 0, 0
        for number, (nodes, children) in enumerate(separators):
            stop = start + len(nodes)
            joined = self.position[graph.indices[graph.indptr[start] : graph.indptr[stop]]]
            joined = np.concatenate([joined, *(self.fronts[child].border for child in children)])
            border = np.unique(joined[joined >= stop])
            rows = np.append(np.arange(start, stop), border)
            below = [(c, np.searchsorted(rows, self.fronts[c].border)) for c in children]
            stored = slice(self.size, self.size + len(rows) * len(nodes))
            self.fronts.append(Front(slice(start, stop), border, below, stored))
            keys.append(number * len(places) + rows)
            start, self.size = stop, stored.stop
        # For each unknown: its front, and where its column is stored.
        sizes = np.array([front.size for front in self.fronts])
        self._front = np.repeat(np.arange(len(sizes)), sizes)
        self._keys, self._stride = np.concatenate(keys), sizes[self._front]
        first_keys = np.cumsum([0, *map(len, keys[:-1])])
        corners = (
            np.array([f.stored.start - f.pivots.start for f in self.fronts]) - first_keys * sizes
        )
        self._origin = corners[self._front] + np.arange(len(places))

    def slots(self, a: Indices, b: Indices) -> tuple[Indices, Mask]:
        """Where entries (a, b) are stored, and whether they are."""
        a, b = self.position[a], self.position[b]
        first = np.minimum(a, b)
        wanted = self._front[first] * len(self.order) + np.maximum(a, b)
        row = np.searchsorted(self._keys, wanted)
        stored = self._keys[row] == wanted
        return np.where(stored, self._origin[first] + row * self._stride[first], 0), stored


class Factor:
    """L, where L Lᵀ is the matrix with these `values` in the pattern's slots. Overwrites them.

    A front keeps the inverse of its diagonal block of L, and below that its rows of L.
    """

    def __init__(self, pattern: Dissection, values: Array) -> None:
        self.pattern, self.log_det = pattern, 0.0
        self._panels = [values[f.stored].reshape(-1, f.size) for f in pattern.fronts]
        updates: dict[int, Array] = {}  # only their lower triangles count
        for number, (front, panel) in enumerate(zip(pattern.fronts, self._panels, strict=True)):
            size, rest = front.size, np.zeros((len(front.border),) * 2)
            for child, at in front.children:
                update, split = updates.pop(child), np.searchsorted(at, size)
                _add_at(panel, at, at[:split], update[:, :split])
                _add_at(rest, at[split:] - size, at[split:] - size, update[split:, split:])
            lower = cholesky(panel[:size].T.copy())
            self.log_det += 2 * float(np.log(lower.diagonal()).sum())
            panel[:size] = invert_lower(lower)
            if len(rest):
                panel[size:] = blas.dtrsm(1.0, lower, panel[size:].T, lower=1, overwrite_b=1).T
                rest = blas.dsyrk(-1.0, panel[size:].T, 1.0, rest.T, trans=1, overwrite_c=1).T
            updates[number] = rest

    def forward(self, right: Array) -> Array:
        """L⁻¹ right, whose rows are in the order of elimination. `right` is (n,) or (n, q)."""
        x = right[self.pattern.order]
        for front, panel in zip(self.pattern.fronts, self._panels, strict=True):
            x[front.pivots] = panel[: front.size] @ x[front.pivots]
            x[front.border] -= panel[front.size :] @ x[front.pivots]
        return x

    def backward(self, x: Array) -> Array:
        """L⁻ᵀ x, back in the unknowns' original order. Overwrites x."""
        for front, panel in zip(self.pattern.fronts[::-1], self._panels[::-1], strict=True):
            reduced = x[front.pivots] - panel[front.size :].T @ x[front.border]
            x[front.pivots] = panel[: front.size].T @ reduced
        return x[self.pattern.position]

    def solve(self, right: Array) -> Array:
        return self.backward(self.forward(right))

    def products(self, rows: Matrix, paired: Matrix | None = None) -> Array:
        """rows (L Lᵀ)⁻¹ rowsᵀ for sparse rows (q, n); or each one's product with its pair, (q,).

        Each row visits only the fronts above its entries.
        """
        count = rows.shape[0]
        both = rows if paired is None or paired is rows else sparse.vstack([rows, paired], "csr")
        columns = sparse.csr_array(both.T)[self.pattern.order]
        layers, total = both.shape[0] // count, np.zeros((count,) * (2 if paired is None else 1))
        owed: dict[int, tuple[Indices, Array]] = {}
        for number, (front, panel) in enumerate(
            zip(self.pattern.fronts, self._panels, strict=True)
        ):
            pointers = columns.indptr[front.pivots.start : front.pivots.stop + 1]
            entries = slice(pointers[0], pointers[-1])
            below = [(at, *owed.pop(child)) for child, at in front.children if child in owed]
            if not below and entries.start == entries.stop:
                continue
            layer, row = np.divmod(columns.indices[entries], count)
            live = np.unique(np.concatenate([row, *(active for _, active, _ in below)]))
            x = np.zeros((layers, len(live), len(panel)))
            unknown = np.repeat(np.arange(front.size), np.diff(pointers))
            np.add.at(x, (layer, np.searchsorted(live, row), unknown), columns.data[entries])
            for at, active, values in below:
                for target, value in zip(x, values, strict=True):
                    _add_at(target, np.searchsorted(live, active), at, value)
            solved = x[..., : front.size] @ panel[: front.size].T
            owed[number] = live, x[..., front.size :] - solved @ panel[front.size :].T
            if paired is None:
                _add_at(total, live, live, solved[0] @ solved[0].T)
            else:
                total[live] += np.einsum("ij,ij->i", solved[0], solved[-1])
        return total

    @cached_property
    def inverse(self) -> Array:
        """The inverse's entries in the pattern's slots, by Takahashi's recurrence."""
        fronts, values = self.pattern.fronts, np.empty(self.pattern.size)
        borders = {len(fronts) - 1: np.empty((0, 0))}
        for number in reversed(range(len(fronts))):
            front, panel, outer = fronts[number], self._panels[number], borders.pop(number)
            size, selected = front.size, values[front.stored].reshape(panel.shape)
            gain = panel[size:] @ panel[:size]
            selected[size:] = -(outer @ gain)
            inner = panel[:size].T @ panel[:size] - gain.T @ selected[size:]
            selected[:size] = (inner + inner.T) / 2
            for child, at in front.children:
                split, block = np.searchsorted(at, size), np.empty((len(at),) * 2)
                block[:, :split] = selected[at].take(at[:split], axis=1)
                block[:split, split:] = block[split:, :split].T
                block[split:, split:] = outer[at[split:] - size].take(at[split:] - size, axis=1)
                borders[child] = block
        return values


def _add_at(target: Array, rows: Indices, columns: Indices, values: Array) -> None:
    """target[rows × columns] += values, faster than indexing does it. The target is contiguous."""
    flat = target.reshape(-1)
    for part in chunks(len(rows), 4 * len(columns)):
        where = rows[part, None] * target.shape[1] + columns
        np.add.at(flat, where.ravel(), values[part].ravel())

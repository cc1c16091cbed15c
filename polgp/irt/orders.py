"""Rough orders of the people, read from the principal components of their answers."""

from typing import Any

import numpy as np
from scipy import sparse

from polgp.arrays import Array
from polgp.irt.likelihood import MISSING

_COMPONENTS, _POWER_STEPS = 4, 30  # more components hold more of a curled scale, and more noise
_NEIGHBOURS = 5, 12  # few may leave the graph in parts, and many may cut across a curl
_END_SHARES = 1 / 32, 1 / 16, 1 / 8  # of the people; refining moves a cut the rest of the way


def rough_orders(codes: Any) -> list[Array]:
    """The first is a monotone model's. Bent items curl the scale up, and the others unroll it."""
    scores = _principal_scores(codes)
    plane = scores[:, 0] + 1j * scores[:, 1]
    horseshoes = [np.angle(plane * turn) for turn in (1, 1j, -1, -1j)]
    walks = [_walk(scores, count) for count in _NEIGHBOURS if count < len(scores)]
    return [plane.real, *horseshoes, *(walk for walk in walks if np.isfinite(walk).all())]


def recut(theta: Array) -> list[Array]:
    """With either end moved beyond the other. A scale whose ends answer alike is nearly a circle,
    which may have been cut in the wrong place."""
    ranks, count = theta.argsort().argsort().astype(float), len(theta)
    sizes = {int(np.ceil(share * count)) for share in _END_SHARES}
    return [(ranks + side * size) % count for size in sorted(sizes) for side in (1, -1)]


def _principal_scores(codes: Any) -> Array:
    """By subspace iteration, since the time of a whole SVD is not linear in the answers."""
    answered = codes != MISSING
    means = (codes * answered).sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
    table = answered * (codes - means) / np.maximum(codes.max(axis=0), 1)
    scores = np.random.default_rng(0).standard_normal((len(table), _COMPONENTS))
    for _ in range(_POWER_STEPS):
        scores = np.linalg.qr(table @ (table.T @ scores))[0]
    return scores * np.linalg.norm(table.T @ scores, axis=0)


def _walk(scores: Array, neighbours: int) -> Array:
    """Positions along the longest path between neighbours; not finite if the graph is in parts."""
    from scipy.sparse.csgraph import dijkstra
    from scipy.spatial import KDTree

    lengths, ends = KDTree(scores).query(scores, neighbours + 1)
    starts = np.arange(len(scores)).repeat(neighbours + 1)
    # No length is quite 0, which a sparse graph may take for no edge.
    graph = sparse.csr_matrix((lengths.ravel() + 1e-9, (starts, ends.ravel())), (len(scores),) * 2)
    first = dijkstra(graph, False, dijkstra(graph, False, 0).argmax())
    return first - dijkstra(graph, False, first.argmax())

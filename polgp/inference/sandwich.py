"""Robust and clustered covariance of functionals.

The posterior mean of a functional moves by Cov(functional, fᵢ) for each unit of observation i's
score. So its posterior variance is a smoothing part plus Σ Wᵢ Covᵢ², the model's idea of the
noise. The sandwich keeps the first, and measures the second from the residuals.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices, Matrix
from polgp.covariance.linalg import members
from polgp.inference.conditional import Conditional

# Where the fit leaves less than this share of a residual, the model's own noise stands in.
_ABSORBED = 1e-3
_TALL_CELLS = 4_000_000


class Clustering(NamedTuple):
    """Both matrices have one column for each distinct row."""

    scores: Matrix  # adjusted scores summed by cluster, then the absorbed directions
    precision: Matrix  # W summed by cluster


class Sandwich:
    """With no clusters HC3; with one or two sets of cluster codes CR2."""

    def __init__(self, mode: Conditional, clusters: Sequence[Indices]) -> None:
        self.n_clusters = [len(np.unique(codes)) for codes in clusters]
        if len(clusters) == 2:
            clusters = [*clusters, clusters[0] * (clusters[1].max() + 1) + clusters[1]]
        self._clusterings = [_clustering(mode, codes) for codes in clusters]
        self._excess = -mode.solver.precision
        if not clusters:
            self._excess = self._excess + mode.model.collapse(_squared_scores(mode))

    def __call__(
        self, posterior: Array, influences: Iterator[tuple[slice, Array]]
    ) -> tuple[Array, Array]:
        """Turn a posterior covariance into the sandwich's, with t degrees of freedom.

        The posterior may have another prior than the one that gave the residuals.
        """
        count, total = len(posterior), posterior.copy()
        sums = [np.zeros((c.scores.shape[0], count)) for c in self._clusterings]
        shares = [np.zeros((size, count)) for size in self.n_clusters]
        for part, influence in self._tall(influences, count):
            total += influence.T @ (self._excess[part, None] * influence)
            for summed, clustering in zip(sums, self._clusterings, strict=True):
                summed += clustering.scores[:, part] @ influence
            for share, clustering in zip(shares, self._clusterings, strict=False):
                share += clustering.precision[:, part] @ influence**2
        if not sums:
            return total, np.full(count, np.inf)
        ways = [total + summed.T @ summed for summed in sums]
        df = np.min([_degrees_of_freedom(share, posterior) for share in shares], axis=0)
        return ways[0] if len(ways) == 1 else _two_way(*ways), df

    def _tall(
        self, influences: Iterator[tuple[slice, Array]], width: int
    ) -> Iterator[tuple[slice, Array]]:
        held, start, stop = [], 0, 0
        for _, influence in influences:
            held.append(influence)
            stop += len(influence)
            if (stop - start) * width > _TALL_CELLS or stop == len(self._excess):
                yield slice(start, stop), np.vstack(held)
                held, start = [], stop


def _squared_scores(mode: Conditional) -> Array:
    """score²/(1 − h)², where one factor removes the bias and the other is HC3's caution.

    The caution is for a few influential rows. Terms by group, or very rough surfaces, give every
    row a high leverage, and there it would only widen the intervals.
    """
    free, kernels = 1 - mode.leverage, mode.model.kernels
    least = 1.0 if any(k.group is not None for k in kernels) else 0.5 if kernels else 0.0
    squares = mode.scores**2 / free / np.maximum(free, least)
    return np.where(free < _ABSORBED, mode.sites.precision, squares)


def _clustering(mode: Conditional, codes: Indices) -> Clustering:
    """Each cluster's residuals times (I − S)^−½, with S its block of the smoother."""
    model, root = mode.model, np.sqrt(mode.sites.precision)
    residuals, groups = mode.scores / root, members(codes)
    adjusted, cluster = np.empty(len(codes)), np.empty(len(codes), dtype=np.intp)
    values, rows, columns = [adjusted], [cluster], [model.row_of]
    count = len(groups)
    for alike in members(np.array([len(group) for group in groups])):
        step = max(_TALL_CELLS // len(groups[alike[0]]) // (mode.prior.size + 200), 1)
        for some in np.split(alike, np.arange(step, len(alike), step)):
            batch = np.array([groups[index] for index in some])
            smoothing, vectors = _smoother_blocks(mode, batch)
            absorbed = 1 - smoothing < _ABSORBED
            stretch = np.where(absorbed, 0, np.maximum(1 - smoothing, _ABSORBED) ** -0.5) - 1
            along = np.einsum("gik,gi->gk", vectors, residuals[batch])
            change = np.einsum("gik,gk->gi", vectors, stretch * along)
            adjusted[batch] = root[batch] * (residuals[batch] + change)
            cluster[batch] = some[:, None]
            which, direction = np.nonzero(absorbed)
            values.append((root[batch[which]] * vectors[which, :, direction]).ravel())
            rows.append(np.repeat(count + np.arange(len(which)), batch.shape[1]))
            columns.append(model.row_of[batch[which]].ravel())
            count += len(which)
    where, width = (np.concatenate(rows), np.concatenate(columns)), len(model.rows)
    return Clustering(
        sparse.csc_array((np.concatenate(values), where), (count, width)),
        sparse.csc_array((root**2, (cluster, model.row_of)), (len(groups), width)),
    )


def _smoother_blocks(mode: Conditional, batch: Indices) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of W^½ Cov(f) W^½, for clusters of one size."""
    rows, root = mode.model.row_of[batch], np.sqrt(mode.sites.precision[batch])[..., None]
    shared = root * mode.solver.data_root(rows.ravel()).reshape(*rows.shape, mode.prior.size)
    if mode.prior.block is None and rows.shape[1] > mode.prior.size:
        values, vectors = np.linalg.eigh(shared.mT @ shared)
        return values, shared @ (vectors / np.sqrt(np.maximum(values, 1e-12))[:, None, :])
    blocks = shared @ shared.mT
    if mode.prior.block is not None:
        blocks += root * np.array([mode.solver.local_covariance(own) for own in rows]) * root.mT
    return np.linalg.eigh(blocks)


def _degrees_of_freedom(shares: Array, posterior: Array) -> Array:
    """Satterthwaite's rule, from each cluster's share of the noise under the model."""
    noise = shares.sum(axis=0) + 1e-300
    effective = 1 / (((shares / noise) ** 2).sum(axis=0) + 1e-12)
    measured = np.clip(noise / (posterior.diagonal() + 1e-300), 1e-3, 1)
    return np.clip((effective - 1) / measured**2, 1, max(len(shares) - 1, 1))


def _two_way(first: Array, second: Array, both: Array) -> Array:
    """first + second − both, with no variance below either one-way variance."""
    total = first + second - both
    sd = np.sqrt(np.max([first.diagonal(), second.diagonal(), total.diagonal()], axis=0) + 1e-300)
    correlation = total / sd / sd[:, None]
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0))
    root *= (sd / np.linalg.norm(root, axis=1))[:, None]
    return root @ root.T

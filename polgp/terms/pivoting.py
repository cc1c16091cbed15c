"""Randomly pivoted Cholesky: which rows carry a kernel, and a root of it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from polgp.arrays import Array, Indices
from polgp.kernels import Kernel, Points
from polgp.linalg import invert_lower, row_dot

_EXPLAINED = 1e-9  # of a row's variance: a pivot with less left would mostly magnify rounding


class Pivoted(NamedTuple):
    rows: Indices
    root: Array  # the new columns: K ≈ known knownᵀ + root rootᵀ
    remainder: Array  # the diagonal of what that leaves out


def pivoted_cholesky(
    kernel: Kernel,
    points: Points,
    rank: int,
    *,
    importance: Array | None = None,
    known: Array | None = None,
) -> Pivoted:
    """Add up to `rank` columns to the `known` features, until little variance is left.

    Rows are drawn in proportion to importance × unexplained variance (Chen, Epperly, Tropp and
    Webber). Always taking the largest would spend the rank on outliers. The generator's seed is
    fixed: the choice is part of the algorithm, not of the user's randomness.
    """
    rng = np.random.default_rng(0)
    n = len(points)
    start = 0 if known is None else known.shape[1]
    stop = start + min(rank, n)
    root = np.empty((n, stop), order="F")
    variance = kernel(points, points, paired=True)
    remainder = variance.copy()
    if known is not None:
        root[:, :start] = known
        remainder -= row_dot(known, known)
    chosen: list[Indices] = [np.empty(0, np.intp)]
    filled = start
    while filled < stop:
        live = np.flatnonzero(remainder > _EXPLAINED * variance + 1e-300)
        if not live.size:
            break
        mass = remainder[live] if importance is None else (remainder * importance)[live]
        clocks = rng.exponential(size=n)[live] / mass
        batch = live[np.argsort(clocks)[: min(stop - filled, 24 + filled // 4)]]
        sd = np.sqrt(remainder[batch])
        old = root[batch, :filled]
        correlation = (kernel(points[batch], points[batch]) - old @ old.T) / sd / sd[:, None]
        np.fill_diagonal(correlation, 1.0)
        # Keep only those of the batch that the others do not mostly explain.
        factor, order, count, _ = lapack.dpstrf(correlation, tol=0.25, lower=1)
        kept = order[:count] - 1
        columns = kernel(points, points[batch[kept]]) - root[:, :filled] @ old[kept].T
        columns = columns @ (invert_lower(np.tril(factor[:count, :count])) / sd[kept]).T
        root[:, filled : filled + count] = columns
        remainder -= row_dot(columns, columns)
        remainder[batch[kept]] = 0.0
        chosen.append(batch[kept])
        filled += count
    return Pivoted(np.concatenate(chosen), root[:, start:filled], np.maximum(remainder, 0))

"""Small dense factorisations, and the chunks that keep large products in cache."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from polgp.arrays import Array, Indices
from polgp.budgets import CACHE_CELLS


class NotPositiveDefinite(ArithmeticError):
    """Rounding broke a factorisation: the hyperparameters are too extreme for float64."""


def cholesky(matrix: Array) -> Array:
    """The lower factor. Overwrites the matrix."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=1, overwrite_a=1)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise NotPositiveDefinite
    return factor


def invert_lower(factor: Array) -> Array:
    return lapack.dtrtri(factor, lower=1)[0] if factor.size else factor


def symmetric_root(covariance: Array) -> Array:
    """R with R Rᵀ = covariance, which may be singular or mix very different scales."""
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / sd / sd[:, None])
    return sd[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    # Wide matrices get tall chunks too, or products with them run below full speed.
    step = max(CACHE_CELLS // max(width, 1), min(2 * width, 1024), 1)
    for start in range(0, max(n_rows, 1), step):
        yield slice(start, min(start + step, n_rows))


def scale_rows(scale: Array, matrix: Array) -> Array:
    return scale * matrix if matrix.ndim == 1 else scale[:, None] * matrix


def row_dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def members(codes: Array | Indices) -> list[Indices]:
    """The positions of each distinct code, in the codes' sorted order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def is_nested(inner: Array | Indices, outer: Indices) -> bool:
    """Whether each value of `inner` occurs in one group of `outer` alone."""
    codes = inner.astype(np.intp)
    home = np.zeros(codes.max() + 1, dtype=outer.dtype)
    home[codes] = outer
    return bool((home[codes] == outer).all())

"""Find the columns of a matrix that earlier columns already span."""

from collections.abc import Iterator

import numpy as np

from polgp.arrays import Array

# The share of a column's spread that must be its own. Rounding to float32 leaves about 1e-7
# of a redundant column; the square of three adjacent years keeps 1e-4.
_TOLERANCE = 5e-7
_CHUNK_CELLS = 200_000


def spanned_columns(H: Array) -> dict[int, list[int]]:
    """For each redundant column, the earlier columns of which it is a combination."""
    n, p = H.shape
    if not p:
        return {}
    mean = H.mean(axis=0)
    gram = np.zeros((p, p))
    for chunk in _centred_chunks(H, mean):
        gram += chunk.T @ chunk
    spread = np.sqrt(np.diag(gram) / n)
    constant = spread <= 1e-13 * np.abs(mean)
    scale = np.where(constant, np.where(mean == 0, 1.0, np.abs(mean)), spread)
    correlation = (gram / n / np.outer(scale, scale))[np.ix_(~constant, ~constant)]
    if constant.sum() <= 1 and mean[constant].all() and _clearly_full_rank(correlation):
        return {}

    # Cross-products lose half the digits, so doubtful cases go through a QR factor.
    R = np.empty((0, p))
    for chunk in _centred_chunks(H, mean):
        R = np.asarray(np.linalg.qr(np.vstack([R, chunk / scale]), mode="r"))
    # These short columns have the same inner products as H / scale, up to a factor of n.
    return _gram_schmidt(np.vstack([mean / scale, R / np.sqrt(n)]))


def _centred_chunks(H: Array, mean: Array) -> Iterator[Array]:
    size = max(_CHUNK_CELLS // H.shape[1], 4 * H.shape[1])
    for start in range(0, len(H), size):
        yield H[start : start + size] - mean


def _clearly_full_rank(correlation: Array) -> bool:
    try:
        return bool((np.diag(np.linalg.cholesky(correlation)) > 1e-3).all())
    except np.linalg.LinAlgError:
        return False


def _gram_schmidt(columns: Array) -> dict[int, list[int]]:
    p = columns.shape[1]
    basis, triangle = np.zeros((p, len(columns))), np.zeros((p, p))
    kept: list[int] = []
    loadings = {}
    for j, residual in enumerate(columns.T):
        k = len(kept)
        loading = np.zeros(p)
        for _ in range(2):  # The second pass removes what rounding left of the first.
            projection = basis[:k] @ residual
            residual = residual - projection @ basis[:k]
            loading[:k] += projection
        length = np.linalg.norm(residual)
        if length > _TOLERANCE:
            loading[k] = length
            basis[k], triangle[:, k] = residual / length, loading
            kept.append(j)
        else:
            loadings[j] = loading
    if not loadings:
        return {}
    k = len(kept)
    weights = np.linalg.solve(triangle[:k, :k], np.array(list(loadings.values())).T[:k])
    return {
        j: [kept[i] for i in np.flatnonzero(np.abs(column) > 1e-5)]
        for j, column in zip(loadings, weights.T, strict=True)
    }

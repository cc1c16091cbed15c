"""A first stage in which no row's own error helps to predict its treatment."""

import numpy as np

from polgp.arrays import Array, Indices
from polgp.causal.study import LEAST_FREE
from polgp.linalg import by_size, members


def jackknifed_predictions(
    z: Array, d: Array, weights: Array, clusters: Indices | None, spent: float
) -> Array:
    """Of d from the instruments z, (n, k), by least squares on the other rows or clusters
    (Angrist, Imbens and Krueger 1999). Both are net of controls, which `spent` degrees of freedom.
    """
    root, (count, width) = np.sqrt(weights), z.shape
    basis = np.linalg.qr(root[:, None] * (z - np.average(z, axis=0, weights=weights)))[0]
    d = root * (d - np.average(d, weights=weights))
    fitted = basis @ (basis.T @ d)
    # Removing the controls spread this much of each row's error over the others.
    inflated = d + spent / max(count - width - spent, 1) * (d - fitted)
    if clusters is None:
        leverage = (basis**2).sum(axis=1)
        return (fitted - leverage * inflated) / np.maximum(1 - leverage, LEAST_FREE) / root
    found = np.empty(count)
    for _, rows in by_size(members(clusters)):
        directions, values, _ = np.linalg.svd(basis[rows], full_matrices=False)
        along = np.einsum("gik,vgi->vgk", directions, np.array([fitted[rows], inflated[rows]]))
        others = (along[0] - values**2 * along[1]) / np.maximum(1 - values**2, LEAST_FREE)
        found[rows] = np.einsum("gik,gk->gi", directions, others)
    return found / root

"""Clustered errors in a panel, where the fit may have taken all of some clusters' residuals.

A cluster's squared term lacks the share of its variance that the fit took. That share is put back
from a variogram, which the untreated rows of all clusters measure together.
"""

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices, Mask
from polgp.inference.latent.conditional import Conditional


class PanelNoise:
    """`before` marks the rows whose residuals hold nothing of a treatment."""

    def __init__(
        self, mode: Conditional, cluster: Indices, period: Indices, before: Mask, sampled: bool
    ) -> None:
        self._shape = shape = int(cluster.max()) + 1, int(period.max()) + 1
        visit, size = cluster * shape[1] + period, shape[0] * shape[1]
        noise = mode.sites.precision * (mode.model.weights if sampled else 1)  # of each score
        each = noise / np.sqrt(np.bincount(visit, noise))[visit]
        self._summing = sparse.csr_array((each, (visit, np.arange(len(visit)))), (size, len(visit)))
        totals, scores = (
            np.bincount(visit, values * before, size).reshape(shape)
            for values in (noise, mode.scores)
        )
        seen = totals > 0
        free = seen * (1 - totals / (totals.sum(axis=0) + 1e-300))  # a period's effect has the rest
        self._root = _stationary_root(scores / np.sqrt(totals + ~seen), seen.astype(float), free)
        self._df = max(np.count_nonzero(seen.sum(axis=1) > 1) - 1, 1)

    def covariance(self, sums: Array, weights: Array, lost: Array) -> tuple[Array, Array]:
        """With Satterthwaite's degrees of freedom. `sums` has the clusters' terms and `lost` those
        shares, (clusters, effects); `weights` is how the effects move with each score."""
        paths = self._root.T @ (self._summing @ weights).reshape(*self._shape, -1)
        variances, restored = (paths**2).sum(axis=1), paths * np.sqrt(lost)[:, None]
        restored = restored.reshape(-1, weights.shape[1])
        variances /= variances.sum(axis=0) + 1e-300
        spread = ((1 - lost) * variances**2).sum(0) + (lost * variances).sum(0) ** 2 / self._df
        df = np.clip(1 / (spread + 1e-300), 1, max(self._shape[0] - 1, 1))
        return sums.T @ sums + restored.T @ restored, df


def _stationary_root(residuals: Array, seen: Array, free: Array) -> Array:
    """Of the covariance between periods, less what a unit's own effect takes. A lag that no cluster
    shows is given the variogram of the last one that some do."""
    count = residuals.shape[1]
    lag = np.abs(np.arange(count) - np.arange(count)[:, None])
    squares = np.bincount(lag.ravel(), ((residuals**2).T @ seen - residuals.T @ residuals).ravel())
    pairs = np.bincount(lag.ravel(), (free.T @ seen).ravel())
    known = np.maximum.accumulate(np.arange(count) * (pairs > 1e-9))
    variogram = (squares / np.maximum(pairs, 1e-9))[known]
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centring @ variogram[lag] @ centring)
    return vectors * np.sqrt(np.maximum(values, 0))

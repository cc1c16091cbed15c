"""The null distribution of a variance component's score test, from its clusters' own scores."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtr

from polgp.arrays import Array

_HIGHEST = 0.99  # one p-value near 1 would outweigh a small one in Cauchy's sum


def score_test(total: Array, parts: Array, known: Array) -> float:
    """The p-value of |total|², where the scores `total` (k,) are the sum of independent `parts`
    (clusters, k) and of a normal with covariance `known`.

    The null is that of flipping each part's sign, by its first three cumulants (Pearson's
    approximation). So it allows for unequal noise, and for having few clusters.
    """
    covariance, squares = parts.T @ parts + known, np.einsum("ck,ck->c", parts, parts)
    if not (size := covariance.trace()) > 0:
        return np.nan
    within = np.vdot(parts.T * squares @ parts, covariance) / size**3
    covariance, squares = covariance / size, squares / size
    variance = 2 * (np.vdot(covariance, covariance) - squares @ squares)
    third = 8 * (
        np.vdot(covariance @ covariance, covariance) - 3 * within + 2 * squares**2 @ squares
    )
    if variance <= 1e-12:  # one cluster holds it all
        return np.nan
    z = (total @ total / size - 1) / np.sqrt(variance)
    if third <= 1e-6 * variance**1.5:
        return float(ndtr(-z))
    df = 8 * variance**3 / third**2
    return float(chdtrc(df, max(df + z * np.sqrt(2 * df), 0)))


def combined(p_values: Sequence[float], weights: Sequence[float] | None = None) -> float:
    """One p-value for dependent tests, which is small if any is (Liu and Xie 2020)."""
    p, shares = np.array(p_values, float), np.array(weights or np.ones(len(p_values)), float)
    p, shares = p[known := np.isfinite(p)], shares[known]
    if len(p) < 2:
        return float(p[0]) if len(p) else np.nan
    return float(
        np.arctan2(shares.sum(), shares @ (1 / np.tan(np.pi * p.clip(1e-300, _HIGHEST)))) / np.pi
    )

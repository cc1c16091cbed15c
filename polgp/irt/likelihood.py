"""The cumulative logit likelihood of a table of answers, and its derivatives.

An answer in category k has probability σ(f − cₖ) − σ(f − cₖ₊₁), which factors as
σ(f − cₖ) · σ(cₖ₊₁ − f) · (1 − exp(cₖ − cₖ₊₁)). So an item is one binary *threshold* for each pair
of neighbouring categories, and a term in the *gaps* between its cutpoints. A binary item has one
threshold and no gap.

There are n people, J items, T thresholds and m basis functions. Tables of thresholds by people
are in single precision, which halves the time; their sums are in double.
"""

from typing import Any

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices

MISSING = -1
# Per unit of x, and at x = 0: the bits of a single-precision exp x, read as an integer. The
# exponent's bias is 127, and a little less centres the error.
_BITS, _BITS_OF_ONE = 2**23 / float(np.log(2)), 2**23 * (127 - 0.0573)


def softplus(x: Array) -> Array:
    """log(1 + exp x). NumPy's `logaddexp` and `log1p` take several times as long."""
    size = np.abs(x)
    small = np.exp(-size)
    small += 1
    size += x
    size /= 2
    return np.add(np.log(small, out=small), size, out=small)


class Thresholds:
    """Which item each threshold and gap belongs to, given each item's number of categories."""

    def __init__(self, sizes: Indices) -> None:
        items = np.arange(len(sizes))
        self.item, self.gap_item = np.repeat(items, sizes - 1), np.repeat(items, sizes - 2)
        self.first = np.r_[0, np.cumsum(sizes - 1)[:-1]]
        self.upper_category = np.arange(len(self.item)) - self.first[self.item] + 1
        self.n_gaps = len(self.gap_item)
        # (T, gaps): the cutpoints, which sum to zero within each item, are this times the gaps.
        steps = {size: np.tri(size - 1, size - 2, -1) for size in set(sizes) - {2}}
        centred = {2: np.empty((1, 0))} | {k: step - step.mean(axis=0) for k, step in steps.items()}
        self.placing = sparse.block_diag([sparse.coo_array(centred[k]) for k in sizes], "csr")

    def weights(self, by_item: Array, log_gaps: Array) -> Array:
        """(T, m): the weights of each threshold's log odds, f − c."""
        if not self.n_gaps:
            return by_item
        weights = by_item[self.item]
        weights[:, 0] -= self.placing @ np.exp(log_gaps)
        return weights

    def by_item(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first) if self.n_gaps else values


class Likelihood:
    """`codes` (n, J) count each item's `sizes` (J,) categories from 0, or are MISSING."""

    def __init__(self, codes: Any, sizes: Indices) -> None:
        self.thresholds = thresholds = Thresholds(sizes)
        distance = codes.T[thresholds.item] - thresholds.upper_category[:, None].astype(np.int8)
        above, below = distance == 0, (distance == -1) & (codes.T[thresholds.item] != MISSING)
        # (T, n): 1 just above the threshold, −1 just below it, and otherwise 0.
        self.signs: Any = np.ascontiguousarray(above.astype(np.float32) - below)
        self.used = np.abs(self.signs)
        is_inner = thresholds.upper_category < sizes[thresholds.item] - 1
        self.gap_counts = above.sum(axis=1)[is_inner]
        self._gathering = sparse.csr_array(thresholds.placing.T)

    def _log_odds(self, weights: Array, features: Array) -> Any:
        return weights.astype(np.float32) @ features.astype(np.float32).T

    def _losses(self, features: Array, weights: Array, log_gaps: Array) -> Array:
        against = self._log_odds(-self.thresholds.weights(weights, log_gaps), features)
        against *= self.signs
        losses = softplus(against)
        losses *= self.used
        return losses

    def by_item(self, features: Array, weights: Array, log_gaps: Array) -> Array:
        """(J,) log likelihoods, from the people's features (n, m) and the weights (J, m)."""
        losses = self._losses(features, weights, log_gaps).sum(axis=1).astype(float)
        widths = self.gap_counts * np.log(-np.expm1(-np.exp(log_gaps)))
        inner = np.bincount(self.thresholds.gap_item, widths, len(weights))
        return inner - self.thresholds.by_item(losses)

    def by_person(self, features: Array, weights: Array, log_gaps: Array) -> Array:
        """(n,) log likelihoods, without the terms in which θ has no part."""
        return -self._losses(features, weights, log_gaps).sum(axis=0).astype(float)

    def on_grid(self, features: Array, weights: Array, log_gaps: Array) -> Array:
        """(n, points): `by_person` if everyone stood at each of the points with these features."""
        odds = self._log_odds(self.thresholds.weights(weights, log_gaps), features)
        return self.signs.T @ (odds / 2) - self.used.T @ (softplus(odds) - odds / 2)

    def gradient(
        self, features: Array, weights: Array, log_gaps: Array
    ) -> tuple[Array, Array, Array]:
        """Of the log likelihood, in each argument, with each residual good to about 3%.

        Exact exponentials would take half the time, so their bits are written directly (Schraudolph
        1999). This only steers proposals, which are accepted by the exact likelihood.
        """
        by_threshold: Any = self.thresholds.weights(weights, log_gaps).astype(
            np.float32, copy=False
        )
        single: Any = features.astype(np.float32)
        residuals = by_threshold @ (_BITS * single.T)  # in the end, y − σ(f − c)
        residuals *= self.signs
        residuals.clip(-40 * _BITS, 40 * _BITS, out=residuals)  # or the exponent could overflow
        residuals += _BITS_OF_ONE
        np.add(residuals.astype(np.int32).view(np.float32), 1, out=residuals)
        np.divide(self.signs, residuals, out=residuals)
        in_weights, in_gaps = residuals @ single, log_gaps
        if self.thresholds.n_gaps:
            gaps = np.exp(log_gaps)
            in_gaps = gaps * (self.gap_counts / np.expm1(gaps) - self._gathering @ in_weights[:, 0])
        return residuals.T @ by_threshold, self.thresholds.by_item(in_weights), in_gaps

    def curvature(
        self, features: Array, slopes: Array, weights: Array, log_gaps: Array
    ) -> tuple[Array, Array]:
        """Gauss–Newton's, in each θ (n,) and in each item's weights (J, m, m)."""
        weights = self.thresholds.weights(weights, log_gaps)
        variances = self.used * (1 - np.tanh(self._log_odds(weights / 2, features)) ** 2) / 4
        in_theta = (variances * self._log_odds(weights, slopes) ** 2).sum(axis=0, dtype=float)
        pairs = np.einsum("ia,ib->iab", features, features)
        return in_theta, self.thresholds.by_item(np.tensordot(variances.astype(float), pairs, 1))

"""Features at the data's rows that no hyperparameter moves, and their Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from polgp.arrays import Array
from polgp.covariance.basis import Basis, Rows, ScaledBasis

_KEPT_CELLS = 30_000_000  # past this they are formed again on every pass
CHUNK_ROWS = 2_048


class FixedFeatures:
    """Ψ: the `fixed` bases whitened, then the `scaled` ones raw. Chunks are (features, rows)."""

    def __init__(self, rows: Rows, fixed: Sequence[Basis], scaled: Sequence[ScaledBasis]) -> None:
        self.rows, self._fixed, self._scaled = rows, fixed, scaled
        self.size = sum(basis.size for basis in (*fixed, *scaled))
        self._kept: dict[int, Array] = {}
        self._gram: tuple[Array, Array] | None = None  # with the precisions that it is for

    def of(self, rows: Rows) -> Array:
        out, start = np.empty((self.size, len(rows))), 0
        for basis in self._fixed:
            out[start : start + basis.size] = basis.whiten(basis.raw(rows)).T
            start += basis.size
        for scaled in self._scaled:
            scaled.fill(rows, out[start : start + scaled.size])
            start += scaled.size
        return out

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(self.rows), CHUNK_ROWS):
            part = slice(start, min(start + CHUNK_ROWS, len(self.rows)))
            features = self._kept[start] if start in self._kept else self.of(self.rows[part])
            if len(self.rows) * self.size <= _KEPT_CELLS:
                self._kept[start] = features
            yield part, features

    def times(self, weights: Array) -> Array:
        return np.concatenate([features.T @ weights for _, features in self])

    def transposed_times(self, values: Array) -> Array:
        return np.sum([features @ values[part] for part, features in self], axis=0)

    def gram(self, precision: Array) -> Array:
        """ΨᵀWΨ. It is formed again only when W changes by more than a common factor."""
        shape = precision / precision[0]
        known = self._gram
        if known is None or np.abs(shape / known[1] - 1).max() > 1e-13:
            gram, root = np.zeros((self.size,) * 2), np.sqrt(shape)
            for part, features in self:
                scaled = features if np.all(root[part] == 1) else features * root[part]
                gram += scaled @ scaled.T
            self._gram = known = gram, shape
        return known[0] * precision[0]

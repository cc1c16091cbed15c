"""Features at the data's rows that no hyperparameter moves, and their Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from polgp.arrays import Array
from polgp.terms.basis import Basis, Rows, ScaledBasis

_KEPT_CELLS = 8_000_000  # past this, forming them again costs less than fresh memory does
_CHUNK_ROWS = 1_024


class FixedFeatures:
    """Ψ: the `fixed` bases whitened, then the `scaled` ones raw. Chunks are (features, rows)."""

    def __init__(self, rows: Rows, fixed: Sequence[Basis], scaled: Sequence[ScaledBasis]) -> None:
        self.rows, self._fixed, self._scaled = rows, fixed, scaled
        self.size = sum(basis.size for basis in (*fixed, *scaled))
        self._kept: dict[int, Array] = {}
        self._gram: tuple[Array, Array] | None = None  # with the precisions that it is for
        self._pull: tuple[Array, Array] | None = None
        self._gram_type = np.float32 if all(basis.coarse for basis in scaled) else np.float64

    def of(self, rows: Rows, out: Array | None = None) -> Array:
        out, start = np.empty((self.size, len(rows))) if out is None else out, 0
        for basis in self._fixed:
            out[start : start + basis.size] = basis.whiten(basis.raw(rows)).T
            start += basis.size
        for scaled in self._scaled:
            scaled.fill(rows, out[start : start + scaled.size])
            start += scaled.size
        return out

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        """Each chunk may be overwritten by the next."""
        n, features = len(self.rows), np.empty((0, 0))
        for start in range(0, n, _CHUNK_ROWS):
            part = slice(start, min(start + _CHUNK_ROWS, n))
            if n * self.size > _KEPT_CELLS:
                reused = features.shape[1] == part.stop - start
                features = self.of(self.rows[part], features if reused else None)
            elif (features := self._kept.get(start)) is None:  # type: ignore[assignment]
                features = self._kept[start] = self.of(self.rows[part])
            yield part, features

    def times(self, weights: Array) -> Array:
        return np.concatenate([features.T @ weights for _, features in self])

    def transposed_times(self, values: Array) -> Array:
        if self._pull is not None and np.array_equal(values, self._pull[0]):
            return self._pull[1]
        return sum((features @ values[part] for part, features in self), np.zeros(()))

    def gram(self, precision: Array, values: Array | None = None) -> Array:
        """ΨᵀWΨ. It is formed again only when W changes by more than a common factor.

        The same pass finds `transposed_times(values)`, for a call that is about to follow.
        """
        shape = precision / precision.max()
        known = self._gram
        if known is None or np.abs(shape / known[1] - 1).max() > 1e-13:
            gram, pull, root = np.zeros((self.size,) * 2), np.zeros(self.size), np.sqrt(shape)
            scaled = np.empty((self.size, min(len(root), _CHUNK_ROWS)), self._gram_type)
            for part, features in self:
                own = scaled[:, : features.shape[1]]
                np.multiply(features, root[part], out=own, casting="same_kind")
                gram += own @ own.T
                pull += 0 if values is None else features @ values[part]
            self._gram = known = gram, shape
            self._pull = None if values is None else (values, pull)
        return known[0] * precision.max()

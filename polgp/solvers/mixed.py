"""Fixed features at stacked rows, where K rows in turn are mixes of the functions at one place.

Those rows share their bases' values, so each pass over them costs a K-th of the plain one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from polgp.arrays import Array, Matrix
from polgp.budgets import COSTLY_CELLS
from polgp.kernels import Points
from polgp.linalg import spans
from polgp.solvers.fixed import FixedFeatures
from polgp.terms.basis import Basis, Rows, ScaledBasis


def fixed_features(
    rows: Rows, fixed: Sequence[Basis], scaled: Sequence[ScaledBasis], width: int
) -> FixedFeatures:
    """`width` is K, or 1 where there is one function."""
    if width > 1 and scaled and len(rows) % width == 0 and all(b.by is not None for b in scaled):
        places = rows.points.x[:, :-width].reshape(len(rows) // width, width, -1)
        if (places == places[:, :1]).all():
            return MixedFeatures(rows, fixed, scaled, width)
    return FixedFeatures(rows, fixed, scaled)


class MixedFeatures(FixedFeatures):
    def __init__(
        self, rows: Rows, fixed: Sequence[Basis], scaled: Sequence[ScaledBasis], width: int
    ) -> None:
        super().__init__(rows, fixed, scaled)
        x = rows.points.x
        self._mix = x[:, -width:].reshape(-1, width, width)  # (places, mixes, functions)
        unmixed = np.hstack([x[::width, :-width], np.ones((len(self._mix), width))])
        self._plain = FixedFeatures(Rows(Points(unmixed), rows.H[::width]), [], scaled)
        self._plain.most_kept = COSTLY_CELLS  # conjugate gradients make many passes
        trend = np.hstack([basis.whiten(basis.raw(rows)) for basis in fixed])
        self._trend, self._first = trend.reshape(len(self._mix), width, -1), trend.shape[1]
        # Each basis's function, and its place among the plain features.
        self._spans = [
            (int(basis.by or 0) - x.shape[1] + width, span)
            for basis, span in zip(scaled, spans(basis.size for basis in scaled), strict=True)
        ]

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        width = self._mix.shape[1]
        step = -(-self._step // width)
        for part, plain in self._plain:
            for start in range(0, plain.shape[1], step):
                chunk = plain[:, start : start + step]
                at = slice(part.start + start, part.start + start + chunk.shape[1])
                mixed = np.empty((self.size, chunk.shape[1], width))
                mixed[: self._first] = self._trend[at].transpose(2, 0, 1)
                for k, span in self._spans:
                    out = mixed[self._first :][span]
                    np.multiply(chunk[span, :, None], self._mix[at, :, k], out=out)
                yield slice(at.start * width, at.stop * width), mixed.reshape(self.size, -1)

    def times(self, weights: Array) -> Array:
        columns = weights.reshape(self.size, -1)
        functions = np.zeros((*self._mix.shape[:2], columns.shape[1]))
        for part, plain in self._plain:
            for k, span in self._spans:
                functions[part, k] += plain[span].T @ columns[self._first :][span]
        trend = self._trend.reshape(-1, self._first) @ columns[: self._first]
        total = trend + (self._mix @ functions).reshape(trend.shape)
        return total.reshape(len(total), *weights.shape[1:])

    def transposed_times(self, values: Array) -> Array:
        columns = values.reshape(len(values), -1)
        functions = self._mix.mT @ columns.reshape(*self._mix.shape[:2], -1)
        total = np.zeros((self.size, columns.shape[1]))
        total[: self._first] = self._trend.reshape(-1, self._first).T @ columns
        for part, plain in self._plain:
            for k, span in self._spans:
                total[self._first :][span] += plain[span] @ functions[part, k]
        return total.reshape(self.size, *values.shape[1:])

    def _sum(self, precision: Array, groups: Matrix | None) -> tuple[Array, Array]:
        if groups is not None:
            return super()._sum(precision, groups)
        gram, first = np.zeros((self.size,) * 2), self._first
        precision = precision.reshape(*self._mix.shape[:2], 1)
        for part, plain in self._plain:
            trend, weighted = self._trend[part], self._mix[part] * precision[part]
            between = np.ascontiguousarray((weighted.mT @ self._mix[part]).transpose(1, 2, 0))
            with_trend, scaled = weighted.mT @ trend, np.empty_like(plain)
            rooted = (trend * np.sqrt(precision[part])).reshape(-1, first)
            gram[:first, :first] += rooted.T @ rooted
            for b, (k, span) in enumerate(self._spans):
                for other, later in self._spans[b:]:
                    np.multiply(plain[later], between[k, other], out=scaled[later])
                gram[first:, first:][span, span.start :] += plain[span] @ scaled[span.start :].T
                gram[:first, first:][:, span] += (plain[span] @ with_trend[:, k]).T
        return np.triu(gram) + np.triu(gram, 1).T, np.zeros((0, self.size))

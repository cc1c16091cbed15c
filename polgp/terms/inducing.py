"""The low-rank (Nyström) representation: a kernel seen through inducing rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array
from polgp.kernels import Kernel, Points
from polgp.linalg import cholesky, invert_lower
from polgp.terms.basis import Rows, TermBasis
from polgp.terms.pivoting import pivoted_cholesky

# Relative to σ². It keeps K_zz invertible when length-scales grow after the rows were chosen.
_JITTER = 1e-10


@dataclass(frozen=True, eq=False)
class InducingRows:
    """Holds a kernel by its covariances with m inducing inputs `x` (m, d)."""

    x: Array

    def basis(self, kernel: Kernel) -> InducingBasis:
        return InducingBasis(kernel, self.x)

    def describe(self, kernel: Kernel) -> str:
        return f"low rank ({len(self.x)})" if kernel.factors else "indicators"

    @staticmethod
    def choose(kernel: Kernel, x: Array, importance: Array, rank: int) -> InducingRows:
        """Up to `rank` of the rows x (n, d), drawn by pivoted Cholesky with weights `importance`
        (n,)."""
        return InducingRows(
            x[pivoted_cholesky(kernel, Points(x), rank, importance=importance).rows]
        )


class InducingBasis(TermBasis):
    """Φ = K_xz L⁻ᵀ, where L Lᵀ = K_zz."""

    moves = True
    complete = False

    def __init__(self, kernel: Kernel, x: Array) -> None:
        self.kernel, self.inducing, self.size = kernel, Points(x), len(x)
        K_zz = kernel(self.inducing, self.inducing)
        K_zz[np.diag_indices_from(K_zz)] += _JITTER * kernel.sigma**2
        self._inverse_root = invert_lower(cholesky(K_zz))

    def raw(self, rows: Rows) -> Array:
        return self.kernel(rows.points, self.inducing)

    def whiten(self, raw: Array) -> Array:
        return raw @ self._inverse_root.T

    def raw_slopes(self, rows: Rows, value: Array) -> Array:
        return self.kernel.slopes(rows.points, self.inducing, value)

    def pull_back(self, weights: Array) -> Array:
        return weights @ self._inverse_root

    def features(self, points: Points) -> Array:
        return self.whiten(self.kernel(points, self.inducing))

    def inner_gradient(self, inner: Array) -> Array:
        G = -0.5 * self._inverse_root.T @ inner @ self._inverse_root
        gradient = self.kernel.gradient(G, self.inducing.x, self.inducing.x)
        gradient[0] = np.trace(inner)  # Φ is proportional to σ
        return gradient

    def row_gradient(self, cotangent: Array, x: Array, raw: Array | None) -> Array:
        gradient = self.kernel.gradient(self.pull_back(cotangent), x, self.inducing.x, value=raw)
        gradient[0] = 0.0
        return gradient

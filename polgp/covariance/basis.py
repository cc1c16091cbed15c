"""Parts of f that are a finite set of features times standard normal weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array, Indices
from polgp.kernels import Kernel, PairwiseProducts, Points


@dataclass(frozen=True, eq=False)
class Rows:
    """Functionals of f, one a row: what they ask of the GP, and what they give for the trend."""

    points: Points
    H: Array

    def __len__(self) -> int:
        return len(self.H)

    def __getitem__(self, rows: slice | Indices) -> Rows:
        return Rows(self.points[rows], self.H[rows])

    @staticmethod
    def stack(parts: list[Rows]) -> Rows:
        return Rows(Points.stack([p.points for p in parts]), np.concatenate([p.H for p in parts]))


class Basis:
    """Features are `whiten(raw(rows))`.

    Whitening is linear, so averages of rows are taken before it, at far less cost.
    """

    size: int

    def raw(self, rows: Rows) -> Array:
        raise NotImplementedError

    def raw_slopes(self, rows: Rows, value: Array) -> Array:
        """`raw` of pure slopes, given `raw` of the values at the same inputs."""
        return self.raw(rows)

    def whiten(self, raw: Array) -> Array:
        return raw

    def pull_back(self, weights: Array) -> Array:
        """Weights on the features (one set a row) as weights on the raw features."""
        return self.whiten(weights)


@dataclass(frozen=True, eq=False)
class Trend(Basis):
    """hᵀβ with β = mean + root · w."""

    mean: Array
    root: Array

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.root.shape[1]

    def raw(self, rows: Rows) -> Array:
        return rows.H

    def whiten(self, raw: Array) -> Array:
        return raw @ self.root

    def pull_back(self, weights: Array) -> Array:
        return weights @ self.root.T


class Pairs(Basis):
    def __init__(self, products: PairwiseProducts) -> None:
        self.products, self.size = products, products.size

    def raw(self, rows: Rows) -> Array:
        return self.products.features(rows.points)


class TermBasis(Basis):
    """Features Φ with ΦΦᵀ close to one term's kernel.

    With Φ̄ the gradient of an objective in Φ, its gradient in the kernel's log parameters is
    `inner_gradient(ΦᵀΦ̄)`, plus `row_gradient` of each chunk of Φ̄ if `moves` is set.
    """

    kernel: Kernel
    moves = False  # raw features depend on the parameters

    def inner_gradient(self, inner: Array) -> Array:
        raise NotImplementedError

    def row_gradient(self, cotangent: Array, x: Array, raw: Array | None) -> Array:
        return np.zeros(self.kernel.n_parameters)

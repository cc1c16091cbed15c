"""The functions of θ that every item's curve is a weighted sum of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polgp.arrays import Array
from polgp.kernels import PROFILES

TREND = 2  # the leading functions, 1 and θ; the others are bends
_LENGTHSCALE = 2.0  # in standard deviations of θ: a shorter one bends more, and needs more bends
_REACH, _KNOTS = 6.0, 481  # 0.025 apart, and beyond all but 2 in 10⁹ of the prior
_VARIANCE_KEPT, _MOST_BENDS = 0.998, 10  # each bend is one more weight to sample for every item


@dataclass(frozen=True, eq=False)
class Basis:
    """Bends are linear between evenly spaced knots, and constant beyond them."""

    knots: Array  # (knots,)
    bends: Array  # (knots, m - TREND)

    @classmethod
    def of_kernel(cls, kernel: str) -> Basis:
        """The leading eigenfunctions, under θ ~ N(0, 1), of the GP less its best straight line.

        With standard normal weights, their sum has a variance of 1 on average over θ.
        """
        knots = np.linspace(-_REACH, _REACH, _KNOTS)
        if kernel == "none":
            return cls(knots, np.empty((_KNOTS, 0)))
        mass = np.exp(-(knots**2) / 2)
        mass /= mass.sum()
        line = np.column_stack([np.ones(_KNOTS), knots])
        residual = np.eye(_KNOTS) - line @ np.linalg.solve(line.T * mass @ line, line.T * mass)
        correlation = PROFILES[kernel]((np.subtract.outer(knots, knots) / _LENGTHSCALE) ** 2, 0)[0]
        weighted = residual @ correlation @ residual.T * np.sqrt(mass)
        values, vectors = np.linalg.eigh(np.sqrt(mass)[:, None] * weighted)
        values, vectors = values[::-1], vectors[:, ::-1]
        enough = int(np.searchsorted(values.cumsum(), _VARIANCE_KEPT * values.sum())) + 1
        kept = slice(min(enough, _MOST_BENDS))
        bends = weighted @ vectors[:, kept] / np.sqrt(values[kept] * values[kept].sum())
        return cls(knots, bends * np.sign(bends[-1]))  # LAPACK's signs are arbitrary

    @property
    def size(self) -> int:
        return TREND + self.bends.shape[1]

    @property
    def parities(self) -> Array:
        """(m,): 1 for an even function and −1 for an odd one, as each of them is."""
        return np.r_[1, -1, np.sign((self.bends * self.bends[::-1]).sum(axis=0))]

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """Each straight piece's value at θ = 0 and its slope, with a piece beyond either end."""
        values = np.column_stack([np.ones(len(self.knots)), self.knots, self.bends])
        beyond = np.eye(1, self.size, 1)
        slopes = np.vstack([beyond, np.diff(values, axis=0) / np.diff(self.knots)[:, None], beyond])
        left = np.r_[0, : len(self.knots)]
        return values[left] - slopes * self.knots[left, None], slopes

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """The functions and their derivatives, each (*theta.shape, m)."""
        steps = (theta - self.knots[0]) / (self.knots[1] - self.knots[0])
        piece = (steps + 1).astype(np.intp)
        origins, slopes = (table.take(piece, axis=0, mode="clip") for table in self._pieces)
        return origins + slopes * theta[..., None], slopes

    def __call__(self, theta: Array) -> Array:
        return self.with_slopes(theta)[0]

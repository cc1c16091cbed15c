"""The functionals that a kernel is evaluated on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Points:
    """q functionals, one a row: `level * f(x)` plus the derivative of f along `direction`.

    `x` and `direction` are (q, d), and `level` is (q,). Without a direction, each row is plainly
    f(x).
    """

    x: Array
    direction: Array | None = None
    level: Array | None = None  # None with a direction means zero

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Indices) -> Points:
        return Points(
            self.x[rows],
            None if self.direction is None else self.direction[rows],
            None if self.level is None else self.level[rows],
        )

    def levels(self) -> Array:
        """(q,): what multiplies f(x) in each functional."""
        if self.level is not None:
            return self.level
        return np.full(len(self), float(self.direction is None))

    def combine(self, value: Array | None, slope: Array | None) -> Array | None:
        """Apply the functionals to some functions, given their values and their slopes along the
        directions, each (q, ...). None is zero."""
        if self.direction is None:
            return value
        if self.level is None or value is None:
            return slope
        scaled = (self.level * value.T).T
        return scaled if slope is None else scaled + slope

    @staticmethod
    def stack(parts: Sequence[Points]) -> Points:
        x = np.concatenate([part.x for part in parts])
        if all(part.direction is None for part in parts):
            return Points(x)
        directions = [np.zeros_like(p.x) if p.direction is None else p.direction for p in parts]
        return Points(x, np.concatenate(directions), np.concatenate([p.levels() for p in parts]))

"""A smooth, increasing map under which skew and outliers do not set a variable's scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array

_ANCHORS = (np.arange(13) + 0.5) / 13
_WIDTH = 0.25  # interquartile ranges
_TABLE = 400


def _quantiles(values: Array, counts: Array, shares: Array) -> Array:
    return values[np.searchsorted(np.cumsum(counts) / counts.sum(), shares)]


@dataclass(frozen=True, eq=False)
class Warp:
    """The mean of asinh((x − anchor)/width) over the anchors, in its own standard deviations.

    It is nearly straight where the data are dense, and logarithmic in their tails.
    """

    anchors: Array
    width: float
    sd: float = 1.0

    @staticmethod
    def of(values: Array, counts: Array) -> Warp:
        """From a variable's sorted distinct values, and how many rows have each."""
        quartiles = np.array([0.25, 0.75])
        spread = np.ptp(_quantiles(values, counts, quartiles))
        # A heap can hold the whole middle half. The distinct values still have a scale.
        spread = max(spread, 0.1 * np.ptp(np.quantile(values, quartiles))) or 1.0
        warp = Warp(_quantiles(values, counts, _ANCHORS), _WIDTH * spread)
        if len(values) > _TABLE:
            values, counts = _quantiles(values, counts, (np.arange(_TABLE) + 0.5) / _TABLE), None
        u = warp(values)
        sd = np.sqrt(np.average((u - np.average(u, weights=counts)) ** 2, weights=counts))
        return Warp(warp.anchors, warp.width, float(sd) or 1.0)

    def __call__(self, x: Array) -> Array:
        return np.arcsinh((x[:, None] - self.anchors) / self.width).mean(axis=1) / self.sd

    def inverse(self, u: Array) -> Array:
        """Roughly: it serves to place knots."""
        reach = np.abs(u).max() * self.sd + np.arcsinh(np.ptp(self.anchors) / self.width) + 1
        steps = np.linspace(-reach, reach, _TABLE)
        centre = np.median(self.anchors)
        along = np.interp(u, self(centre + self.width * np.sinh(steps)), steps)
        return centre + self.width * np.sinh(along)

"""Priors on one coordinate of θ. Each gives its log density, up to a constant, and the slope."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polgp.arrays import Array

# The log density falls by 3 at a floor, and by e times as much with each further sixth below it.
_WALL, _STEEPNESS = 3, 6


@dataclass(frozen=True)
class Normal:
    """Normal in θ, and falling steeply below `floor`."""

    centre: float
    sd: float
    floor: float = -np.inf

    def __call__(self, theta: float) -> tuple[float, float]:
        z = (theta - self.centre) / self.sd
        wall = _WALL * np.exp(_STEEPNESS * (self.floor - theta))
        return -0.5 * z**2 - wall, -z / self.sd + _STEEPNESS * wall


@dataclass(frozen=True)
class HalfNormal:
    """Half-normal in exp θ. With a `power` below 1, flat near zero in that power of it instead."""

    scale: float
    power: float = 1.0

    def __call__(self, theta: float) -> tuple[float, float]:
        square = (np.exp(theta) / self.scale) ** 2
        return self.power * theta - 0.5 * square, self.power - square


class Distribution(Protocol):
    """A frozen, continuous `scipy.stats` distribution."""

    def logpdf(self, x: Array) -> Array: ...

    def cdf(self, x: float) -> float: ...

    def ppf(self, q: Array) -> Array: ...

    def support(self) -> tuple[float, float]: ...


@dataclass(frozen=True)
class UserPrior:
    """A frozen `scipy.stats` distribution of unit × exp θ."""

    distribution: Distribution
    unit: float

    def __call__(self, theta: float) -> tuple[float, float]:
        step = 1e-6
        around = theta + np.array([-step, 0.0, step])
        below, here, above = self.distribution.logpdf(self.unit * np.exp(around)) + around
        return float(here), float(above - below) / (2 * step)

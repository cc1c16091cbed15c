"""Priors on one coordinate of θ. Each gives its log density, up to a constant, and the slope."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Normal:
    """Normal in θ, and falling steeply below `floor`."""

    centre: float
    sd: float
    floor: float = -np.inf

    def __call__(self, theta: float) -> tuple[float, float]:
        z, wall = (theta - self.centre) / self.sd, 3 * np.exp(6 * (self.floor - theta))
        return -0.5 * z**2 - wall, -z / self.sd + 6 * wall


@dataclass(frozen=True)
class HalfNormal:
    """Half-normal in exp θ."""

    scale: float

    def __call__(self, theta: float) -> tuple[float, float]:
        square = (np.exp(theta) / self.scale) ** 2
        return theta - 0.5 * square, 1 - square


@dataclass(frozen=True)
class UserPrior:
    """A frozen `scipy.stats` distribution of unit × exp θ."""

    distribution: Any
    unit: float

    def __call__(self, theta: float) -> tuple[float, float]:
        step = 1e-6
        around = theta + np.array([-step, 0.0, step])
        below, here, above = self.distribution.logpdf(self.unit * np.exp(around)) + around
        return float(here), float(above - below) / (2 * step)

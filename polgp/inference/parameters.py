"""Hyperparameters: their priors, their bounds, and the coordinates θ in which they are searched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from polgp.arrays import Array, Mask


class Hyperprior(Protocol):
    def __call__(self, theta: float) -> tuple[float, float]:
        """The log density of one coordinate, up to a constant, and its slope."""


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


@dataclass(frozen=True)
class Parameter:
    """`start` and the bounds are coordinates. Equal bounds hold the parameter fixed."""

    name: str
    role: str  # "amplitude", "lengthscale", "shape" or "family"
    start: float
    lower: float
    upper: float
    prior: Hyperprior
    unit: float = 1.0  # the model's value times this is the value in the data's units
    transform: str = "log"  # see `Nuisance`
    information: float = 0.0  # of one row
    integrated: bool = False


class Space:
    """All of a model's hyperparameters: each kernel's in turn, then the family's."""

    def __init__(self, parameters: Sequence[Parameter], use_prior: bool) -> None:
        self.parameters, self.use_prior = tuple(parameters), use_prior
        self.names = [p.name for p in parameters]
        self.start, self.lower, self.upper, self.units = (
            np.array([getattr(p, field) for p in parameters], dtype=float)
            for field in ("start", "lower", "upper", "unit")
        )
        self.free = self.lower < self.upper

    def holding(self, theta: Array, held: Mask) -> Space:
        """With the `held` coordinates fixed at θ."""
        parameters = [
            replace(p, start=value, lower=value, upper=value) if fixed else p
            for p, value, fixed in zip(self.parameters, theta, held, strict=True)
        ]
        return Space(parameters, self.use_prior)

    def has_role(self, role: str) -> Mask:
        return np.array([p.role == role for p in self.parameters], dtype=bool)

    def values(self, theta: Array) -> Array:
        """In the model's units, along the last axis."""
        values = np.array(theta, dtype=float)
        for index, parameter in enumerate(self.parameters):
            if parameter.transform != "identity":
                values[..., index] = np.exp(theta[..., index])
            if parameter.transform == "gap":
                values[..., index] += values[..., index - 1]
        return values

    def in_data_units(self, theta: Array) -> Array:
        return self.values(theta) * self.units

    def clip(self, theta: Array) -> Array:
        return np.clip(theta, self.lower, self.upper)

    def contains(self, theta: Array) -> bool:
        return bool(np.all((self.lower <= theta) & (theta <= self.upper)))

    def log_prior(self, theta: Array) -> tuple[float, Array]:
        values, slopes = np.zeros((2, len(theta)))
        for index in np.flatnonzero(self.free) if self.use_prior else ():
            values[index], slopes[index] = self.parameters[index].prior(theta[index])
        return float(values.sum()), slopes

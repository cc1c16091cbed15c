"""Hyperparameters: their priors, their bounds, and the coordinates θ in which they are searched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from polgp.arrays import Array, Mask


class Hyperprior(Protocol):
    def __call__(self, theta: float) -> tuple[float, float]:
        """The log density of one coordinate, up to a constant, and its slope."""


@dataclass(frozen=True)
class Parameter:
    """`start` and the bounds are coordinates. Equal bounds hold the parameter fixed."""

    name: str
    role: str  # "amplitude", "lengthscale", "shape", "correlation" or "family"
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

"""Stationary correlations as functions of the scaled squared distance s = r²."""

from typing import Protocol

import numpy as np
from scipy.special import gammaln

from polgp.arrays import Array

# Exponents stop here. Subnormal numbers would make every later product many times slower.
_MOST_DECAY = 100.0


class Profile(Protocol):
    differentiable: bool
    smoothness: float  # Matérn's ν

    def __call__(self, s: Array, order: int) -> list[Array]:
        """The correlation and its derivatives in s, up to `order` (at most 2). May overwrite s."""

    def log_spectrum(self, w2: Array, dimensions: int) -> tuple[Array, Array]:
        """Log spectral density at unit length-scale, and its slope in the squared frequency."""


class SquaredExponential:
    """exp(−r²/2)."""

    differentiable = True
    smoothness = np.inf

    def __call__(self, s: Array, order: int) -> list[Array]:
        s *= -0.5
        if s.min(initial=0) < -_MOST_DECAY:
            np.maximum(s, -_MOST_DECAY, out=s)
        k = np.exp(s, out=s)
        return [k] + [(-0.5) ** j * k for j in range(1, order + 1)]

    def log_spectrum(self, w2: Array, dimensions: int) -> tuple[Array, Array]:
        return 0.5 * (dimensions * np.log(2 * np.pi) - w2), np.full_like(w2, -0.5)


class Matern:
    """The Matérn family of smoothness ν, in terms of ρ = √(2ν) r."""

    differentiable = True
    smoothness: float

    def __call__(self, s: Array, order: int) -> list[Array]:
        s *= 2 * self.smoothness
        rho = np.sqrt(s, out=s)
        decay = np.exp(-np.minimum(rho, _MOST_DECAY))
        return [self.polynomial(rho, j) * decay for j in range(order + 1)]

    def polynomial(self, rho: Array, order: int) -> Array | float:
        """What multiplies exp(−ρ) in the derivative of that order."""
        raise NotImplementedError

    def log_spectrum(self, w2: Array, dimensions: int) -> tuple[Array, Array]:
        nu, power = self.smoothness, self.smoothness + dimensions / 2
        constant = dimensions / 2 * np.log(4 * np.pi) + gammaln(power) - gammaln(nu)
        return constant + nu * np.log(2 * nu) - power * np.log(2 * nu + w2), -power / (2 * nu + w2)


def _reciprocal(rho: Array) -> Array:
    """1/ρ, but zero at ρ = 0, where it always multiplies a squared difference."""
    return np.divide(1.0, rho, out=np.zeros_like(rho), where=rho > 1e-9)


class Matern52(Matern):
    """(1 + ρ + ρ²/3) exp(−ρ)."""

    smoothness = 2.5

    def polynomial(self, rho: Array, order: int) -> Array | float:
        if order == 0:
            return 1 + rho * (1 + rho / 3)
        return -5 / 6 * (1 + rho) if order == 1 else 25 / 12


class Matern32(Matern):
    """(1 + ρ) exp(−ρ)."""

    smoothness = 1.5

    def polynomial(self, rho: Array, order: int) -> Array | float:
        if order == 0:
            return 1 + rho
        return -1.5 if order == 1 else 2.25 * _reciprocal(rho)


class Exponential(Matern):
    """exp(−r). Its paths have no slope."""

    differentiable = False
    smoothness = 0.5

    def polynomial(self, rho: Array, order: int) -> Array | float:
        return 1.0 if order == 0 else -0.5 * _reciprocal(rho)


PROFILES: dict[str, Profile] = {
    "se": SquaredExponential(),
    "matern52": Matern52(),
    "matern32": Matern32(),
    "exponential": Exponential(),
}

"""Fixed waves scaled by a kernel's spectrum: Fourier series and the Hilbert-space basis (HSGP)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ive

from polgp.arrays import Array
from polgp.errors import DataError
from polgp.kernels import Circle, Kernel, Stationary
from polgp.terms.basis import Rows, ScaledBasis


class SpectralBasis(ScaledBasis):
    def __init__(self, kernel: Kernel, log_power: Array, log_power_gradient: Array) -> None:
        self.kernel, self.size = kernel, len(log_power)
        self.scale = kernel.sigma * np.exp(0.5 * np.maximum(log_power, -100.0))
        self.log_scale_gradient = np.column_stack([np.ones(self.size), 0.5 * log_power_gradient])


@dataclass(frozen=True)
class Harmonics:
    """A periodic kernel's Fourier series, up to this harmonic."""

    count: int

    def describe(self, kernel: Kernel) -> str:
        return f"Fourier ({2 * self.count + 1})"

    def basis(self, kernel: Kernel) -> FourierBasis:
        return FourierBasis(kernel, self.count)

    @staticmethod
    def choose(kernel: Kernel, rank: int) -> Harmonics:
        power = ive(np.arange(1, max(rank // 2, 1) + 1), kernel.factors[0].lengthscale[0] ** -2)
        return Harmonics(max(int((power > 1e-12).sum()), 1))


class FourierBasis(SpectralBasis):
    """exp(a (cos t − 1)) = e⁻ᵃ (I₀(a) + 2 Σ I_j(a) cos jt), with a = 1/ℓ²."""

    def __init__(self, kernel: Kernel, count: int) -> None:
        a = kernel.factors[0].lengthscale[0] ** -2
        self._orders = np.concatenate([np.arange(count + 1), np.arange(1, count + 1)])
        self._phases = np.repeat([np.pi / 2, 0.0], [count + 1, count])
        power = np.maximum(ive(self._orders, a), 1e-300)
        gradient = -2 * (a * ive(self._orders + 1, a) / power + self._orders - a)
        super().__init__(kernel, np.log(power * np.where(self._orders, 2, 1)), gradient)

    def raw(self, rows: Rows) -> Array:
        factor, points = self.kernel.factors[0], rows.points
        assert isinstance(factor.geometry, Circle)
        angles = factor.geometry.angle(points.x[:, factor.numeric]) * self._orders + self._phases
        slope = None
        if points.direction is not None:
            speed = factor.geometry.angle(points.direction[:, factor.numeric]) * self._orders
            slope = speed * np.cos(angles)
        return np.asarray(points.combine(np.sin(angles), slope))


@dataclass(frozen=True, eq=False)
class Sines:
    """Products of sines on a box (Riutort-Mayol and others).

    Every sine is zero at the box's edge, so rows may lie only within `reach` of its centre.
    """

    centre: Array
    half_width: Array
    reach: Array
    orders: Array  # (size, inputs), from 1

    def describe(self, kernel: Kernel) -> str:
        return f"HSGP ({len(self.orders)})"

    def basis(self, kernel: Kernel) -> SineBasis:
        return SineBasis(kernel, self)

    @staticmethod
    def choose(kernel: Kernel, x: Array, rank: int) -> Sines:
        """A box wide enough for the length-scales, and its `rank` most powerful sines."""
        factor = kernel.factors[0]
        inputs = x[:, factor.numeric]
        centre, half_range = (inputs.max(0) + inputs.min(0)) / 2, np.ptp(inputs, axis=0) / 2
        lengthscale = np.broadcast_to(factor.lengthscale, centre.shape)
        # A row is negatively correlated with its mirror image beyond the edge: keep that tiny.
        margins = np.arange(1.0, 8.0, 0.1)
        margin = margins[np.argmax(factor.profile((2 * margins) ** 2, 0)[0] < 1e-5)] * lengthscale
        # Rows may lie a little past the data, and even there stay most of a margin from the edge.
        reach = 1.1 * half_range + 0.25 * margin
        half_width = reach + 0.85 * margin
        step = np.pi / 2 * lengthscale / half_width
        orders = np.ones((1, 0))
        for axis in range(len(centre)):
            more = np.arange(1.0, rank // max(len(centre) - 1, 1) + 2)
            orders = np.column_stack([np.repeat(orders, len(more), 0), np.tile(more, len(orders))])
            orders = orders[np.argsort(orders**2 @ step[: axis + 1] ** 2, kind="stable")[:rank]]
        log_power = _log_power(factor, np.pi / 2 * orders / half_width)[0]
        return Sines(centre, half_width, reach, orders[log_power > log_power[0] - 40])


def _log_power(factor: Stationary, frequencies: Array) -> tuple[Array, Array]:
    """The log spectral density at these frequencies, and its gradient in log ℓ."""
    lengthscale = np.broadcast_to(factor.lengthscale, frequencies.shape[1])
    squares = (frequencies * lengthscale) ** 2
    value, slope = factor.profile.log_spectrum(squares.sum(1), len(lengthscale))
    gradient = 1 + 2 * slope[:, None] * squares
    shared = len(factor.lengthscale) == 1
    return value + np.log(lengthscale).sum(), gradient.sum(1) if shared else gradient


class SineBasis(SpectralBasis):
    def __init__(self, kernel: Kernel, box: Sines) -> None:
        self._box = box
        value, gradient = _log_power(kernel.factors[0], np.pi / 2 * box.orders / box.half_width)
        super().__init__(kernel, value - np.log(box.half_width).sum(), gradient)

    def raw(self, rows: Rows) -> Array:
        box, points = self._box, rows.points
        columns = self.kernel.factors[0].numeric
        centred = points.x[:, columns] - box.centre
        if outside := int((np.abs(centred) > box.reach).any(axis=1).sum()):
            raise DataError(
                f"At least {outside} rows lie outside the box on which approx='hsgp' was fitted. "
                "Refit with approx='lowrank' to predict this far from the data."
            )
        value, slope = np.ones((len(centred), self.size)), None
        for axis, column in enumerate(columns):
            orders, which = np.unique(box.orders[:, axis], return_inverse=True)
            frequency = np.pi / 2 * orders / box.half_width[axis]
            angles = (centred[:, [axis]] + box.half_width[axis]) * frequency
            wave = np.sin(angles)[:, which]
            if points.direction is not None:
                turn = (points.direction[:, [column]] * frequency * np.cos(angles))[:, which]
                slope = turn if slope is None else slope * wave + value * turn
            value *= wave
        return np.asarray(points.combine(value, slope))

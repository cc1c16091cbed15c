"""Maps from inputs to a space in which straight-line distance is the right distance."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polgp.arrays import Array


class Geometry(Protocol):
    def embed(self, x: Array) -> Array: ...

    def push(self, x: Array, direction: Array) -> Array:
        """The derivative of `embed` at x along the direction."""


@dataclass(frozen=True)
class Circle:
    """One input wound round the unit circle.

    A squared exponential on it is the periodic kernel exp(−2 sin²(π r/period)/ℓ²).
    """

    period: float

    def angle(self, x: Array) -> Array:
        return 2 * np.pi / self.period * x

    def embed(self, x: Array) -> Array:
        return np.hstack([np.cos(self.angle(x)), np.sin(self.angle(x))])

    def push(self, x: Array, direction: Array) -> Array:
        return self.angle(direction) * self.embed(x + self.period / 4)


@dataclass(frozen=True, eq=False)
class Sphere:
    """Standardised longitude and latitude on a globe, so that distance is the chord.

    Every profile is a valid covariance of chords, which is not so of arcs.
    """

    centre: Array  # degrees
    scale: Array
    radius: float = 1.0

    def embed(self, x: Array) -> Array:
        lon, lat = np.radians(x * self.scale + self.centre).T
        unit = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        return self.radius * np.column_stack(unit)

    def push(self, x: Array, direction: Array) -> Array:
        lon, lat = np.radians(x * self.scale + self.centre).T
        d_lon, d_lat = np.radians(direction * self.scale).T
        east, inward = np.cos(lat) * d_lon, np.sin(lat) * d_lat
        moved = [
            -east * np.sin(lon) - inward * np.cos(lon),
            east * np.cos(lon) - inward * np.sin(lon),
            np.cos(lat) * d_lat,
        ]
        return self.radius * np.column_stack(moved)

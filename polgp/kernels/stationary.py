"""A stationary correlation over some columns of the inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from polgp.arrays import Array, Mask
from polgp.kernels.geometry import Geometry
from polgp.kernels.points import Points
from polgp.kernels.profiles import Profile
from polgp.linalg import row_dot

# Up to this squared norm, expanding |u − v|² into products loses under 1e-13.
_SAFE_TO_EXPAND = 200.0


class Jet(NamedTuple):
    """A correlation and its derivatives along the left, right and both directions.

    None stands for zero.
    """

    value: Array
    left: Array | None = None
    right: Array | None = None
    both: Array | None = None


def differ(left: Array, right: Array, paired: bool) -> Mask:
    return left != right if paired else left[:, None] != right


@dataclass(frozen=True, eq=False)
class Stationary:
    """profile(Σ r_d²/ℓ_d²), where a categorical column has r_d² = 1[levels differ].

    `lengthscale` has one entry for all columns, or one for each: numeric ones first. Methods
    compare every left row with every right row, or row i with row i when `paired`.
    """

    profile: Profile
    numeric: tuple[int, ...]
    categorical: tuple[int, ...]
    lengthscale: Array
    geometry: Geometry | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return self.numeric + self.categorical

    @property
    def is_squared_exponential(self) -> bool:
        """Then every derivative is a multiple of the value, which need not be computed twice."""
        return self.profile.smoothness == np.inf

    def log_slope(self, left: Points, right: Points) -> Array:
        """A squared exponential's slope along the left directions, divided by its value."""
        du = self.velocity(left)
        if du is None:
            return np.zeros((len(left), len(right)))
        u, v = self.position(left.x), self.position(right.x)
        return np.column_stack([du, -row_dot(u, du)]) / 2 @ np.vstack([v.T, np.ones(len(v))])

    def jet(self, left: Points, right: Points, paired: bool) -> Jet:
        """The correlation of the functionals' inputs, and its directional derivatives: each (left,
        right), or (left,) if `paired`."""
        u, v = self.position(left.x), self.position(right.x)
        du, dv = self.velocity(left), self.velocity(right)
        order = (du is not None) + (dv is not None)
        k = self.profile(self._distance(left.x, right.x, u, v, paired), order)
        ds_left = ds_right = both = None
        if du is not None:
            ds_left = row_dot(u - v, du) if paired else row_dot(u, du)[:, None] - du @ v.T
        if dv is not None:
            ds_right = row_dot(v - u, dv) if paired else row_dot(v, dv) - u @ dv.T
        if du is not None and dv is not None:
            assert ds_left is not None and ds_right is not None
            ds_both = row_dot(-0.5 * du, dv) if paired else (-0.5 * du) @ dv.T
            both = k[2] * ds_left * ds_right + k[1] * ds_both
        return Jet(
            k[0],
            None if ds_left is None else k[1] * ds_left,
            None if ds_right is None else k[1] * ds_right,
            both,
        )

    def gradient(self, G: Array, x: Array, z: Array, paired: bool) -> tuple[float, Array]:
        """Σ G ⊙ k, and Σ G ⊙ ∂k/∂log ℓ for each length-scale."""
        s = self._distance(x, z, self.position(x), self.position(z), paired)
        k, weight = self.profile(s, 1)
        weight *= G
        return float(np.vdot(G, k)), -2 * self.weighted_squares(weight, x, z, paired)

    def weighted_squares(self, weight: Array, x: Array, z: Array, paired: bool) -> Array:
        """Σ weight ⊙ r²/ℓ² for each length-scale."""
        u, v = self.position(x), self.position(z)
        if paired:
            numeric = weight @ (u - v) ** 2
        else:  # the square expanded, so that no (n, m, D) array exists
            numeric = weight.sum(1) @ u**2 + weight.sum(0) @ v**2 - 2 * (u * (weight @ v)).sum(0)
        categorical = [
            (weight * differ(x[:, column], z[:, column], paired)).sum() / scale**2
            for column, scale in self._categorical_scales()
        ]
        by_column = np.concatenate([numeric, categorical])
        return by_column.sum(keepdims=True) if len(self.lengthscale) == 1 else by_column

    def numeric_scales(self) -> Array:
        shared = len(self.lengthscale) == 1
        return self.lengthscale if shared else self.lengthscale[: len(self.numeric)]

    def _categorical_scales(self) -> list[tuple[int, float]]:
        shared = len(self.lengthscale) == 1
        return [
            (column, self.lengthscale[0 if shared else position])
            for position, column in enumerate(self.categorical, len(self.numeric))
        ]

    def position(self, x: Array) -> Array:
        """Inputs (n, d) as (n, dimensions), where distance is Euclidean and in length-scales."""
        inputs = x[:, self.numeric]
        return (
            inputs if self.geometry is None else self.geometry.embed(inputs)
        ) / self.numeric_scales()

    def velocity(self, points: Points) -> Array | None:
        """Twice the direction in scaled space, since ds = 2 (u − v)·du; None if it is zero."""
        if points.direction is None:
            return None
        direction = points.direction[:, self.numeric]
        if not direction.any():
            return None
        if self.geometry is not None:
            direction = self.geometry.push(points.x[:, self.numeric], direction)
        return 2 * direction / self.numeric_scales()

    def _distance(self, x: Array, z: Array, u: Array, v: Array, paired: bool) -> Array:
        s = row_dot(u - v, u - v) if paired else self._squared_distances(u, v)
        for column, scale in self._categorical_scales():
            s += differ(x[:, column], z[:, column], paired) * scale**-2
        return s

    def _squared_distances(self, u: Array, v: Array) -> Array:
        uu, vv = row_dot(u, u), row_dot(v, v)
        # The other profiles take a square root, which would magnify the rounding.
        if (
            self.is_squared_exponential
            and max(uu.max(initial=0), vv.max(initial=0)) < _SAFE_TO_EXPAND
        ):
            return np.column_stack([u, uu, np.ones(len(u))]) @ np.vstack(
                [-2 * v.T, np.ones(len(v)), vv]
            )
        return cdist(u, v, "sqeuclidean")

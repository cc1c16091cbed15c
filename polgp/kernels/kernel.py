"""The covariance of one additive term."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from polgp.arrays import Array
from polgp.kernels.points import Points
from polgp.kernels.stationary import Jet, Stationary, differ


def _sum_of_products(*pairs: tuple[Array | None, Array | None]) -> Array | None:
    products = [a * b for a, b in pairs if a is not None and b is not None]
    return reduce(np.add, products) if products else None


def _product_rule(a: Jet, b: Jet) -> Jet:
    return Jet(
        a.value * b.value,
        _sum_of_products((a.left, b.value), (a.value, b.left)),
        _sum_of_products((a.right, b.value), (a.value, b.right)),
        _sum_of_products(
            (a.both, b.value), (a.left, b.right), (a.right, b.left), (a.value, b.both)
        ),
    )


def _transpose(matrix: Array | None) -> Array | None:
    return None if matrix is None else matrix.T


@dataclass(frozen=True, eq=False)
class Kernel:
    """σ² × the product of the factors × 1[same group].

    Its parameters are σ, then each factor's length-scales. With no factor it is a random
    intercept.
    """

    factors: tuple[Stationary, ...]
    group: int | None = None  # the column that holds group codes
    sigma: float = 1.0
    by: int | None = None  # the input that multiplies the term, in a stacked model

    @property
    def n_parameters(self) -> int:
        return 1 + sum(len(factor.lengthscale) for factor in self.factors)

    @property
    def columns(self) -> tuple[int, ...]:
        used = {column for factor in self.factors for column in factor.columns}
        return tuple(sorted(used if self.group is None else {*used, self.group}))

    def at(self, values: Array) -> Kernel:
        """With these parameters (n_parameters,), in their natural units."""
        factors, start = [], 1
        for factor in self.factors:
            stop = start + len(factor.lengthscale)
            factors.append(replace(factor, lengthscale=values[start:stop]))
            start = stop
        return Kernel(tuple(factors), self.group, float(values[0]), self.by)

    def shortened(self, ratio: float) -> Kernel:
        """With every length-scale divided by `ratio`."""
        factors = tuple(replace(f, lengthscale=f.lengthscale / ratio) for f in self.factors)
        return replace(self, factors=factors)

    def __call__(self, left: Points, right: Points, paired: bool = False) -> Array:
        """The covariance of every left functional with every right one, (left, right); or, if
        `paired`, of row i with row i, (left,)."""
        jets = [factor.jet(left, right, paired) for factor in self.factors]
        if self.group is not None:
            jets.append(Jet(self._same_group(left.x, right.x, paired)))
        jet = reduce(_product_rule, jets)
        value, slope = left.combine(jet.value, jet.left), left.combine(jet.right, jet.both)
        total = _transpose(right.combine(_transpose(value), _transpose(slope)))
        if total is None:
            return np.zeros_like(jet.value)
        total *= self.sigma**2 * self._multipliers(left.x, right.x, paired)
        return total

    @cached_property
    def is_squared_exponential(self) -> bool:
        return all(factor.is_squared_exponential for factor in self.factors)

    def slopes(self, left: Points, right: Points, value: Array) -> Array:
        """`self(left, right)` for pure slopes on the left, given the `value` at the same inputs."""
        if not (self.factors and self.is_squared_exponential):
            return self(left, right)
        slopes = reduce(np.add, (factor.log_slope(left, right) for factor in self.factors))
        slopes *= value
        return slopes

    def gradient(
        self, G: Array, x: Array, z: Array, paired: bool = False, value: Array | None = None
    ) -> Array:
        """Σ G ⊙ ∂K/∂θ, (n_parameters,), for θ the logs of the parameters.

        K is the covariance of the inputs x (n, d) with z (m, d), and G is (n, m), or (n,) if
        `paired`. `value` is K, if it is at hand.
        """
        if value is not None and self.is_squared_exponential:
            weight = G * value
            squares = [factor.weighted_squares(weight, x, z, paired) for factor in self.factors]
            return np.concatenate([[2 * weight.sum()], *squares])
        if self.group is not None:
            G = G * self._same_group(x, z, paired)
        if self.by is not None:
            G = G * self._multipliers(x, z, paired)
        total, parts = 0.0 if self.factors else G.sum(), []
        several = len(self.factors) > 1
        values = [f.jet(Points(x), Points(z), paired).value for f in self.factors if several]
        for index, factor in enumerate(self.factors):
            weighted = reduce(np.multiply, values[:index] + values[index + 1 :], G)
            total, part = factor.gradient(weighted, x, z, paired)
            parts.append(part)
        return self.sigma**2 * np.concatenate([[2 * total], *parts])

    def _multipliers(self, x: Array, z: Array, paired: bool) -> Array | float:
        if self.by is None:
            return 1.0
        return (np.multiply if paired else np.outer)(x[:, self.by], z[:, self.by])

    def _same_group(self, x: Array, z: Array, paired: bool) -> Array:
        return np.subtract(1.0, differ(x[:, self.group], z[:, self.group], paired))

"""Some products of the ANOVA kernel's functions, as features.

Arrays here have one row for each function, so that forming products copies whole rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Matrix
from polgp.terms.anova import Anova
from polgp.terms.basis import Evaluation, Move, Rows, ScaledBasis, Shift

_FEW_SUMS = 6  # past this, forming a shift's products once beats a grid for each sum
_CACHED_PRODUCTS = 32  # multiplied at a time, so that they stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Products:
    """Each weight's prior variance is `inflation` times the kernel's, plus its `floor`."""

    members: Indices  # (features, 3): functions' numbers, rising along each row; low orders first
    inflation: Array | float = 1.0
    floor: Array | float = 0.0
    omitted: Products | None = None  # what is left out, though it is not negligible
    coarse: bool = False  # see `ScaledBasis`

    def basis(self, kernel: Anova) -> ProductBasis:
        return ProductBasis(kernel, self)

    def describe(self, kernel: Anova) -> str:
        return f"basis ({len(self.members)})"

    def parts(self, kernel: Anova) -> tuple[Indices, Indices]:
        """The distinct sets of axes, padded with −1, and the set that each feature has."""
        owners = kernel.owner[self.members]
        keys = (owners + 1) @ (len(kernel.axes) + 1) ** np.arange(3)
        _, first, part = np.unique(keys, return_index=True, return_inverse=True)
        return owners[first], part


class Use(NamedTuple):
    """The features that have one axis. Each is one of its functions times a partner."""

    features: Indices
    function: Indices  # (features,): its number within the axis
    partner: Indices  # (features,): a row of `partners`
    partners: Indices  # (partners, 2): the rows of the table whose product each one is


class ProductBasis(ScaledBasis):
    """The chosen products as features, at one θ. θ changes only their `scale`."""

    def __init__(self, kernel: Anova, products: Products) -> None:
        self.kernel, self.members, self.size = kernel, products.members, len(products.members)
        learned = products.inflation * np.exp(np.maximum(kernel.log_variances(self.members), -200))
        variances = learned + products.floor
        self.scale, self._learned_share = np.sqrt(variances), learned / variances
        self.coarse, self.by = products.coarse, kernel.by
        self.omitted = None if products.omitted is None else products.omitted.basis(kernel)

    @cached_property
    def log_scale_gradient(self) -> Array:  # type: ignore[override]
        return 0.5 * self._learned_share[:, None] * self.kernel.log_variance_gradient(self.members)

    @cached_property
    def counts(self) -> Indices:
        """How many of each axis's functions are needed."""
        used = np.unique(self.members)
        used = used[used < self.kernel.edges[-1]]
        counts, owner = np.zeros(len(self.kernel.axes), np.intp), self.kernel.owner[used]
        np.maximum.at(counts, owner, used - self.kernel.edges[owner] + 1)
        return counts

    @cached_property
    def starts(self) -> Indices:
        """Of each axis in a table of the needed functions, whose last row is the constant."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def slots(self) -> Indices:
        """The members as rows of that table."""
        owner = self.kernel.owner[self.members]
        return self.members - self.kernel.edges[owner] + self.starts[owner]

    @cached_property
    def uses(self) -> list[Use]:
        owner, found = self.kernel.owner[self.members], []
        for axis in range(len(self.counts)):
            features, place = np.nonzero(owner == axis)
            others = self.slots[features][owner[features] != axis].reshape(-1, 2)
            keys = others @ [1, self.starts[-1] + 1]
            _, first, partner = np.unique(keys, return_index=True, return_inverse=True)
            function = self.slots[features, place] - self.starts[axis]
            found.append(Use(features, function, partner, others[first]))
        return found

    def at(self, rows: Rows) -> ProductsAt:
        return ProductsAt(self, rows)

    def raw(self, rows: Rows) -> Array:
        return self.at(rows).raw

    def fill(self, rows: Rows, out: Array) -> None:
        self.at(rows).values(out)


class ProductsAt(Evaluation):
    """Moving one input changes only the few features that have it."""

    basis: ProductBasis

    def __init__(self, basis: ProductBasis, rows: Rows) -> None:
        super().__init__(basis, rows)
        self._partners: tuple[int, Array] = -1, np.empty(0)

    @cached_property
    def table(self) -> Array:
        basis, x = self.basis, self.rows.points.x
        table = np.empty((basis.starts[-1] + 1, len(x)))
        for axis, start, count in zip(basis.kernel.axes, basis.starts, basis.counts, strict=False):
            if count:
                table[start : start + count] = axis(x[:, axis.column], count)
        table[-1] = 1.0
        return table

    @cached_property
    def _multiplier(self) -> Array | None:
        by = self.basis.by
        return None if by is None else self.rows.points.x[:, by].copy()

    def values(self, out: Array | None = None) -> Array:
        """(features, rows)."""
        if self._multiplier is None:
            return _multiply(self.table, self.basis.slots, out)
        out = np.empty((self.basis.size, len(self.rows))) if out is None else out
        if not self._multiplier.any():
            out[:] = 0.0
            return out
        return np.multiply(_multiply(self.table, self.basis.slots, out), self._multiplier, out=out)

    @cached_property
    def raw(self) -> Array:
        values, points = self.values().T, self.rows.points
        if points.direction is None:
            return values
        slopes = np.zeros_like(values)
        for index, axis in enumerate(self.basis.kernel.axes):
            if points.direction[:, axis.column].any():
                shift = self._along(index, points.direction[:, axis.column])
                slopes[:, shift.columns] += shift.values
        return np.asarray(points.combine(values, slopes))

    def shifts(self, move: Move) -> list[Shift]:
        basis, inputs = self.basis, dict(zip(move.inputs, move.x.T, strict=True))
        moved = [
            (index, inputs[column])
            for index, column in enumerate(basis.kernel.columns)
            if column in inputs and basis.counts[index]
        ]
        if move.is_slope:
            return [self._along(*change) for change in moved]
        if len({basis.kernel.columns[index] for index, _ in moved}) < 2:
            return [self._to(*change) for change in moved]
        # As in x + I(x * z), a feature may have both inputs. So they are moved one after another.
        shifts, rest = list[Shift](), ProductsAt(basis, self.rows)
        rest.table = self.table.copy()
        for index, x in moved:
            shifts.append(shift := rest._to(index, x))
            rest.table[basis.starts[index] :][: basis.counts[index]] += shift.change
        return shifts

    def _along(self, index: int, direction: Array) -> Shift:
        axis = self.basis.kernel.axes[index]
        slopes = axis.slopes(self.rows.points.x[:, axis.column], self.basis.counts[index])
        return self._times_partners(index, slopes * direction)

    def _to(self, index: int, x: Array) -> _FactoredShift:
        start, count = self.basis.starts[index], self.basis.counts[index]
        change = self.basis.kernel.axes[index](x, count) - self.table[start : start + count]
        return self._times_partners(index, change)

    def _times_partners(self, index: int, change: Array) -> _FactoredShift:
        use = self.basis.uses[index]
        if self._partners[0] != index:  # a factor's levels come one after another
            self._partners = index, _multiply(self.table, use.partners)
        partners = self._partners[1]
        return _FactoredShift(
            use, change, partners if self._multiplier is None else partners * self._multiplier
        )


class _FactoredShift(Shift):
    """Kept as the change in one axis's functions, and their partners, which are far fewer than
    the products."""

    def __init__(self, use: Use, change: Array, partners: Array) -> None:
        self.columns, self._use, self.change, self._partners = use.features, use, change, partners

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return (self.change[self._use.function] * self._partners[self._use.partner]).T

    def times(self, weights: Array) -> Array:
        grid = np.zeros((len(self.change), len(self._partners)))
        grid[self._use.function, self._use.partner] = weights
        return np.einsum("ki,ki->i", grid @ self._partners, self.change)

    def summed(self, weights: Matrix) -> Array:
        if not isinstance(weights, np.ndarray) or len(weights) > _FEW_SUMS:
            return super().summed(weights)
        grids = (weights[:, None] * self.change) @ self._partners.T
        return grids[:, self._use.function, self._use.partner]


def _multiply(table: Array, slots: Indices, out: Array | None = None) -> Array:
    """For each row of `slots`, the product of those rows of the table."""
    out = np.empty((len(slots), table.shape[1])) if out is None else out
    for start in range(0, len(slots), _CACHED_PRODUCTS):
        block = out[start : start + _CACHED_PRODUCTS]
        first, *others = slots[start : start + _CACHED_PRODUCTS].T
        table.take(first, axis=0, out=block, mode="clip")
        for other in others:
            if other.min() < len(table) - 1:
                block *= table.take(other, axis=0, mode="clip")
    return out

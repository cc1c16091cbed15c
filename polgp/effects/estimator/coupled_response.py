"""A quantity of several latent functions, or its slope, as a linear functional of them all.

It is taken at the functions' posterior mean, as a generalised linear model's is.
"""

from __future__ import annotations

import numpy as np

from polgp.arrays import Array
from polgp.effects.estimator.response import Change, Functional, Linearised
from polgp.errors import DataError
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.projection import Moved, Projection
from polgp.inference.latent.stacked import parts_of
from polgp.inference.posterior.arguments import source_of
from polgp.wording import count_rows


class SeveralAt:
    """As `ResponseAt`. Its projections have a row for each function at each of the rows."""

    def __init__(self, conditional: Conditional, scale: str, value: Functional) -> None:
        self._family, self._stacking = parts_of(source_of(conditional.model), conditional.theta)
        self._conditional, self._scale, self._value = conditional, scale, value
        self.base = Projection(conditional, self._stacking.apart(value.rows))
        self._at_base = self._arguments(self.base, value.rows.points.x, value.offset)

    def _arguments(self, projection: Projection, x: Array, offset: Array) -> Array:
        return self._stacking.arguments(projection.mean.reshape(len(x), -1), x, offset)

    def _of_functions(self, slopes: Array) -> Array:
        return slopes[..., : self._stacking.size].reshape(len(slopes), -1)

    def __call__(self, change: Change | None) -> Linearised:
        projection, arguments = self.base, self._at_base
        if change is not None:
            projection, move = Moved(self.base, self._stacking.move(change.move)), change.move
            x = (np.zeros_like if move.is_slope else np.array)(self._value.rows.points.x)
            x[:, move.inputs] = move.x
            arguments = self._arguments(projection, x, change.offset)
        if change is None or not change.move.is_slope:
            value, slopes = self._family.quantity(self._scale, arguments)
            return _finite(Linearised(value, [(projection, self._of_functions(slopes))]))
        slopes = self._family.quantity(self._scale, self._at_base).slopes
        bends = self._family.bend(self._scale, self._at_base, arguments)
        parts = [(projection, self._of_functions(slopes)), (self.base, self._of_functions(bends))]
        return _finite(Linearised(np.where(arguments == 0, 0, slopes * arguments).sum(-1), parts))

    def variance(self, parts: list[tuple[Projection, Array]]) -> Array:
        """Of each response and row, for a sum of `Linearised.parts`."""
        stacking, found = self._stacking, []
        plain = [stacking.together(projection.rows) for projection, _ in parts]
        for mixes in zip(*(values for _, values in parts), strict=True):
            each = [
                Projection(self._conditional, stacking.mixed(rows, mix.reshape(len(rows), 1, -1)))
                for rows, mix in zip(plain, mixes, strict=True)
            ]
            found.append(sum(one.covariance(other) for one in each for other in each))
        return np.array(found)


def _finite(found: Linearised) -> Linearised:
    bad = ~np.isfinite(found.mean).all(axis=0)
    for _, values in found.parts:
        bad |= ~np.isfinite(values).reshape(len(values), bad.size, -1).all(axis=(0, 2))
    if bad.any():
        raise DataError(
            f"The curve or its slope is not finite in {count_rows(int(bad.sum()))}. Keep to values "
            "at which it can be computed, or ask for a difference with values=."
        )
    return found

"""Whether a column equals an expression in others, up to its scale, its origin and rounding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.data.rounding import FLOAT32
from polgp.design.ties.columns import LOG_CHANCE, Column
from polgp.design.ties.following import Tie

_PRECISION = 1e-3  # of the distance from the middle: a column printed to four digits passes
_FINE = 0.01  # of the spread: a smaller unit is taken for rounding without proof
_LEEWAY = 0.75  # rounding moves a value by half a unit, and the fitted line is a little off too
MOST_ERROR = 0.1  # of the spread, whatever rounding could explain
_EXACT = 1e-12  # of the spread: an error that double precision explains
_MOST_DIGITS = 9  # tried for a constant; past these it keeps all that it has

Form = Callable[..., Array]  # of some columns' values, and then of any constants


class _Line(NamedTuple):
    origin: float
    scale: float
    error: float  # typical, as a share of the target's spread


def _count_distinct(columns: Sequence[Column]) -> int:
    key = sum(np.sqrt(2 + j) / own.spread * own.values for j, own in enumerate(columns))
    return len(np.unique(key))


class Matcher:
    """Tries forms on the same columns."""

    def __init__(self, target: Column, sources: Sequence[Column]) -> None:
        self.target, self.sources = target, sources
        self.points, kinds = _count_distinct(sources), _count_distinct([*sources, target])
        # Coarse rounding must show, as unlike rows that share a value. Else any steady trend
        # would pass for a curve in years that had been rounded.
        rounding, *self.roundings = (
            own.rounding * (own.rounding < _FINE * own.spread or len(own.distinct) < kinds)
            for own in (target, *sources)
        )
        z = target.values
        self.tolerance = (
            _LEEWAY * rounding
            + _PRECISION * (target.spread + np.abs(z - np.median(z)))
            + FLOAT32 * np.abs(z)
        )

    def tie(
        self, form: Form, constants: Sequence[float] = (), units: Sequence[float] = ()
    ) -> Tie | None:
        """Each constant keeps as few digits as fit, counted from the size of its unit, so that a
        hinge at 40 bends at 40 exactly."""
        line = self._line(form, constants)
        spare = self.points - 2 - len(constants)
        if line is None or spare * np.log(line.error + FLOAT32) > LOG_CHANCE:
            return None
        for digits in range(-1, _MOST_DIGITS) if constants else ():
            places = [digits - int(np.floor(np.log10(unit))) for unit in units]
            short = [round(float(c), p) for c, p in zip(constants, places, strict=True)]
            other = self._line(form, short)
            if other and other.error < 1.5 * line.error + _EXACT:
                line, constants = other, short
                break
        sources, origin, scale = self.sources, line.origin, line.scale

        def function(*stored: Array) -> Array:
            values = (source.read(own) for source, own in zip(sources, stored, strict=True))
            return origin + scale * form(*values, *constants)

        return Tie(self.target.name, tuple(source.name for source in sources), function)

    def _line(self, form: Form, constants: Sequence[float]) -> _Line | None:
        z, inputs = self.target.values, [source.values for source in self.sources]
        with np.errstate(all="ignore"):
            shape = form(*inputs, *constants)
            if not np.isfinite(shape).all() or shape.min() == shape.max():
                return None
            blur = np.zeros(len(z))
            for j, unit in enumerate(self.roundings):
                moved = [*inputs[:j], inputs[j] + unit + FLOAT32 * np.abs(inputs[j])]
                blur += np.abs(form(*moved, *inputs[j + 1 :], *constants) - shape)
            tolerance = self.tolerance + _LEEWAY * blur * z.std() / shape.std()
            weights = (self.target.spread / tolerance) ** 2
            weights /= weights.sum()
            deviation = shape - weights @ shape
            scale = weights @ (deviation * (z - weights @ z)) / (weights @ deviation**2)
            residual = z - weights @ z - scale * deviation
            error = np.sqrt(weights @ residual**2) / self.target.spread
        if not ((np.abs(residual) <= tolerance).all() and error < MOST_ERROR):
            return None
        return _Line(weights @ z - scale * (weights @ shape), scale, error)

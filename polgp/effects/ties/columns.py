"""A sample of each predictor, and the record of a tie between predictors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.design import Variable
from polgp.design.wording import quoted

# Chance must explain a pattern less often than this. There can be thousands of pairs to try.
LOG_CHANCE = np.log(1e-6)
FLOAT32 = 2.5e-7  # two units in its last place
_ROUNDING = 0.3  # standard deviations. Values further apart are a scale's points, not rounded ones
_SPARSEST_SCALE = 3  # points for each one in use, as with 8, 12 and 16 years of school


@dataclass(frozen=True)
class Tie:
    """A column that other columns decide, and what a formula should say in its place."""

    name: str
    sources: tuple[str, ...]
    term: str  # where it is a term of its own, so that its scale is free; empty to drop it
    exact: str  # anywhere else
    cutoffs: tuple[tuple[float, float], ...] = ()  # the source's values on each side of a jump
    preparation: str = ""  # Python that makes a column which `term` needs
    advice: str = ""


@dataclass(frozen=True, eq=False)
class Column:
    variable: Variable
    values: Array  # numbers, or the codes of levels
    level: int | None = None  # if given, the values indicate this level

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def text(self) -> str:
        """The values, as an expression inside a formula."""
        text, levels = quoted(self.name), self.variable.levels
        if not all(isinstance(level, str | int | float) for level in levels):
            text += ".astype('str')"  # as for the intervals of pd.cut
        if self.level is None or (self.level == 1 and levels == (0, 1)):
            return text
        return f"({text} == {literal(levels[self.level])})"

    @cached_property
    def distinct(self) -> Array:
        if self.variable.levels:
            return np.flatnonzero(np.bincount(self.values.astype(np.intp))).astype(float)
        return np.unique(self.values)

    @cached_property
    def spread(self) -> float:
        """A standard deviation that ignores outliers and heaps."""
        tail = len(self.distinct) // 6
        return float(self.distinct[-1 - tail] - self.distinct[tail]) / 2 or 1.0

    @cached_property
    def gap(self) -> float:
        return float(np.diff(self.distinct).min()) if len(self.distinct) > 1 else 0.0

    @cached_property
    def rounding(self) -> float:
        """The coarsest unit to which the values can have been rounded."""
        if self.variable.levels:
            return 0.0
        # Gaps are multiples of it, and so are the differences between gaps.
        steps = np.diff(np.sort(np.diff(self.distinct)))
        noise = 2 * FLOAT32 * np.abs(self.distinct).max()
        unit = float(steps[steps > noise].min(initial=self.gap))
        return unit if unit < _ROUNDING * self.spread else 0.0

    @cached_property
    def is_scale(self) -> bool:
        """Whether the values are evenly spaced points, such as years, and not measurements."""
        steps = np.diff(self.distinct) / self.gap
        whole = (np.abs(steps - np.round(steps)) < 1e-3).all()  # allows for float32
        return bool(whole and steps.sum() <= _SPARSEST_SCALE * len(steps))


def literal(level: Any) -> str:
    """A level as Python source."""
    return repr(level if isinstance(level, int | float) else str(level))


def numeral(value: float, digits: int = 15) -> str:
    return f"{value + 0.0:.{digits}g}"

"""What ties are judged on: a sample of each predictor, and all rows with their groupings.

What is constant in a group, such as a state, is evidence only once.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.bounded_sample import MOST_LEVELS
from polgp.data.columns import as_levels
from polgp.data.rounding import FLOAT32
from polgp.data.variables import Variable

# Chance must explain a pattern less often than this. There can be thousands of pairs to try.
LOG_CHANCE = np.log(1e-6)
_ROUNDING = 0.3  # standard deviations. Values further apart are a scale's points, not rounded ones
_SPARSEST_SCALE = 3  # points for each one in use, as with 8, 12 and 16 years of school
_SOUNDS_MADE = re.compile(r"(?i)sq|^log|^ln|root|ratio$|share|(^|_)(per|inv)(_|$)|pc$|_x_")


@dataclass(frozen=True, eq=False)
class Column:
    variable: Variable
    values: Array  # numbers, or the codes of levels
    level: int | None = None  # if given, the values indicate this level

    @property
    def name(self) -> str:
        return self.variable.name

    def read(self, stored: Array) -> Array:
        """From any rows' numbers or codes to values such as these."""
        return stored if self.level is None else 1.0 * (stored == self.level)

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


def derived_rank(column: Column, names: list[str]) -> tuple[int, bool, bool, bool]:
    """A sort key: of columns that decide each other, the highest is taken for the derived one. It
    is named after the others or after a transform, or else it is the less round.
    """
    name = column.name
    named_after = sum(
        other in name if len(other) > 1 else other in (name[0], name.split("_")[-1])
        for other in names
    )
    has_fractions = bool((column.distinct % 1).any())
    return named_after, bool(_SOUNDS_MADE.search(name)), not column.is_scale, has_fractions


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every row of the data."""

    frame: pd.DataFrame
    variables: Mapping[str, Variable]
    clusters: Sequence[pd.Series]

    @cached_property
    def groupings(self) -> list[Indices]:
        large = [
            self.frame[v.name].array.codes.astype(np.intp)
            for v in (self.variables[name] for name in sorted(self.frame))
            if len(v.levels) > MOST_LEVELS or (v.levels and v.role == "group")
        ]
        return large + [as_levels(series)[0] for series in self.clusters]

    def once_a_unit(self, source: Array, target: Array) -> Array:
        """The target, once for each group of the coarsest grouping with a constant source."""
        evidence = target
        for unit in self.groupings:
            _, first, place = np.unique(unit, return_index=True, return_inverse=True)
            if len(first) < len(evidence) and (source[first][place] == source).all():
                evidence = target[first]
        return evidence

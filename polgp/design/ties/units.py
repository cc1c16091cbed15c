"""Groupings of the rows, such as states. What is constant in a group is evidence only once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.bounded_sample import MOST_LEVELS
from polgp.data.columns import as_levels
from polgp.data.variables import Variable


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

"""Groupings of the rows, such as states. What is constant in a group is evidence only once."""

import numpy as np

from polgp.arrays import Array, Indices
from polgp.effects.samples import MOST_LEVELS
from polgp.fitting import Fitted
from polgp.fitting.fitted import cluster_codes


def groupings(fitted: Fitted) -> list[Indices]:
    design = fitted.design
    large = [
        design.frame[v.name].array.codes.astype(np.intp)
        for v in design.variables.values()
        if len(v.levels) > MOST_LEVELS or (v.levels and v.role == "group")
    ]
    return large + cluster_codes(design.data, fitted.options)


def once_a_unit(fitted: Fitted, source: Array, target: Array) -> Array:
    """The target, once for each group of the coarsest grouping in which the source is constant."""
    evidence = target
    for unit in groupings(fitted):
        _, first, place = np.unique(unit, return_index=True, return_inverse=True)
        if len(first) < len(evidence) and (source[first][place] == source).all():
            evidence = target[first]
    return evidence

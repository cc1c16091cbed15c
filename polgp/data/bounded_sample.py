"""A bounded sample of a design's rows. The order of rows and columns does not move it, nor do
their units."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.variables import Variable
from polgp.linalg import column_order

MOST_LEVELS = 12  # a larger factor names units, such as states, and is not checked
_ROWS = 1_000  # enough to place a share within a few points
_LEVEL_ROWS = 200  # of a rare level; with half as many, shares moved by five points
_GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples fill the unit interval most evenly


class Sample(NamedTuple):
    rows: Indices  # shuffled, so that the first few are a sample too
    weights: Array  # how many rows of the data each stands for
    values: dict[str, Array]  # each predictor's numbers, or its levels' codes


def numbers(column: pd.Series) -> Array:
    """A column of a design's frame: its values, or its levels' codes."""
    return np.asarray(getattr(column.array, "codes", column), dtype=float)


def _predictors(frame: pd.DataFrame, variables: Mapping[str, Variable]) -> list[Variable]:
    return [v for name, v in sorted(variables.items()) if v.role == "predictor" and name in frame]


def sample_rows(
    frame: pd.DataFrame, variables: Mapping[str, Variable], weights: Array | float = 0.0
) -> Sample:
    """With more from the rare levels of small factors. `weights` tell like rows apart."""
    order, predictors = by_value(frame, variables, weights), _predictors(frame, variables)
    chance = np.full(len(order), min(_ROWS / len(order), 1.0))
    small = [v.name for v in predictors if 0 < len(v.levels) <= MOST_LEVELS]
    for name in small if len(order) > _ROWS else ():
        codes = frame[name].array.codes
        needed = np.minimum(_LEVEL_ROWS / np.maximum(np.bincount(codes), 1), 1)
        if needed.max() > _ROWS / len(order):
            np.maximum(chance, needed[codes], out=chance)
    draws = np.arange(len(order)) * _GOLDEN
    draws -= np.floor(draws)
    taken = np.flatnonzero(draws < chance[order])
    rows = order[taken[np.argsort(draws[taken])]]
    some = frame.iloc[rows]
    return Sample(rows, 1 / chance[rows], {v.name: numbers(some[v.name]) for v in predictors})


def by_value(
    frame: pd.DataFrame, variables: Mapping[str, Variable], weights: Array | float
) -> Indices:
    """Sorts rows by a sum of their standardised values, in which unlike rows do not tie."""
    predictors = _predictors(frame, variables)
    columns = np.empty((len(predictors), len(frame)))
    for column, variable in zip(columns, predictors, strict=True):
        np.divide(numbers(frame[variable.name]), variable.spread, out=column)
        column -= column.mean()
    key = np.zeros(len(frame)) + weights / (np.max(weights) or 1)
    multiples = np.random.default_rng(0).uniform(1, 2, len(columns))
    for multiple, j in zip(multiples, column_order(columns.T), strict=True):
        key += multiple * columns[j]
    return np.argsort(key)

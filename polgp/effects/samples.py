"""Bounded samples for the checks on effects. Neither the rows' order nor their units move them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.design import Design
from polgp.effects.contrasts import predictors
from polgp.effects.population import Population
from polgp.fitting import Fitted

MOST_LEVELS = 12  # a larger factor names units, such as states, and is not checked
_ROWS = 1_000  # enough to place a share within a few points
_LEVEL_ROWS = 200  # of a rare level; with half as many, shares moved by five points
_GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples fill the unit interval most evenly

Result = TypeVar("Result")


class Sample(NamedTuple):
    rows: Indices  # shuffled, so that the first few are a sample too
    weights: Array  # how many rows of the data each stands for
    values: dict[str, Array]  # each predictor's numbers, or its levels' codes


def small_factors(fitted: Fitted) -> list[str]:
    variables = fitted.design.variables.values()
    return [v.name for v in variables if v.role == "predictor" and 0 < len(v.levels) <= MOST_LEVELS]


def once_a_design(function: Callable[[Fitted], Result]) -> Callable[[Fitted], Result]:
    """Keeps the result while the design lives, and out of pickles."""
    results: WeakKeyDictionary[Design, Result] = WeakKeyDictionary()

    @wraps(function)
    def cached(fitted: Fitted) -> Result:
        if fitted.design not in results:
            results[fitted.design] = function(fitted)
        return results[fitted.design]

    return cached


@once_a_design
def data_sample(fitted: Fitted) -> Sample:
    """Rows of the fitted data, with more from the rare levels of small factors."""
    stored = {name: _stored(fitted.design.frame[name]) for name in predictors(fitted)}
    order = _by_value(fitted, stored, fitted.by_row(fitted.model.weights))
    chance = np.full(len(order), min(_ROWS / len(order), 1.0))
    for name in small_factors(fitted) if len(order) > _ROWS else ():
        codes = stored[name]
        needed = np.minimum(_LEVEL_ROWS / np.maximum(np.bincount(codes), 1), 1)
        if needed.max() > _ROWS / len(order):
            np.maximum(chance, needed[codes], out=chance)
    draws = np.arange(len(order)) * _GOLDEN
    draws -= np.floor(draws)
    taken = np.flatnonzero(draws < chance[order])
    rows = order[taken[np.argsort(draws[taken])]]
    values = {name: own[rows].astype(float) for name, own in stored.items()}
    return Sample(rows, 1 / chance[rows], values)


def population_sample(
    fitted: Fitted, population: Population, size: int
) -> tuple[pd.DataFrame, Array]:
    """At most `size` of the rows that are averaged over, and their weights."""
    frame, weights = population.frame, population.overall
    if len(frame) <= size:
        return frame, weights
    order = _by_value(fitted, {name: _stored(frame[name]) for name in predictors(fitted)}, weights)
    totals = weights[order].cumsum()
    picks = np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])
    return frame.iloc[order[picks]].reset_index(drop=True), np.ones(size)


def _by_value(fitted: Fitted, stored: dict[str, Any], weights: Array) -> Indices:
    """Sorts rows by a sum of their standardised values, in which unlike rows do not tie."""
    key, multiples = weights / weights.max(), np.random.default_rng(0).uniform(1, 2, len(stored))
    for multiple, (name, values) in zip(multiples, stored.items(), strict=True):
        key += multiple / fitted.design.variables[name].spread * values
    return np.argsort(key)


def _stored(column: pd.Series) -> Any:
    """Its numbers or its levels' codes, not copied."""
    values = column.values
    return getattr(values, "codes", values)

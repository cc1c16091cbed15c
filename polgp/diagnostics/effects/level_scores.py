"""Which rows could have had another level of a factor, judged on all the other predictors.

Each level's indicator is regressed on the other variables and their squares. One inverse serves
every level. Only the order of the fitted scores is used, so they need not be probabilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.bounded_sample import MOST_LEVELS, Sample, numbers, sample_rows
from polgp.effects.question.contrasts import predictors
from polgp.fitting import Fitted

FEWEST_ROWS = 8  # fewer lie to one side by chance
_CLIP = 3.0  # standard deviations, so that outliers do not steer the scores
_RIDGE = 1.0  # rows' worth, so that the inverse exists
_MOST_LEVERAGE = 0.99  # a new row's can pass 1
_LEAST_DISTANCE = 1.0  # standard deviations from the rest: nearer levels overlap with them
# A level is absent from the lowest scores while they hold no more than these shares...
_OF_ITS_ROWS = 0.1  # ...of its own rows, which a rare but random level soon exceeds,
_OF_ALL_ROWS = 0.003  # ...and of the rows there, which a large pool of controls soon does
_MOST_NAMED, _WORTH_NAMING = 3, 0.1  # variables, and their part beside the greatest one's


@dataclass(frozen=True, eq=False)
class Points:
    values: Mapping[str, Array]
    x: Array  # (continuous variables, rows), standardised
    features: Array  # (features, rows)
    inverse: Array
    weights: Array | float = 1.0  # in the regression

    @cached_property
    def leverage(self) -> Array:
        """On all the features."""
        return self.weights * np.einsum("ij,ij->j", self.inverse @ self.features, self.features)


class _Regression(NamedTuple):
    coefficients: Array
    columns: Indices  # the factor's features, which are left out
    block: Array  # the inverse of their part of the inverse
    mix: Array  # turns them into the level's indicator

    def scores(self, points: Points) -> Array:
        """Each as if its row had been left out, since many predictors can separate any few rows."""
        solved = points.inverse[self.columns] @ points.features
        leverage = points.leverage - points.weights * (solved * (self.block @ solved)).sum(axis=0)
        leverage = np.minimum(leverage, _MOST_LEVERAGE)
        indicator = self.mix @ points.features[self.columns]
        return (self.coefficients @ points.features - leverage * indicator) / (1 - leverage)


class Propensity:
    """Linear scores of each small factor's levels, fitted to a sample of the data."""

    def __init__(self, fitted: Fitted) -> None:
        variables = fitted.design.variables
        self.rows, self.weights, values = data_sample(fitted)
        self.continuous = [name for name in predictors(fitted) if not variables[name].levels]
        self.factors = {name: len(variables[name].levels) for name in small_factors(fitted)}
        self.centre = np.array([values[name].mean() for name in self.continuous])[:, None]
        self.spread = np.array([values[name].std() or 1 for name in self.continuous])[:, None]
        levels = [name for name, count in self.factors.items() for _ in range(1, count)]
        self.owners = np.array(["", *self.continuous, *self.continuous, *levels])
        x, features = self._features(values)
        weighted = features * np.sqrt(self.weights)
        gram = weighted @ weighted.T + _RIDGE * np.eye(len(weighted))
        self.inverse = np.asarray(np.linalg.inv(gram), dtype=float)
        self.data = Points(values, x, features, self.inverse, self.weights)
        self._blocks: dict[str, tuple[Indices, Array]] = {}

    def _features(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        n = len(next(iter(values.values())))
        x = np.array([values[name] for name in self.continuous]).reshape(-1, n)
        x = (x - self.centre) / self.spread
        clipped = np.clip(x, -_CLIP, _CLIP)
        levels = [values[name] == np.arange(1, k)[:, None] for name, k in self.factors.items()]
        return x, np.vstack([np.ones(n), clipped, clipped**2 - 1, *levels])

    def points(self, frame: pd.DataFrame) -> Points:
        values = {name: numbers(frame[name]) for name in (*self.continuous, *self.factors)}
        return Points(values, *self._features(values), self.inverse)

    def _regression(self, name: str, code: int) -> _Regression:
        if name not in self._blocks:
            columns = np.flatnonzero(self.owners == name)
            self._blocks[name] = columns, np.linalg.inv(self.inverse[columns[:, None], columns])
        columns, block = self._blocks[name]
        # The first level has no column: its score is minus the sum of the others'.
        mix = np.eye(len(columns))[code - 1] if code else -np.ones(len(columns))
        coefficients = -self.inverse[:, columns] @ (block @ mix)
        coefficients[columns] = 0
        return _Regression(coefficients, columns, block, mix)

    def shortfall(self, name: str, code: int, points: Points) -> Array:
        """How far each row's score is below the level's own, in standard deviations."""
        members, regression = self.data.values[name] == code, self._regression(name, code)
        total, left = self.weights.sum(), regression.mix @ regression.block @ regression.mix
        variance = (share := self.weights @ members / total) * (1 - share)
        is_near = variance * total - left < _LEAST_DISTANCE**2 * variance * left
        if is_near or np.count_nonzero(members) < FEWEST_ROWS:
            return np.zeros(points.features.shape[1])
        scores = regression.scores(self.data)
        order = np.argsort(scores)
        weights, members = self.weights[order], members[order]
        at_level, everyone = (weights * members).cumsum(), weights.cumsum()
        # Each member in turn is the edge, and the rows before it are those below.
        allowed = np.minimum(_OF_ITS_ROWS * at_level[-1], _OF_ALL_ROWS * (everyone - weights))
        edge = scores[order[np.flatnonzero(members & (at_level - weights <= allowed + 1e-9))[-1]]]
        return (
            edge - (scores if points is self.data else regression.scores(points))
        ) / scores.std()

    def excess(self, name: str, code: int, points: Points) -> Array:
        """Likewise beyond its range of each continuous variable: scores miss a thin band."""
        at_level = self.data.x.compress(self.data.values[name] == code, axis=1)
        if at_level.shape[1] < FEWEST_ROWS:
            return np.zeros(points.x.shape)
        return np.maximum(
            at_level.min(axis=1)[:, None] - points.x, points.x - at_level.max(axis=1)[:, None]
        )

    def differences(self, name: str, code: int) -> list[str]:
        """The variables that do most to set a level's rows apart."""
        members = self.weights * (self.data.values[name] == code)
        gaps = self.data.features @ (members / members.sum() - self.weights / self.weights.sum())
        parts = gaps * self._regression(name, code).coefficients
        totals = pd.Series(parts).groupby(self.owners).sum()
        return list(totals[totals >= _WORTH_NAMING * totals.max()].nlargest(_MOST_NAMED).index)


def small_factors(fitted: Fitted) -> list[str]:
    variables = fitted.design.variables.values()
    return [v.name for v in variables if v.role == "predictor" and 0 < len(v.levels) <= MOST_LEVELS]


def data_sample(fitted: Fitted) -> Sample:
    """Rows of the fitted data, with more from the rare levels of small factors."""
    design, weights = fitted.design, fitted.design.by_row(fitted.model.weights)
    return (
        sample_rows(design.frame, design.variables, weights) if np.ptp(weights) else design.sample
    )

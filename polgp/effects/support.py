"""Whether counterfactual rows still have data near them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from polgp.arrays import Array
from polgp.effects.contrasts import Settings, predictors
from polgp.effects.population import Population, numbers
from polgp.effects.response import set_values
from polgp.fitting import Fitted
from polgp.fitting.probes import sample_frame
from polgp.report.cells import label

_DATA_ROWS, _TRIED_ROWS, _TRIED_SETTINGS = 1_500, 100, 40
_MOST_LEVELS = 12  # a sample would miss the rarer levels of a larger factor
_BEYOND_RANGE = 0.5  # standard deviations
_FAR = 1.25  # standard deviations from the nearest row; another level counts as 2
_MANY_FAR = 0.3
_MANY_OUTSIDE = 0.9  # partial overlap is the rule in observational data
_FEWEST_MEMBERS = 5  # fewer rows span a narrow range by chance


def extrapolations(fitted: Fitted, population: Population, tried: Sequence[Settings]) -> list[str]:
    """A warning if some setting takes many rows away from the data."""
    support, shares = _Support(fitted, population), {}
    moves = [tuple(s for s in settings if s[0] in support.continuous) for settings in tried]
    for settings in _some(list(dict.fromkeys(filter(None, moves)))):
        if (share := support.share_far(settings)) > _MANY_FAR:
            shares[" and ".join(f"{n} = {label(value)}" for n, value in settings)] = share
    for name, level in dict.fromkeys(s for own in tried for s in own if s[0] in support.factors):
        for other, share in support.shares_outside(name, level).items():
            if share > _MANY_OUTSIDE:
                shares[f"{name} = {label(level)}, whose rows differ in {other}"] = share
    if not shares:
        return []
    worst = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
    return [
        "Extrapolation: many rows are unlike any in the data once set to "
        + "; ".join(f"{setting} ({shares[setting]:.0%})" for setting in worst)
        + ". Those results lean on the trend and the prior. Choose values nearer the data, or "
        "average over comparable rows with newdata= or by=."
    ]


def _some(settings: list[Settings]) -> list[Settings]:
    """Evenly spaced, with the first and the last."""
    picks = np.linspace(0, len(settings) - 1, min(len(settings), _TRIED_SETTINGS))
    return [settings[round(pick)] for pick in picks]


class _Support:
    def __init__(self, fitted: Fitted, population: Population) -> None:
        self.fitted, self.design, self.population = fitted, fitted.design, population
        variables = [self.design.variables[name] for name in predictors(fitted)]
        self.continuous = {v.name: v.spread for v in variables if not v.levels}
        self.factors = {
            v.name: len(v.levels) for v in variables if 0 < len(v.levels) <= _MOST_LEVELS
        }

    def _standardised(self, frame: pd.DataFrame) -> Array:
        return frame[list(self.continuous)].to_numpy() / list(self.continuous.values())

    def _coordinates(self, frame: pd.DataFrame) -> Array:
        indicators = [numbers(frame[n])[:, None] == range(k) for n, k in self.factors.items()]
        return np.hstack([self._standardised(frame), *(np.sqrt(2) * own for own in indicators)])

    @cached_property
    def _data(self) -> Array:
        return self._coordinates(sample_frame(self.design, self.fitted.model, _DATA_ROWS))

    @cached_property
    def _far(self) -> float:
        """Further than the data's own rows are from their neighbours."""
        some = self._data[:: max(len(self._data) // _TRIED_ROWS, 1)]
        gaps = np.partition(cdist(some, self._data), 1)[:, 1]
        return max(_FAR, 1.25 * np.quantile(gaps, 0.95))

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        own = self._standardised(self.design.frame)
        return own.min(axis=0) - _BEYOND_RANGE, own.max(axis=0) + _BEYOND_RANGE

    @cached_property
    def _sample(self) -> Population:
        return self.population.systematic(max(_TRIED_ROWS // self.population.n_groups, 2))

    def share_far(self, settings: Settings) -> float:
        """Of rows that end up beyond a variable's range, or far from every row of the data."""
        frame = set_values(self.design, self._sample.frame, settings)
        here, (low, high) = self._standardised(frame), self._range
        beyond = ((here < low) | (here > high)).any(axis=1)
        lonely = cdist(self._coordinates(frame), self._data).min(axis=1) > self._far
        return float(np.average(beyond | lonely, weights=self._sample.overall))

    def shares_outside(self, name: str, level: Any) -> dict[str, float]:
        """Of the rows moved to a level, the share outside its own rows' range of each variable."""
        code = self.design.variables[name].find(level)
        members = numbers(self.design.frame[name]) == code
        moved = numbers(self.population.frame[name]) != code
        if members.sum() < _FEWEST_MEMBERS or moved.sum() < _FEWEST_MEMBERS:
            return {}
        shares = {}
        for other in self.continuous:
            own = numbers(self.design.frame[other])[members]
            theirs = numbers(self.population.frame[other])[moved]
            outside = (theirs < own.min()) | (theirs > own.max())
            shares[other] = float(np.average(outside, weights=self.population.overall[moved]))
        return shares

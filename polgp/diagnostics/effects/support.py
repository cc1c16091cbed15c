"""Whether counterfactual rows still have data near them."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from polgp.arrays import Array, Mask
from polgp.data.bounded_sample import MOST_LEVELS, numbers
from polgp.design import Design
from polgp.design.factors import Cases
from polgp.diagnostics.effects.level_scores import FEWEST_ROWS, Points, Propensity, small_factors
from polgp.effects.estimator.response import set_values
from polgp.effects.question.contrasts import Settings, predictors
from polgp.effects.question.population import Population, population_sample
from polgp.errors import DataError
from polgp.fitting import Fitted
from polgp.linalg import members
from polgp.messages.on_effects import FarSetting

_TRIED_ROWS, _TRIED_SETTINGS = 100, 40  # each row is compared with every sampled row of the data
_SCORED_ROWS, _SCORED_SETTINGS = 1_000, 5  # scores cost far less, but are needed for each level
_BEYOND_RANGE = 0.5  # standard deviations, so that a round value just past the range is no cause
_FAR = 1.25  # standard deviations from the nearest row; another level counts as 2
# Partial overlap is the rule in observational data. These are shares of the rows that are moved to
# a level; the higher is for the worst of several levels or variables, one of which often stands
# apart. Of two levels, one may also not be lacking for most of all the rows.
_MANY_LACKING, _MOST_LACKING = 0.85, 0.9
_ON_EDGE, _CLEAR = 1e-9, 0.25  # standard deviations past a level's last rows
_MOST_SHOWN = 3  # findings in one warning
_NEAR = 0.5  # standard deviations of the running variable: about as wide as bandwidths are chosen
MANY_FAR = 0.3  # of the rows: more would move an average noticeably


def far_settings(
    fitted: Fitted, population: Population, tried: Sequence[Settings]
) -> list[FarSetting]:
    """Those that take many rows away from the data."""
    if not any(tried):
        return []
    return [*_far_values(fitted, population, tried), *_lacking_levels(fitted, population, tried)]


def worst_settings(found: Sequence[FarSetting]) -> list[FarSetting]:
    return sorted(found, key=lambda finding: -finding.share)[:_MOST_SHOWN]


def lacking_subgroups(fitted: Fitted, population: Population, name: str, level: Any) -> Mask:
    """Of a population that lacks counterparts at a level, the subgroups that do so too."""
    if population.n_groups == 1:
        return np.ones(1, bool)
    propensity, found = Propensity(fitted), []
    for rows in members(population.group):
        subgroup = Population(population.frame.iloc[rows], 0 * rows, population.overall[rows], 1)
        found.append(any(_Overlap(fitted, subgroup, propensity).at(name, level, ())))
    return np.array(found)


def _some(settings: list[Settings], most: int) -> list[Settings]:
    """Evenly spaced among the distinct ones, with the first and the last."""
    settings = list(dict.fromkeys(settings))
    picks = np.linspace(0, len(settings) - 1, min(len(settings), most))
    return [settings[round(pick)] for pick in picks]


def _far_values(
    fitted: Fitted, population: Population, tried: Sequence[Settings]
) -> Iterator[FarSetting]:
    distances = _Distances(fitted, population)
    moves = [tuple(s for s in settings if s[0] in distances.continuous) for settings in tried]
    for settings in _some(list(filter(None, moves)), _TRIED_SETTINGS):
        if (share := distances.share_far(settings)) > MANY_FAR:
            yield FarSetting(share, settings)


def _lacking_levels(
    fitted: Fitted, population: Population, tried: Sequence[Settings]
) -> Iterator[FarSetting]:
    factors, overlap = small_factors(fitted), _Overlap(fitted, population)
    contexts: dict[tuple[str, Any], list[Settings]] = {}
    for settings in tried:
        for name, level in (setting for setting in settings if setting[0] in factors):
            rest = tuple(setting for setting in settings if setting[0] != name)
            contexts.setdefault((name, level), []).append(rest)
    ties = fitted.design.ties
    for (name, level), others in contexts.items():
        if name in ties.free:  # the fixed effects that define it would give its level away
            continue
        if ties.cutoffs(name):
            yield from overlap.across_cutoff(name, level, others)
        elif len(ties.moving_with(name)) == 1:  # else its followers would give its level away
            found = (f for s in _some(others, _SCORED_SETTINGS) for f in overlap.at(name, level, s))
            yield from sorted(found, key=lambda finding: finding.share)[-1:]


def _share_beyond(distances: Array, weights: Array) -> Array:
    """Of rows past an edge; but 0 unless most are clear of it, as they are not at a cutoff."""
    return np.asarray(((distances > _ON_EDGE) @ weights) * ((distances > _CLEAR) @ weights > 0.5))


class _Overlap:
    """Whether the rows that are moved to a level have counterparts at that level."""

    def __init__(
        self, fitted: Fitted, population: Population, propensity: Propensity | None = None
    ) -> None:
        self.fitted, self.design, self.population = fitted, fitted.design, population
        self._points: dict[Settings, Points] = {}
        self._given = propensity

    @cached_property
    def _propensity(self) -> Propensity:
        return self._given or Propensity(self.fitted)

    @cached_property
    def _sample(self) -> tuple[pd.DataFrame, Array]:
        return population_sample(self.fitted, self.population, _SCORED_ROWS)

    def _rows_after(self, others: Settings) -> tuple[Points, Array]:
        """The rows that are averaged over, with their weights, once the `others` are set."""
        if not others and self.population.frame is self.design.frame:
            sample = self._propensity
            return sample.data, sample.weights * self.population.overall[sample.rows]
        frame, weights = self._sample
        if others not in self._points:
            self._points[others] = self._propensity.points(set_values(self.design, frame, others))
        return self._points[others], weights

    def at(self, name: str, level: Any, others: Settings) -> Iterator[FarSetting]:
        (points, weights), variable = self._rows_after(others), self.design.variables[name]
        propensity, code = self._propensity, variable.find(level)
        moved = weights * (points.values[name] != code)
        if np.count_nonzero(moved) < FEWEST_ROWS:
            return
        moving, moved = moved.sum() / weights.sum(), moved / moved.sum()
        share = float(_share_beyond(propensity.shortfall(name, code, points), moved))
        outside = _share_beyond(propensity.excess(name, code, points), moved)
        outside[[other in dict(others) for other in propensity.continuous]] = 0  # judged as values
        many = min(_MANY_LACKING, 0.5 / moving)
        if share > (_MOST_LACKING if len(variable.levels) > 2 else many):
            differences = tuple(propensity.differences(name, code))
        elif (share := outside.max(initial=0)) > _MOST_LACKING:
            differences = (propensity.continuous[outside.argmax()],)
        else:
            return
        yield FarSetting(share, ((name, level),), differences)

    def across_cutoff(self, name: str, level: Any, others: list[Settings]) -> Iterator[FarSetting]:
        tie, code = self.design.ties.made[name], self.design.variables[name].find(level)
        (running,) = tie.sources
        if running not in dict(others[0]) and (numbers(self.population.frame[name]) == code).all():
            return
        share = share_far_from_cutoff(self.design, name, self.population, others)
        if share > MANY_FAR:
            variable = self.design.variables[running]
            cutoff = variable.display(tie.cuts[0].at)
            yield FarSetting(share, ((name, level),), (running,), cutoff, variable.is_date)


class _Distances:
    """How far rows are from the data once continuous variables are set."""

    def __init__(self, fitted: Fitted, population: Population) -> None:
        self.fitted, self.design, self.population = fitted, fitted.design, population
        variables = [self.design.variables[name] for name in predictors(fitted)]
        variables = [v for v in variables if v.name not in self.design.ties.made]
        self.continuous = {v.name: v.spread for v in variables if not v.levels}
        self.factors = {
            v.name: len(v.levels) for v in variables if 0 < len(v.levels) <= MOST_LEVELS
        }

    def _standardised(self, frame: pd.DataFrame) -> Array:
        return frame[list(self.continuous)].to_numpy() / list(self.continuous.values())

    def _coordinates(self, frame: pd.DataFrame) -> Array:
        indicators = [numbers(frame[n])[:, None] == range(k) for n, k in self.factors.items()]
        return np.hstack(
            [self._standardised(frame), *(np.sqrt(2) * indicator for indicator in indicators)]
        )

    @cached_property
    def _data(self) -> Array:
        return self._coordinates(self.design.frame.iloc[self.design.sample.rows])

    @cached_property
    def _far(self) -> float:
        """Further than the data's own rows are from their neighbours."""
        gaps = np.partition(cdist(self._data[:_TRIED_ROWS], self._data), 1)[:, 1]
        return max(_FAR, 1.25 * np.quantile(gaps, 0.95))

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        observed = self._standardised(self.design.frame)
        return observed.min(axis=0) - _BEYOND_RANGE, observed.max(axis=0) + _BEYOND_RANGE

    @cached_property
    def _sample(self) -> tuple[pd.DataFrame, Array]:
        return population_sample(self.fitted, self.population, _TRIED_ROWS)

    def share_far(self, settings: Settings) -> float:
        """Of rows that end up beyond a variable's range, or far from every row of the data."""
        design, (frame, weights) = self.design, self._sample
        frame = set_values(design, frame, settings)
        here, (low, high) = self._standardised(frame), self._range
        far = ((here < low) | (here > high)).any(axis=1)
        # Setting everybody to a cutoff is what a discontinuity design asks for.
        if not all(is_at_jump(design, n, design.number(n, value)) for n, value in settings):
            far |= cdist(self._coordinates(frame), self._data).min(axis=1) > self._far
        return float(np.average(far, weights=weights))


def share_far_from_cutoff(
    design: Design, dummy: str, population: Population, tried: Sequence[Settings]
) -> float:
    """Of the rows, under the setting of the running variable that is furthest off."""
    (running,) = design.ties.made[dummy].sources
    given = [
        design.number(running, settings[running])
        for settings in map(dict, tried)
        if running in settings
    ]
    x = np.array(given) if given else numbers(population.frame[running])
    cuts = design.ties.cutoffs(dummy)
    distance = np.min([np.maximum(cut.low - x, x - cut.high) for cut in cuts], axis=0)
    far = distance > _NEAR * design.variables[running].spread
    return float(far.any() if given else np.average(far, weights=population.overall))


def is_at_jump(design: Design, name: str, value: float) -> bool:
    """Whether a dummy, or a step in the formula, changes near this value of a variable."""
    reach = _NEAR * design.variables[name].spread
    cuts = (cut for tie in design.ties.followers(name) if name in tie.sources for cut in tie.cuts)
    if any(cut.low - reach <= value <= cut.high + reach for cut in cuts):
        return True
    steps = [factor for factor in design.recipe.factors.values() if name in factor.steps]
    if steps:
        with contextlib.suppress(DataError):  # an end may be beyond the last bin
            ends = design.assign(design.frame.iloc[[0, 0]], name, value + np.array([-reach, reach]))
            rows = Cases(ends, design.variables)
            its_steps = (step for step in steps if step.variables == (name,))
            return any(np.any(rows[step][0] != rows[step][1]) for step in its_steps)
    return False

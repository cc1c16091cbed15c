"""Find the variables that units take up at different times, and then mostly keep."""

from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.design.design import Design
from polgp.design.factors import Cases, Factor, group_factor
from polgp.design.samples import numbers
from polgp.design.staggered import Rollout, combined_codes, time_ranks
from polgp.errors import FormulaError
from polgp.linalg import is_nested

# For each treated period of the units that switch. Laws have next to none of these, and states
# that come and go, such as union membership, a quarter.
_MOST_CONTRARY = 0.1  # returns to treatment, and exits by units that were not seen to adopt
_MOST_EXITS = 0.5  # with more it marks an event, and has no time to grow


def fixed_effects(design: Design) -> list[Factor]:
    """Absorbed, or written as dummies."""
    alone = (block.parts[0].factor for block in design.recipe.blocks if len(block.parts) == 1)
    return [*(design.absorbed.effects if design.absorbed else ()), *(f for f in alone if f.coder)]


class _Reading:
    """The rows as a panel of these units and times. A visit is one unit in one period."""

    def __init__(self, rows: Cases, unit: tuple[str, ...], time: str, strata: tuple[str, ...]):
        self.rows, self.unit, self.time, self.strata = rows, unit, time, strata

    @cached_property
    def visits(self) -> tuple[Indices, Indices, Indices]:
        """Their units and periods, in order; and each row's visit."""
        time = group_factor(self.time, self.rows)
        ranks = time_ranks(time)
        keys = combined_codes(self.rows, self.unit) * len(ranks) + ranks[self.rows[time]]
        keys, visit = np.unique(keys, return_inverse=True)
        return *np.divmod(keys, len(ranks)), visit

    def since(self, is_on: Mask, is_dose: bool) -> Array | None:
        """Each row's periods since adoption, −1 before it; or None if this is no staggered law."""
        unit, period, visit = self.visits
        on, follows = np.bincount(visit, is_on) > 0, np.diff(unit, prepend=-1) == 0
        change = np.diff(1 * on, prepend=0) * follows
        first = np.full(unit[-1] + 1, np.inf)
        np.minimum.at(first, unit[on], period[on].astype(float))
        before = period < first[unit]
        ever = np.isfinite(first)
        adopts = ever & (np.bincount(unit, before) > 0)
        switches = np.bincount(unit, change != 0) > 0
        length = np.count_nonzero(on & switches[unit])
        contrary = (change > 0).sum() - adopts.sum() + (switches & ~adopts).sum()
        if contrary > _MOST_CONTRARY * length or (change < 0).sum() > _MOST_EXITS * length:
            return None
        waiting = before & adopts[unit]
        if not waiting.any() or first.min() > period[waiting].max():
            return None  # no treated unit is a control for another's adoption
        if not np.isin(period[on & adopts[unit]], period[before]).any():
            return None
        # Years of experience begin at zero too, but only in a unit's first row.
        if is_dose and waiting.sum() <= max(adopts.sum(), ever.sum() / 2):
            return None
        return np.maximum(period - first[unit], -1)[visit]


class Found(NamedTuple):
    rollout: Rollout
    is_variable: bool  # of two values, or a dose. Otherwise a factor, or a function of several


def find_rollouts(design: Design, clusters: tuple[str, ...], strict: bool) -> list[Found]:
    """`strict` refuses to guess which effects are the units'."""
    effects = [own.variables for own in fixed_effects(design)]
    if len(effects) < 2:
        return []
    rows, found = Cases(design.frame, design.variables), []
    readings = list(_readings(design, rows, effects))
    for name, values, origins, is_variable in _candidates(design, rows):
        is_dose = is_variable and not design.variables[name].levels
        for untreated in origins:
            is_on = values != untreated
            each = [own for own in readings if name not in (*own.unit, own.time, *own.strata)]
            timed = {own: s for own in each if (s := own.since(is_on, is_dose)) is not None}
            if timed:
                own = _likeliest(list(timed), design, clusters, name, strict)
                if not _has_own_dynamics(design, name, timed[own]):
                    rollout = Rollout(name, untreated, own.unit, own.time, own.strata)
                    found.append(Found(rollout, is_variable))
                break
    return found


def _readings(design: Design, rows: Cases, effects: list[tuple[str, ...]]) -> Iterator[_Reading]:
    panel = design.recipe.derived.panel
    for unit, period in permutations(dict.fromkeys(effects), 2):
        for time in period:
            if time not in unit and (panel is None or time != panel.unit):
                yield _Reading(rows, unit, time, tuple(own for own in period if own != time))


def _candidates(design: Design, rows: Cases) -> Iterator[tuple[str, Array, list[float], bool]]:
    """Each one's name, its values, those that may mean no treatment, and `Found.is_variable`."""
    made = {own.name for own in design.recipe.derived.products}
    for name, variable in design.variables.items():
        if variable.role != "predictor" or name in made:
            continue
        values = numbers(design.frame[name])
        if len(variable.levels) == 2:
            yield name, values, [0.0, 1.0], True
        elif variable.levels:
            yield name, values, [float(variable.levels.index(variable.reference))], False
        elif (values == 0).any():
            yield name, values, [0.0], True
    for factor in design.recipe.factors.values():
        if len(factor.variables) > 1 and not factor.fields and set(factor.variables) <= factor.steps:
            yield factor.label, np.ravel(rows[factor]), [0.0, 1.0], False


def _likeliest(
    readings: list[_Reading], design: Design, clusters: tuple[str, ...], name: str, strict: bool
) -> _Reading:
    """Where units are numbered in the order of adoption, they could pass for the periods."""

    def is_plausible(own: _Reading) -> tuple[bool, bool, bool]:
        storages = [design.variables[name].storage for name in (own.time, own.unit[0])]
        return own.time not in clusters, storages[0] == "date", storages[1] == "label"

    best = max(map(is_plausible, readings))
    readings = [own for own in readings if is_plausible(own) == best]
    finest = max(readings, key=lambda own: own.visits[0][-1])
    first = readings[0]
    if strict and first.time in finest.unit:
        raise FormulaError(
            f"{name} begins at different times in different units, and either of {finest.time} and "
            f"{first.time} could be the time. Write the one with more levels first if it is the "
            "unit. Otherwise name the unit with panel=(unit, time) or groups=."
        )
    return finest


def _has_own_dynamics(design: Design, name: str, since: Array) -> bool:
    """Whether another term follows from the time since adoption, as the treatment's lag does."""
    codes, H = (since + 1).astype(np.intp), design.encoded.H
    reached = design.reaches[name].columns if name in design.variables else []
    own = {*reached, *design.plain_terms.get(name, ())}
    others = (H[:, j] for j in range(H.shape[1]) if j not in own and np.ptp(H[:, j]))
    return any(is_nested(codes, column) for column in others)

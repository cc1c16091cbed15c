"""Find the variables that units take up at different times, and then mostly keep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.data.bounded_sample import numbers
from polgp.data.period_labels import names_periods
from polgp.design.design import Design
from polgp.design.factors import Cases, Factor, group_factor
from polgp.design.panels.staggered import Rollout, combined_codes, time_ranks, unknown_order
from polgp.errors import FormulaError
from polgp.linalg import is_nested

# For each treated period of the units that switch. Laws have next to none of these, and states
# that come and go, such as union membership, a quarter.
_MOST_CONTRARY = 0.1  # returns to treatment, and exits by units that were not seen to adopt
_MOST_EXITS = 0.5  # with more it marks an event, and has no time to grow
# A law may reach only some of a visit's rows, but a rare trait is absent from visits by chance.
_LEAST_MISSED = 30  # treated rows that the visits before adoption would have had, at its rate
_SCREEN_ROWS = 5_000  # rows, which rule most variables out cheaply


def fixed_effects(design: Design) -> list[Factor]:
    """Absorbed, or written as dummies."""
    alone = (block.parts[0].factor for block in design.recipe.blocks if len(block.parts) == 1)
    written = design.written_effects
    return [*(written.effects if written else ()), *(f for f in alone if f.coder)]


@dataclass(eq=False)
class _Reading:
    """The rows as a panel of these units and times. A visit is one unit in one period."""

    unit: tuple[str, ...]
    time: str
    strata: tuple[str, ...]
    units: Indices  # of the rows
    periods: Indices
    is_declared: bool  # by panel=, or a bar. Two sets of dummies are more often no panel
    is_ordered: bool  # otherwise `periods` are only codes, of labels that do not tell their order

    def by_uptake(self, is_on: Mask) -> "_Reading":
        """With the periods in the order that a spreading treatment would give them."""
        shares = np.bincount(self.periods, is_on) / np.maximum(np.bincount(self.periods), 1)
        return replace(self, periods=np.argsort(np.argsort(shares, kind="stable"))[self.periods])

    def _visits(self, rows: slice) -> tuple[Indices, Indices, Indices]:
        """Their units and periods, in order; and each row's visit."""
        count = self.periods[rows].max() + 1
        keys, visit = np.unique(self.units[rows] * count + self.periods[rows], return_inverse=True)
        return keys // count, keys % count, visit

    @cached_property
    def _every(self) -> tuple[Indices, Indices, Indices]:
        return self._visits(slice(None))

    @cached_property
    def _first(self) -> Indices:
        return self._visits(slice(_SCREEN_ROWS))[2]

    def since(self, is_on: Mask, is_dose: bool) -> Array | None:
        """Each row's periods since adoption, −1 before it; or None if this is no staggered law."""
        if not (self.is_declared or is_nested(self._first, is_on[:_SCREEN_ROWS])):
            return None
        unit, period, visit = self._every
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
        if not is_nested(visit, is_on):
            missed = waiting[visit].sum() * is_on[(on & adopts[unit])[visit]].mean()
            if not self.is_declared or missed < _LEAST_MISSED:
                return None
        # Years of experience begin at zero too, but only in a unit's first row.
        if is_dose and waiting.sum() <= max(adopts.sum(), ever.sum() / 2):
            return None
        return np.maximum(period - first[unit], -1)[visit]


class Found(NamedTuple):
    rollout: Rollout
    is_variable: bool  # of two values, or a dose. Otherwise a factor, or a function of several


def find_rollouts(design: Design, clusters: tuple[str, ...], strict: bool) -> list[Found]:
    """`strict` refuses to guess which effects are the units', or the order of the periods."""
    effects = list(dict.fromkeys(effect.variables for effect in fixed_effects(design)))
    if len(effects) < 2:
        return []
    rows, found = Cases(design.frame, design.variables), []
    candidates = list(_candidates(design, rows))
    readings = list(_readings(design, rows, effects)) if candidates else []
    for name, values, origins, is_variable in candidates if readings else ():
        is_dose = is_variable and not design.variables[name].levels
        for untreated in origins:
            is_on = values != untreated
            each = [
                reading
                for reading in readings
                if name not in (*reading.unit, reading.time, *reading.strata)
            ]
            timed = _timed([r for r in each if r.is_ordered], is_on, is_dose)
            if not timed:
                guesses = [r for r in each if not r.is_ordered and r.time not in clusters]
                timed = _timed([r.by_uptake(is_on) for r in guesses], is_on, is_dose)
            if timed:
                likeliest = _likeliest(list(timed), design, clusters, name, strict)
                if not _has_written_dynamics(design, name, timed[likeliest]):
                    if strict and not likeliest.is_ordered:
                        raise unknown_order(name, group_factor(likeliest.time, rows))
                    rollout = Rollout(
                        name, untreated, likeliest.unit, likeliest.time, likeliest.strata
                    )
                    found.append(Found(rollout, is_variable))
                break
    return found


def _timed(readings: list[_Reading], is_on: Mask, is_dose: bool) -> dict[_Reading, Array]:
    return {r: since for r in readings if (since := r.since(is_on, is_dose)) is not None}


def _readings(design: Design, rows: Cases, effects: list[tuple[str, ...]]) -> Iterator[_Reading]:
    panel, codes = design.recipe.derived.panel, cache(partial(combined_codes, rows))
    written = design.written_effects
    declared = {
        name for effect in (written.effects if written else ()) for name in effect.variables
    }
    declared |= {panel.unit} if panel and panel.unit else set()
    for time in dict.fromkeys(name for effect in effects for name in effect):
        factor = group_factor(time, rows)
        if not _could_be_time(factor) or (panel and time == panel.unit):
            continue
        ranks = time_ranks(factor)
        periods = rows[factor] if ranks is None else ranks[rows[factor]]
        for unit, period in permutations(effects, 2):
            if time in period and time not in unit:
                strata = tuple(part for part in period if part != time)
                known = unit[0] in declared, ranks is not None
                yield _Reading(unit, time, strata, codes(unit), periods, *known)


def _could_be_time(factor: Factor) -> bool:
    variable = factor.coder
    assert variable is not None
    return len(variable.levels) > 2 and (bool(variable.order) or names_periods(variable.levels))


def _candidates(design: Design, rows: Cases) -> Iterator[tuple[str, Array, list[float], bool]]:
    """Each one's name, its values, those that may mean no treatment, and `Found.is_variable`."""
    made = {product.name for product in design.recipe.derived.products}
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
        if (
            len(factor.variables) > 1
            and not factor.fields
            and set(factor.variables) <= factor.steps
        ):
            yield factor.label, np.ravel(rows[factor]), [0.0, 1.0], False


def _likeliest(
    readings: list[_Reading], design: Design, clusters: tuple[str, ...], name: str, strict: bool
) -> _Reading:
    """Where units are numbered in the order of adoption, they could pass for the periods."""

    def is_plausible(reading: _Reading) -> tuple[bool, bool, bool]:
        storages = [design.variables[name].storage for name in (reading.time, reading.unit[0])]
        return reading.time not in clusters, storages[0] == "date", storages[1] == "label"

    best = max(map(is_plausible, readings))
    readings = [reading for reading in readings if is_plausible(reading) == best]
    finest, written = max(readings, key=lambda reading: reading.units.max()), list(design.variables)
    first = min(readings, key=lambda reading: written.index(reading.unit[0]))
    if strict and first.time in finest.unit:
        raise FormulaError(
            f"{name} begins at different times in different units, and either of {finest.time} and "
            f"{first.time} could be the time. Name the unit with panel=(unit, time) or groups=."
        )
    return finest


def _has_written_dynamics(design: Design, name: str, since: Array) -> bool:
    """Whether another term follows from the time since adoption, as the treatment's lag does."""
    codes, H = (since + 1).astype(np.intp), design.encoded.H
    reached = design.reaches[name].columns.tolist() if name in design.variables else []
    its_columns = {*reached, *design.plain_terms.get(name, ())}
    others = (H[:, j] for j in range(H.shape[1]) if j not in its_columns and np.ptp(H[:, j]))
    return any(is_nested(codes, column) for column in others)

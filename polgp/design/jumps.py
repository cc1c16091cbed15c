"""Where a formula jumps in a variable, as I(margin >= 0) and ifelse(x > 2, x, 0) do."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data.columns import MILLISECONDS_A_DAY
from polgp.design.design import Design
from polgp.design.factors import Cases, Factor
from polgp.formula.expressions import special_operator

MOST_JUMPS = 12  # each is a row of the table of effects
_WIDTH = 1e-10  # in standard deviations: across so little, nothing but a step changes
# Values tried of the step's other variables, and of the variable for each. More would miss fewer
# jumps, and take longer.
_PROFILES, _POINTS = 40, 2_000
_PARTS = 64  # that a bracket is cut into at once, since each evaluation has a high fixed cost
_LEAST_BREAK = 1e-6  # of the factor's range: a bend moves it far less across `_WIDTH`
_STEPWISE = ("floor", "ceil", "ceiling", "trunc", "round", "sign", "heaviside", "as_integer")


class Jump(NamedTuple):
    """In the variable's internal units."""

    at: float
    below: float
    above: float


def enters_smoothly(design: Design, name: str, curve: Factor | None = None) -> bool:
    """Whether the formula has the variable in some term that is not a step function of it.

    A user's `curve` is one more term. Its columns are the design's first inputs.
    """
    recipe = design.recipe
    sources = recipe.sources[len(curve.variables) if curve else 0 :]
    used = {p.factor for b in recipe.blocks for p in b.parts} | {s.factor for s in sources}
    written = [*(used & set(recipe.factors.values())), *filter(None, [curve])]
    moving = design.ties.rates(design.frame.iloc[:0], name)
    return any(
        variable in f.variables and variable not in f.steps for f in written for variable in moving
    )


def find_jumps(design: Design, name: str, curve: Factor | None = None) -> list[Jump] | None:
    """Those within the data's range, in order; None if they are too many to list."""
    found = {(jump.at, False): jump for jump in _tied_jumps(design, name)}
    for step, factor in _steps(design, name, curve):
        points, profiles = np.unique(design.frame[name]), design.frame.iloc[:1]
        if others := [other for other in factor.variables if other != name]:
            profiles = design.frame.drop_duplicates(others).sort_values(others)
            profiles = profiles.iloc[_spaced(len(profiles), _PROFILES)]
            points = points[_spaced(len(points), _POINTS)]
        for row in (profiles.iloc[[index]] for index in range(len(profiles))):
            jumps = _Line(design, step, name, row).jumps(points)
            if jumps is not None and step is not factor:
                jumps = _Line(design, factor, name, row).breaks(jumps, points)
            for jump in jumps or []:
                # A spike, as in I(x == 2), has a jump on each side of the one point.
                spike = sum(other.at == jump.at for other in jumps or []) > 1
                key = jump.at, spike and jump.below == jump.at
                same = found.get(key, jump)
                found[key] = Jump(jump.at, min(jump.below, same.below), max(jump.above, same.above))
            if jumps is None or len(found) > MOST_JUMPS:
                return None
    return sorted(found.values()) if len(found) <= MOST_JUMPS else None


def _tied_jumps(design: Design, name: str) -> Iterator[Jump]:
    """Those of thresholds and bins that were made beforehand."""
    variable = design.variables[name]
    width = 1 / MILLISECONDS_A_DAY if variable.is_date else _WIDTH * variable.spread
    for tie in design.ties.followers(name):
        for at, low, _ in tie.cuts if tie.sources == (name,) else ():
            if at == low:
                yield Jump(low, low, low + width)
            else:
                yield Jump(at, min(at - width, np.nextafter(at, low)), at)


def _steps(design: Design, name: str, curve: Factor | None) -> Iterator[tuple[Factor, Factor]]:
    """Each step function of the variable, with the factor that it is, or is a part of."""
    for factor in (*design.recipe.factors.values(), *filter(None, [curve])):
        if name in factor.steps:
            yield factor, factor
        elif name in factor.variables and not factor.expression.is_variable:
            whole = factor.expression
            alias = whole.aliases[whole.variables.index(name)]
            for node in ast.walk(ast.parse(whole.code)):
                if _is_stepwise(node) and alias in (code := ast.unparse(node)):
                    step = Factor(factor.label, replace(whole, code=code))
                    step.raw(Cases(design.frame, design.variables))  # to learn any median(x) in it
                    yield step, factor


def _is_stepwise(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).removeprefix("np.") in _STEPWISE
    quotient = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
    return quotient or isinstance(node, ast.Compare) or special_operator(node) == "_quotient_"


def _spaced(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).astype(int).tolist()


class _Line:
    """A factor along one variable, with the others as in one row."""

    def __init__(self, design: Design, factor: Factor, name: str, row: pd.DataFrame) -> None:
        self.design, self.factor, self.variable = design, factor, design.variables[name]
        self.row = row[list(factor.variables)]

    def _values(self, points: Array) -> Array:
        frame = self.row.iloc[np.zeros(len(points), dtype=np.intp)].reset_index(drop=True)
        frame[self.variable.name] = points
        return self.factor.raw(Cases(frame, self.design.variables))

    def breaks(self, jumps: list[Jump], points: Array) -> list[Jump]:
        """Those at which this factor does more than bend."""
        least = _LEAST_BREAK * np.ptp(self._values(points))
        return [j for j in jumps if np.ptp(self._values(np.array(j[1:])), axis=0).max() > least]

    def _changes(self, points: Array) -> list[tuple[float, float]]:
        values = self._values(points)
        changed = np.flatnonzero((values[1:] != values[:-1]).any(axis=1))
        return list(zip(points[changed], points[changed + 1], strict=True))

    def jumps(self, points: Array) -> list[Jump] | None:
        brackets, found = self._changes(points), list[Jump]()
        while brackets:
            if len(brackets) + len(found) > MOST_JUMPS:
                return None
            low, high = brackets.pop()
            if high - low > max(_WIDTH * self.variable.spread, _PARTS * np.spacing(abs(high))):
                brackets += self._changes(np.linspace(low, high, _PARTS + 1))
            else:
                found.append(self._jump(low, high))
        return found

    def _jump(self, low: float, high: float) -> Jump:
        if self.variable.is_date:  # Dates are set to the millisecond.
            low = np.floor(low * MILLISECONDS_A_DAY) / MILLISECONDS_A_DAY
            high = np.ceil(high * MILLISECONDS_A_DAY) / MILLISECONDS_A_DAY
        middle = (low + high) / 2
        roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
        at = next(value for value in (0.0, *roundings) if low <= value <= high)
        return Jump(at, float(low), float(high))

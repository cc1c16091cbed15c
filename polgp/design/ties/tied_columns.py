"""A tie, which is a column that others decide; and what else moves when a variable does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data.bounded_sample import numbers
from polgp.data.variables import Variable
from polgp.design import numerical_slopes
from polgp.errors import DataError
from polgp.formula.derived import Product
from polgp.wording import count_rows

Dummies = tuple[tuple[str, Any], ...]  # of one factor: each column, and its level that means "on"


class Cut(NamedTuple):
    """Where a step rises, and the data's nearest values on each side."""

    at: float  # if it is `low` itself, the step rises just past it
    low: float
    high: float


@dataclass(frozen=True)
class Tie:
    """A column that other columns decide."""

    name: str
    sources: tuple[str, ...]
    # From the sources' numbers or level codes to its own. None for a curve of no known form.
    function: Callable[..., Array] | None
    cuts: tuple[Cut, ...] = ()  # if it is a step function of its one source


@dataclass(frozen=True, eq=False)
class Ties:
    variables: Mapping[str, Variable]
    made: Mapping[str, Tie]  # by name, each after those that it is made from
    factors: Sequence[Dummies]
    free: frozenset[str] = frozenset()  # they have an effect of their own, even if they are made

    @cached_property
    def _factor_of(self) -> dict[str, Dummies]:
        return {name: factor for factor in self.factors for name, _ in factor}

    def dummies(self, name: str) -> Dummies:
        """All those of the factor that this dummy was split from, if it was."""
        return self._factor_of.get(name, ())

    def followers(self, name: str) -> list[Tie]:
        """The columns that are computed again when a variable moves, in that order."""
        moved, found = {name, *dict(self.dummies(name))}, []
        for tie in self.made.values():
            if moved.intersection(tie.sources):
                moved.add(tie.name)
                found.append(tie)
        return found

    def moving_with(self, name: str) -> frozenset[str]:
        """The variable, its followers and its fellow dummies."""
        return frozenset([name, *dict(self.dummies(name)), *(t.name for t in self.followers(name))])

    def cutoffs(self, name: str) -> tuple[Cut, ...]:
        """Those of a dummy that is a threshold of a running variable."""
        is_dummy = name in self.made and self.variables[name].kind == "binary"
        return self.made[name].cuts if is_dummy else ()

    def has_effect(self, name: str) -> bool:
        """Whether the variable is made from no other, and all that is made from it can follow."""
        is_free = name in self.free or name not in self.made
        return is_free and all(tie.function for tie in self.followers(name))

    def can_set(self, name: str) -> bool:
        """A threshold may be set by itself too, since both of its sides are seen at the cutoff."""
        return self.has_effect(name) or bool(self.cutoffs(name))

    def is_on(self, name: str, value: Any) -> bool:
        """Whether a value switches on a dummy of a split factor."""
        variable, on = self.variables[name], dict(self.dummies(name))
        return name in on and variable.find(value) == variable.find(on[name])

    def in_order(self, settings: Iterable[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
        """So that no setting undoes an earlier one."""
        return tuple(
            sorted(settings, key=lambda setting: (setting[0] in self.made, self.is_on(*setting)))
        )

    def follow(self, frame: pd.DataFrame, name: str) -> None:
        """Update in place a frame in which the variable has just been set."""
        for other, on in self.dummies(name):
            if other != name:
                self._write(frame, other, np.full(len(frame), 1 - self.variables[other].find(on)))
        for tie in self.followers(name):
            if tie.function is None:
                continue
            with np.errstate(all="ignore"):
                values = tie.function(*(numbers(frame[source]) for source in tie.sources))
            if bad := np.count_nonzero(~np.isfinite(values)):
                raise DataError(
                    f"{tie.name!r} is made from {name!r}, and is undefined in {count_rows(bad)} "
                    f"once that is set. Choose values of {name!r} nearer the data."
                )
            self._write(frame, tie.name, values)

    def _write(self, frame: pd.DataFrame, name: str, values: Array) -> None:
        variable = self.variables[name]
        if variable.levels:
            codes = np.rint(values).clip(0, len(variable.levels) - 1).astype(np.intp)
            frame[name] = pd.Categorical.from_codes(codes, dtype=variable.dtype)
        else:
            frame[name] = values

    def rates(self, frame: pd.DataFrame, name: str) -> dict[str, Array]:
        """By the chain rule, each row's derivative of the variable and of its smooth followers."""
        rates = {name: np.ones(len(frame))}
        for tie in self.followers(name):
            moving = [source for source in tie.sources if source in rates]
            if not moving or tie.function is None or tie.cuts or self.variables[tie.name].levels:
                continue
            rates[tie.name] = np.sum([rates[s] * self._partial(frame, tie, s) for s in moving], 0)
            if bad := np.count_nonzero(~np.isfinite(rates[tie.name])):
                raise DataError(
                    f"{tie.name!r} is made from {name!r}, and has no finite slope in "
                    f"{count_rows(bad)}. Ask for a difference, as with values={{{name!r}: 'iqr'}}."
                )
        return rates

    def _partial(self, frame: pd.DataFrame, tie: Tie, source: str) -> Array:
        given = {name: numbers(frame[name]) for name in tie.sources}

        def function(rows: Indices, x: Array) -> Array:
            assert tie.function is not None
            return tie.function(*(x if n == source else v[rows] for n, v in given.items()))[:, None]

        with np.errstate(all="ignore"):
            value = function(np.arange(len(frame)), given[source])
        return numerical_slopes.slope(
            function, given[source], value, self.variables[source].spread
        )[:, 0]


def product_tie(product: Product, variables: Mapping[str, Variable]) -> Tie:
    return Tie(product.name, product.sources, partial(_values, product, variables))


def _values(product: Product, variables: Mapping[str, Variable], *given: Array) -> Array:
    operands = {}
    for name, values in zip(product.sources, given, strict=True):
        if (variable := variables[name]).levels:
            values = pd.Categorical.from_codes(values.astype(np.intp), dtype=variable.dtype)
        operands[name] = variable.operand(pd.Series(values))
    values, levels = product.of(operands), variables[product.name].levels
    return np.abs(values[:, None] - np.array(levels, float)).argmin(axis=1) if levels else values

"""A formula's factors, fitted to the data: fixed functions from rows to numbers or level codes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns

from polgp.arrays import Array, Indices
from polgp.data.columns import as_levels, plain
from polgp.data.limits import MAX_JOINT_LEVELS
from polgp.data.variables import Variable
from polgp.design import numerical_slopes
from polgp.errors import DataError, FormulaError
from polgp.formula.atoms import FactorAtom
from polgp.formula.expressions import Expression, State, as_table, check_row_wise, unwrap
from polgp.formula.r_functions import as_text
from polgp.formula.whole_columns import state_from
from polgp.wording import count_rows, listing, suggest


class Cases:
    """A cleaned frame, on which each factor is evaluated at most once."""

    def __init__(self, frame: pd.DataFrame, variables: Mapping[str, Variable]) -> None:
        self.frame = frame
        self.variables = variables
        self._values: dict[Factor, Any] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, factor: "Factor") -> Any:
        """Level codes (n,) of a categorical factor, or the numbers (n, k) of any other."""
        if factor not in self._values:
            self._values[factor] = factor.evaluate(self)
        return self._values[factor]

    def operands(self, expression: Expression) -> dict[str, Any]:
        return {
            name: self.variables[name].operand(self.frame[name]) for name in expression.variables
        }


@dataclass(frozen=True, eq=False)
class Factor:
    label: str
    expression: Expression
    state: State = field(default_factory=dict)
    coder: Variable | None = None  # holds the levels, if the factor is categorical
    fields: tuple[str, ...] = ()  # names the columns of a basis such as poly(x, 2)
    spans_intercept: bool = False
    logical: bool = False  # it holds True and False, as 1 and 0
    steps: frozenset[str] = frozenset()  # the variables of which it is a step function

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables

    def evaluate(self, rows: Cases) -> Any:
        if self.coder is not None:
            if self.expression.is_variable:
                return self.coder.codes(rows.frame[self.variables[0]])
            value = self.expression.evaluate(rows.operands(self.expression), self.state)
            return self.coder.codes(pd.Series(unwrap(value), name=self.label))
        if not len(rows):
            return np.empty((0, len(self.fields) or 1))
        values = self._numbers(rows.operands(self.expression))
        if not np.isfinite(values).all():
            bad = np.count_nonzero(~np.isfinite(values).all(axis=1))
            raise DataError(f"{self.label} is not finite in {count_rows(bad)}. {self._remedy()}")
        return values

    def raw(self, rows: Cases) -> Any:
        """The values (n, k) as text or numbers, even where they are new levels or undefined."""
        table = as_table(self.expression.evaluate(rows.operands(self.expression), self.state))
        return np.nan_to_num(table) if table.dtype.kind in "biuf" else table.astype(str)

    def slope(self, rows: Cases, name: str) -> Array | None:
        """The derivative (n, k) with respect to a variable, or None where that is all zero."""
        if self.coder is not None or name not in self.variables or name in self.steps:
            return None
        if self.expression.is_variable:
            return np.ones((len(rows), 1))
        operands = rows.operands(self.expression)
        function = self._varying(operands, name)
        result = numerical_slopes.slope(
            function, operands[name], rows[self], rows.variables[name].spread
        )
        bad = np.count_nonzero(~np.isfinite(result).all(axis=1))
        if bad:
            raise DataError(
                f"{self.label} has no finite slope in {count_rows(bad)}, so {name!r} has no "
                f"average slope. Ask for a difference, as with values={{{name!r}: 'iqr'}}, or "
                f"enter {name!r} untransformed."
            )
        return result

    def _numbers(self, operands: Mapping[str, Any]) -> Array:
        if self.expression.is_variable:
            return np.asarray(operands[self.variables[0]], dtype=float)[:, None]
        return np.asarray(as_table(self.expression.evaluate(operands, self.state)), dtype=float)

    def _varying(self, operands: Mapping[str, Any], name: str) -> numerical_slopes.RowFunction:
        def function(rows: Indices, x: Array) -> Array:
            others = {key: values[rows] for key, values in operands.items() if key != name}
            return self._numbers({**others, name: x})

        return function

    def _remedy(self) -> str:
        if "bs(" in self.label:
            return (
                "A spline ends at its bounds, by default the range of the fitted data. Stay "
                "within them, or write bs(..., extrapolation='extend')."
            )
        if "log" in self.label:
            return "A logarithm needs positive values: drop those rows, or use log1p or asinh."
        return "Drop the rows where it is undefined, or use another transform."


def factor_slopes(
    factors: Iterable[Factor], rows: Cases, rates: Mapping[str, Array]
) -> dict[Factor, Array]:
    """The derivatives that are not all zero, when these variables move at these rates."""
    found: dict[Factor, Array] = {}
    for factor in dict.fromkeys(factors):
        for name, rate in rates.items():
            if (slope := factor.slope(rows, name)) is not None:
                found[factor] = found.get(factor, 0) + slope * rate[:, None]
    return found


def variable_factor(variable: Variable, *, categorical: bool, label: str | None = None) -> Factor:
    """The factor that is just a variable."""
    expression = Expression(variable.name, "x", (variable.name,), ("x",))
    coder = variable if categorical else None
    logical = variable.storage == "boolean" and not categorical
    return Factor(
        label or variable.name,
        expression,
        coder=coder,
        spans_intercept=categorical,
        logical=logical,
    )


def group_factor(name: str, rows: Cases) -> Factor:
    variable = rows.variables[name]
    if variable.kind == "continuous":  # As in year + (1 | year).
        levels = tuple(plain(value) for value in np.unique(rows.frame[name]))
        variable = Variable(name, "categorical", levels, role="group")
    return variable_factor(variable, categorical=True)


def learn_factor(
    atom: FactorAtom, rows: Cases, whole: pd.DataFrame | None = None, like: Factor | None = None
) -> Factor:
    """Fit a factor to the rows. A transform learns from `whole`, the data that they were taken
    from; with `like`, it stays the function that it was."""
    expression = atom.expression
    if expression.is_variable:
        variable = rows.variables[expression.variables[0]]
        categorical = atom.wrapped or variable.storage == "label"
        return variable_factor(variable, categorical=categorical, label=atom.label)
    if like is not None and not _has_other_levels(like, rows):
        return like

    operands = rows.operands(expression)
    state = {} if whole is None else state_from(whole, expression, operands)
    factor = Factor(atom.label, expression, state)
    value = expression.evaluate(operands, factor.state)
    table = check_row_wise(expression, value, operands, factor.state)
    continuous = [name for name in factor.variables if rows.variables[name].kind == "continuous"]
    if atom.wrapped or table.dtype.kind not in "biuf":
        if table.shape[1] != 1 or table.dtype.kind == "c":
            raise FormulaError(f"{atom.label} must give one number or one level for each row.")
        series = pd.Series(unwrap(value), name=atom.label)
        undefined = np.count_nonzero(series.isna() | series.isin([np.inf, -np.inf]))
        if undefined:
            remedy = "Drop them."
            if "cut(" in atom.label:
                remedy = "Widen the breaks, add include.lowest=TRUE, or drop those rows."
            raise DataError(f"{atom.label} is undefined in {count_rows(undefined)}. {remedy}")
        levels = arrange_levels(atom, as_levels(series)[1])
        levels += _empty_cells(expression, series, levels)
        coder = Variable(atom.label, "categorical", levels)
        return replace(factor, coder=coder, spans_intercept=True, steps=frozenset(continuous))

    parts = as_columns(value)
    metadata = getattr(value, "__formulaic_metadata__", None)
    factor = replace(
        factor,
        fields=tuple(str(key) for key in parts) if isinstance(parts, dict) else (),
        spans_intercept=bool(metadata and metadata.spans_intercept),
        logical=table.dtype.kind == "b" and table.shape[1] == 1,
    )
    return with_steps(factor, rows)


def with_steps(factor: Factor, rows: Cases) -> Factor:
    """Knowing the variables of which it is a step function."""
    operands = rows.operands(factor.expression)
    steps = [
        name
        for name in factor.variables
        if rows.variables[name].kind == "continuous"
        and numerical_slopes.is_step_function(
            factor._varying(operands, name), operands[name], rows.variables[name].spread
        )
    ]
    return replace(factor, steps=frozenset(steps))


def _empty_cells(expression: Expression, series: pd.Series, levels: Any) -> tuple[Any, ...]:
    """Those of interaction() are levels too, so that effects which need them can be marked."""
    if not expression.code.startswith("interaction(") or series.dtype != "category":
        return ()
    cells = series.dtype.categories
    return tuple(cells.difference(levels, sort=False)) if len(cells) <= MAX_JOINT_LEVELS else ()


def _has_other_levels(factor: Factor, rows: Cases) -> bool:
    """As when a fold finds its own breaks for cut(x, 3)."""
    if factor.coder is None or factor.state:
        return False
    value = factor.expression.evaluate(rows.operands(factor.expression), {})
    return bool(factor.coder.match(pd.Series(unwrap(value)).dropna().astype(object))[1])


def arrange_levels(atom: FactorAtom, levels: Any) -> tuple[Any, ...]:
    """The levels that occur, in the order that levels= and relevel() ask for."""
    levels = list(levels)
    if atom.levels is not None:
        coder = Variable(atom.label, "categorical", atom.levels)
        omitted = [level for level in levels if coder.find(level) < 0]
        if omitted:
            raise DataError(
                f"{atom.label} omits {listing(omitted)}, which the data have. "
                "List every level, or drop those rows."
            )
        levels.sort(key=coder.find)
    if atom.first is not None:
        names = [as_text(level) for level in levels]
        # As in R, a number is a position and text is a level.
        first = names.index(atom.first) + 1 if atom.first in names else atom.first
        if isinstance(first, str) or not 1 <= first <= len(levels):
            raise FormulaError(
                f"The reference {atom.first!r} in {atom.label} is not a level in the rows used. "
                "Give it in quotes, since a number is a position. "
                f"{suggest(first, names, 'levels')}"
            )
        levels.insert(0, levels.pop(first - 1))
    return tuple(levels)

"""A formula whose right side is an expression in columns and in parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import columns
from polgp.design.design import Design, Encoded
from polgp.design.factors import Cases, Factor, with_steps
from polgp.design.kernel_inputs import Input, InputRecipe
from polgp.errors import DataError, FormulaError, OptionError, PolgpError
from polgp.formula.expressions import Expression, as_table
from polgp.formula.parsing import parse_formula
from polgp.wording import listing

_RESERVED = ("response", "link")  # scale= takes a parameter's name beside these


@dataclass(frozen=True, eq=False)
class Curve:
    expression: Expression
    parameters: tuple[str, ...]

    @property
    def known(self) -> tuple[str, ...]:
        """The columns that it uses."""
        return tuple(name for name in self.expression.variables if name not in self.parameters)

    def __call__(self, arguments: Array) -> Array:
        """They are (rows, parameters and then known columns)."""
        operands = dict(zip((*self.parameters, *self.known), arguments.T, strict=True))
        value = as_table(self.expression.evaluate(operands, {}, as_arrays=True))
        if value.shape != (len(arguments), 1) or value.dtype.kind not in "biuf":
            raise FormulaError(f"{self.expression.label} must give one number for each row.")
        return value[:, 0].astype(float, copy=False)

    def factor_at(self, values: Array, design: Design) -> Factor | None:
        """The curve as a function of its columns alone, at these values of its parameters."""
        if not self.known:
            return None
        aliases = dict(zip(self.expression.variables, self.expression.aliases, strict=True))
        code = self.expression.code
        for name, value in zip(self.parameters, values, strict=True):
            code = code.replace(aliases.pop(name), f"({float(value)!r})")
        expression = Expression(self.expression.label, code, (*aliases,), (*aliases.values(),))
        return with_steps(
            Factor(expression.label, expression), Cases(design.frame, design.variables)
        )

    def check_row_wise(self, arguments: Array) -> None:
        half = len(arguments) // 2
        if not np.allclose(self(arguments)[half:], self(arguments[half:]), 1e-9, 0, True):
            raise FormulaError(
                f"{self.expression.label} depends on other rows than its own. Compute means, "
                "sums and centred values as columns of the data first."
            )


def read_curve(formula: Any, data: pd.DataFrame, parameters: Sequence[str]) -> tuple[Curve, str]:
    """Returns also a formula with the same outcome, whose offsets are the known columns."""
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise FormulaError("With parameters=, write the formula as in 'y ~ a * exp(-k * time)'.")
    for name in parameters:
        if not name.isidentifier() or name in _RESERVED or name in data:
            raise OptionError(
                f"{name!r} cannot name a parameter: it must be one word, and neither a column of "
                f"the data nor {listing(_RESERVED)}. Rename it."
            )
    outcome, right = formula.split("~")
    stand_ins = data.iloc[:1].assign(**dict.fromkeys(parameters, 0.0))
    try:
        parsed = parse_formula(f"~ offset({right})", stand_ins)
    except PolgpError as error:
        raise type(error)(
            f"{error} With parameters=, the right side is arithmetic in columns and in "
            f"{listing(parameters)}; any other parameter needs a formula there too."
        ) from error
    if len(parsed.offsets) != 1 or parsed.derived.recipes:
        raise FormulaError(
            "With parameters=, the right side is one expression. Compute lags and parts of dates "
            "as columns of the data first."
        )
    curve = Curve(replace(parsed.offsets[0].factor.expression, label=right.strip()), (*parameters,))
    if unused := [name for name in parameters if name not in curve.expression.variables]:
        raise FormulaError(
            f"The formula does not use the parameter {unused[0]!r}. Remove it from parameters=."
        )
    for name in curve.known:
        levels = (
            columns.as_levels(data[name].dropna())[1]
            if columns.storage_of(data[name]) == "label"
            else []
        )
        if levels and not columns.all_numbers(levels):
            raise DataError(
                f"{name!r} holds categories, and the curve takes numbers. Put it in a "
                f"parameter's formula, as in {{{parameters[0]!r}: '~ {name}'}}."
            )
    return curve, f"{outcome} ~ 1" + "".join(f" + offset(`{name}`)" for name in curve.known)


def with_known_inputs(design: Design, formula: str) -> Design:
    """The design of `read_curve`'s formula, with those offsets as its inputs and no trend."""
    factors, n = design.recipe.offsets, len(design.frame)
    recipe = replace(design.recipe, sources=tuple(map(InputRecipe, factors)), blocks=(), offsets=())
    bare = replace(design, formula=formula, recipe=recipe, columns=(), plain_terms={})
    X = bare.encode(design.frame).X
    varying = {f.variables[0] for f, values in zip(factors, X.T, strict=True) if np.ptp(values)}
    return replace(
        bare,
        inputs=tuple(Input(factor.label, factor.variables, "continuous") for factor in factors),
        variables={
            name: replace(variable, role="predictor") if name in varying else variable
            for name, variable in design.variables.items()
        },
        encoded=Encoded(X, np.empty((n, 0)), np.zeros(n)),
    )

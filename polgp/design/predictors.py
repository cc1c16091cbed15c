"""Read the columns of a formula's right-hand side, and fit its factors to them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import limits
from polgp.data.variables import learn_variable, narrow_variable
from polgp.design import trend_matrix
from polgp.design.design import Design
from polgp.design.factor_coding import reference_level
from polgp.design.factors import Cases, Factor, arrange_levels, learn_factor
from polgp.errors import DataError, FormulaError, SizeError
from polgp.formula.parsing import Formula

# Squares of anything larger, or of any smaller range, leave float64.
_EXTREME = 1e140


def read_variables(formula: Formula, data: pd.DataFrame, like: Design | None) -> Cases:
    variables, cleaned = {}, {}
    for name in formula.predictors:
        if like is not None:
            variables[name], cleaned[name] = narrow_variable(data[name], like.variables[name])
            continue
        uses = [(atom, role) for atom, role in formula.uses if name in atom.expression.variables]
        roles = {role for _, role in uses}
        roles -= {"group"} if "slope" in roles else set()  # as in | state[year] + year
        role = roles.pop() if len(roles) == 1 else "predictor"
        wrappers = [atom for atom, _ in uses if atom.wrapped and atom.expression.is_variable]
        declared = bool(wrappers) or any(name in atom.expression.categorical for atom, _ in uses)
        variable, values = learn_variable(data[name], role, declared)
        # Last to first, so that the first C() to state an order or a base decides.
        for atom in reversed(wrappers):
            if atom.levels is not None or atom.first is not None:
                levels = arrange_levels(atom, variable.levels)
                variable = replace(variable, levels=levels, reference=levels[0])
                values = variable.clean(data[name])
            if atom.contrasts is not None:
                variable = replace(variable, reference=reference_level(atom, variable))
        variables[name], cleaned[name] = variable, values
    return Cases(pd.DataFrame(cleaned, index=pd.RangeIndex(len(data))), variables)


def learn_factors(
    formula: Formula, rows: Cases, whole: pd.DataFrame, like: Design | None
) -> dict[str, Factor]:
    factors: dict[str, Factor] = {}
    plain = {atom.label for term in formula.plain for atom in term}
    for atom, role in formula.uses:
        if role == "group" and not (atom.wrapped and atom.label in plain):
            continue
        if atom.label not in factors:
            earlier = like.recipe.factors[atom.label] if like else None
            factors[atom.label] = learn_factor(atom, rows, whole, earlier)
        factor = factors[atom.label]
        if role == "offset" and (factor.coder or factor.fields):
            raise FormulaError(
                f"offset({atom.label}) must be one number for each row, as in offset(log(n))."
            )
        if role == "group" and factor.coder and len(factor.coder.levels) > limits.MAX_LEVELS:
            raise SizeError(
                f"Slopes by group take up to {limits.MAX_LEVELS:,} groups, and "
                f"{atom.expression.label} has {len(factor.coder.levels):,}. Use coarser groups, "
                "or random slopes: (year | g)."
            )
        if atom.label in plain:
            trend_matrix.check_levels(factor, len(rows), like is not None or formula.is_table)
        if role == "predictor" and like is None:
            _check_varies(factor, rows[factor])
    return factors


def _check_varies(factor: Factor, values: Array) -> None:
    low, high = values.min(axis=0), values.max(axis=0)
    if np.all(low == high):
        raise DataError(
            f"{factor.label} is constant in the rows used, so it can have no effect. "
            "Check its definition, or remove it from the formula."
        )
    if max(-np.min(low), np.max(high)) > _EXTREME or np.max(high - low) < 1 / _EXTREME:
        raise DataError(
            f"{factor.label} runs from {np.min(low):g} to {np.max(high):g}, which is too extreme "
            "to compute with. Change its units, or set codes for missing values to NaN."
        )

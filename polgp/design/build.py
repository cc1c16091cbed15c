"""Bind a formula to data, checking both on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Mask
from polgp.design import limits, trend
from polgp.design.collinearity import spanned_columns
from polgp.design.columns import is_missing
from polgp.design.contrasts import reference_level
from polgp.design.design import Design, Recipe
from polgp.design.factors import Factor, Rows, arrange_levels, learn_factor
from polgp.design.formula import Formula, parse_formula
from polgp.design.frames import as_frame, column, complete_rows
from polgp.design.response import KINDS, Response, ResponseReader
from polgp.design.terms import Term, TermBuilder, check_coordinates, joint_labels, trend_claims
from polgp.design.variables import Variable, learn_variable, narrow_variable
from polgp.design.wording import count_rows, listing
from polgp.errors import DataError, FormulaError, OptionError

# Squares of anything larger, or of any smaller range, leave float64.
_EXTREME = 1e140


def build_design(
    formula: str,
    data: Any,
    *,
    outcome: str | None,
    mean: str = "linear",
    joint_kernel: bool = True,
    also: Sequence[str] = (),
    missing: str = "drop",
    like: Design | None = None,
) -> Design:
    """Turn a formula and data into arrays.

    `outcome` is "continuous", "binary", "count", "ordinal", or None for a one-sided formula.
    `joint_kernel=False` stands for kernel="none". `also` names further columns that must be
    complete. `like` is the design of the same formula on more rows: its kinds, outcome coding
    and fitted transforms are kept, and what a subset of rows can cause is not refused.
    """
    _check_choice("outcome", outcome, (*KINDS, None))
    _check_choice("mean", mean, ("linear", "constant", "zero"))
    _check_choice("missing", missing, ("drop", "raise"))
    data = as_frame(data)
    parsed = parse_formula(formula, data)
    _check_model(parsed, outcome, mean, joint_kernel)
    for name in also:
        column(data, name, "weights, groups or noise")
    kept = _usable_rows(data, [*parsed.columns, *also], missing, 1 if like else limits.MIN_ROWS)
    if not kept.all():
        data = data[kept]

    reader, response = _read_response(parsed, outcome, data, like)
    rows = _read_variables(parsed, data, like)
    factors = _learn_factors(parsed, rows, like)
    like_inputs = list(zip(like.inputs, like.recipe.sources, strict=True)) if like else None
    builder = TermBuilder(rows, factors, like_inputs)
    joint = joint_labels(parsed, like.recipe.factors if like else factors, mean == "linear")
    terms = builder.terms(parsed, joint if joint_kernel else ())
    check_coordinates(terms, builder.sources, rows)

    if mean == "linear":
        claims = trend_claims(terms, builder.inputs)
        owners = {builder.sources[index].factor: term for index, term in claims.items()}
        blocks, H = _linear_trend(parsed, factors, list(owners), rows, like)
        terms = _with_trend_columns(terms, owners, blocks)
    else:
        blocks = [trend.intercept_block()] if mean == "constant" else []
        H = trend.fill_trend(blocks, rows)
    if not terms and not H.shape[1]:
        raise FormulaError(f"{formula!r} leaves nothing to fit. Add a predictor or an intercept.")

    offsets = tuple(factors[atom.factor.label] for atom in parsed.offsets)
    recipe = Recipe(factors, tuple(builder.sources), tuple(blocks), offsets, reader)
    by_column = [block for block in blocks for _ in block.names]
    labels = dict.fromkeys(block.term for block in blocks if block.term is not None)
    return Design(
        formula=formula,
        data=data,
        kept=kept,
        frame=rows.frame,
        variables={v.name: _annotate(v, factors, blocks) for v in rows.variables.values()},
        inputs=tuple(builder.inputs),
        terms=tuple(terms),
        columns=tuple(name for block in blocks for name in block.names),
        plain_terms={
            label: tuple(j for j, block in enumerate(by_column) if block.term == label)
            for label in labels
        },
        response=response,
        encoded=recipe.encode(rows, H),
        recipe=recipe,
    )


def _check_choice(argument: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise OptionError(f"{argument} must be one of {listing(choices)}, not {value!r}.")


def _check_model(formula: Formula, outcome: str | None, mean: str, joint_kernel: bool) -> None:
    if outcome is not None and not formula.outcome:
        raise FormulaError("The formula needs an outcome to the left of ~, as in 'y ~ x + z'.")
    if outcome is None and formula.outcome:
        raise FormulaError("This formula takes nothing to the left of ~, as in '~ gp(x)'.")
    if formula.has_smooths and not joint_kernel:
        raise OptionError(
            "kernel='none' is the linear model, but the formula has gp() terms. "
            "Leave kernel= out, or write their inputs as plain terms."
        )
    if mean != "linear" and formula.plain and (formula.has_smooths or not joint_kernel):
        term = ":".join(atom.label for atom in formula.plain[0])
        cause = "beside gp() terms" if formula.has_smooths else "with kernel='none'"
        raise OptionError(
            f"mean={mean!r} would make the term {term} vanish: {cause}, plain terms enter only "
            "the linear trend. Use mean='linear', or move the term into gp()."
        )
    if mean == "constant" and not formula.intercept:
        raise OptionError(
            "mean='constant' is an intercept, which the formula removes. "
            "Keep the intercept, or use mean='zero'."
        )


def _usable_rows(data: pd.DataFrame, names: list[str], missing: str, fewest: int) -> Mask:
    kept = complete_rows(data, names)
    usable = int(kept.sum())
    if usable >= fewest and (missing == "drop" or usable == len(data)):
        return kept
    counts = {name: int(is_missing(data[name]).sum()) for name in names}
    worst = sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)
    gaps = ", ".join(f"{name!r} in {count_rows(counts[name])}" for name in worst[:6])
    if usable >= fewest:
        raise DataError(f"Values are missing: {gaps}. Fill them, or use missing='drop'.")
    cause = f" Values are missing: {gaps}. Fill them, or leave those columns out." if gaps else ""
    raise DataError(
        f"Too few rows: {usable} of {len(data):,} can be used, and a fit needs at least "
        f"{fewest}.{cause}"
    )


def _read_response(
    formula: Formula, kind: str | None, data: pd.DataFrame, like: Design | None
) -> tuple[ResponseReader | None, Response | None]:
    if kind is None:
        return None, None
    if like is not None:
        return like.recipe.response, like.read_response(data)
    reader = ResponseReader(formula.outcome_name, kind, formula.outcome)
    return reader, reader.learn(data)


def _read_variables(formula: Formula, data: pd.DataFrame, like: Design | None) -> Rows:
    variables, cleaned = {}, {}
    for name in formula.predictors:
        if like is not None:
            variables[name], cleaned[name] = narrow_variable(data[name], like.variables[name])
            continue
        uses = [(atom, role) for atom, role in formula.uses if name in atom.expression.variables]
        roles = {role for _, role in uses}
        role = roles.pop() if len(roles) == 1 else "predictor"
        wrappers = [atom for atom, _ in uses if atom.wrapped and atom.expression.is_variable]
        variable, values = learn_variable(data[name], role, bool(wrappers))
        # Last to first, so that the first C() to state an order or a base decides.
        for atom in reversed(wrappers):
            if atom.levels is not None:
                levels = arrange_levels(atom, variable.levels)
                variable = replace(variable, levels=levels, reference=levels[0])
                values = variable.clean(data[name])
            if atom.contrasts is not None:
                variable = replace(variable, reference=reference_level(atom, variable))
        variables[name], cleaned[name] = variable, values
    return Rows(pd.DataFrame(cleaned, index=pd.RangeIndex(len(data))), variables)


def _learn_factors(formula: Formula, rows: Rows, like: Design | None) -> dict[str, Factor]:
    factors: dict[str, Factor] = {}
    plain = {atom.label for term in formula.plain for atom in term}
    for atom, role in formula.uses:
        if role == "group":
            continue
        if atom.label not in factors:
            earlier = like.recipe.factors[atom.label] if like else None
            factors[atom.label] = learn_factor(atom, rows, earlier)
        factor = factors[atom.label]
        if role == "offset" and (factor.coder or factor.fields):
            raise FormulaError(
                f"offset({atom.label}) must be one number for each row, as in offset(log(n))."
            )
        if atom.label in plain:
            trend.check_levels(factor, len(rows), like is not None)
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


def _linear_trend(
    formula: Formula,
    factors: Mapping[str, Factor],
    joining: Sequence[Factor],
    rows: Rows,
    like: Design | None,
) -> tuple[list[trend.Block], Array]:
    """The plain terms, then each input of a smooth that they do not already span."""
    plain = trend.plain_blocks(formula.plain, formula.intercept, factors, len(rows), bool(like))
    written = {term[0].label for term in formula.plain if len(term) == 1}
    joined = [trend.input_block(factor) for factor in joining if factor.label not in written]
    if like is not None:
        before = {block.names for block in like.recipe.blocks if block.term is None}
        blocks = plain + [block for block in joined if block.names in before]
        return blocks, trend.fill_trend(blocks, rows)

    H = trend.fill_trend(plain + joined, rows)
    names = [name for block in plain for name in block.names]
    spanned = spanned_columns(H)
    for index, others in spanned.items():
        if index < len(names):
            raise _collinear(names[index], [names[other] for other in others])
    if spanned:
        H = np.ascontiguousarray(np.delete(H, list(spanned), axis=1))
    return plain + [block for j, block in enumerate(joined, len(names)) if j not in spanned], H


def _collinear(name: str, others: list[str]) -> DataError:
    if not others:
        return DataError(
            f"The trend column {name!r} is zero in every row: no row has that combination. "
            "Merge levels or drop the interaction; the kernel finds interactions unaided."
        )
    return DataError(
        f"The trend column {name!r} is collinear with {listing(others)}, so their effects cannot "
        "be told apart. Remove one of them; centre a variable before taking high powers; or if "
        "one is constant within the levels of a factor g, write that factor as (1 | g)."
    )


def _with_trend_columns(
    terms: Sequence[Term], owners: Mapping[Factor, int], blocks: Sequence[trend.Block]
) -> list[Term]:
    by_column = [block for block in blocks for _ in block.names]
    owner = [owners.get(b.parts[0].factor) if len(b.parts) == 1 else None for b in by_column]
    return [
        replace(term, trend_columns=tuple(j for j, found in enumerate(owner) if found == index))
        for index, term in enumerate(terms)
    ]


def _annotate(
    variable: Variable, factors: Mapping[str, Factor], blocks: Sequence[trend.Block]
) -> Variable:
    """Add what is known only once the factors and the trend are."""
    using = [b for b in blocks if any(variable.name in p.factor.variables for p in b.parts)]
    return replace(
        variable,
        columns=tuple(name for block in using for name in block.names),
        stepped=any(variable.name in factor.steps for factor in factors.values()),
    )

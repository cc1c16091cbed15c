"""Bind a formula to data, checking both on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Mask
from polgp.data import limits
from polgp.data.frames import as_frame, column, read_weights
from polgp.data.missing import refuse_missing, usable_rows
from polgp.data.variables import Variable
from polgp.design import trend
from polgp.design.aliasing import Aliases, find_aliases, without_columns
from polgp.design.collinearity import spanned_columns
from polgp.design.design import Design, Recipe
from polgp.design.factors import Cases, Factor
from polgp.design.kernel_inputs import (
    TermBuilder,
    WrittenTerm,
    check_coordinates,
    joint_labels,
    trend_claims,
)
from polgp.design.panels import absorbed
from polgp.design.panels.absorbed import Absorbed, Absorber
from polgp.design.panels.absorbed_rows import combined_codes, useful_rows
from polgp.design.panels.correlated import Correlated, Correlator, with_units_absorbed
from polgp.design.panels.short_panels import ShortPanels, find_short_panel
from polgp.design.panels.staggered import Cohorts, Rollout
from polgp.design.predictors import learn_factors, read_variables
from polgp.design.response import KINDS, Response, ResponseReader, outcome_state
from polgp.design.treatment_products import learn_products, with_products
from polgp.errors import FormulaError, OptionError
from polgp.formula.derived import is_derived
from polgp.formula.parsing import Formula, parse_formula
from polgp.formula.surv import is_surv
from polgp.wording import listing


def build_design(
    formula: str,
    data: Any,
    *,
    outcome: str | None,
    mean: str = "linear",
    joint_kernel: bool = True,
    also: Sequence[str] = (),
    frequency: str | None = None,
    missing: str = "drop",
    like: Design | None = None,
    panel: Any = None,
    keep: Mask | None = None,
    whole: pd.DataFrame | None = None,
    short_panels: ShortPanels = ShortPanels.IGNORE,
    rollouts: Sequence[Rollout] = (),
) -> Design:
    """Turn a formula and data into arrays.

    `outcome` is one of `response.KINDS`, or None for a one-sided formula.
    `joint_kernel=False` stands for kernel="none". `also` names further columns that must be
    complete, and `frequency` the one that counts each row's copies.
    `like` is the design of the same formula on more rows: its kinds, outcome coding
    and fitted transforms are kept, and what a subset of rows can cause is not refused.
    `panel` names the unit and time. `keep` marks the rows that may be used, once lags have been
    taken from all. `whole` has the rows that `data` were taken from, if others are gone already.
    `rollouts` are staggered treatments, which get an effect for each cohort and period.
    """
    _check_choice("outcome", outcome, (*KINDS, None))
    _check_choice("mean", mean, ("linear", "constant", "zero"))
    _check_choice("missing", missing, ("drop", "raise"))
    data = as_frame(data)
    own_data = like.recipe.derived.without_products(data) if like else data
    parsed = parse_formula(formula, own_data, panel)
    _check_model(parsed, outcome, mean, joint_kernel)
    data = parsed.derived.add_to(data)
    whole = data if whole is None else whole
    for name in also:
        column(data, name, "weights, groups or noise")
    if outcome == "duration":  # the baseline hazard has a level, whatever the formula says
        parsed = replace(parsed, intercept=True)
    allowed = np.ones(len(data), dtype=bool) if keep is None else keep
    if missing == "raise":  # A first period has no lag, yet nothing is missing from the data.
        given = parsed.derived.sources([*parsed.columns, *also])
        own_names = [name for name in given if not is_derived(name, data, parsed.derived.panel)]
        refuse_missing(data, own_names, allowed)
    fewest = 1 if like else limits.MIN_TABLE_ROWS if parsed.is_table else limits.MIN_ROWS
    kept = usable_rows(data, [*parsed.columns, *also], allowed, fewest)
    if not kept.all():
        data = data[kept]

    reader, response = _read_response(parsed, outcome, data, whole, like)
    notes = list[str]()
    if response is not None and mean == "linear":
        parsed, large = absorbed.with_large_factors(
            parsed, data, like.recipe.factors if like else None
        )
        notes += map(absorbed.large_factor_note, large)
    short, correlator = like.short_panel if like and like.correlated else None, None
    settled = like.settled if like and len(data) == len(like.data) else None
    looks = short_panels is not ShortPanels.IGNORE and like is None
    if looks and response is not None and mean == "linear":
        short = find_short_panel(parsed, data, response, str(outcome), _copies(data, frequency))
    if short is not None and (like is not None or short_panels is ShortPanels.CORRELATE):
        unit = combined_codes(short.short[0], data)
        correlator = Correlator(short, unit, data, whole, like.variables if like else None)
        parsed = correlator.with_time(with_units_absorbed(parsed, short))
    if response is not None and parsed.absorbed:
        parsed = replace(parsed, intercept=True)
        # A fold keeps its singletons, to predict their groups from.
        single = np.full(len(data), like is None)
        single &= read_weights(data, frequency) == 1 if frequency else True
        single &= True if response.trials is None else response.trials == 1
        useful, found, dropped = useful_rows(parsed.absorbed, data, response, outcome, single)
        if correlator is None and not useful.all():
            notes, settled = notes + dropped, found
            data, kept[kept] = data[useful], useful
            reader, response = _read_response(parsed, outcome, data, whole, like)
    if response is not None:
        products = like.recipe.derived.products if like else learn_products(parsed, data)
        parsed = with_products(parsed, products)
        data = parsed.derived.add_to_new(data, [own.name for own in products], data)
        if settled is not None:
            others = parsed.derived.add_to_new(settled.data, [own.name for own in products], data)
            settled = replace(settled, data=others)
    rows = read_variables(parsed, data, like)
    factors = learn_factors(parsed, rows, whole, like)
    if like is not None and joint_kernel:
        rollouts = [own.rollout for own in like.staggered.values()]
    # As absorbed effects do, dummies of their units and periods only shift the level.
    names = {name for own in rollouts for name in (*own.unit, own.time, *own.strata)}
    dummies = {(f.label,) for f in factors.values() if f.coder and set(f.variables) <= names}
    parsed = replace(parsed, linear=parsed.linear | dummies)
    like_inputs = list(zip(like.inputs, like.recipe.sources, strict=True)) if like else None
    parsed = correlator.learn_groups(parsed, rows) if correlator else parsed
    builder = TermBuilder(rows, factors, like_inputs, correlator.groups if correlator else None)
    joint = joint_labels(parsed, like.recipe.factors if like else factors, mean == "linear")
    terms = builder.terms(parsed, joint if joint_kernel else ())
    check_coordinates(terms, builder.sources, rows)

    aliases, effects = None, None
    absorber = Absorber(parsed.absorbed, rows) if parsed.absorbed else None
    if mean == "linear":
        claims = trend_claims(terms, builder.inputs)
        owners = {builder.sources[index].factor: term for index, term in claims.items()}
        blocks, lacking = trend.plain_blocks(parsed, factors, len(rows), bool(like))
        blocks += _joining_blocks(parsed, list(owners), like)
        cohorts = [Cohorts.of(own, rows) for own in rollouts]
        blocks += [trend.cohort_block(own) for own in cohorts if own.fields]
        blocks, H, aliases, effects = _full_rank_trend(blocks, rows, like, absorber)
        written = sum(len(block.columns) for block in blocks if block.term or not block.parts)
        written += absorber.indicators.rank - 1 if absorber else 0
        if written >= len(rows) and not (like or parsed.is_table or outcome in ("count", "amount")):
            raise trend.too_few_rows(len(rows), written)
        notes += lacking + ([aliases.note] if aliases and aliases.note else [])
        terms = _with_trend_columns(terms, owners, blocks)
    else:
        blocks = [trend.intercept_block()] if mean == "constant" else []
        H = trend.fill_trend(blocks, rows)
    offsets, correlated = tuple(factors[atom.factor.label] for atom in parsed.offsets), None
    notes += absorber.notes if absorber else []
    if correlator is not None:
        further = correlator.columns(blocks, offsets, rows, _copies(data, frequency))
        blocks, H = [*blocks, *further], np.hstack([H, trend.fill_trend(further, rows)])
        width = sum(len(block.names) for block in further)
        correlated, effects = Correlated(width, None if like else effects), None
        notes.append(correlator.note)
    elif absorber is not None:
        terms += [builder.absorbed_term(effect, effect.n_levels) for effect in absorber.written]
    if not terms and not H.shape[1]:
        raise FormulaError(f"{formula!r} leaves nothing to fit. Add a predictor or an intercept.")

    sources, derived = tuple(builder.sources), parsed.derived
    recipe = Recipe(factors, sources, tuple(blocks), offsets, reader, derived)
    by_column = [block for block in blocks for _ in block.columns]
    labels = dict.fromkeys(block.term for block in by_column if block.term is not None)
    if derived.panel and derived.shifts:
        notes.append(
            f"{derived.panel.time} advances by {derived.step(data)} a period. Rows that lack the "
            f"period needed for {', '.join(derived.shifts)} are dropped."
        )
    return Design(
        formula=formula,
        data=data,
        kept=kept,
        frame=rows.frame,
        variables={v.name: _annotate(v, factors, blocks) for v in rows.variables.values()},
        inputs=tuple(builder.inputs),
        terms=tuple(terms),
        columns=tuple(name for block in blocks for name in block.columns),
        plain_terms={
            label: tuple(j for j, block in enumerate(by_column) if block.term == label)
            for label in labels
        },
        response=response,
        encoded=recipe.encode(rows, H),
        recipe=recipe,
        aliases=aliases,
        notes=tuple(notes),
        n_excluded=int(np.count_nonzero(~allowed)),
        absorbed=effects,
        settled=settled,
        short_panel=short,
        correlated=correlated,
    )


def _copies(data: pd.DataFrame, frequency: str | None) -> Array:
    return read_weights(data, frequency) if frequency else np.ones(len(data))


def _check_choice(argument: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise OptionError(f"{argument} must be one of {listing(choices)}, not {value!r}.")


def _check_model(formula: Formula, outcome: str | None, mean: str, joint_kernel: bool) -> None:
    if outcome is not None and not formula.outcome:
        raise FormulaError("The formula needs an outcome to the left of ~, as in 'y ~ x + z'.")
    if outcome is None and formula.outcome:
        raise FormulaError("This formula takes nothing to the left of ~, as in '~ gp(x)'.")
    if is_surv(formula.outcome_name) != (outcome == "duration"):
        raise FormulaError(
            "A duration is written 'Surv(time, event) ~ x', and needs no family. Leave family= out."
        )
    if formula.absorbed and outcome is None:
        raise FormulaError("Only the outcome's formula takes absorbed effects. Write C(g) here.")
    if formula.events and (outcome is None or mean != "linear"):
        raise FormulaError("i() belongs in the outcome's formula, and needs mean='linear'.")
    if formula.absorbed and mean != "linear":
        raise OptionError(f"Absorbed effects need the linear trend. Leave mean={mean!r} out.")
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


def _read_response(
    formula: Formula, kind: str | None, data: pd.DataFrame, whole: pd.DataFrame, like: Design | None
) -> tuple[ResponseReader | None, Response | None]:
    if kind is None:
        return None, None
    if like is not None:
        return like.recipe.response, like.read_response(data)
    states = tuple(outcome_state(part, data, whole) for part in formula.outcome)
    reader = ResponseReader(formula.outcome_name, kind, formula.outcome, states)
    return reader, reader.learn(data, whole)


def _joining_blocks(
    formula: Formula, joining: Sequence[Factor], like: Design | None
) -> list[trend.ColumnBlock]:
    """The inputs of smooths that are no plain terms."""
    written = {term[0].label for term in formula.plain if len(term) == 1}
    blocks = [trend.input_block(factor) for factor in joining if factor.label not in written]
    return [block for block in blocks if like is None or block.names[0] in like.columns]


def _full_rank_trend(
    blocks: list[trend.ColumnBlock], rows: Cases, like: Design | None, absorber: Absorber | None
) -> tuple[list[trend.ColumnBlock], Array, Aliases | None, Absorbed | None]:
    """Drop each column that the absorbed effects and the columns before it span."""
    H = trend.fill_trend(blocks, rows)
    if absorber is not None:
        spanned = absorber.spanned(H)
        aliases = absorber.aliases(blocks, spanned)
    else:
        spanned = spanned_columns(H) if like is None or like.aliases else None
        aliases = spanned and find_aliases(blocks, spanned)
    dropped = [] if spanned is None else spanned.columns
    # What only a fold cannot identify stays, so that its predictions show the doubt.
    if like is not None:
        names = [name for block in blocks for name in block.names]
        dropped, aliases = [j for j in dropped if names[j] not in like.columns], None
    if dropped:
        blocks, H = without_columns(blocks, dropped), np.ascontiguousarray(np.delete(H, dropped, 1))
    return blocks, H, aliases, absorber.finish(dropped) if absorber else None


def _with_trend_columns(
    terms: Sequence[WrittenTerm], owners: Mapping[Factor, int], blocks: Sequence[trend.ColumnBlock]
) -> list[WrittenTerm]:
    by_column = [block for block in blocks for _ in block.columns]
    owner = [owners.get(b.parts[0].factor) if len(b.parts) == 1 else None for b in by_column]
    return [
        replace(term, trend_columns=tuple(j for j, found in enumerate(owner) if found == index))
        for index, term in enumerate(terms)
    ]


def _annotate(
    variable: Variable, factors: Mapping[str, Factor], blocks: Sequence[trend.ColumnBlock]
) -> Variable:
    """Add what is known only once the factors and the trend are."""
    using = [b for b in blocks if any(variable.name in p.factor.variables for p in b.parts)]
    return replace(
        variable,
        columns=tuple(name for block in using for name in block.columns),
        stepped=any(variable.name in factor.steps for factor in factors.values()),
    )

"""Products that are variables of their own: a treatment written as `treat:post`, and the columns of
`i(year, treat)`.

Beside effects of units and periods, neither `treat` nor `post` has an effect that the data can
tell. Their product has, so it takes their place in the kernel and among the effects.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.data import limits
from polgp.data.columns import as_levels, storage_of
from polgp.design.panels.absorbed_rows import crossing_codes
from polgp.errors import DataError, FormulaError, SizeError
from polgp.formula.atoms import EventAtom, FactorAtom, column_atom
from polgp.formula.derived import Margin, Product, row_values
from polgp.formula.expressions import Expression
from polgp.formula.parsing import Formula, labels_of
from polgp.formula.r_functions import as_text
from polgp.wording import listing, suggest

Term = tuple[FactorAtom, ...]


class _Trait(NamedTuple):
    """A factor that some fixed effect spans."""

    atom: FactorAtom
    values: pd.Series
    levels: list[Any]
    effects: tuple[str, ...]  # the columns of those that do

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind not in "biuf"

    @property
    def margin(self) -> Margin:
        if self.is_text:
            return Margin(self.atom.expression, self.levels[1])
        origin = float(self.levels[0]) if len(self.levels) == 2 else 0.0
        return Margin(self.atom.expression, origin=origin)

    @property
    def label(self) -> str:
        """As its coefficient is named."""
        coded = self.is_text or self.atom.wrapped
        return self.atom.label + f"[T.{as_text(self.levels[1])}]" * coded


def learn_products(formula: Formula, data: pd.DataFrame) -> list[Product]:
    events = [column for event in formula.events for column in _event_columns(event, data)]
    return [*events, *_treatments(formula, data)]


def _event_columns(event: EventAtom, data: pd.DataFrame) -> Iterator[Product]:
    name, when = event.factor.expression.label, row_values(event.factor.expression, data)
    codes, levels = as_levels(data[name] if event.factor.expression.is_variable else when)
    if len(levels) > limits.MAX_EVENTS:
        raise SizeError(
            f"{event.label} has {len(levels):,} levels; the limit is {limits.MAX_EVENTS}. Merge "
            "the distant periods into one at each end."
        )
    names = [as_text(level).removesuffix(" 00:00:00") for level in levels]
    for level in map(as_text, event.references):
        if level not in names:
            raise DataError(
                f"The reference {level} in {event.label} is not a level in the rows used. "
                f"{suggest(level, names, 'levels')}"
            )
    # As in fixest: a lone factor has no column for its first level, unless ref= names another.
    omitted = set(map(as_text, event.references)) or set(names[: event.by is None])
    by, suffix, size = list[Margin](), "", np.ones(len(data))
    if event.by is not None:
        values = row_values(event.by.expression, data)
        if values.dtype.kind not in "biuf":
            raise DataError(
                f"In {event.label}, {event.by.label} must hold numbers, or True and False. For "
                f"one of its levels write {event.by.label} == {values.iloc[0]!r}."
            )
        by, suffix, size = [Margin(event.by.expression)], f":{event.by.label}", values.to_numpy()
    seen = np.bincount(codes, size != 0, len(levels)) > 0
    wanted = [code for code, text in enumerate(names) if seen[code] and text not in omitted]
    if not wanted:
        raise DataError(f"{event.label} is zero in every row, but for {listing(sorted(omitted))}.")
    for code in wanted:
        level = as_levels(when.iloc[[np.argmax(codes == code)]])[1][0]
        margins = Margin(event.factor.expression, level), *by
        yield Product(f"{name}::{names[code]}{suffix}", event.label, margins, "event")


def _treatments(formula: Formula, data: pd.DataFrame) -> Iterator[Product]:
    mains = [term[0] for term in formula.plain if len(term) == 1]
    columns = [atom for atom in mains if atom.expression.is_variable]
    dummies = [a for a in columns if a.wrapped or storage_of(data[a.expression.label]) == "label"]
    crossings = [*formula.absorbed, *((column_atom(a.expression.label),) for a in dummies)]
    written: list[tuple[Term, Term]] = [(t, t) for t in formula.plain if len(t) == 2]
    written += [
        ((atom,), tuple(map(column_atom, atom.expression.variables)))
        for atom in mains
        if len(atom.expression.variables) == 2
    ]
    if len(crossings) < 2 or not (written or len(columns) > 2):
        return
    effects = {labels_of(crossing): crossing_codes(crossing, data) for crossing in crossings}
    absorbed = set(map(labels_of, formula.absorbed))

    def trait(atom: FactorAtom) -> _Trait | None:
        itself = (atom.expression.label,)
        values = _values(atom.expression, data)
        if values is None:
            return None
        others, numbers = (
            [key for key in effects if key != itself or key in absorbed],
            _numbers(values),
        )
        spanning = [name for key in others if _is_spanned(numbers, [effects[key]]) for name in key]
        if not spanning:
            return None
        found = _Trait(atom, values, as_levels(values)[1], tuple(spanning))
        has_levels = found.is_text or atom.wrapped or itself in effects
        return found if len(found.levels) == 2 or (found.levels[1:] and not has_levels) else None

    def is_treatment(pair: Sequence[_Trait], values: Array) -> bool:
        binary = any(len(side.levels) == 2 for side in pair)
        return binary and not _is_spanned(values, effects.values())

    for term, atoms in written:
        if len(pair := [side for side in map(trait, atoms) if side]) < 2:
            continue
        name, label = ":".join(side.label for side in pair), ":".join(labels_of(term))
        margins = tuple(side.margin for side in pair)
        values = pair[0].margin.of(pair[0].values) * pair[1].margin.of(pair[1].values)
        if len(term) == 1:  # as in I(treat * post)
            whole = _values(term[0].expression, data)
            if whole is None or whole.dtype.kind not in "biuf":
                continue
            name, margins, values = label, (Margin(term[0].expression),), _numbers(whole)
        if is_treatment(pair, values):
            yield Product(name, label, margins, "treatment", pair[0].effects + pair[1].effects)
    traits = [side for side in map(trait, columns) if side]
    for made, both in product(columns, combinations(traits, 2)):
        name = made.expression.label
        if made.wrapped or data[name].dtype.kind not in "biuf":
            continue
        values = data[name].to_numpy(dtype=float)
        for ways in product(*map(_readings, both)):
            both_values = ways[0].of(both[0].values) * ways[1].of(both[1].values)
            if np.allclose(values, both_values, atol=0) and is_treatment(both, values):
                yield Product(name, name, ways, "given", both[0].effects + both[1].effects)


def _readings(trait: _Trait) -> list[Margin]:
    """What a product that was made beforehand may have taken of it."""
    levels = trait.levels if len(trait.levels) == 2 else []
    binary = not trait.is_text and [*map(float, levels)] == [0, 1]
    numbers = [Margin(trait.atom.expression)] * (not trait.is_text and not binary)
    return [*(Margin(trait.atom.expression, level) for level in levels), *numbers]


def _values(expression: Expression, data: pd.DataFrame) -> pd.Series | None:
    try:
        return row_values(expression, data)
    except FormulaError:  # a basis, or a transform that learns from the data
        return None


def _numbers(values: pd.Series) -> Array:
    return np.asarray(values if values.dtype.kind in "biuf" else as_levels(values)[0], dtype=float)


def _is_spanned(values: Array, effects: Iterable[Indices]) -> bool:
    """Whether they are constant within the levels of some effect."""
    for codes in effects:
        of_level = np.empty(codes.max() + 1)
        of_level[codes] = values
        if np.array_equal(of_level[codes], values):
            return True
    return False


def with_products(formula: Formula, products: Iterable[Product]) -> Formula:
    """Each is computed by the formula's own expressions, so a saved one can be checked."""
    for made_column in products:
        formula = (_with_event if made_column.kind == "event" else _with_treatment)(
            formula, made_column
        )
    return replace(formula, plain=tuple(sorted(formula.plain, key=len)))


def _with_variable(
    formula: Formula, made_column: Product, expressions: Sequence[Expression]
) -> Formula:
    margins = (
        replace(m, expression=e) for m, e in zip(made_column.margins, expressions, strict=True)
    )
    recipes = formula.derived.recipes | {
        made_column.name: replace(made_column, margins=tuple(margins))
    }
    return replace(formula, derived=replace(formula.derived, recipes=recipes))


def _with_event(formula: Formula, made_column: Product) -> Formula:
    (event,), atom = (
        (e for e in formula.events if e.label == made_column.term),
        column_atom(made_column.name),
    )
    return replace(
        _with_variable(formula, made_column, [factor.expression for factor in event.factors]),
        plain=(*formula.plain, (atom,)),
        uses=(*formula.uses, (atom, "predictor")),
        linear=formula.linear | {(made_column.name,)},
    )


def _with_treatment(formula: Formula, made_column: Product) -> Formula:
    """Its margins stay in the trend, where the effects span them. So they can still be set, and
    what depends on their own coefficients is known to be unidentified. Dummies for those effects
    leave the kernel too, where their interaction would compete with the treatment."""
    made, plain, uses = column_atom(made_column.name), list(formula.plain), list(formula.uses)
    mains = {term[0].expression.label: term[0] for term in plain if len(term) == 1}
    if made_column.kind == "given":
        written = margins = [mains[margin.expression.label] for margin in made_column.margins]
    else:
        (term,) = (term for term in plain if ":".join(labels_of(term)) == made_column.term)
        written = margins = list(term)
        plain = [
            (made, *(atom for atom in t if atom not in term)) if set(term) <= set(t) else t
            for t in plain
        ]
        if len(term) == 1:
            margins = [mains.get(name, column_atom(name)) for name in term[0].expression.variables]
            uses = [use for use in uses if use[0] is not term[0]]
        lacking = [atom for atom in margins if (atom,) not in plain]
        plain += [(atom,) for atom in lacking]
        uses = [(made, "predictor"), *uses, *((atom, "predictor") for atom in lacking)]
    dummies = {(mains[name].label,) for name in made_column.effects if name in mains}
    return replace(
        _with_variable(formula, made_column, [atom.expression for atom in written]),
        plain=tuple(plain),
        uses=tuple(uses),
        linear=formula.linear | dummies | {labels_of(t) for t in plain if set(t) & set(margins)},
    )

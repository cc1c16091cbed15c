"""A saved fit has its formulas twice: as text, which summaries show and refits read again, and as
the expressions that predictions evaluate. Loading checks both, and that they agree."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from polgp.design import Design, as_frame
from polgp.design.panels.correlated import LevelColumns, Runs
from polgp.design.treatment_products import with_products
from polgp.design.user_curve import read_curve
from polgp.errors import PolgpError
from polgp.fitting import Fitted, Options
from polgp.formula.derived import DatePart, Derived, Product, Shift
from polgp.formula.expressions import Expression
from polgp.formula.parsing import Formula, parse_formula
from polgp.formula.syntax import TAKE_CODES, called_name
from polgp.formula.trust import require_trust


def read_formulas(texts: Sequence[str], data: pd.DataFrame, options: Options) -> list[Formula]:
    """As a refit would. Unless they are trusted, that vets each expression before it can run."""
    data = as_frame(data.iloc[:1])
    try:
        return [parse_formula(text, data, options.panel) for text in texts]
    except PolgpError as error:
        require_trust(f"its formula cannot be checked ({error})")
        return []


def formulas_of(fitted: Fitted) -> tuple[dict[str, Formula], list[Expression]]:
    """Each formula by its function's prefix, or none if they cannot be read; and any curve."""
    design, options = fitted.design, fitted.options
    text, curves = design.formula, []
    if options.parameters:
        curve, text = read_curve(text, as_frame(design.data.iloc[:1]), list(options.parameters))
        curves.append(curve.expression)
    names, texts = zip(("", text), *options.formulas.items(), strict=True)
    derived = design.recipe.derived
    data = derived.without_products(design.data.iloc[:1])
    formulas = read_formulas(texts, data, options)
    formulas[:1] = [with_products(formula, derived.products) for formula in formulas[:1]]
    return dict(zip(names, formulas, strict=False)), curves


def check_formulas(fitted: Fitted) -> None:
    formulas, curves = formulas_of(fitted)
    if not formulas:
        return
    designs = fitted.parts
    joined = [name for name in designs if name not in fitted.further]
    curve = getattr(fitted.model.family, "curve", None)
    if not (
        _agree([formulas[name] for name in joined or [""]], fitted.design)
        and all(_agree([formulas[name]], design) for name, design in designs.items())
        and {"", *designs} == set(formulas)
        and _meanings(curves) == _meanings([curve.expression] if curve else ())
    ):
        raise ValueError(f"what it computes is not its formula {fitted.design.formula!r:.200}")


def _agree(formulas: Sequence[Formula], design: Design) -> bool:
    written = {(atom.label, _meaning(atom.expression)) for f in formulas for atom, _ in f.uses}
    stored, labels, reader = set(_factors(design)), dict(written), design.recipe.response
    return (
        _computed(written) == _computed(stored)
        and _columns(written) == _columns(stored)
        and all(labels.get(label, meaning) == meaning for label, meaning in stored)
        and _meanings(formulas[0].outcome) == _meanings(reader.parts if reader else ())
        and _derived(f.derived for f in formulas) == _derived([design.recipe.derived])
    )


Meaning = tuple[str, frozenset[str]]  # the code, empty for a mere column; and its columns


def _factors(design: Design) -> Iterator[tuple[str, Meaning]]:
    recipe = design.recipe
    blocks = (*recipe.blocks, *(design.aliases.blocks if design.aliases else ()))
    factors = [
        *recipe.factors.values(),
        *recipe.offsets,
        *(source.factor for source in recipe.sources),
    ]
    for factor in (*factors, *(part.factor for block in blocks for part in block.parts)):
        factor = factor.group or factor if isinstance(factor, LevelColumns) else factor
        factor = factor.parts[0] if isinstance(factor, Runs) else factor
        if not (design.is_time(factor.label) and factor.label == factor.expression.label):
            yield factor.label, _meaning(factor.expression)


def _meaning(expression: Expression) -> Meaning:
    """Whatever its aliases, and without the categories that as.numeric() learnt."""
    if expression.is_variable or not expression.code:
        return "", frozenset(expression.variables)
    tree = ast.parse(expression.code, mode="eval")
    names = dict(zip(expression.aliases, expression.variables, strict=True))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and called_name(node) in TAKE_CODES:
            del node.args[1:]
        elif isinstance(node, ast.Name) and node.id in names:
            node.id = f"`{names[node.id]}`"
    return ast.dump(tree), frozenset(expression.variables)


def _meanings(expressions: Iterable[Expression]) -> list[Meaning]:
    return list(map(_meaning, expressions))


def _computed(factors: set[tuple[str, Meaning]]) -> set[tuple[str, str]]:
    return {(label, code) for label, (code, _) in factors if code}


def _columns(factors: set[tuple[str, Meaning]]) -> set[str]:
    return {name for _, (_, names) in factors for name in names}


def _derived(each: Iterable[Derived]) -> set[Any]:
    """A part of a date is a column by now, so its name alone must say what it is."""
    return {
        (name, _recipe(recipe))
        for derived in each
        for name, recipe in derived.recipes.items()
        if not isinstance(recipe, DatePart) or name != f"{recipe.date}.dt.{recipe.part}"
    }


def _recipe(recipe: Shift | DatePart | Product) -> Any:
    if isinstance(recipe, Product):
        return tuple(_meanings(margin.expression for margin in recipe.margins))
    return isinstance(recipe, Shift) and (
        _meaning(recipe.expression),
        recipe.periods,
        recipe.difference,
    )

"""The things that a formula's operators combine: factors, gp(), (1 | g), offset() and i()."""

import ast
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polgp.data.columns import plain
from polgp.errors import FormulaError
from polgp.formula.expressions import Expression
from polgp.formula.syntax import CATEGORICAL, Reader, called_name
from polgp.wording import listing

KERNELS = ("se", "matern52", "matern32", "exponential", "periodic")
_GP_OPTIONS = {
    "kernel": f"kernel= is one of {listing(KERNELS)}, in quotes.",
    "ard": "ard= is True or False.",
    "period": "period= is a positive number, as in gp(day, kernel='periodic', period=365.25).",
    "distance": "distance= is 'euclidean' or 'sphere', as in gp(lon, lat, distance='sphere').",
}
_C_FORM = "Write C(party), C(party, contr.treatment(base='a')) or C(party, levels=['a', 'b'])."
_EVENT_FORM = "Write i(year, treat, ref=2010), i(since, ref=c(-1, -1000)) or i(region)."
_RELEVEL_FORM = "Write relevel(party, ref='Labour') or relevel(factor(year), ref='2004')."


@dataclass(frozen=True, eq=False)
class FactorAtom:
    """A column or an expression; `wrapped` if it is inside C()."""

    label: str
    expression: Expression
    wrapped: bool = False
    contrasts: Any = None
    levels: tuple[Any, ...] | None = None
    first: str | int | None = None  # the level that relevel() puts first, or its position from 1
    ordered: bool = False  # by ordered(), which asks for polynomial contrasts


@dataclass(frozen=True, eq=False)
class SmoothAtom:
    """gp(inputs, by=group, ...)."""

    label: str
    inputs: tuple[FactorAtom, ...]
    group: FactorAtom | None = None
    kernel: str | None = None
    ard: bool | None = None
    period: float | None = None
    distance: str = "euclidean"


@dataclass(frozen=True, eq=False)
class GroupAtom:
    """(slopes | group), or with two bars if the effects are not `correlated`."""

    label: str
    group: tuple[FactorAtom, ...]  # the columns whose combinations are the groups
    intercept: bool
    slopes: tuple[tuple[FactorAtom, ...], ...]  # products of factors
    correlated: bool


@dataclass(frozen=True, eq=False)
class OffsetAtom:
    label: str
    factor: FactorAtom


@dataclass(frozen=True, eq=False)
class EventAtom:
    """i(factor, by, ref=): a column for each level but the references, times `by`."""

    label: str
    factor: FactorAtom
    by: FactorAtom | None
    references: tuple[Any, ...]

    @property
    def factors(self) -> list[FactorAtom]:
        return [self.factor, self.by] if self.by else [self.factor]


Atom = FactorAtom | SmoothAtom | GroupAtom | OffsetAtom | EventAtom


def column_atom(name: str) -> FactorAtom:
    return FactorAtom(name, Expression(name, "x", (name,), ("x",)))


def read_atom(node: ast.expr, reader: Reader) -> Atom:
    """The atom that a parsed piece of the right-hand side stands for."""
    label = reader.label(node)
    if isinstance(node, ast.Call) and called_name(node) == "gp":
        return _read_smooth(node, reader)
    if isinstance(node, ast.Call) and called_name(node) == "offset":
        if len(node.args) != 1 or node.keywords:
            raise FormulaError(f"{label} must have one argument, as in offset(log(population)).")
        return OffsetAtom(label, read_factor(node.args[0], reader))
    if isinstance(node, ast.Call) and called_name(node) == "i":
        return _read_event(node, reader)
    return read_factor(node, reader)


def _read_event(node: ast.Call, reader: Reader) -> EventAtom:
    label = reader.label(node)
    if len(node.args) not in (1, 2) or any(option.arg != "ref" for option in node.keywords):
        raise FormulaError(f"{label} is malformed. {_EVENT_FORM}")
    factor, *by = (read_factor(argument, reader) for argument in node.args)
    given = (reader.constant(option.value, _EVENT_FORM) for option in node.keywords)
    references = (
        plain(level) for reference in given for level in np.ravel(np.array(reference, object))
    )
    return EventAtom(label, factor, by[0] if by else None, tuple(references))


def read_factor(node: ast.expr, reader: Reader) -> FactorAtom:
    """A column, an expression, or either inside C() and its like."""
    label = reader.label(node)
    if not isinstance(node, ast.Call) or called_name(node) not in CATEGORICAL:
        atom = FactorAtom(label, reader.expression(node))
    elif called_name(node) == "relevel":
        atom = _read_relevel(node, reader)
    elif called_name(node) == "factor" and any(k.arg == "labels" for k in node.keywords):
        atom = FactorAtom(label, reader.expression(node), wrapped=True)
    else:
        atom = _read_categorical(node, reader)
    if not atom.expression.variables:
        raise FormulaError(f"{label} uses no column of the data. Write names without quotes.")
    return atom


def _read_categorical(node: ast.Call, reader: Reader) -> FactorAtom:
    label = reader.label(node)
    options = dict(zip(["contrasts"], node.args[1:], strict=False))
    options |= {str(option.arg): option.value for option in node.keywords}
    if len(node.args) not in (1, 2) or set(options) - {"contrasts", "levels", "ordered"}:
        raise FormulaError(f"{label} is malformed. {_C_FORM}")
    values: dict[str, Any] = {k: reader.constant(v, _C_FORM) for k, v in options.items()}
    if called_name(node) != "C" and isinstance(values.get("contrasts"), list):
        values["levels"] = values.pop("contrasts")  # R's second argument
    inner = read_factor(node.args[0], reader)
    if (levels := values.get("levels")) is not None:
        if not isinstance(levels, list | tuple):
            raise FormulaError(f"levels= must be a list in {label}. {_C_FORM}")
        inner = replace(inner, levels=tuple(plain(level) for level in levels), first=None)
    ordered = called_name(node) in ("ordered", "as_ordered") or bool(values.get("ordered"))
    contrasts = values.get("contrasts", inner.contrasts)
    return replace(inner, label=label, wrapped=True, contrasts=contrasts, ordered=ordered)


def _read_relevel(node: ast.Call, reader: Reader) -> FactorAtom:
    label = reader.label(node)
    given = [*node.args, *(option.value for option in node.keywords if option.arg == "ref")]
    if not node.args or len(given) != 2 or len(node.args) + len(node.keywords) != 2:
        raise FormulaError(f"{label} is malformed. {_RELEVEL_FORM}")
    first = reader.constant(given[1], _RELEVEL_FORM)
    if not isinstance(first, str | int) or isinstance(first, bool):
        raise FormulaError(f"{label} needs one level as its reference. {_RELEVEL_FORM}")
    categories = (isinstance(first, int) and reader.categories(given[0])) or []
    if isinstance(first, int) and 1 <= first <= len(categories):
        first = categories[first - 1]
    return replace(read_factor(given[0], reader), label=label, wrapped=True, first=first)


def read_group(node: ast.expr, reader: Reader) -> FactorAtom:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node = reader.variable(node.value)
    expression = read_factor(node, reader).expression
    if not expression.is_variable:
        raise FormulaError(
            f"A group must be one column, as in (1 | state) or gp(year, by=state), not "
            f"{expression.label}. Make a column that names each row's group."
        )
    return FactorAtom(expression.label, expression)


def _read_smooth(node: ast.Call, reader: Reader) -> SmoothAtom:
    label = reader.label(node)
    inputs = tuple(read_factor(argument, reader) for argument in node.args)
    if not inputs:
        raise FormulaError(f"{label} needs at least one input, as in gp(x) or gp(x, z).")
    group = None
    options: dict[str, Any] = {}
    for option in node.keywords:
        if option.arg == "by":
            group = read_group(option.value, reader)
        elif option.arg in _GP_OPTIONS:
            value = plain(reader.constant(option.value, _GP_OPTIONS[option.arg]))
            if not _is_valid(option.arg, value):
                raise FormulaError(f"{label} has a bad argument: {_GP_OPTIONS[option.arg]}")
            options[option.arg] = float(value) if option.arg == "period" else value
        else:
            raise FormulaError(
                f"{label} has the unknown argument {option.arg}=. gp() takes by=, kernel=, ard=, "
                "period= and distance=, as in gp(year, by=state, kernel='matern32')."
            )
    smooth = SmoothAtom(label, inputs, group, **options)
    names = [atom.expression.label for atom in (*inputs, group) if atom]
    if len(set(names)) < len(names):
        raise FormulaError(f"{label} names an input twice. Write gp(x, z) or gp(x, by=g).")
    periodic = smooth.kernel == "periodic"
    if periodic != (smooth.period is not None) or (periodic and len(inputs) != 1):
        raise FormulaError(
            f"{label} is malformed. A seasonal term has one input, the periodic kernel and a "
            "period: gp(day, kernel='periodic', period=365.25)."
        )
    if smooth.distance == "sphere" and len(inputs) != 2:
        raise FormulaError(
            f"{label} must have two inputs, in degrees: gp(lon, lat, distance='sphere')."
        )
    return smooth


def _is_valid(option: str, value: Any) -> bool:
    if option == "ard":
        return isinstance(value, bool)
    if option == "period":
        return type(value) in (int, float) and 0 < value < math.inf
    return isinstance(value, str) and value in (
        KERNELS if option == "kernel" else ("euclidean", "sphere")
    )

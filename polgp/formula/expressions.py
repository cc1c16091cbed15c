"""The Python expressions inside a formula: what they may name, and how they are evaluated.

An expression learns from the fitted data once (a spline's knots, `x.mean()`), and is from
then on a fixed function of each row.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy import special

from polgp.errors import FormulaError
from polgp.formula.r_functions import R_FUNCTIONS, as_logical, is_in
from polgp.formula.trust import is_trusted

State = dict[int, Any]

_ROWS_TRIED = 200  # about so many, in reverse order, show whether a value depends on other rows

_CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Poly", "Sum", "Helmert", "Diff")}
_FROM_FORMULAIC = ("I", "center", "scale", "standardize", "cr", "cs", "cc")
_FROM_NUMPY = (
    *("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "sign"),
    *("sin", "cos", "tan", "tanh", "asinh", "floor", "ceil"),
)
FUNCTIONS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in _FROM_FORMULAIC},
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **_CONTRASTS,
    "logit": special.logit,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": np.where,
    **R_FUNCTIONS,
}
MODULES = {"np": np, "contr": TRANSFORMS["contr"]}
CONSTANTS = {
    **{"TRUE": True, "FALSE": False, "T": True, "F": False, "Inf": np.inf, "pi": np.pi},
    **{"int": int, "float": float, **_CONTRASTS},
}
# R's `a %in% b` is held as `a @ _in_ @ b`, which Python can parse and print.
SPECIALS = {"%in%": "_in_", "%%": "_modulo_", "%/%": "_quotient_"}
_OPERATORS = {"_in_": is_in, "_modulo_": np.mod, "_quotient_": np.floor_divide}
_NAMESPACE = {"__builtins__": {}, **FUNCTIONS, **MODULES, **CONSTANTS, **_OPERATORS}


@dataclass(frozen=True)
class Expression:
    """One piece of code in a formula, such as log(x), with the columns that it reads."""

    label: str  # as formulaic prints it
    code: str  # Python, with an alias in place of each column
    variables: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # the variables that it takes as levels, as factor(x) does

    @property
    def is_variable(self) -> bool:
        return self.aliases == (self.code,)

    @property
    def is_product(self) -> bool:
        node = ast.parse(self.code, mode="eval").body
        while True:
            match node:
                case ast.Call(func=ast.Name(id="I"), args=[inner]):
                    node = inner
                case ast.BinOp(left=inner, op=ast.Div(), right=ast.Constant()):
                    node = inner
                case _:
                    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)

    def evaluate(self, operands: Mapping[str, Any], state: State, as_arrays: bool = False) -> Any:
        """The value at the rows of `operands`, which has an (n,) array for each variable.

        It is (n,), or a dict of such columns for a basis. An empty `state` is filled with what the
        expression learns, and a filled one is obeyed. `as_arrays` gives up the methods of a Series
        for speed.
        """

        def call(site: int, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
            args, options = (*map(_bounded, args),), {k: _bounded(v) for k, v in options.items()}
            if getattr(function, "__is_stateful_transform__", False):
                return function(*args, _state=state.setdefault(site, {}), **options)
            if site in state:
                return state[site]
            value = function(*args, **options)
            if np.isscalar(value):  # A summary such as x.mean() keeps its first value.
                state[site] = value
            return value

        names = {**_NAMESPACE, **_CASTS, "_call": call}
        for name, alias in zip(self.variables, self.aliases, strict=True):
            names[alias] = operands[name] if as_arrays else pd.Series(operands[name], copy=False)
        try:
            with np.errstate(all="ignore"):
                return eval(_compiled(self.code), names)
        except Exception as error:  # The user's code can raise anything.
            raise FormulaError(
                f"{self.label} cannot be evaluated ({type(error).__name__}: {error}). "
                f"{self._remedy(operands)}"
            ) from error

    def _remedy(self, operands: Mapping[str, Any]) -> str:
        for name in self.variables:
            if isinstance(operands[name], pd.Categorical):
                return f"Note that {name!r} holds categories, not numbers."
        return (
            "Check its arguments, or compute it as a column of the data first. "
            "Inside a formula, dates are numbers of days: compare with as.Date('2020-01-31')."
        )


def unwrap(value: Any) -> Any:
    return getattr(value, "__wrapped__", value)


def as_table(value: Any) -> Any:
    """What an expression returned, as an array with a column for each of its parts."""
    value = unwrap(value)
    if isinstance(value, dict):
        return np.column_stack(list(value.values()))
    array = np.asarray(value)
    return array[:, None] if array.ndim == 1 else array


def check_row_wise(
    expression: Expression, value: Any, operands: Mapping[str, Any], state: State
) -> Any:
    """Refuse an expression whose value in one row depends on the others. Returns it as a table."""
    table = as_table(value)
    n = len(operands[expression.variables[0]])
    if table.ndim != 2 or len(table) != n or not table.size:
        raise FormulaError(f"{expression.label} must give one value for each row of the data.")
    some = np.arange(n - 1, 0, -max(2, n // _ROWS_TRIED))
    again = as_table(expression.evaluate({k: v[some] for k, v in operands.items()}, state))
    if again.shape != table[some].shape:
        same = False
    elif table.dtype.kind == "f":
        same = np.allclose(again, table[some], rtol=1e-9, atol=0, equal_nan=True)
        same = same or np.abs(again - table[some]).max() < 1e-12 * np.abs(again).max()
    else:
        same = np.array_equal(again.astype(str), table[some].astype(str))
    if not same:
        raise FormulaError(
            f"{expression.label} depends on other rows than its own, so it has no meaning for "
            "new data or for effects. Compute it as a column of the data first."
        )
    return table


def special_operator(node: ast.AST) -> str | None:
    """The name in the middle of `a @ _in_ @ b`."""
    match node:
        case ast.BinOp(ast.BinOp(_, ast.MatMult(), ast.Name(name)), ast.MatMult()):
            return name if name in _OPERATORS else None
    return None


def _number(value: Any) -> Any:
    """True + True is 2, as in R; NumPy would give True."""
    return value.astype(float) if getattr(value, "dtype", None) == np.bool_ else _bounded(value)


def _bounded(value: Any) -> Any:
    """Python's integers grow until memory runs out, where R's numbers overflow."""
    return float(value) if type(value) is int and value.bit_length() > 64 else value


def _quantity(value: Any) -> Any:
    """Python would repeat text or a list under *, and pad text under %."""
    dtype = getattr(value, "dtype", None)
    if isinstance(value, str | bytes) or (isinstance(value, list | tuple) and not is_trusted()):
        raise TypeError("*, % and ** take numbers")
    is_text = dtype is not None and dtype.kind in "OSUT" and dtype.name != "category"
    return value.astype(float) if is_text else _number(value)


def _power(base: Any, exponent: Any) -> Any:
    is_vast = type(base) is int and type(exponent) is int and exponent > 64
    return (float(base) if is_vast else base) ** exponent


_CASTS = {"_number": _number, "_quantity": _quantity, "_logical": as_logical, "_power": _power}


class _Instrument(ast.NodeTransformer):
    """Route calls through `_call`, and operands through one of `_CASTS`."""

    sites = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        self.sites += 1
        arguments = [ast.Constant(self.sites), node.func, *node.args]
        return ast.Call(ast.Name("_call", ast.Load()), arguments, node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if (name := special_operator(node)) and isinstance(node.left, ast.BinOp):
            sides = self.visit(node.left.left), self.visit(node.right)
            return _called(name, *(s if name == "_in_" else _called("_quantity", s) for s in sides))
        self.generic_visit(node)
        cast = "_logical" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_number"
        cast = "_quantity" if isinstance(node.op, ast.Mult | ast.Mod | ast.Pow) else cast
        node.left, node.right = _called(cast, node.left), _called(cast, node.right)
        return _called("_power", node.left, node.right) if isinstance(node.op, ast.Pow) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        cast = "_logical" if isinstance(node.op, ast.Invert) else "_number"
        node.operand = _called(cast, node.operand)
        return node


def _called(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


@lru_cache(maxsize=512)
def _compiled(code: str) -> CodeType:
    tree = _Instrument().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")

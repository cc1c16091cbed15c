"""The Python expressions inside a formula: what they may name, and how they are evaluated.

An expression learns from the fitted data once (a spline's knots, `x.mean()`), and is from
then on a fixed function of each row.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform
from scipy import special

from polgp.errors import FormulaError

State = dict[int, Any]


@stateful_transform
def _b_spline(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
    # NaN beyond the bounds, so that such rows can be counted and a slope can step around them.
    if options.get("extrapolation", "raise") == "raise":
        options["extrapolation"] = "na"
    return TRANSFORMS["bs"](x, *args, _state=_state, **options)


_CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Poly", "Sum", "Helmert", "Diff")}
_FROM_FORMULAIC = ("I", "center", "scale", "standardize", "poly", "cr", "cs", "cc")
_FROM_NUMPY = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "sign"),
    *("sin", "cos", "tan", "tanh", "asinh", "floor", "ceil", "round", "mean", "median"),
)
FUNCTIONS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in _FROM_FORMULAIC},
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **_CONTRASTS,
    "bs": _b_spline,
    "logit": special.logit,
    "min": lambda x: np.min(x),
    "max": lambda x: np.max(x),
    "sd": lambda x: np.std(x, ddof=1),
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": np.where,
    "c": lambda *values: list(values),
}
MODULES = {"np": np, "contr": TRANSFORMS["contr"]}
CONSTANTS = {"TRUE": True, "FALSE": False, "pi": np.pi, "int": int, "float": float, **_CONTRASTS}
_NAMESPACE = {"__builtins__": {}, **FUNCTIONS, **MODULES, **CONSTANTS}


@dataclass(frozen=True)
class Expression:
    label: str  # as formulaic prints it
    code: str  # Python, with an alias in place of each column
    variables: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    @property
    def is_variable(self) -> bool:
        return self.aliases == (self.code,)

    def evaluate(self, operands: Mapping[str, Any], state: State) -> Any:
        """The value on these rows. An empty `state` is filled; a filled one is obeyed."""

        def call(site: int, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
            if getattr(function, "__is_stateful_transform__", False):
                return function(*args, _state=state.setdefault(site, {}), **options)
            if site in state:
                return state[site]
            value = function(*args, **options)
            if np.isscalar(value):  # A summary such as x.mean() keeps its first value.
                state[site] = value
            return value

        names = {**_NAMESPACE, "_call": call, "_number": _number}
        for name, alias in zip(self.variables, self.aliases, strict=True):
            names[alias] = pd.Series(operands[name], copy=False)
        try:
            with np.errstate(all="ignore"):
                return eval(_compiled(self.code), names)
        except Exception as error:  # The user's code can raise anything.
            raise FormulaError(
                f"{self.label} cannot be evaluated ({type(error).__name__}: {error}). "
                f"{self._remedy(operands)}"
            ) from error

    def _remedy(self, operands: Mapping[str, Any]) -> str:
        if any(word in self.code for word in ("&", "|", " and ", " or ", "not ")):
            return "Write conditions with brackets, & and |, as in I((x > 0) & (z == 1))."
        for name in self.variables:
            if isinstance(operands[name], pd.Categorical):
                return f"Note that {name!r} holds categories, not numbers."
        return (
            "Check its arguments, or compute it as a column of the data first. "
            "Inside a formula, dates are numbers of days."
        )


def _number(value: Any) -> Any:
    """True + True is 2, as in R; NumPy would give True."""
    return value.astype(float) if getattr(value, "dtype", None) == np.bool_ else value


class _Instrument(ast.NodeTransformer):
    """Route calls through `_call`, and the operands of arithmetic through `_number`."""

    sites = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        self.sites += 1
        arguments = [ast.Constant(self.sites), node.func, *node.args]
        return ast.Call(ast.Name("_call", ast.Load()), arguments, node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr):
            node.left, node.right = self._as_number(node.left), self._as_number(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = self._as_number(node.operand)
        return node

    @staticmethod
    def _as_number(node: ast.expr) -> ast.expr:
        return ast.Call(ast.Name("_number", ast.Load()), [node], [])


@lru_cache(maxsize=512)
def _compiled(code: str) -> CodeType:
    tree = _Instrument().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")

"""The expressions that a saved fit may hold without being trusted. Whatever is not listed is not.

Nothing listed reads or writes a file, or calls one of its arguments. Each node also has a shape, so
that no short expression can ask for a vast list or table.
"""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polgp.formula.expressions import CONSTANTS, FUNCTIONS, Expression, State, special_operator
from polgp.formula.r_functions import MOST_IN_A_SEQUENCE
from polgp.formula.trust import is_trusted, require_trust

_WIDEST_BASIS = 100  # its degree, its degrees of freedom, or its knots
_LONGEST_TEXT = 1_000  # ifelse() gives every row that much room
_ALIAS = re.compile(r"x|_column\d+_")


def _names(prefix: str, names: str) -> set[str]:
    return {prefix + name for name in names.split()}


# A method of a column is written with a leading dot.
_MATHS = "log log2 log10 log1p exp exp2 expm1 sqrt abs sign sin cos tan tanh asinh floor ceil"
_ELEMENTWISE = {
    *_names("", f"{_MATHS} ceiling trunc round logit pmin pmax xor"),
    *_names("np.", f"{_MATHS} trunc round rint cbrt square power reciprocal absolute fabs hypot"),
    *_names("np.", "sinh cosh arcsin arccos arctan arctan2 arcsinh arccosh arctanh"),
    *_names("np.", "asin acos atan atan2 acosh atanh radians degrees deg2rad rad2deg logaddexp"),
    *_names("np.", "minimum maximum clip logical_and logical_or logical_not logical_xor"),
    *_names(".", "abs round clip pow"),
}
_SUMMARIES = {
    *_names("", "mean median min max sd var"),
    *_names("np.", "mean median min max std var sum"),
    *_names(".", "mean median min max std var sum"),
}
_QUANTILES = {"quantile", "np.quantile", "np.percentile", ".quantile"}
_CHOICES = {"ifelse", "np.where"}
_RECODINGS = {  # of their first argument, by fixed settings
    *_names("", "cut factor as_factor as_character as_numeric as_double as_integer as_logical"),
    *_names("np.", "isin digitize"),
    *_names(".", "isin between"),
    *_names(".str.", "startswith endswith lower upper strip len"),
}
_SCALINGS = _names("", "scale center standardize")
_BASES = _names("", "poly polym bs ns cr cs cc")
_CONTRASTS = {
    *_names("", "Treatment Poly Sum Helmert Diff"),
    *_names("contr.", "treatment poly sum helmert diff SAS"),
}
_NUMBERS = _names("np.", "pi e inf nan")
_TYPES = {"int", "float", *map(repr, ("int", "int64", "float", "float64", "bool"))}

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class _Shape(NamedTuple):
    name: str
    length: float = 1  # at most, of a list


_NUMBER, _SETTING, _COLUMN, _TABLE = map(_Shape, ("number", "setting", "column", "table"))
_NUMERIC, _FIXED = ("number", "column"), ("number", "setting", "list")


class _Unlisted(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _Unlisted


def _are(shapes: Sequence[_Shape], *names: str) -> bool:
    return all(shape.name in names for shape in shapes)


def _by_row(shapes: Sequence[_Shape], *names: str) -> _Shape:
    _require(_are(shapes, *names))
    return _COLUMN if _COLUMN in shapes else _NUMBER


def _list(length: float) -> _Shape:
    _require(length <= MOST_IN_A_SEQUENCE)
    return _Shape("list", length)


def _literal(node: ast.expr | None) -> float | None:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return None


def _sequence_length(call: ast.Call) -> float:
    given = dict(zip(("start", "to", "by", "length_out"), call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    if "length_out" in given:
        count = _literal(given["length_out"])
        return MOST_IN_A_SEQUENCE if count is None else abs(count)
    start, to, by = (_literal(given.get(name, ast.Constant(1))) for name in ("start", "to", "by"))
    if start is None or to is None or not by:
        return MOST_IN_A_SEQUENCE
    return abs((to - start) / by) + 1


class _Walk:
    """Visits calls in the order in which `Expression.evaluate` numbers them."""

    def __init__(self, expression: Expression) -> None:
        self.aliases = expression.aliases
        self.calls: list[tuple[str, _Shape]] = []
        _require(isinstance(expression.code, str) and all(map(_ALIAS.fullmatch, self.aliases)))
        if expression.code:  # a group of several columns has none
            self.shape(ast.parse(expression.code, mode="eval").body)

    def shape(self, node: ast.expr) -> _Shape:
        match node:
            case ast.Constant(int() | float()):
                return _NUMBER
            case ast.Constant(str() | None as text) if len(text or "") <= _LONGEST_TEXT:
                return _SETTING
            case ast.Name(name) if name in self.aliases:
                return _COLUMN
            case ast.Name(name) if name in CONSTANTS:
                return _SETTING if callable(CONSTANTS[name]) else _NUMBER
            case ast.Attribute(ast.Name(module), name) if f"{module}.{name}" in _NUMBERS:
                return _NUMBER
            case ast.Attribute(ast.Name(module), name) if f"{module}.{name}" in _CONTRASTS:
                return _SETTING
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                _require(_are([*map(self.shape, items)], "number", "setting"))
                return _list(len(items))
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
                return _by_row([self.shape(operand)], *_NUMERIC)
            case ast.BinOp(ast.BinOp(left), _, right) if special := special_operator(node):
                shapes = [self.shape(left), self.shape(right)]
                _require(shapes[0].name != "list")
                return _by_row(shapes, *(("column", *_FIXED) if special == "_in_" else _NUMERIC))
            case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC + _LOGIC):
                return _by_row([self.shape(left), self.shape(right)], *_NUMERIC)
            case ast.Compare(left, operators, others):
                _require(all(isinstance(operator, _COMPARISONS) for operator in operators))
                return _by_row([*map(self.shape, [left, *others])], *_NUMERIC, "setting")
            case ast.Call():
                return self._call(node)
        raise _Unlisted

    def _call(self, call: ast.Call) -> _Shape:
        match call.func:
            case ast.Name(name):
                given = call.args
            case ast.Attribute(ast.Name("np" | "contr" as module), attribute):
                name, given = f"{module}.{attribute}", call.args
            case ast.Attribute(ast.Attribute(owner, "str"), attribute):
                name, given = f".str.{attribute}", [owner, *call.args]
            case ast.Attribute(owner, attribute):
                name, given = f".{attribute}", [owner, *call.args]
            case _:
                raise _Unlisted
        _require(all(keyword.arg and keyword.arg[0].isalpha() for keyword in call.keywords))
        shapes = [*map(self.shape, [*given, *(keyword.value for keyword in call.keywords)])]
        _require(not name.startswith(".") or shapes[0] == _COLUMN)
        self.calls.append((name, _result(name, call, shapes)))
        return self.calls[-1][1]


def _result(name: str, call: ast.Call, shapes: list[_Shape]) -> _Shape:
    """`shapes` are those of a method's column, then of the arguments."""
    if name in _CONTRASTS and _are(shapes, *_FIXED):
        return _SETTING
    if name == "c" and _are(shapes, *_FIXED):
        return _list(sum(shape.length for shape in shapes))
    _require(shapes)
    first, *rest = shapes
    if name == "I" and not rest:
        return first
    if name in _ELEMENTWISE:
        return first if first.name == "list" and not rest else _by_row(shapes, *_NUMERIC)
    if name in _CHOICES or name == "interaction":
        return _by_row(shapes, *_NUMERIC, "setting")
    if name in _SUMMARIES and _are([first], *_NUMERIC, "list") and _are(rest, "number"):
        return _NUMBER
    if name in _QUANTILES and first == _COLUMN and _are(rest, "number", "list"):
        return rest[0] if rest else _list(5)
    if name in _RECODINGS and _are(rest, *_FIXED):
        return first if first.name == "list" else _by_row([first], *_NUMERIC, "setting")
    if name == ".astype" and len(call.args) == len(rest) == 1:
        _require(ast.unparse(call.args[0]) in _TYPES)
        return _COLUMN
    if name == "as_Date" and _are(shapes, "setting", "list"):
        return _NUMBER if first == _SETTING else first
    if name == "seq" and _are(shapes, "number"):
        return _list(_sequence_length(call))
    if name in _SCALINGS and first in (_COLUMN, _TABLE) and _are(rest, "number"):
        return first
    if name in _BASES and first == _COLUMN:
        _check_width(name, call, rest)
        return _TABLE
    raise _Unlisted


def _check_width(name: str, call: ast.Call, shapes: list[_Shape]) -> None:
    named = [(None, node) for node in call.args[1:]] + [(k.arg, k.value) for k in call.keywords]
    for (keyword, node), shape in zip(named, shapes, strict=True):
        if name.startswith("poly") and keyword is None and shape == _COLUMN:
            continue  # a further variable; poly() limits its columns
        if keyword in (None, "df", "degree") and ast.unparse(node) not in ("None", *CONSTANTS):
            size = _literal(node)
            _require(size is not None and size <= _WIDEST_BASIS)
        _require(shape.name in _FIXED and shape.length <= _WIDEST_BASIS)


def vetted(expression: Expression) -> Expression:
    """The same expression, if it is trusted or needs no trust."""
    if not is_trusted():
        try:
            _Walk(expression)
        except _Unlisted:
            require_trust(
                f"it would run {_in_columns(expression)!r:.200}, which needs more than the "
                "documented functions and operators"
            )
    return expression


def _in_columns(expression: Expression) -> str:
    """Its code and not its label, which need not say the same."""
    names = dict(zip(expression.aliases, expression.variables, strict=True))
    return re.sub(r"\b_column\d+_\b", lambda m: str(names.get(m[0], m[0])), expression.code)


def check_state(expression: Expression, state: State) -> None:
    """What an expression has learnt may stand in for a summary, but not for a column."""
    if is_trusted() or not state:
        return
    calls = dict(enumerate(_Walk(expression).calls, 1))
    for site, learnt in state.items():
        name, shape = calls[site]
        values: Any = [learnt]
        if getattr(FUNCTIONS.get(name), "__is_stateful_transform__", False):
            values = learnt.values() if shape == _NUMBER else []
        if not all(shape == _NUMBER and np.isscalar(value) for value in values):
            raise ValueError(f"{name}() cannot have learnt what is stored for it")

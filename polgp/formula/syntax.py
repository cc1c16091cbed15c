"""Turn a piece of a formula into Python, whatever the columns in it are called."""

import ast
import keyword
import re
from functools import reduce

import pandas as pd

from polgp.data.frames import column
from polgp.data.panel import Panel
from polgp.errors import FormulaError
from polgp.formula.allowed import vetted
from polgp.formula.derived import DATE_PARTS, SHIFTS, DatePart, Derived, Shift
from polgp.formula.expressions import (
    CONSTANTS,
    FUNCTIONS,
    MODULES,
    SPECIALS,
    Expression,
    special_operator,
)
from polgp.formula.r_functions import as_text
from polgp.wording import listing, quoted, suggest

STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NAME = r"(?:[^\W\d]|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*"
BACKTICKED = r"`[^`]*`"
CATEGORICAL = ("C", "factor", "as_factor", "ordered", "as_ordered", "relevel", "droplevels")

_PIECE = re.compile(
    rf"Q\(\s*(?P<q>{STRING})\s*\)|(?P<ticks>{BACKTICKED})|{STRING}"
    rf"|(?P<range>(?:(?<=[(,=%])\s*-)?\d+\s*:\s*-?\d+(?![.\w]))|{NUMBER}"
    rf"|\.{NAME}|(?P<name>{NAME})|(?P<operator>\^|%in%|%%|%/%)|(?P<logic>&&?|\|\|?|!(?!=))"
)
# Replaced as text, since Python's ^, & and | bind otherwise than R's.
_OPERATORS = {"^": "**", **{text: f" @ {name} @ " for text, name in SPECIALS.items()}}
_LOGIC = {"&": " and ", "|": " or ", "!": " not "}
_TAKE_LEVELS = ("factor", "as_factor", "interaction")
TAKE_CODES = ("as_numeric", "as_double", "as_integer")
_ALIAS = re.compile(r"\b_column\d+_\b")
_SMOOTH = "Write a smooth as gp(x), a joint one as gp(x, z), and one per group as gp(x, by=g)."
_MISPLACED = {
    **dict.fromkeys(("s", "te", "ti", "t2", "lo", "GP"), _SMOOTH),
    **dict.fromkeys(CATEGORICAL, "It must be outermost, as in C(x > 3)."),
    **dict.fromkeys(("year", "month", "quarter", "months"), "Write it as in date.dt.month."),
    "is_na": "Incomplete rows are dropped first. Fill the gaps, and mark them in a column.",
    "gp": "gp() must be a term of its own, as in y ~ gp(log(x)) + z.",
    "i": "i() must be a term of its own, as in y ~ x + i(year, treat, ref=2010).",
    "offset": "offset() must be a term of its own, as in y ~ x + offset(log(n)).",
    "cbind": "cbind() belongs on the left, as in cbind(successes, failures) ~ x.",
    "Surv": "Surv() is the whole left side, as in Surv(time, event) ~ x.",
    "strata": "Write the factor as a plain term: the kernel lets its hazard ratio vary with time.",
    "cluster": "Name the clusters with groups=.",
    "frailty": "A shared frailty is a random intercept: (1 | g).",
    "ln": "The natural logarithm is log(x).",
}


class Reader:
    """Parses the pieces of one formula against one table's columns."""

    def __init__(self, data: pd.DataFrame, panel: Panel | None = None) -> None:
        self.data = data
        self.derived = Derived({}, panel)
        self.counted: list[str] = []  # columns whose unused categories count too
        self._aliases: dict[str, str] = {}
        self._names: dict[str, str] = {}

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(self._aliases)

    def parse(self, text: str) -> ast.expr:
        """The syntax tree, with an alias for everything that should be a column."""
        try:
            code = _PIECE.sub(self._translate, text)
            return _Rewriter(self).visit(ast.parse(f"({code})", mode="eval").body)
        except SyntaxError as error:
            raise FormulaError(
                f"Cannot read {text} in the formula: inside a call, the syntax is Python's. "
                "Put unusual column names in backticks, as in log(`GDP per head`)."
            ) from error

    def _translate(self, match: re.Match[str]) -> str:
        if match["operator"]:
            return _OPERATORS[match[0]]
        if match["logic"]:
            return _LOGIC[match[0][0]]
        if match["range"]:
            before = match.string[: match.start()]
            in_python = sum(map(before.count, "[{")) > sum(map(before.count, "]}"))
            return match[0] if in_python else f"seq({match[0].replace(':', ',')})"
        if match["q"] or match["ticks"]:
            return self._alias(ast.literal_eval(match["q"]) if match["q"] else match[0][1:-1])
        name, rest = match["name"], match.string[match.end() :].lstrip()
        if not name:
            return match[0]
        if re.match("=(?!=)", rest):
            return name.replace(".", "_")
        called = rest.startswith("(")
        if name in self.data.columns and not called:
            return self._alias(name)
        parts = name.split(".")
        if keyword.iskeyword(name) or (len(parts) > 1 and parts[0] in MODULES):
            return name
        if not called:
            return name if name in CONSTANTS else ast.unparse(self.variable(name))
        if self._is_date_part(name):
            return f"_date_part({ast.unparse(self.variable(name))})"
        if len(parts) == 1 or (parts[0] in ("as", "is") and parts[0] not in self.data.columns):
            return name.replace(".", "_")
        # A method of a column, as in x.mean() or party.str.startswith("L").
        splits = range(len(parts) - 1, 0, -1)
        split = next((k for k in splits if ".".join(parts[:k]) in self.data.columns), None)
        if split is None:
            raise FormulaError(
                f"{name}() is neither a function that formulas know nor a method of a column. "
                "Compute it as a column of the data first."
            )
        return ".".join([self._alias(".".join(parts[:split])), *parts[split:]])

    def _alias(self, name: str) -> str:
        alias = self._aliases.setdefault(name, f"_column{len(self._aliases)}_")
        self._names[alias] = name
        return alias

    def label(self, node: ast.expr) -> str:
        code = ast.unparse(node)
        if code in self._names:
            return self._names[code]
        code = _ALIAS.sub(lambda match: self._spelt(self._names.get(match[0], match[0])), code)
        for text, name in SPECIALS.items():
            code = code.replace(f"@ {name} @", text)
        return re.sub(r"(?<![\w.`'])(as|is)_(?=\w+\()", r"\1.", code)

    def _spelt(self, name: str) -> str:
        return name if name in self.derived.recipes else quoted(name)

    def variable(self, name: str) -> ast.expr:
        if self._is_date_part(name):
            date, _, part = name.rpartition(".dt.")
            if part not in DATE_PARTS:
                raise FormulaError(
                    f"{name} cannot be used in a formula. The parts of a date are "
                    f"{listing(DATE_PARTS, 9)}; make any other a column of the data first."
                )
            self.derived.recipes[name] = DatePart(date, part)
        return ast.Name(self._alias(name), ast.Load())

    def _is_date_part(self, name: str) -> bool:
        date, _, part = name.rpartition(".dt.")
        return date in self.data.columns and (part in DATE_PARTS or name not in self.data.columns)

    def shift(self, node: ast.Call) -> ast.expr:
        """A derived variable in place of lag(), lead() or diff()."""
        label, function = self.label(node), called_name(node)
        if self.derived.panel is None:
            raise FormulaError(
                f"{label} needs to know each row's unit and time, to shift within units. Give "
                "panel=('state', 'year'), or panel=(None, 'month') for one series."
            )
        form = (
            f"Write {function}(x) or {function}(x, 2), with a whole number of periods from 1, "
            "and a term for each."
        )
        counts = [*node.args[1:], *(k.value for k in node.keywords if k.arg in ("k", "n", "lag"))]
        well_formed = len(counts) == len(node.args) + len(node.keywords) - 1 <= 1 and node.args
        periods = self.constant(counts[0], form) if counts else 1
        if not well_formed or type(periods) is not int or not 0 < periods < 10**6:
            raise FormulaError(f"{label} is malformed. {form}")
        expression = self.expression(node.args[0])
        if not expression.variables:
            raise FormulaError(f"{label} uses no column of the data. Write names without quotes.")
        periods = -periods if function == "lead" else periods
        self.derived.recipes[label] = Shift(expression, periods, function == "diff")
        return self.variable(label)

    def categories(self, node: ast.expr) -> list[str] | None:
        """If the node is a categorical column or its lag, all its categories, used or not."""
        name = self._names.get(ast.unparse(node), "")
        recipe = self.derived.recipes.get(name)
        if isinstance(recipe, Shift) and recipe.expression.is_variable:
            return self.categories(self.variable(recipe.expression.label))
        self.counted.append(name)
        dtype = self.data[name].dtype if name in self.data.columns else None
        return (
            list(map(as_text, dtype.categories)) if isinstance(dtype, pd.CategoricalDtype) else None
        )

    def expression(self, node: ast.expr) -> Expression:
        """The expression, once every name in it is known to exist."""
        for part in ast.walk(node):
            function = called_name(part)
            if function and function not in FUNCTIONS:
                function = self._names.get(function, function)
                remedy = _MISPLACED.get(function) or (
                    f"{suggest(function, sorted([*FUNCTIONS, 'C', 'gp', 'offset']), 'functions')} "
                    "NumPy's are there as np.name; anything else must be a column of the data."
                )
                function = re.sub("^(as|is)_", r"\1.", function)
                raise FormulaError(f"{function}() cannot be used in {self.label(node)}. {remedy}")
        text = ast.unparse(node)
        aliases = tuple(a for a in dict.fromkeys(_ALIAS.findall(text)) if a in self._names)
        variables = tuple(self._names[alias] for alias in aliases)
        for name in variables:
            if name not in self.derived.recipes:
                column(self.data, name, "the formula")
        code, categorical = ast.parse(text, mode="eval").body, []  # a copy, to be altered
        for call in (part for part in ast.walk(code) if isinstance(part, ast.Call)):
            if called_name(call) in _TAKE_LEVELS:
                given = (ast.unparse(argument) for argument in call.args)
                categorical += [self._names[alias] for alias in given if alias in self._names]
            elif called_name(call) in TAKE_CODES and len(call.args) == 1:
                # Operands have lost the categories that are unused, and R counts those too.
                call.args.append(ast.parse(repr(self.categories(call.args[0])), mode="eval").body)
        label = self.label(node)
        return vetted(Expression(label, ast.unparse(code), variables, aliases, tuple(categorical)))

    def constant(self, node: ast.expr, remedy: str) -> object:
        """The value of an argument that cannot depend on the data."""
        if _ALIAS.search(ast.unparse(node)):
            raise FormulaError(f"{self.label(node)} is not a fixed value. {remedy}")
        return self.expression(node).evaluate({}, {})


class _Rewriter(ast.NodeTransformer):
    """Gives R's operators their meaning, and derived variables their aliases."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and _ALIAS.fullmatch(node.func.id) and not node.args:
            return node.func  # date.dt.day_name()
        if called_name(node) == "_date_part":
            return node.args[0]
        return self.reader.shift(node) if called_name(node) in SHIFTS else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda left, right: ast.BinOp(left, operator, right), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.UnaryOp(ast.Invert(), node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        special = special_operator(node)
        inner = node.left
        # Only an operand in brackets starts after the operation does.
        bracketed = isinstance(inner, ast.BinOp) and inner.left.col_offset > inner.col_offset
        self.generic_visit(node)
        if special and not bracketed and isinstance(inner, ast.BinOp):
            product = inner.left
            if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult | ast.Div):
                inner.left = product.right  # In R, a * b %in% c is a * (b %in% c).
                return ast.BinOp(product.left, product.op, node)
        return node


def called_name(node: ast.AST) -> str | None:
    """The name f for f(...), and None for anything else."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id
    return None

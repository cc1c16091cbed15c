"""Turn a piece of a formula into Python, whatever the columns in it are called."""

import ast
import keyword
import re

import pandas as pd

from polgp.design.expressions import CONSTANTS, FUNCTIONS, MODULES, Expression
from polgp.design.frames import column
from polgp.design.wording import quoted, suggest
from polgp.errors import FormulaError

STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NAME = r"(?:[^\W\d]|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*"
BACKTICKED = r"`[^`]*`"
CATEGORICAL = ("C", "factor", "as_factor")

_PIECE = re.compile(
    rf"Q\(\s*(?P<q>{STRING})\s*\)|(?P<ticks>{BACKTICKED})|{STRING}|{NUMBER}"
    rf"|\.{NAME}|(?P<name>{NAME})|(?P<power>\^)"
)
_ALIAS = re.compile(r"\b_column\d+_\b")
_SMOOTH = "Write a smooth as gp(x), a joint one as gp(x, z), and one per group as gp(x, by=g)."
_ORDERED = "Make the column first, as with data.groupby('unit')['x'].shift() or .diff()."
_MISPLACED = {
    **dict.fromkeys(("s", "te", "ti", "t2", "lo", "GP"), _SMOOTH),
    **dict.fromkeys(("lag", "lead", "diff"), _ORDERED),
    **dict.fromkeys(CATEGORICAL, "C() must be outermost, as in C(x > 3)."),
    "gp": "gp() must be a term of its own, as in y ~ gp(log(x)) + z.",
    "offset": "offset() must be a term of its own, as in y ~ x + offset(log(n)).",
    "cbind": "cbind() belongs on the left, as in cbind(successes, failures) ~ x.",
    "relevel": "Choose the reference with C(x, contr.treatment(base='a')).",
    "ns": "Natural cubic splines are cr(x, df=4, constraints='center').",
    "ln": "The natural logarithm is log(x).",
}


class Reader:
    """Parses the pieces of one formula against one table's columns."""

    def __init__(self, data: pd.DataFrame) -> None:
        self.data = data
        self._aliases: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def parse(self, text: str) -> ast.expr:
        """The syntax tree, with an alias for everything that should be a column."""
        try:
            code = _PIECE.sub(self._translate, text)
            return ast.parse(f"({code})", mode="eval").body
        except SyntaxError as error:
            raise FormulaError(
                f"Cannot read {text} in the formula: inside a call, the syntax is Python's. "
                "Put unusual column names in backticks, as in log(`GDP per head`)."
            ) from error

    def _translate(self, match: re.Match[str]) -> str:
        if match["power"]:
            return "**"  # Replaced as text, since Python's ^ also binds more loosely than +.
        if match["q"] or match["ticks"]:
            return self._alias(ast.literal_eval(match["q"]) if match["q"] else match[0][1:-1])
        name, rest = match["name"], match.string[match.end() :].lstrip()
        if not name or re.match("=(?!=)", rest):
            return match[0]
        called = rest.startswith("(")
        if name in self.data.columns and not called:
            return self._alias(name)
        parts = name.split(".")
        if keyword.iskeyword(name) or (len(parts) > 1 and parts[0] in MODULES):
            return name
        if not called:
            return name if name in CONSTANTS else self._alias(name)
        if name == "as.factor" or len(parts) == 1:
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
        code = _ALIAS.sub(lambda match: quoted(self._names.get(match[0], match[0])), code)
        return re.sub(r"^as_factor\(", "as.factor(", code)

    def variable(self, name: str) -> ast.expr:
        return ast.Name(self._alias(name), ast.Load())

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
                raise FormulaError(f"{function}() cannot be used in {self.label(node)}. {remedy}")
        code = ast.unparse(node)
        aliases = tuple(a for a in dict.fromkeys(_ALIAS.findall(code)) if a in self._names)
        variables = tuple(self._names[alias] for alias in aliases)
        for name in variables:
            column(self.data, name, "the formula")
        return Expression(self.label(node), code, variables, aliases)

    def constant(self, node: ast.expr, remedy: str) -> object:
        """The value of an argument that cannot depend on the data."""
        if _ALIAS.search(ast.unparse(node)):
            raise FormulaError(f"{self.label(node)} is not a fixed value. {remedy}")
        return self.expression(node).evaluate({}, {})


def called_name(node: ast.AST) -> str | None:
    """The name f for f(...), and None for anything else."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id
    return None

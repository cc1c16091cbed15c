"""The first release read formulas as formulaic does. This writes them so that R's rules, which
polgp follows, give the same model.

| formulaic                                  | so that R agrees                         |
| `x + (z - 1)` and `x %in% g` expand apart  | every term is written out                |
| `x:z + x:g` keeps all the levels of g      | products with fewer numbers come first   |
| a logical in a product is a number         | `x:I(b + 0)`                             |
| `I(x * z)` is an input of the kernel       | `I(I(x * z) + 0)`                        |
| `a & b == 1` compares last                 | `(a & b) == 1`                           |
| `round` is NumPy's                         | `np.round`                               |
"""

import ast
import keyword
import re
from contextlib import suppress
from typing import Any, NamedTuple

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError

from polgp.data.columns import as_operand, storage_of
from polgp.data.frames import user_columns
from polgp.errors import FormulaError
from polgp.formula.expressions import as_table
from polgp.formula.operators import expand
from polgp.formula.parsing import formula_columns, parse_formula
from polgp.formula.skeleton import pieces_of
from polgp.formula.syntax import BACKTICKED, NAME, STRING
from polgp.wording import quoted


class _Atom(NamedTuple):
    text: str
    is_plain: bool = False  # a factor of the trend: no gp(), offset() or (1 | g)
    is_number: bool = False  # it has no levels, and does not span the intercept
    is_logical: bool = False
    is_product: bool = False

    def as_number(self) -> str:
        return f"I({self.text.strip('{}')} + 0)"


def for_r(formula: str, data: pd.DataFrame) -> str:
    """A formula that gives the same inputs, and the same columns of the trend. Those may have
    other names and another order. `data` has the fitted rows."""
    pieces = list(pieces_of(formula))
    split = pieces.index("~")
    outcome = _python_as_r(formula[: formula.index("~")].strip())
    taken = formula_columns(f"{outcome} ~ 1", data)
    dot = " + ".join(quoted(name) for name in user_columns(data) if name not in taken)
    texts: list[str] = []
    products = _expanded(_skeleton(pieces[split + 1 :], texts, dot))
    atoms = {i: _read(texts[i], data) for i in sorted({i for term in products for i in term})}

    def place(term: tuple[int, ...]) -> tuple[int, int]:
        if not all(atoms[i].is_plain for i in term):
            return len(atoms) + 1, 0
        return len(term), sum(atoms[i].is_number for i in term) * (len(term) > 1)

    terms, intercept = sorted(filter(None, products), key=place), () in products
    as_factor = {i for term in terms if len(term) > 1 or not intercept for i in term}
    spelt = {
        i: atom.as_number()
        if atom.is_product or (atom.is_logical and i in as_factor)
        else atom.text
        for i, atom in atoms.items()
    }
    right = [":".join(spelt[i] for i in term) for term in terms]
    right = (right or ["1"]) if intercept else ["0", *right]
    if list(dict.fromkeys(i for term in terms for i in term)) != list(atoms):
        right.insert(0, f"-({' + '.join(spelt.values())})")  # inputs follow their first mention
    return f"{outcome} ~ {' + '.join(right)}".strip()


def _skeleton(pieces: list[str], texts: list[str], dot: str) -> str:
    """With a0, a1, ... in place of the atoms, which are added to `texts`."""
    written = []
    for piece in (f"({dot or 1})" if piece == "." else piece for piece in pieces):
        if piece[0] == "(" and "|" not in (inner := list(pieces_of(piece[1:-1]))):
            written.append(f"({_skeleton(inner, texts, dot)})")
        elif piece[0] in "`{(" or re.match(NAME, piece):
            text = piece if piece[0] == "(" else _python_as_r(piece)
            texts += [text] * (text not in texts)
            written.append(f"a{texts.index(text)}")
        else:
            written.append(piece)
    return " ".join(written)


def _expanded(skeleton: str) -> list[tuple[int, ...]]:
    with suppress(ValueError):
        expand(skeleton)  # for its limit on the size of an untrusted formula
    try:
        terms: Any = formulaic.Formula(skeleton, _ordering="none")
    except FormulaicError as error:
        raise FormulaError("An operator of the formula lacks a term.") from error
    return [tuple(int(f.expr[1:]) for f in term.factors if f.expr != "1") for term in terms]


def _read(text: str, data: pd.DataFrame) -> _Atom:
    if not (plain := parse_formula(f"~ {text}", data).plain):
        return _Atom(text)
    atom, expression = plain[0][0], plain[0][0].expression
    if atom.wrapped or (expression.is_variable and storage_of(data[atom.label]) == "label"):
        return _Atom(text, is_plain=True)
    value = expression.evaluate({name: as_operand(data[name]) for name in expression.variables}, {})
    kind, metadata = as_table(value).dtype.kind, getattr(value, "__formulaic_metadata__", None)
    is_number = kind in "biuf" and not (metadata and metadata.spans_intercept)
    is_product = expression.is_product and len(expression.variables) > 1
    return _Atom(text, True, is_number, kind == "b", is_product)


def _python_as_r(text: str) -> str:
    """One call, with NumPy's rounding, and brackets where Python's & and | bind the tighter."""

    def blanked(match: re.Match[str]) -> str:
        return match[0] if keyword.iskeyword(match[0]) else "x" * len(match[0])

    words = rf"{BACKTICKED}|{STRING}|{NAME}"
    text = re.sub(rf"(round)(?=\s*\()|{words}", lambda m: "np.round" if m[1] else m[0], text)
    try:  # a stand-in of the same length, which Python can parse whatever the columns are called
        tree = ast.parse(re.sub(r"\s", " ", re.sub(words, blanked, text)).replace("^", "*"))
    except SyntaxError:
        return text
    brackets = [
        mark
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        for side in (node.left, *node.comparators)
        if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr)
        for mark in ((side.col_offset, "("), (side.end_col_offset or 0, ")"))
    ]
    for position, bracket in sorted(brackets, reverse=True):
        text = text[:position] + bracket + text[position:]
    return text

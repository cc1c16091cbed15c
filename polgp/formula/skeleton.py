"""Cut a formula's text into pieces, and expand the operators between its atoms.

Each atom is replaced by a plain name, so that the operators can be read by themselves.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import Any

from polgp.data.frames import user_columns
from polgp.errors import FormulaError
from polgp.formula import operators as algebra
from polgp.formula.atoms import Atom, FactorAtom, GroupAtom, read_atom, read_factor, read_group
from polgp.formula.derived import is_derived
from polgp.formula.syntax import BACKTICKED, NAME, NUMBER, STRING, Reader

_TOKEN = re.compile(rf"{BACKTICKED}|{STRING}|{NUMBER}|{NAME}|%in%|\*\*|\S")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = ("+", "-", "*", "/", ":", "**", "^", "%in%")
_RANDOM_FORM = (
    "Write (1 | g), (x | g), (0 + x | g) or (x || g), with g a column, a:b or a/b; and a curve for "
    "each group as gp(x, by=g)."
)


def pieces_of(text: str) -> Iterator[str]:
    """The top-level pieces: names, numbers, operators, whole calls and whole brackets."""
    tokens = list(_TOKEN.finditer(text))
    closers: list[str] = []
    start = 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token[0] in ("`", "'", '"'):
            raise FormulaError(f"The formula has a {token[0]} that is never closed: {text}")
        if token[0] in _CLOSER:
            closers.append(_CLOSER[token[0]])
        elif token[0] in _CLOSER.values() and (not closers or closers.pop() != token[0]):
            raise FormulaError(f"The formula has a {token[0]} that closes nothing: {text}")
        called = following is not None and following[0] == "(" and re.fullmatch(NAME, token[0])
        if not closers and not called:
            yield text[start : token.end()].strip()
            start = token.end()
    if closers:
        raise FormulaError(f"The formula lacks a closing {closers[-1]}: {text}")


def parse_piece(piece: str, reader: Reader) -> ast.expr:
    if piece[0] == "{":
        return reader.parse(piece[1:-1])
    return reader.variable(piece) if re.fullmatch(NAME, piece) else reader.parse(piece)


class Skeleton:
    """The right-hand side with a0, a1, ... in place of its atoms."""

    def __init__(self, reader: Reader, outcomes: set[str]) -> None:
        self.reader = reader
        self.outcomes = outcomes
        self.atoms: list[Atom] = []
        self._names: dict[tuple[type, str], str] = {}

    def expand(self, pieces: list[str], text: str) -> list[tuple[Atom, ...]]:
        """The terms, each a product of atoms; the intercept is the empty product."""
        skeleton = self._write(pieces)
        try:
            terms = algebra.expand(skeleton)
        except ValueError as error:
            raise FormulaError(
                f"Cannot read the formula {text!r}: an operator lacks a term, or a number is out "
                "of place. The form is 'y ~ x + z + x:z'; arithmetic goes inside I()."
            ) from error
        return [tuple(self.atoms[index] for index in term) for term in terms]

    def _write(self, pieces: list[str]) -> str:
        for before, piece in itertools.pairwise(pieces):
            if before not in _OPERATORS and piece not in _OPERATORS:
                raise FormulaError(
                    f"Cannot read '{before} {piece}' in the formula. Join terms with +, put "
                    "comparisons inside I(), and put unusual names in backticks: `GDP per head`."
                )
        if not pieces or pieces[-1] in _OPERATORS:
            raise FormulaError(f"A term is missing at the end of '{' '.join(pieces)}'.")
        written: list[str] = []
        for index, piece in enumerate(pieces):
            if index and pieces[index - 1] in ("**", "^"):
                base = set(re.findall(r"a\d+", written[-2])) if index > 1 else set()
                if len(base) < 2 or not piece.isdigit() or not int(piece):
                    power = f"{pieces[index - 2]}**{piece}" if index > 1 else "x**2"
                    raise FormulaError(
                        f"In a formula, {power} is not a power: ** crosses terms, as in "
                        f"(a + b)**2. Write I({power})."
                    )
                written.append(str(min(int(piece), len(base))))
            else:
                written.append(self._write_piece(piece))
        return " ".join(written)

    def _write_piece(self, piece: str) -> str:
        if piece in _OPERATORS or piece in ("0", "1"):
            return piece
        if piece == ".":
            data, panel = self.reader.data, self.reader.derived.panel
            names = [n for n in user_columns(data) if n not in self.outcomes]
            names = [name for name in names if not is_derived(name, data, panel)]
            atoms = [read_factor(self.reader.variable(name), self.reader) for name in names]
            return f"({' + '.join(map(self._name, atoms)) or 1})"
        if piece[0] == "(":
            inner = list(pieces_of(piece[1:-1]))
            if "|" not in inner:
                return f"({self._write(inner)})"
            return self._write_grouped(piece, inner)
        if piece[0] not in "`{" and not re.match(NAME, piece):
            raise FormulaError(
                f"{piece} cannot be a term. Write column names without quotes (unusual ones in "
                "backticks), and put arithmetic inside I(), as in I(2 * x)."
            )
        return self._name(read_atom(parse_piece(piece, self.reader), self.reader))

    def _write_grouped(self, piece: str, inner: list[str]) -> str:
        """(slopes | groups), as one atom for each of the groups that a/b expands to."""
        bar = inner.index("|")
        correlated = inner[bar + 1 : bar + 2] != ["|"]
        left, right = inner[:bar], inner[bar + 2 - correlated :]
        names, operators = right[::2], right[1::2]
        if (
            not left
            or len(right) % 2 == 0
            or set(operators) - {":", "/"}
            or not all(name[0] in "`'\"" or re.match(NAME, name) for name in names if name != ".")
            or "." in names
        ):
            raise FormulaError(f"Cannot read {piece}. {_RANDOM_FORM}")
        terms = self.expand(left, piece)
        slopes: list[Any] = sorted(filter(None, terms), key=len)
        if not terms or not all(isinstance(atom, FactorAtom) for term in slopes for atom in term):
            raise FormulaError(f"{piece} needs an intercept or plain slopes. {_RANDOM_FORM}")
        groups = [read_group(parse_piece(name, self.reader), self.reader) for name in names]
        labels = [group.label for group in groups]
        if len(set(labels)) < len(labels):
            raise FormulaError(f"{piece} names a group twice. {_RANDOM_FORM}")
        if any(set(labels) & set(atom.expression.variables) for term in slopes for atom in term):
            raise FormulaError(
                f"{piece} has a slope that is constant within each group. Remove it from the term."
            )
        written = " ".join(left).replace(" : ", ":") if slopes else "1"
        bars = "|" if correlated or not slopes else "||"
        ends = [end for end, operator in enumerate([*operators, "/"], 1) if operator == "/"]
        atoms = [
            GroupAtom(
                f"({written} {bars} {':'.join(labels[:end])})",
                tuple(groups[:end]),
                () in terms,
                tuple(slopes),
                correlated,
            )
            for end in ends
        ]
        return f"({' + '.join(map(self._name, atoms))})"

    def _name(self, atom: Atom) -> str:
        key = (type(atom), atom.label)
        if key not in self._names:
            self._names[key] = f"a{len(self.atoms)}"
            self.atoms.append(atom)
        return self._names[key]

"""Split a formula into its outcome and terms.

Each atom is replaced by a plain name, and the operators between those are then expanded.
"""

import ast
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from formulaic.errors import FormulaicError

from polgp.design import algebra
from polgp.design.absorbed_formula import Crossing, split_absorbed
from polgp.design.atoms import (
    Atom,
    FactorAtom,
    GroupAtom,
    OffsetAtom,
    SmoothAtom,
    read_atom,
    read_factor,
    read_group,
)
from polgp.design.derived import Derived, is_derived
from polgp.design.expressions import Expression
from polgp.design.frames import as_frame, own_columns
from polgp.design.panel import read_panel
from polgp.design.surv import surv_arguments
from polgp.design.syntax import BACKTICKED, NAME, NUMBER, STRING, Reader, called_name
from polgp.design.wording import quoted
from polgp.errors import FormulaError

_TOKEN = re.compile(rf"{BACKTICKED}|{STRING}|{NUMBER}|{NAME}|%in%|\*\*|\S")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = ("+", "-", "*", "/", ":", "**", "^", "%in%")
_RANDOM_FORM = (
    "Write (1 | g), (x | g), (0 + x | g) or (x || g), with g a column, a:b or a/b; and a curve for "
    "each group as gp(x, by=g)."
)


@dataclass(frozen=True, eq=False)
class Formula:
    outcome_name: str
    outcome: tuple[Expression, ...]  # none if one-sided, several for cbind and Surv
    intercept: bool
    plain: tuple[tuple[FactorAtom, ...], ...]  # products of factors
    random: tuple[tuple[SmoothAtom, ...] | GroupAtom, ...]  # products of smooths, and (1 | g)
    offsets: tuple[OffsetAtom, ...]
    uses: tuple[tuple[FactorAtom, str], ...]  # every factor, as written, with its role
    derived: Derived
    as_r: bool  # or else as formulaic reads it
    absorbed: tuple[Crossing, ...]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(v for atom, _ in self.uses for v in atom.expression.variables))

    @property
    def columns(self) -> list[str]:
        outcomes = [name for part in self.outcome for name in part.variables]
        return list(dict.fromkeys([*outcomes, *self.predictors]))

    @property
    def has_smooths(self) -> bool:
        return any(isinstance(term, tuple) for term in self.random)


def formula_columns(formula: str, data: Any, panel: Any = None) -> list[str]:
    """The columns that a one- or two-sided formula uses, derived ones such as lag(x) too."""
    frame = data if isinstance(data, pd.DataFrame) else as_frame(data)
    return parse_formula(formula, frame, panel).columns


def with_derived_columns(formula: str, data: pd.DataFrame, panel: Any) -> pd.DataFrame:
    """The data with a column for each of the formula's lags and parts of dates."""
    return parse_formula(formula, data, panel).derived.add_to(data)


def formula_sides(
    formula: str, data: pd.DataFrame, panel: Any, reserved: Collection[str]
) -> tuple[str, str]:
    """The text before and after ~, with a dot written out as the columns not reserved."""
    parsed, pieces = parse_formula(formula, data, panel), list(_pieces(formula))
    left, right = pieces[: pieces.index("~")], pieces[pieces.index("~") + 1 :]
    taken = {*reserved, *parsed.derived.sources([v for o in parsed.outcome for v in o.variables])}
    others = " + ".join(quoted(name) for name in own_columns(data) if name not in taken)
    return " ".join(left), " ".join(f"({others or 1})" if p == "." else p for p in right)


def parse_formula(text: str, data: pd.DataFrame, panel: Any = None, as_r: bool = True) -> Formula:
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text like 'y ~ x + z', not {type(text).__name__}.")
    pieces = list(_pieces(text))
    if pieces.count("~") != 1:
        raise FormulaError(f"The formula {text!r} must have one ~, as in 'y ~ x + z'.")
    split = pieces.index("~")
    left, right = pieces[:split], pieces[split + 1 :]
    if not right:
        raise FormulaError(f"Nothing follows ~ in {text!r}. For no predictors, write 'y ~ 1'.")
    reader = Reader(data, read_panel(panel, data), as_r)
    outcome_name, outcome = _read_outcome(left, text, reader)
    behind = reader.derived.sources([name for part in outcome for name in part.variables])
    right, absorbed = split_absorbed(right, lambda p: read_group(_parse_piece(p, reader), reader))
    grouping = [atom for crossing in absorbed for atom in crossing]
    skeleton = _Skeleton(reader, {*behind, *(atom.label for atom in grouping)})
    terms = skeleton.expand(right, text)

    plain: list[Any] = []
    random: list[Any] = []
    offsets: list[Any] = []
    for term in filter(None, terms):
        if all(isinstance(atom, FactorAtom) for atom in term):
            plain.append(term)
        elif all(isinstance(atom, SmoothAtom) for atom in term):
            random.append(term)
        elif len(term) == 1:
            (offsets if isinstance(term[0], OffsetAtom) else random).append(term[0])
        else:
            raise FormulaError(
                f"{':'.join(atom.label for atom in term)} is not a valid product. gp() multiplies "
                "only gp(), as in gp(x):gp(z); write gp(x, by=g) for a curve per group and "
                "gp(x, z) for a joint smooth. (1 | g) and offset() stand alone."
            )
    plain.sort(key=len)  # Main effects first, as formulaic orders them.
    used = {atom for term in terms for atom in term}
    if as_r and any(isinstance(atom, OffsetAtom) and atom not in used for atom in skeleton.atoms):
        raise FormulaError("An offset cannot be subtracted. Negate it inside, as in offset(-x).")
    uses = [use for atom in skeleton.atoms if atom in used for use in _uses(atom)]
    uses += [(atom, "group") for atom in grouping]
    formula = Formula(
        outcome_name,
        outcome,
        () in terms,
        tuple(plain),
        tuple(random),
        tuple(offsets),
        tuple(uses),
        reader.derived,
        as_r,
        absorbed,
    )
    for part in outcome:
        # A part of the outcome may be a predictor, as in I(deaths / people) ~ log(people).
        if set(part.variables) <= set(formula.predictors):
            raise FormulaError(
                f"The outcome {part.label} is also on the right-hand side. Remove it there."
            )
    return formula


def _uses(atom: Atom) -> list[tuple[FactorAtom, str]]:
    if isinstance(atom, FactorAtom):
        return [(atom, "predictor")]
    if isinstance(atom, OffsetAtom):
        return [(atom.factor, "offset")]
    groups: tuple[FactorAtom, ...]
    if isinstance(atom, SmoothAtom):
        inputs, groups = atom.inputs, (atom.group,) if atom.group else ()
    else:
        inputs, groups = tuple(itertools.chain(*atom.slopes)), atom.group
    return [(factor, "predictor") for factor in inputs] + [(group, "group") for group in groups]


def _pieces(text: str) -> Iterator[str]:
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


def _parse_piece(piece: str, reader: Reader) -> ast.expr:
    if piece[0] == "{":
        return reader.parse(piece[1:-1])
    return reader.variable(piece) if re.fullmatch(NAME, piece) else reader.parse(piece)


def _read_outcome(
    pieces: list[str], text: str, reader: Reader
) -> tuple[str, tuple[Expression, ...]]:
    """Its name and parts. As in R, the left of ~ is an expression, and needs no I()."""
    if not pieces:
        return "", ()
    end = 0
    for piece in pieces:
        end = text.index(piece, end) + len(piece)
    name = text[:end].strip()
    if len(pieces) == 1:
        node, name = _parse_piece(name, reader), name.strip("`") if name[0] == "`" else name
    elif "+" in pieces and not set(pieces) & set("=<>"):
        raise FormulaError(
            f"The left of ~ must be one outcome, not {name}. Put a sum inside I(), and counts "
            "in cbind(successes, failures)."
        )
    else:
        node = reader.parse(name)
    parts = [node]
    if isinstance(node, ast.Call) and called_name(node) == "cbind":
        if len(node.args) < 2 or node.keywords:
            raise FormulaError(f"{name} must have the form cbind(successes, failures).")
        parts = node.args
    elif isinstance(node, ast.Call) and called_name(node) == "Surv":
        parts = surv_arguments(node, name)
    atoms = [read_factor(part, reader) for part in parts]
    if any(atom.levels or atom.contrasts or atom.first is not None for atom in atoms):
        raise FormulaError(
            f"The outcome {name} cannot take levels or contrasts. Order its levels in the "
            "data, with pd.Categorical(values, categories=[...], ordered=True)."
        )
    return name, tuple(atom.expression for atom in atoms)


class _Skeleton:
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
            terms = (algebra.expand if self.reader.as_r else algebra.expand_as_formulaic)(skeleton)
        except (FormulaicError, ValueError, TypeError, StopIteration) as error:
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
            names = [n for n in own_columns(data) if n not in self.outcomes]
            names = [name for name in names if not is_derived(name, data, panel)]
            atoms = [read_factor(self.reader.variable(name), self.reader) for name in names]
            return f"({' + '.join(map(self._name, atoms)) or 1})"
        if piece[0] == "(":
            inner = list(_pieces(piece[1:-1]))
            if "|" not in inner:
                return f"({self._write(inner)})"
            return self._write_grouped(piece, inner)
        if piece[0] not in "`{" and not re.match(NAME, piece):
            raise FormulaError(
                f"{piece} cannot be a term. Write column names without quotes (unusual ones in "
                "backticks), and put arithmetic inside I(), as in I(2 * x)."
            )
        return self._name(read_atom(_parse_piece(piece, self.reader), self.reader))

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
        groups = [read_group(_parse_piece(name, self.reader), self.reader) for name in names]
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

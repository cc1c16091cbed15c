"""Split a formula into its outcome and terms."""

import ast
import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polgp.data.columns import storage_of
from polgp.data.frames import user_columns, with_subtracted
from polgp.data.panel import read_panel
from polgp.errors import FormulaError
from polgp.formula.after_bar import Crossing, split_absorbed
from polgp.formula.atoms import (
    Atom,
    EventAtom,
    FactorAtom,
    GroupAtom,
    OffsetAtom,
    SmoothAtom,
    read_factor,
    read_group,
)
from polgp.formula.derived import Derived
from polgp.formula.expressions import Expression
from polgp.formula.skeleton import Skeleton, parse_piece, pieces_of
from polgp.formula.surv import is_surv, surv_arguments
from polgp.formula.syntax import Reader, called_name
from polgp.wording import quoted


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula: its outcome, and its terms by kind. Nothing has been evaluated yet."""

    outcome_name: str
    outcome: tuple[Expression, ...]  # none if one-sided, several for cbind and Surv
    intercept: bool
    plain: tuple[tuple[FactorAtom, ...], ...]  # products of factors
    random: tuple[tuple[SmoothAtom, ...] | GroupAtom, ...]  # products of smooths, and (1 | g)
    offsets: tuple[OffsetAtom, ...]
    uses: tuple[tuple[FactorAtom, str], ...]  # every factor, as written, with its role
    derived: Derived
    absorbed: tuple[Crossing, ...]
    named: tuple[str, ...]  # every column in the text, even one that it subtracts
    counted: tuple[str, ...]  # those whose categories it takes by position
    events: tuple[EventAtom, ...]  # `design.products` makes plain terms of them
    linear: frozenset[tuple[str, ...]]  # the labels of plain terms that the default kernel lacks

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(v for atom, _ in self.uses for v in atom.expression.variables))

    @property
    def columns(self) -> list[str]:
        outcomes = [name for part in self.outcome for name in part.variables]
        events = [v for event in self.events for f in event.factors for v in f.expression.variables]
        return list(dict.fromkeys([*outcomes, *self.predictors, *events]))

    @property
    def is_table(self) -> bool:
        """Of counts: each row is many observations, so it may have a coefficient to itself."""
        return len(self.outcome) > 1 and not is_surv(self.outcome_name)

    @property
    def has_smooths(self) -> bool:
        return any(isinstance(term, tuple) for term in self.random)


def labels_of(term: Iterable[FactorAtom]) -> tuple[str, ...]:
    return tuple(atom.label for atom in term)


def formula_columns(formula: str, data: pd.DataFrame, panel: Any = None) -> list[str]:
    """The columns that a one- or two-sided formula uses, derived ones such as lag(x) too."""
    return parse_formula(formula, data, panel).columns


def with_derived_columns(formula: str, data: pd.DataFrame, panel: Any) -> pd.DataFrame:
    """The data with a column for each of the formula's lags and parts of dates."""
    return parse_formula(formula, data, panel).derived.add_to(data)


def formula_sides(
    formula: str, data: pd.DataFrame, panel: Any, reserved: Collection[str]
) -> tuple[str, str]:
    """The text before and after ~, with a dot written out as the columns not reserved."""
    parsed, pieces = parse_formula(formula, data, panel), list(pieces_of(formula))
    left, right = pieces[: pieces.index("~")], pieces[pieces.index("~") + 1 :]
    taken = {*reserved, *parsed.derived.sources([v for o in parsed.outcome for v in o.variables])}
    others = " + ".join(quoted(name) for name in user_columns(data) if name not in taken)
    return " ".join(left), " ".join(f"({others or 1})" if p == "." else p for p in right)


def parse_formula(text: str, data: pd.DataFrame, panel: Any = None) -> Formula:
    """Read text such as "y ~ x + gp(z) + (1 | g) | state" by R's rules.

    `data` supplies the columns' names and dtypes, and `panel` is the user's `panel=`, which lags
    need. Raises `FormulaError` with the remedy.
    """
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text like 'y ~ x + z', not {type(text).__name__}.")
    pieces = list(pieces_of(text))
    if pieces.count("~") != 1:
        raise FormulaError(f"The formula {text!r} must have one ~, as in 'y ~ x + z'.")
    split = pieces.index("~")
    left, right = pieces[:split], pieces[split + 1 :]
    if not right:
        raise FormulaError(f"Nothing follows ~ in {text!r}. For no predictors, write 'y ~ 1'.")
    reader = Reader(with_subtracted(data), read_panel(panel, data))
    outcome_name, outcome = _read_outcome(left, text, reader)
    behind = reader.derived.sources([name for part in outcome for name in part.variables])
    right, absorbed, written = split_absorbed(
        right, lambda piece: read_group(parse_piece(piece, reader), reader)
    )
    slopes = [_read_slope(group, name, reader) for group, name in written]
    grouping = [atom for crossing in absorbed for atom in crossing]
    skeleton = Skeleton(reader, {*behind, *(atom.label for atom in grouping)})
    terms = skeleton.expand(right, text)

    plain: list[Any] = []
    random: list[Any] = []
    offsets: list[Any] = []
    events: list[Any] = []
    for term in filter(None, terms):
        if all(isinstance(atom, FactorAtom) for atom in term):
            plain.append(term)
        elif all(isinstance(atom, SmoothAtom) for atom in term):
            random.append(term)
        elif len(term) == 1 and isinstance(term[0], EventAtom):
            events.append(term[0])
        elif len(term) == 1:
            (offsets if isinstance(term[0], OffsetAtom) else random).append(term[0])
        else:
            raise FormulaError(
                f"{':'.join(atom.label for atom in term)} is not a valid product. gp() multiplies "
                "only gp(), as in gp(x):gp(z); write gp(x, by=g) for a curve per group and "
                "gp(x, z) for a joint smooth. (1 | g), offset() and i() stand alone."
            )
    plain.sort(key=len)  # Main effects first, as formulaic orders them.
    used = {atom for term in terms for atom in term}
    if any(isinstance(atom, OffsetAtom) and atom not in used for atom in skeleton.atoms):
        raise FormulaError("An offset cannot be subtracted. Negate it inside, as in offset(-x).")
    uses = [use for atom in skeleton.atoms if atom in used for use in _uses(atom)]
    uses += [(atom, "group") for atom in grouping]
    uses += [use for group, slope in slopes for use in ((group, "group"), (slope, "slope"))]
    formula = Formula(
        outcome_name,
        outcome,
        () in terms,
        (*plain, *slopes),
        tuple(random),
        tuple(offsets),
        tuple(uses),
        reader.derived,
        absorbed,
        reader.named,
        tuple(reader.counted),
        tuple(events),
        frozenset(map(labels_of, slopes)),
    )
    for part in outcome:
        # A part of the outcome may be a predictor, as in I(deaths / people) ~ log(people).
        if set(part.variables) <= set(formula.predictors):
            raise FormulaError(
                f"The outcome {part.label} is also on the right-hand side. Remove it there."
            )
    return formula


def _read_slope(group: str, name: str, reader: Reader) -> tuple[FactorAtom, FactorAtom]:
    """Centred, or a calendar year would push the groups' effects far beyond their prior."""
    given = read_factor(parse_piece(name, reader), reader)
    label, data = given.expression.label, reader.data
    if given.wrapped or (label in data and storage_of(data[label]) == "label"):
        raise FormulaError(
            f"A slope by group needs one number for each row, and {name} has levels. For an effect "
            f"of each combination, write {group}^{label}."
        )
    dummies, slope = (reader.parse(text) for text in (f"C({group})", f"center({name})"))
    return read_factor(dummies, reader), read_factor(slope, reader)


def _uses(atom: Atom) -> list[tuple[FactorAtom, str]]:
    if isinstance(atom, FactorAtom):
        return [(atom, "predictor")]
    if isinstance(atom, EventAtom):
        return []
    if isinstance(atom, OffsetAtom):
        return [(atom.factor, "offset")]
    groups: tuple[FactorAtom, ...]
    if isinstance(atom, SmoothAtom):
        inputs, groups = atom.inputs, (atom.group,) if atom.group else ()
    else:
        inputs, groups = tuple(itertools.chain(*atom.slopes)), atom.group
    return [(factor, "predictor") for factor in inputs] + [(group, "group") for group in groups]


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
        node, name = parse_piece(name, reader), name.strip("`") if name[0] == "`" else name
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

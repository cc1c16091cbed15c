"""The trend's design matrix H: its blocks of columns, and how they are filled."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from polgp.arrays import Array, Indices
from polgp.data import limits
from polgp.design.factor_coding import coding
from polgp.design.factors import Cases, Factor
from polgp.design.panels.staggered import Cohorts
from polgp.design.trend_layout import Coding, Kind, lay_out
from polgp.errors import DataError, SizeError
from polgp.formula.atoms import FactorAtom
from polgp.formula.parsing import Formula
from polgp.messages import Message, on_data
from polgp.wording import quoted

Slopes = Mapping[Factor, Array]

_FEW_LEVELS = 10  # never taken for an identifier, however few the rows


@dataclass(frozen=True, eq=False)
class Part:
    """One factor's columns within a block."""

    factor: Factor
    names: tuple[str, ...]
    coding: Array | None = None  # (levels, columns), for a categorical factor
    negated: bool = False  # the column marks where a logical is False

    @cached_property
    def indicators(self) -> Indices | None:
        """Under treatment coding, the column in which each level has its 1 (-1 for none)."""
        coding = self.coding
        if coding is None or not coding.size or not np.isin(coding, (0, 1)).all():
            return None
        ones = coding.sum(axis=1)
        return np.where(ones, coding.argmax(axis=1), -1) if ones.max() == 1 else None

    def columns(self, values: Array) -> Array:
        if self.coding is not None:
            return self.coding.take(values.astype(np.intp, copy=False), axis=0)
        if self.negated:
            return 1 - values
        # A basis that spans the intercept may have given up its first column.
        return values[:, values.shape[1] - len(self.names) :]


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """Adjacent columns of H: every product of one column from each part."""

    term: str | None  # the plain term that it belongs to
    parts: tuple[Part, ...]
    names: tuple[str, ...]
    dropped: tuple[int, ...] = ()  # positions in `names` of the aliased columns, which H lacks

    @property
    def columns(self) -> tuple[str, ...]:
        dropped = set(self.dropped)
        return tuple(name for j, name in enumerate(self.names) if j not in dropped)

    @property
    def cohorts(self) -> Cohorts | None:
        """If it holds a staggered treatment's effects, which no table of coefficients shows."""
        factor = self.parts[0].factor if self.parts else None
        return factor if isinstance(factor, Cohorts) else None

    def write(self, out: Array, rows: Cases) -> None:
        """Put the columns into `out`, which holds zeros."""
        if not self.parts:
            out[:] = 1.0
        elif len(self.parts) == 1 and self.parts[0].indicators is not None:
            columns = self.parts[0].indicators[rows[self.parts[0].factor]]
            marked = np.flatnonzero(columns >= 0)
            out[marked, columns[marked]] = 1.0
        else:
            out[:] = reduce(_products, [part.columns(rows[part.factor]) for part in self.parts])

    def write_slopes(self, out: Array, rows: Cases, slopes: Slopes) -> None:
        """Put their derivatives into `out`, by the product rule."""
        for varied in self.parts:
            if varied.factor in slopes:
                columns = [
                    part.columns(slopes[part.factor] if part is varied else rows[part.factor])
                    for part in self.parts
                ]
                out += reduce(_products, columns)


def _products(left: Array, right: Array) -> Array:
    # The left factor varies fastest, as in formulaic.
    width = left.shape[1] * right.shape[1]
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), width)


def fill_trend(blocks: Sequence[ColumnBlock], rows: Cases, slopes: Slopes | None = None) -> Array:
    """H on these rows; or its derivative, given the derivatives of the factors that have one."""
    width = sum(len(block.names) - len(block.dropped) for block in blocks)
    check_cells(len(rows), width)
    H = np.zeros((len(rows), width))
    start = 0
    for block in blocks:
        stop = start + len(block.names) - len(block.dropped)
        out = np.zeros((len(rows), len(block.names))) if block.dropped else H[:, start:stop]
        if slopes is None:
            block.write(out, rows)
        else:
            block.write_slopes(out, rows, slopes)
        if block.dropped:
            H[:, start:stop] = np.delete(out, block.dropped, axis=1)
        start = stop
    return H


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > limits.MAX_TREND_CELLS:
        raise SizeError(
            f"The trend would have {rows:,} rows and {columns:,} columns; the limit is "
            f"{limits.MAX_TREND_CELLS:,} cells. Absorb a factor with many levels, as in "
            "'y ~ x | g', drop interactions, or use fewer rows."
        )


def check_levels(factor: Factor, rows: int, lenient: bool) -> None:
    """Refuse a plain factor that is an identifier, or has too many levels."""
    levels = len(factor.coder.levels) if factor.coder else 0
    name, column = factor.expression.label, quoted(factor.variables[0])
    if not lenient and levels > max(limits.IDENTIFIER_SHARE * rows, _FEW_LEVELS):
        raise DataError(
            f"{name!r} looks like an identifier: it has {levels:,} levels in {rows:,} rows. "
            "Remove it from the formula, or if it is a measurement, enter it as a number."
        )
    if levels > limits.MAX_LEVELS:
        raise SizeError(
            f"{name!r} has {levels:,} levels; the limit in the trend is {limits.MAX_LEVELS:,}. "
            f"Absorb it after a bar, as in 'y ~ x | {column}', or write (1 | {column}) for random "
            "intercepts."
        )


def intercept_block() -> ColumnBlock:
    return ColumnBlock(None, (), ("Intercept",))


def input_block(factor: Factor) -> ColumnBlock:
    """The column that a smooth's input adds to the trend."""
    return ColumnBlock(None, (Part(factor, (factor.label,)),), (factor.label,))


def margin_block(factor: Factor, width: int) -> ColumnBlock:
    """A main term that the formula lacks. `width` counts a numeric factor's columns."""
    if factor.coder is None:
        names = tuple(factor.label + f"[{j}]" * (width > 1) for j in range(width))
        return ColumnBlock(None, (Part(factor, names),), names)
    levels = factor.coder.levels
    names = tuple(f"{factor.label}[T.{level}]" for level in levels[1:])
    return ColumnBlock(None, (Part(factor, names, np.eye(len(levels))[:, 1:]),), names)


def cohort_block(cohorts: Cohorts) -> ColumnBlock:
    names = tuple(f"{cohorts.label}[{field}]" for field in cohorts.fields)
    return ColumnBlock(cohorts.label, (Part(cohorts, names),), names)


def too_few_rows(rows: int, columns: int) -> DataError:
    return DataError(
        f"Too few rows: {rows:,} are usable, and the trend has {columns:,} columns. "
        "Use fewer terms or levels, or give a factor with many levels random intercepts: (1 | g)."
    )


def plain_blocks(
    formula: Formula, factors: Mapping[str, Factor], rows: int, lenient: bool
) -> tuple[list[ColumnBlock], list[Message]]:
    """Returns also a note, if the model depends on the reference levels."""
    terms, intercept = formula.plain, formula.intercept
    plain = {atom.label for term in terms for atom in term}
    atoms = list({atom.label: atom for atom, _ in formula.uses if atom.label in plain}.values())
    number = {atom.label: index for index, atom in enumerate(atoms)}
    fitted = [factors[atom.label] for atom in atoms]
    slots, lacking = lay_out(
        tuple(tuple(number[atom.label] for atom in term) for term in terms),
        tuple(map(_kind, fitted)),
        intercept,
    )
    full = [len(f.coder.levels) if f.coder else len(f.fields) or 1 + f.logical for f in fitted]
    width = intercept + sum(
        math.prod(full[i] - (how != "full") for i, how in slot.members) for slot in slots
    )
    check_cells(rows, width)
    if width > max(rows, limits.MAX_COLUMNS_PAST_ROWS) and not lenient:
        raise too_few_rows(rows, width)

    notes = []
    if lacking:
        margins = [":".join(atoms[i].label for i in margin) or "1" for margin in lacking]
        notes.append(on_data.margins_left_out(margins))
        # Only here do contrasts change the span, so only here are ordered factors given R's.
        atoms = [
            replace(atom, ordered=True) if factor.coder and factor.coder.order else atom
            for atom, factor in zip(atoms, fitted, strict=True)
        ]
    blocks = [intercept_block()] if intercept else []
    for term, members in slots:
        parts = tuple(_part(atoms[i], fitted[i], how, lenient) for i, how in members)
        products = itertools.product(*(part.names for part in reversed(parts)))
        names = tuple(":".join(reversed(product)) for product in products)
        blocks.append(ColumnBlock(":".join(atom.label for atom in terms[term]), parts, names))
    return blocks, notes


def _kind(factor: Factor) -> Kind:
    if factor.coder is not None:
        return "levels"
    return "basis" if factor.spans_intercept else "logical" if factor.logical else "number"


def _part(atom: FactorAtom, factor: Factor, how: Coding, lenient: bool) -> Part:
    reduced = how == "reduced"
    if factor.coder is not None:
        matrix, names = coding(atom, factor.coder, reduced, lenient)
        return Part(factor, tuple(names), matrix)
    if how == "negated":
        return Part(factor, (f"{factor.label}[False]",), negated=True)
    names = [f"{factor.label}[{field}]" for field in factor.fields[reduced:]]
    return Part(factor, tuple(names) if factor.fields else (factor.label,))

"""The trend's design matrix H: formulaic chooses the columns, and NumPy fills them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import formulaic
import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.design import limits
from polgp.design.atoms import FactorAtom
from polgp.design.contrasts import coding
from polgp.design.factors import Factor, Rows
from polgp.design.wording import quoted
from polgp.errors import DataError, SizeError

Slopes = Mapping[Factor, Array]


@dataclass(frozen=True, eq=False)
class Part:
    """One factor's columns within a block."""

    factor: Factor
    names: tuple[str, ...]
    coding: Array | None = None  # (levels, columns), for a categorical factor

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
        # A basis that spans the intercept may have given up its first column.
        return values[:, values.shape[1] - len(self.names) :]


@dataclass(frozen=True, eq=False)
class Block:
    """Adjacent columns of H: every product of one column from each part."""

    term: str | None  # the plain term that it belongs to
    parts: tuple[Part, ...]
    names: tuple[str, ...]

    def write(self, out: Array, rows: Rows) -> None:
        """Put the columns into `out`, which holds zeros."""
        if not self.parts:
            out[:] = 1.0
        elif len(self.parts) == 1 and self.parts[0].indicators is not None:
            columns = self.parts[0].indicators[rows[self.parts[0].factor]]
            marked = np.flatnonzero(columns >= 0)
            out[marked, columns[marked]] = 1.0
        else:
            out[:] = reduce(_products, [part.columns(rows[part.factor]) for part in self.parts])

    def write_slopes(self, out: Array, rows: Rows, slopes: Slopes) -> None:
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


def fill_trend(blocks: Sequence[Block], rows: Rows, slopes: Slopes | None = None) -> Array:
    """H on these rows; or its derivative, given the derivatives of the factors that have one."""
    width = sum(len(block.names) for block in blocks)
    check_cells(len(rows), width)
    H = np.zeros((len(rows), width))
    start = 0
    for block in blocks:
        stop = start + len(block.names)
        if slopes is None:
            block.write(H[:, start:stop], rows)
        else:
            block.write_slopes(H[:, start:stop], rows, slopes)
        start = stop
    return H


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > limits.MAX_TREND_CELLS:
        raise SizeError(
            f"The trend would have {rows:,} rows and {columns:,} columns; the limit is "
            f"{limits.MAX_TREND_CELLS:,} cells. Write a factor with many levels as (1 | g), "
            "drop interactions, or use fewer rows."
        )


def check_levels(factor: Factor, rows: int, lenient: bool) -> None:
    """Refuse a plain factor that is an identifier, or has too many levels."""
    levels = len(factor.coder.levels) if factor.coder else 0
    name = factor.expression.label
    if not lenient and levels > max(0.9 * rows, 10):
        raise DataError(
            f"{name!r} looks like an identifier: it has {levels:,} levels in {rows:,} rows. "
            "Remove it from the formula, or if it is a measurement, enter it as a number."
        )
    if levels > limits.MAX_LEVELS:
        raise SizeError(
            f"{name!r} has {levels:,} levels; the limit for a plain term is "
            f"{limits.MAX_LEVELS:,}. Write (1 | {quoted(factor.variables[0])}) instead."
        )


def intercept_block() -> Block:
    return Block(None, (), ("Intercept",))


def input_block(factor: Factor) -> Block:
    """The column that a smooth's input adds to the trend."""
    return Block(None, (Part(factor, (factor.label,)),), (factor.label,))


def plain_blocks(
    terms: Sequence[tuple[FactorAtom, ...]],
    intercept: bool,
    factors: Mapping[str, Factor],
    rows: int,
    lenient: bool,
) -> list[Block]:
    atoms = list({atom.label: atom for term in terms for atom in term}.values())
    number = {atom.label: index for index, atom in enumerate(atoms)}
    fitted = [factors[atom.label] for atom in atoms]
    layout = _layout(
        tuple(tuple(number[atom.label] for atom in term) for term in terms),
        tuple(factor.spans_intercept for factor in fitted),
        intercept,
    )
    full = [len(f.coder.levels) if f.coder else len(f.fields) or 1 for f in fitted]
    width = intercept + sum(math.prod(full[i] - cut for i, cut in parts) for _, parts in layout)
    check_cells(rows, width)
    if width >= rows and not lenient:
        raise DataError(
            f"Too few rows: {rows:,} are usable, and the trend has {width:,} columns. "
            "Use fewer terms or levels, or write a factor with many levels as (1 | g)."
        )

    blocks = [intercept_block()] if intercept else []
    for term, members in layout:
        parts = tuple(_part(atoms[i], fitted[i], reduced, lenient) for i, reduced in members)
        products = itertools.product(*(part.names for part in reversed(parts)))
        names = tuple(":".join(reversed(product)) for product in products)
        blocks.append(Block(":".join(atom.label for atom in terms[term]), parts, names))
    return blocks


def _part(atom: FactorAtom, factor: Factor, reduced: bool, lenient: bool) -> Part:
    if factor.coder is not None:
        matrix, names = coding(atom, factor.coder, reduced, lenient)
        return Part(factor, tuple(names), matrix)
    names = [f"{factor.label}[{field}]" for field in factor.fields[reduced:]]
    return Part(factor, tuple(names) if factor.fields else (factor.label,))


@lru_cache(maxsize=128)
def _layout(
    terms: tuple[tuple[int, ...], ...], spans_intercept: tuple[bool, ...], intercept: bool
) -> list[tuple[int, list[tuple[int, bool]]]]:
    """Each block's term and factors, and whether each factor gives up a level for full rank.

    That depends on the formula alone, so formulaic works it out on two stand-in rows.
    """
    if not any(spans_intercept):
        return [(index, [(i, False) for i in term]) for index, term in enumerate(terms)]
    stand_in = pd.DataFrame(
        {
            f"f{i}": pd.Categorical([0, 1]) if spans else [0.0, 1.0]
            for i, spans in enumerate(spans_intercept)
        }
    )
    products = [":".join(f"f{i}" for i in term) for term in terms]
    formula = formulaic.Formula(" + ".join([str(int(intercept)), *products]), _ordering="none")
    structure = formula.get_model_matrix(stand_in, output="numpy").model_spec.structure
    return [
        (index, [(int(member.factor.expr[1:]), member.reduced) for member in block.factors])
        for index, term in enumerate(structure[intercept:])
        for block in term.scoped_terms
    ]

"""Terms by group, such as (1 + x | a:b): their groups, and the coefficients that each group has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.data import limits
from polgp.data.variables import Variable
from polgp.design.factors import Cases, Factor
from polgp.errors import FormulaError, SizeError
from polgp.formula.atoms import GroupAtom
from polgp.formula.expressions import Expression

_NEW_CODES = 2**40  # few enough to be exact as floats, and too many for two to coincide


@dataclass(frozen=True)
class Coefficient:
    """What it multiplies is a product of columns of X. The intercept's is the empty one."""

    name: str = "Intercept"
    numeric: tuple[int, ...] = ()
    levels: tuple[tuple[int, int], ...] = ()  # columns, and the code that each must have


@dataclass(frozen=True, eq=False)
class Combinations(Factor):
    """The groups a:b. A combination that the data lack is a new group."""

    parts: tuple[Factor, ...] = ()
    cells: Indices | None = None  # (groups, parts): the parts' codes in each group

    @staticmethod
    def of(parts: Sequence[Factor], rows: Cases) -> "Combinations":
        names = tuple(part.label for part in parts)
        cells = pd.MultiIndex.from_arrays([rows[part] for part in parts]).unique().sort_values()
        known = [part.coder.levels for part in parts if part.coder]
        levels = tuple(":".join(map(str, map(tuple.__getitem__, known, cell))) for cell in cells)
        coder = Variable(label := ":".join(names), "categorical", levels, role="group")
        expression = Expression(label, "", names)
        return Combinations(
            label, expression, coder=coder, parts=tuple(parts), cells=cells.to_frame().to_numpy()
        )

    def evaluate(self, rows: Cases) -> Indices:
        assert self.cells is not None
        asked = pd.MultiIndex.from_arrays([rows[part] for part in self.parts])
        codes = pd.MultiIndex.from_arrays(self.cells.T).get_indexer(asked).astype(np.intp)
        # By a hash, so that a new group has the same code in every chunk of the new data.
        hashes = pd.util.hash_pandas_object(asked[codes < 0]).to_numpy()
        codes[codes < 0] = len(self.cells) + (hashes % _NEW_CODES).astype(np.intp)
        return codes


def coefficients_of(
    atom: GroupAtom, factors: Mapping[str, Factor], column_of: Callable[[Factor], int]
) -> tuple[Coefficient, ...]:
    """As in R, a factor loses its reference level where the term without it is there too."""
    found = [Coefficient()] * atom.intercept
    present = {frozenset[str]()} if atom.intercept else set()
    for term in atom.slopes:
        labels, options = frozenset(part.label for part in term), []
        for factor in (factors[part.label] for part in term):
            if factor.fields:
                raise FormulaError(
                    f"{atom.label} has a basis as a slope. Write its columns out, as in "
                    "(x + I(x**2) | g), or give each group a curve with gp(x, by=g)."
                )
            options.append(_columns(factor, column_of(factor), labels - {factor.label} in present))
            if factor.coder and len(term) == 1:  # all its levels together are an intercept
                present.add(frozenset())
        present.add(labels)
        most = limits.MAX_CORRELATED if atom.correlated else limits.MAX_GROUP_COEFFICIENTS
        if (count := len(found) + int(np.prod([len(option) for option in options]))) > most:
            raise SizeError(
                f"{atom.label} gives each group {count:,} coefficients or more; the limit is "
                f"{limits.MAX_CORRELATED} with | and {limits.MAX_GROUP_COEFFICIENTS} with ||. For "
                "a factor f with many levels, write (1 | g) + (1 | g:f)."
            )
        found += [
            Coefficient(
                ":".join(part.name for part in parts),
                tuple(column for part in parts for column in part.numeric),
                tuple(level for part in parts for level in part.levels),
            )
            for parts in product(*options)
        ]
    return tuple(found)


def _columns(factor: Factor, column: int, contrasted: bool) -> list[Coefficient]:
    if factor.coder is None:
        return [Coefficient(factor.label, numeric=(column,))]
    levels, reference = factor.coder.levels, factor.coder.reference
    base = levels.index(reference) if reference in levels else 0
    return [
        Coefficient(f"{factor.label}[{'T.' * contrasted}{level}]", levels=((column, code),))
        for code, level in enumerate(levels)
        if not (contrasted and code == base)
    ]

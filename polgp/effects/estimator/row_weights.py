"""How much each row counts in each effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from polgp.arrays import Array, Matrix
from polgp.effects.estimator.averages import CellBatch
from polgp.effects.question.population import Selection
from polgp.errors import SizeError
from polgp.linalg import dense, in_columns, picking

MOST_WEIGHTS = 100_000_000  # the frame then takes 800 MB


@dataclass(frozen=True, eq=False)
class Weighting:
    """What `Effects.row_weights` needs: `frame` gives the weights (rows, effects)."""

    selection: Selection
    blocks: Sequence[CellBatch]
    matrix: Matrix  # (effects, blocks × subgroups): which of them each effect is over

    @staticmethod
    def of(selection: Selection, blocks: Sequence[CellBatch], matrix: Matrix) -> Weighting:
        """`matrix` is (effects, averages)."""
        groups = selection.population.n_groups
        responses = matrix.shape[1] // groups // sum(len(block.cells) for block in blocks)
        each, cells = np.arange(groups).repeat(responses), [len(block.cells) for block in blocks]
        owners = picking(
            (np.arange(len(blocks)).repeat(cells)[:, None] * groups + each).ravel(),
            len(blocks) * groups,
        )
        return Weighting(selection, blocks, abs(matrix) @ owners)

    def combined(self, matrix: Matrix) -> Weighting:
        return replace(self, matrix=abs(matrix) @ self.matrix)

    def _mass(self, block: CellBatch) -> Array:
        weights = self.selection.population.weights
        return (
            weights
            if block.reweighting is None
            else weights * block.reweighting.mass[block.population.kind_of]
        )

    def frame(self) -> pd.DataFrame:
        if (count := len(self.selection.index) * self.matrix.shape[0]) > MOST_WEIGHTS:
            raise SizeError(
                f"That is {count:,} weights; the limit is {MOST_WEIGHTS:,}. Ask for fewer "
                "variables or subgroups at a time."
            )
        population = self.selection.population
        mass = np.array([self._mass(block) for block in self.blocks])[:, None]
        totals = dense(in_columns(mass, population.group, population.n_groups) @ self.matrix.T)
        weights = np.zeros((len(self.selection.index), totals.shape[1]))
        with np.errstate(invalid="ignore"):
            weights[self.selection.rows] = totals / totals.sum(axis=0)
        return pd.DataFrame(weights, self.selection.index)

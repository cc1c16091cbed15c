"""Which held-out rows absorbed effects can still predict. They have no prior to fall back on."""

import numpy as np

from polgp.arrays import Mask
from polgp.design.panels.absorbed_rows import outcome_bounds, useless_rows
from polgp.fitting import Fitted
from polgp.indicators import Indicators
from polgp.validation.kfold.folds import Fold


class AbsorbedLevels:
    """A fit's absorbed effects, as codes for its rows."""

    def __init__(self, fitted: Fitted) -> None:
        self._codes = fitted.design.absorbed_codes
        self._sizes = [np.bincount(level) for level in self._codes]
        self._bounds = outcome_bounds(fitted.response, fitted.model.family.outcome)
        self._copies = np.broadcast_to(fitted.copies, len(self._codes[0]))

    def unseen(self, fold: Fold) -> Mask:
        """For each tested row, whether the training rows leave its effects without an estimate."""
        unseen = np.zeros(len(fold.tested), dtype=bool)
        for level, sizes in zip(self._codes, self._sizes, strict=True):
            unseen |= (np.bincount(level[fold.omitted], None, len(sizes)) == sizes)[
                level[fold.tested]
            ]
        if unseen.all():
            return unseen
        rows = np.delete(np.arange(len(self._codes[0])), fold.omitted)
        codes, bounds = (
            [level[rows] for level in self._codes],
            [bound[rows] for bound in self._bounds],
        )
        if not len(rows := rows[~useless_rows(codes, bounds, singletons=False)[1]]):
            return np.ones_like(unseen)
        training, tested = [], []
        for level, sizes in zip(self._codes, self._sizes, strict=True):
            seen = np.bincount(level[rows], None, len(sizes)) > 0
            unseen |= ~seen[level[fold.tested]]
            training.append((np.cumsum(seen) - 1)[level[rows]])
            tested.append((np.cumsum(seen) - 1)[level[fold.tested]])
        for (i, j), (first, second) in Indicators(training).connected_sets.items():
            unseen |= first[tested[i]] != second[tested[j]]
        return unseen

    def indispensable(self) -> Mask:
        """The rows without which their group's outcome would never vary."""
        found = np.zeros(len(self._codes[0]), dtype=bool)
        for level in self._codes:
            for bound in self._bounds:
                found |= ~bound & (np.bincount(level, ~bound * self._copies) == 1)[level]
        return found

    def only_links(self, among: Mask) -> Mask:
        """Those of some rows whose levels no other observation links. Each costs a pass."""
        found = np.zeros_like(among)
        for row in np.flatnonzero(among & (self._copies == 1))[:, None]:
            found[row] = self.unseen(Fold(row, row))
        return found


def irreplaceable_rows(fitted: Fitted, to_refit: Mask) -> Mask:
    """(rows,): those without which some absorbed effect has no finite estimate. Only the rows
    `to_refit` are checked for being the one link between levels."""
    if not fitted.design.absorbed_codes:
        return np.zeros_like(to_refit)
    levels = AbsorbedLevels(fitted)
    lone = levels.indispensable()
    return lone | levels.only_links(to_refit & ~lone)

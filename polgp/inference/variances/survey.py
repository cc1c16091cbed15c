"""A survey's design, as arrays over the observations that a fit uses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices, Matrix
from polgp.inference.variances.clusters import summing


@dataclass(frozen=True, eq=False)
class Strata:
    """Primary units drawn within strata. Units with no row in the fit still count as drawn."""

    stratum: Indices  # of each observation
    drawn: Array  # for each stratum: its units in the whole survey
    fraction: Array  # of the stratum's population that those are

    def quadratic_form(self, unit: Indices | None) -> tuple[Array | float, Matrix, Array]:
        """Σ (1 − f) n/(n − 1) Σ (unit's total − stratum's mean)², as the multiples of squared
        observations, and the sums whose squares have multiples too. None: each row is a unit.

        A stratum's lone unit is measured from zero, the mean over all strata.
        """
        scale = (1 - self.fraction) * self.drawn / np.maximum(self.drawn - 1, 1)
        by_stratum = summing(self.stratum)
        centring = (-scale / self.drawn * (self.drawn > 1))[: by_stratum.shape[0]]
        if unit is None:
            return scale[self.stratum], by_stratum, centring
        of_unit = np.zeros(unit.max() + 1)
        of_unit[unit] = scale[self.stratum]
        return 0.0, sparse.vstack([summing(unit), by_stratum], "csc"), np.append(of_unit, centring)

    def degrees_of_freedom(self, unit: Indices | None) -> int:
        units = len(self.stratum) if unit is None else len(np.unique(unit))
        return max(units - len(np.unique(self.stratum)), 1)


@dataclass(frozen=True, eq=False)
class Replicates:
    """The variance is Σ scale × (a replicate's estimate − the estimate)²."""

    ratios: Array  # (replicates, observations): their weights over the full sample's
    scales: Array

    def quadratic_form(self, unit: Indices | None) -> tuple[Array | float, Matrix, Array]:
        return 0.0, sparse.csc_array(self.ratios - 1), self.scales

    def degrees_of_freedom(self, unit: Indices | None) -> int:
        return max(int(np.linalg.matrix_rank(self.ratios @ self.ratios.T, rtol=1e-10)) - 1, 1)


Survey = Strata | Replicates

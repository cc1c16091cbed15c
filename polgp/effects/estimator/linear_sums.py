"""Weighted sums of f at given rows, on the link scale and under the fit's own prior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Matrix
from polgp.effects.estimator.averages import Advance
from polgp.effects.estimator.response import EffectPosterior
from polgp.fitting import Fitted
from polgp.inference.latent.projection import Projection
from polgp.inference.posterior.sums import Adder, Sums
from polgp.kernels import Points
from polgp.terms.basis import Rows


@dataclass(frozen=True, eq=False)
class LinearSums:
    """Stands in for `Averages` where the functionals are given, as the trend's coefficients are."""

    fitted: Fitted
    rows: Rows
    weights: Matrix  # (sums, rows), in compressed columns

    @staticmethod
    def of_trend(fitted: Fitted) -> LinearSums:
        """β: rows that ask nothing of the GP, and pick one column of the trend."""
        count = len(fitted.design.columns)
        x = fitted.posterior.model.rows.points.x[np.zeros(count, dtype=np.intp)]
        rows = Rows(Points(x, np.zeros_like(x)), np.eye(count))
        return LinearSums(fitted, rows, sparse.eye_array(count, format="csc"))

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def effect_posteriors(self) -> Iterator[EffectPosterior]:
        return (
            EffectPosterior(conditional, conditional)
            for conditional in self.fitted.posterior.components()
        )

    def posterior_at_mode(self) -> EffectPosterior:
        return EffectPosterior(self.fitted.posterior.mode, self.fitted.posterior.mode)

    def sums(self, effect_posterior: EffectPosterior, advance: Advance) -> tuple[Array, list[Sums]]:
        sums = Sums(effect_posterior.conditional, self.weights.shape[0])
        for part in effect_posterior.conditional.chunks(self.n_rows):
            adder = Adder(Projection(effect_posterior.conditional, self.rows[part]))
            adder.add(sums, adder.base, self.weights[:, part])
            adder.finish()
            advance(len(adder.base))
        return sums.mean, [sums]

    def simulate(self, count: int, rng: np.random.Generator) -> None:
        return None

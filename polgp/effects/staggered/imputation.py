"""The imputation estimator's weights (Borusyak, Jaravel and Spiess 2024), and what its errors need.

Added to a fit's own average, residuals under these weights give each subgroup the effect in its
own rows, whatever the cohorts, and however unbalanced the panel.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices, Mask, Matrix
from polgp.design.factors import Cases
from polgp.design.panels.staggered import Cohorts, combined_codes
from polgp.effects.estimator.identification import unidentified_rows
from polgp.effects.estimator.response import response_family
from polgp.effects.question.contrasts import Contrast
from polgp.effects.question.scale import Scale, read_scale
from polgp.effects.subgroups.correction import Coefficients, Correction
from polgp.effects.subgroups.residuals import residuals_on
from polgp.fitting import Fitted
from polgp.fitting.functionals import value_rows
from polgp.indicators import Indicators
from polgp.inference.variances.clusters import summing
from polgp.linalg import picking
from polgp.settings import SETTINGS


def compared_rows(fitted: Fitted, cohorts: Cohorts, frame: pd.DataFrame) -> Mask:
    """The treated rows for which untreated ones say what would have been."""
    rows = Cases(frame, fitted.design.variables)
    cells = cohorts.cells(rows)
    removal = Contrast(cohorts.rollout.name, (cohorts.untreated(rows), None), ((0, 1),))
    known = (cells >= 0) & cohorts.compared[cells]
    return np.asarray(
        known & ~unidentified_rows(fitted, frame, removal, read_scale(fitted, "link"))[0]
    )


def _shares(parts: Any, totals: Any) -> Array:
    return np.asarray(parts / np.where(totals == 0, np.inf, totals))


class Imputation:
    """`weights` are those of the treated among the fit's own rows, (rows, subgroups)."""

    def __init__(self, fitted: Fitted, cohorts: Cohorts, scale: Scale, weights: Array) -> None:
        design, name = fitted.design, cohorts.rollout.name
        self._fitted, self._rollout, self._scale = fitted, cohorts.rollout, scale
        self._rows, self._weights = Cases(design.frame, design.variables), weights
        self._residuals = residuals_on(fitted, scale)
        self.unit, self.period = cohorts.places(self._rows)
        cell = cohorts.cell[self.unit, self.period]
        self.before = cell < 0
        self._treated = np.flatnonzero(compared_rows(fitted, cohorts, design.frame))
        self._since, frame = cohorts.since[cell[self._treated]], design.frame.iloc[self._treated]
        without = design.assign(frame, name, cohorts.untreated(self._rows))
        untreated, self._slope = self._response(without)
        treated, self._treated_slope = self._response(frame)
        self._effects = treated - untreated
        # What each row's effect is expected to be in proportion to.
        self._size = self._slope * (1 if design.variables[name].levels else frame[name].to_numpy())

    def _response(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        """And its slope in f."""
        mode, encoded = self._fitted.posterior.mode, self._fitted.design.encode(frame)
        f = mode.mean(value_rows(encoded)) + encoded.offset
        if (family := response_family(self._fitted, mode, self._scale)) is None:
            return f, np.ones(len(f))
        value, slope = family.response(f)
        return value[0], np.broadcast_to(slope, value.shape)[0]

    @cached_property
    def _of_controls(self) -> Array:
        """(rows, subgroups): the weights on the untreated rows' residuals that forecast the effects
        of the treated rows' units and periods."""
        source, period = self.before, (*self._rollout.strata, self._rollout.time)
        places = [
            pd.Index(np.unique(codes[source])).get_indexer(codes)
            for codes in (self.unit, combined_codes(self._rows, period))
        ]
        effects = Indicators([place[source] for place in places])
        normal, common = effects.normal(self._fitted.posterior.mode.sites.precision[source])
        pull = np.zeros((effects.edges[-1], self._weights.shape[1]))
        each = self._weights[self._treated] * self._slope[:, None]
        for level_codes, edge in zip(places, effects.edges, strict=False):
            np.add.at(pull, edge + level_codes[self._treated], each)
        found = np.zeros_like(self._weights)
        found[source] = effects.matrix @ normal.solve(pull / common)
        return np.asarray(found / self._residuals.per_score.T)

    def correction(self, matrix: Matrix) -> Correction:
        """Each row of `matrix` is a treated average less an untreated one, subgroups fastest."""
        weights, count = (self._weights - self._of_controls).T, len(self.before)
        each = picking(np.arange(matrix.shape[0]) % len(weights), len(weights))
        coefficients = Coefficients(weights, np.zeros((1, count)))
        onto = sparse.csr_array(matrix).T @ each / 2
        return Correction(
            self._fitted, self._residuals, np.zeros(count, np.intp), 1, [coefficients], onto
        )

    def departures(self) -> Array:
        """(rows, subgroups). A cohort of one unit leaves no residuals, since its errors pass for
        effects. So what sets a row's effect apart from others as long treated counts as error."""
        size, since, weights = self._size, self._since, self._weights[self._treated]
        sums = np.bincount(since, self._effects * np.sign(size)), np.bincount(since, np.abs(size))
        left = self._effects - size * _shares(*sums)[since]
        common, found = _shares(left @ weights, size @ weights), np.zeros_like(self._weights)
        found[self._treated] = weights * (left[:, None] - size[:, None] * common)
        return found

    def untreated_scale(self) -> Array:
        """(rows, subgroups): what to multiply the rows' errors by. An estimate errs by the shocks
        to the treated rows' untreated counts, and a treatment that lowers counts shrinks those
        shocks in the residuals by the same ratio."""
        found = np.ones_like(self._weights)
        if self._fitted.model.family.outcome == "count":
            weights = np.abs(self._weights[self._treated])
            ratio = _shares(self._slope @ weights, self._treated_slope @ weights)
            found[self._treated] = ratio.clip(1, SETTINGS.most_untreated_scale)
        return found

    def leverage(self, clusters: Indices) -> Array:
        """(clusters, subgroups): the share of a cluster's errors that the fit has taken, which is
        its part in the mean that it is compared with."""
        rows, since, size = self._treated, self._since, np.abs(self._size)
        cell = pd.factorize(since * (clusters.max() + 1) + clusters[rows])[0]
        in_time = _shares(np.bincount(cell, size)[cell], np.bincount(since, size)[since])
        by_cluster, mass = summing(clusters), np.abs(self._weights[rows]) * size[:, None]
        treated, timed = (
            by_cluster[:, rows] @ weights for weights in (mass, mass * in_time[:, None])
        )
        lost = np.maximum(_shares(treated, treated.sum(axis=0)), _shares(timed, treated))
        controls = by_cluster @ self._of_controls**2 * (treated == 0)
        return np.where(treated > 0, lost, _shares(controls, controls.sum(axis=0)))

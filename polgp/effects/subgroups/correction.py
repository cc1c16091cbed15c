"""A subgroup's own residuals, added to its averages.

A plug-in average shows only the differences that the model was allowed to find. So each subgroup's
residuals are regressed on the variable, net of its controls, and the fit of that regression joins
the average. The result holds whatever the model knew, and has the error of the subgroup's rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices, Mask, Matrix
from polgp.effects.estimator.linear_sums import LinearSums
from polgp.effects.estimator.response import EffectPosterior
from polgp.effects.estimator.undersmoothing import effect_mode, step
from polgp.effects.standard_errors import errors_of
from polgp.effects.subgroups.residuals import Residuals
from polgp.fitting import Fitted
from polgp.inference.posterior.leftover import leftover_covariance
from polgp.inference.posterior.sums import Sums, data_covariance
from polgp.inference.variances.clusters import summing
from polgp.linalg import dense, in_columns
from polgp.settings import SETTINGS

_LARGE_DF = 200  # from here a t is printed as a normal


class Coefficients(NamedTuple):
    """One variable's, in every subgroup's regression. Rows are the design's."""

    weights: Array  # (coefficients, rows): each is its subgroup's residuals times these
    explained: Array  # (responses, rows): the part of the residuals that the regression fits


class Pooling(NamedTuple):
    """Each is (coefficients, subgroups, responses)."""

    kept: Array  # the share of a subgroup's own coefficient that counts
    variance: Array  # of the rest of the true one


@dataclass(eq=False)
class Correction:
    """Its columns run by coefficient, subgroup and response."""

    fitted: Fitted
    residuals: Residuals
    group: Indices  # of each of the design's rows; those in none have no weight
    n_groups: int
    regressions: Sequence[Coefficients]
    onto: Matrix  # (averages, columns)
    pools: bool = False  # small subgroups are drawn towards the fit

    def if_needed(self) -> Correction | None:
        """Without the differences that the model was free to find; None if that is all of them.
        A survey's subgroups are not pooled, as in survey software."""
        if not (needed := self._unmodelled >= SETTINGS.least_unmodelled).any():
            return None
        onto = self.onto @ sparse.diags_array(1.0 * needed)
        if self._small.any() and not self.fitted.survey:
            return replace(self, onto=onto, pools=True)
        other = copy(self)  # with all that has been computed, none of which depends on `onto`
        other.onto = onto
        return other

    def _by_column(self, values: Array) -> Array:
        """Sums within subgroups, from (coefficients, responses, rows)."""
        sums = summing(self.group) @ values.reshape(-1, len(self.group)).T
        return sums.reshape(self.n_groups, *values.shape[:2]).transpose(1, 0, 2)

    @cached_property
    def _copies(self) -> Array | float:
        return self.fitted.design.by_row(self.fitted.model.outcomes.copies)

    @cached_property
    def _errors(self) -> Array:
        return self.residuals.scored + self.residuals.remainder

    @cached_property
    def _unpooled(self) -> Array:
        return np.vstack([regression.weights for regression in self.regressions])[:, None]

    @cached_property
    def _effective_rows(self) -> Array:
        squares = self._unpooled**2 / self._copies
        fourths = self._by_column(squares**2 / self._copies)
        return self._by_column(squares) ** 2 / np.where(fourths > 0, fourths, np.inf)

    @cached_property
    def _small(self) -> Mask:
        return (self._effective_rows < SETTINGS.fewest_rows) & (self.n_groups > 1)

    @cached_property
    def _pooling(self) -> Pooling:
        estimates = self._by_column(self._unpooled * self._errors)
        noise = self._by_column(self._unpooled**2 / self._copies) * (self._errors**2).mean(axis=1)
        small = self._small & self.pools
        between = np.zeros_like(estimates)
        for j, response in np.ndindex(len(estimates), estimates.shape[2]) if small.any() else ():
            between[j, :, response] = _between(estimates[j, :, response], noise[j, :, response])
        kept = np.where(small, between * (noise > 0) / (between + noise + 1e-300), 1.0)
        return Pooling(kept, (1 - kept) ** 2 * between)

    @cached_property
    def _weights(self) -> Array:
        """(coefficients, responses, rows)."""
        return self._unpooled * self._pooling.kept.transpose(0, 2, 1)[..., self.group]

    @cached_property
    def _explained(self) -> Array:
        """A small subgroup's regression would leave it no residuals to measure."""
        explained = np.array([one.explained for one in self.regressions for _ in one.weights])
        return explained * (self._pooling.kept == 1).transpose(0, 2, 1)[..., self.group]

    def _in_columns(self, values: Array) -> Matrix:
        return in_columns(values, self.group, self.n_groups)

    @cached_property
    def direct(self) -> Matrix:
        """(observations, columns): how each moves with the scores, at a given fit."""
        row = self.residuals.row
        values = self._weights[..., row] * self.residuals.per_score
        return in_columns(values, self.group[row], self.n_groups)

    @cached_property
    def shares(self) -> Matrix:
        """(rows, columns): what each row adds to the error, beside its scores."""
        return self._in_columns(self._weights * (self.residuals.remainder - self._explained))

    @cached_property
    def sums(self) -> Sums:
        """How each falls as f rises."""
        mode = effect_mode(self.fitted)
        pull = summing(mode.model.row_of) @ (self.direct * mode.sites.precision[:, None])
        rows = LinearSums(self.fitted, mode.model.rows, sparse.csc_array(pull.T))
        return rows.sums(EffectPosterior(mode, None), lambda _: None)[1][0]

    @cached_property
    def estimate(self) -> Array:
        return self._by_column(self._weights * self._errors).ravel() - step(self.sums)

    @cached_property
    def _noise(self) -> Array:
        """The covariance that the model gives the weighted scores, were f known."""
        precision = self.fitted.posterior.mode.sites.precision
        return dense(self.direct.T @ (self.direct * precision[:, None]))

    @cached_property
    def covariance(self) -> Array:
        """Under the model, which makes it independent of the posterior's own error. It vanishes
        for a difference that the fit was free to find."""
        spares = self.fitted.posterior.extra_rows
        fitted = leftover_covariance([self.sums], spares, True) + data_covariance([self.sums])
        found = self._noise - fitted
        np.fill_diagonal(found, np.maximum(found.diagonal(), 0))
        return found

    @cached_property
    def _unmodelled(self) -> Array:
        return self.covariance.diagonal() / (self._noise.diagonal() + 1e-300)

    def posterior_covariance(self) -> Array:
        """Where errors are not a sandwich's. The model's variance is that at its own mean, which
        is not the subgroup's, so it is moved towards the measured one."""
        rows, left = self._effective_rows, self.residuals.scored - self._explained
        measured = self._by_column((self._weights * left) ** 2 / self._copies)
        ratio = measured / (self._noise.diagonal().reshape(measured.shape) + 1e-300)
        stretch = np.sqrt((rows * ratio + SETTINGS.prior_rows) / (rows + SETTINGS.prior_rows))
        rest = self._in_columns(self._weights * self.residuals.remainder / np.sqrt(self._copies))
        covariance = self.covariance * np.outer(stretch, stretch) + dense(rest.T @ rest)
        return covariance + np.diag(self._pooling.variance.ravel())

    @cached_property
    def _measured(self) -> tuple[Array, Array, Array]:
        """What a sandwich measures, what it misses, and the degrees of freedom of the two.

        A subgroup's regression absorbs a share of its residuals, and all of them if it lies in
        one cluster. Its rows are then taken as independent.
        """
        parts = self._weights * (self._errors - self._explained)
        by_row = self._by_column(parts**2 / self._copies).ravel()
        rows = np.broadcast_to(self._effective_rows, self._pooling.kept.shape).ravel().clip(1)
        measured, units = by_row, rows
        for codes in errors_of(self.fitted).clusters:
            clusters = summing(self.fitted.design.by_row(codes))
            sizes = clusters @ self._in_columns(self._weights**2)
            count = sizes.sum(axis=0) ** 2 / ((sizes**2).sum(axis=0) + 1e-300)
            sums = clusters @ self._in_columns(parts)
            measured = np.where(count < units, (sums**2).sum(axis=0), measured)
            units = np.minimum(count, units).clip(1)
        missed = np.maximum(by_row, measured * units / np.maximum(units - 1, 1)) / units
        df = np.maximum(np.where(units < 2, rows, units) - 1, 1)
        return self._unmodelled * measured, self._unmodelled * missed, df

    def missed_variance(self) -> Array:
        """What a sandwich cannot measure. A survey's follows survey software, and has none."""
        missed = self._measured[1] if self.fitted.survey is None else 0.0
        return missed + self._pooling.variance.ravel()

    def degrees_of_freedom(self, matrix: Matrix, variances: Array) -> Array:
        """Satterthwaite's, for effects with these variances that are `matrix` times the columns."""
        if errors_of(self.fitted).sandwich is None or self.fitted.survey is not None:
            return np.full(len(variances), np.inf)
        measured, missed, df = self._measured
        spread = sparse.csr_array(matrix).power(4) @ ((measured + missed) ** 2 / df)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = variances**2 / spread
        return np.where(found < _LARGE_DF, found.clip(1), np.inf)


def _between(estimates: Array, variances: Array) -> float:
    """The variance of subgroups' true coefficients about zero: its posterior median, under a flat
    prior on its root. Subgroups with no variance have no coefficient."""
    estimates, variances = estimates[variances > 0], variances[variances > 0]
    if not len(estimates):
        return 0.0
    grid = np.geomspace(1e-3 * variances.min(), 1e2 * (variances + estimates**2).max(), 200)
    total = variances + grid[:, None]
    log_densities = (np.log(grid) - (np.log(total) + estimates**2 / total).sum(axis=1)) / 2
    mass = np.exp(log_densities - log_densities.max()).cumsum()
    return float(np.interp(mass[-1] / 2, mass, grid))

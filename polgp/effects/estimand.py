"""The joint distribution of linear combinations of averages."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri, fdtrc, ndtr, stdtr, stdtrit

from polgp.arrays import Array, Indices, Matrix
from polgp.effects.averages import Advance, Averages
from polgp.effects.linear import LinearSums
from polgp.effects.response import Lens
from polgp.effects.target import (
    Draw,
    by_observation,
    refits_replicates,
    replicate_deviations,
    sampling_covariance,
    shares,
)
from polgp.linalg import dense, symmetric_root
from polgp.posterior.leftover import leftover_covariance, spare_covariance
from polgp.posterior.posterior import Mixture
from polgp.posterior.sums import data_covariance, stack
from polgp.runtime import blas_threads, progress_bar

_LEAST_VARIANCE = 1e-9  # of a difference, beside its two estimates' own: less is rounding


class Moments(NamedTuple):
    estimate: Array
    covariance: Array
    df: Array  # of each estimate's t distribution; infinite for a normal
    mixture: Mixture | None = None  # under integration and MCMC: intervals are its quantiles

    @property
    def std_error(self) -> Array:
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimate / self.std_error

    @property
    def p_value(self) -> Array:
        if self.mixture is None:
            return 2 * stdtr(self.df, -np.abs(self.statistic))
        with np.errstate(over="ignore"):
            z = self.mixture.means / (np.sqrt(self.mixture.variances) + 1e-300)
        return 2 * np.minimum(self.mixture.weights @ ndtr(z), self.mixture.weights @ ndtr(-z))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        if self.mixture is not None:
            return self.mixture.quantile(alpha / 2), self.mixture.quantile(1 - alpha / 2)
        margin = -stdtrit(np.minimum(self.df, 1e15), alpha / 2) * self.std_error
        return self.estimate - margin, self.estimate + margin

    def statistics(self, alpha: float) -> pd.DataFrame:
        """The numeric columns of a table of effects."""
        low, high = self.interval(alpha)
        names = ("estimate", "std_error", "statistic", "p_value")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns | {"conf_low": low, "conf_high": high})

    def equality_test(self, first: Indices, second: Indices) -> tuple[float, int, float]:
        """Wald's statistic, its degrees of freedom and p-value, that paired estimates are equal."""
        if np.isnan(self.estimate[[*first, *second]]).any():
            return np.nan, 0, np.nan
        rows = self.covariance[second] - self.covariance[first]
        covariance = rows[:, second] - rows[:, first]
        sd = self.std_error[second] + self.std_error[first] + 1e-300
        values, vectors = np.linalg.eigh(covariance / sd / sd[:, None])
        # Directions in which the estimates cannot differ are no part of the test.
        live = values > _LEAST_VARIANCE
        along = (self.estimate[second] - self.estimate[first]) / sd @ vectors[:, live]
        statistic, df = float(along**2 @ (1 / values[live])), int(live.sum())
        if not df:
            return statistic, df, 1.0
        residual_df = self.df[[*first, *second]].min()
        if np.isfinite(residual_df):
            return statistic, df, fdtrc(df, residual_df, statistic / df)
        return statistic, df, chdtrc(df, statistic)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Normal or t, with a common quantile of the scale."""
        noise = rng.standard_normal((count, len(self.df))) @ symmetric_root(self.covariance).T
        df = np.minimum(self.df, 1e9)
        return self.estimate + noise * np.sqrt(df / chdtri(df, rng.random((count, 1))))


class Source(Protocol):
    """What an `Effects` table is computed from."""

    @property
    def by_term(self) -> Moments:
        """Covariances between different terms may be wrong here, since they cost the most."""

    @property
    def joint(self) -> Moments: ...

    def combined(self, matrix: Matrix) -> Source:
        """Linear combinations within terms."""

    def draws(self, count: int, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True, eq=False)
class Known:
    """A source whose moments are already computed."""

    joint: Moments

    @property
    def by_term(self) -> Moments:
        return self.joint

    def combined(self, matrix: Matrix) -> Known:
        estimate, covariance, df, _ = self.joint
        least_df = np.where(dense(matrix) != 0, df, np.inf).min(axis=1)
        return Known(Moments(matrix @ estimate, matrix @ (matrix @ covariance).T, least_df))

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.joint.draws(count, rng)


class Component(NamedTuple):
    """The effects under one Gaussian posterior, and how they load on its features and its block."""

    mean: Array
    covariance: Array
    loadings: Array
    cross: Array


@dataclass(frozen=True, eq=False)
class Estimand:
    averages: Averages | LinearSums
    matrix: Matrix  # (effects, averages)
    draw: Draw | None = None  # if the averages are to stand for a population's

    @cached_property
    def by_term(self) -> Moments:
        return self._moments(joint=False)

    @cached_property
    def joint(self) -> Moments:
        return self._moments(joint=True)

    def combined(self, matrix: Matrix) -> Estimand:
        return replace(self, matrix=matrix @ self.matrix)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        fitted = self.averages.fitted
        if fitted.sandwich is None and self.draw is None and not fitted.design.absorbed:
            simulated = self.averages.simulate(count, rng)
            if simulated is not None:
                return (self.matrix @ simulated.T).T
        return self.joint.draws(count, rng)

    def linearised(self) -> tuple[Component, Array]:
        """At the mode, for estimators that build on these effects. The array is their covariance
        with f at the data, (distinct rows, effects): how they move with each row's score."""
        lens = self.averages.mode_lens()
        with blas_threads(self.averages.fitted.model.threaded_rows):
            own = self._component(lens, True, lambda _: None)
            chunks = lens.conditional.solver.influence(own.loadings, own.cross)
            return own, np.vstack([influence for _, influence in chunks])

    def _component(self, lens: Lens, joint: bool, advance: Advance) -> Component:
        mean, batch = self.averages.sums(lens, advance)
        covariance = leftover_covariance(batch, self.averages.posterior.spares, joint)
        covariance = self.matrix @ (self.matrix @ (covariance + data_covariance(batch))).T
        loadings, cross = stack(batch)
        loadings, cross = self.matrix @ loadings, self.matrix @ cross
        spare = self.matrix @ np.vstack([sums.spare_features for sums in batch])
        covariance += spare_covariance(lens.conditional, spare, loadings, cross)
        covariance *= self.averages.fitted.posterior_inflation
        return Component(self.matrix @ mean, covariance, loadings, cross)

    def _moments(self, joint: bool) -> Moments:
        fitted = self.averages.fitted
        mixed = bool(fitted.posterior.states)
        passes = len(fitted.posterior.weights) + (mixed and fitted.sandwich is not None)
        total = passes * self.averages.n_rows
        with (
            blas_threads(fitted.model.threaded_rows),
            progress_bar(fitted.options.progress, "Averaging", total=total) as bar,
        ):
            found = self._mixed(joint, bar.update) if mixed else self._at_mode(joint, bar.update)[0]
            if self.draw is None or self._is_in_the_sandwich:
                return found
            covariance = found.covariance + sampling_covariance(self._shares, self.draw)
            return Moments(found.estimate, covariance, found.df)

    @property
    def _is_in_the_sandwich(self) -> bool:
        """Whether the error of drawing the rows is measured with the residuals, by their design."""
        own_rows = self.draw is not None and self.draw.observations is not None
        return own_rows and self.averages.fitted.sandwich is not None

    @cached_property
    def _shares(self) -> Matrix:
        """(rows, effects): each averaged row's part in the error of having drawn them."""
        averages = self.averages
        assert isinstance(averages, Averages) and self.draw is not None
        own = shares(averages, averages.row_values(averages.mode_lens()), self.draw)
        return own @ self.matrix.T

    def _at_mode(self, joint: bool, advance: Advance) -> tuple[Moments, Array]:
        """Returns also the posterior's own variances."""
        fitted, lens = self.averages.fitted, self.averages.mode_lens()
        sandwich = fitted.sandwich
        mean, covariance, loadings, cross = self._component(lens, joint, advance)
        variances, df = covariance.diagonal(), np.full(len(mean), np.inf)
        if sandwich is not None:
            influences, drawn = lens.conditional.solver.influence(loadings, cross), None
            if self.draw is not None and self._is_in_the_sandwich:
                drawn = by_observation(self._shares, self.draw, len(fitted.model.offset))
            covariance, df = sandwich(covariance, influences, drawn)
            if refits_replicates(fitted):
                deviations = self.matrix @ replicate_deviations(self.averages, self.draw).T
                covariance = deviations @ deviations.T
        return Moments(mean, (covariance + covariance.T) / 2, df), variances

    def _mixed(self, joint: bool, advance: Advance) -> Moments:
        fitted = self.averages.fitted
        posterior, means, variances = fitted.posterior, [], []
        weights, within = posterior.weights, np.zeros((self.matrix.shape[0],) * 2)
        for lens, weight in zip(self.averages.lenses(), weights, strict=True):
            mean, covariance, *_ = self._component(lens, joint, advance)
            means.append(mean)
            variances.append(np.maximum(covariance.diagonal(), 0))
            within += weight * covariance
        mixture = Mixture(weights, np.array(means), np.array(variances))
        deviations = mixture.means - mixture.mean
        between = deviations.T * weights @ deviations
        if fitted.sandwich is None:
            df, sampled = (
                np.full(len(within), np.inf),
                fitted.options.method in ("integrate", "mcmc"),
            )
            return Moments(mixture.mean, within + between, df, mixture if sampled else None)
        # The sandwich at the mode, stretched as the mixture stretches the posterior there.
        if posterior.has_draws:
            within, between = within + between, 0 * between
        robust, own = self._at_mode(joint, advance)
        stretch = np.sqrt(np.maximum(within.diagonal(), 0) / np.maximum(own, 1e-300))
        covariance = robust.covariance * np.outer(stretch, stretch) + between
        return Moments(mixture.mean, covariance, robust.df)

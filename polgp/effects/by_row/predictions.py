"""Predictions for single rows, their intervals, and joint draws."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import betaln, expit, logit, ndtri

from polgp import checks
from polgp.arrays import Array
from polgp.design.factors import Cases
from polgp.effects.estimator.response import Functional, encode
from polgp.effects.question.population import frame_chunks, read_rows
from polgp.effects.question.scale import Scale, read_scale
from polgp.errors import DataError, OptionError, SizeError
from polgp.families import Likelihood, Outcomes
from polgp.families.counts import Poisson, negative_binomial_cdf
from polgp.fitting import Fitted
from polgp.fitting.maximum_likelihood.separation import as_aliases
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.stacked import parts_of
from polgp.inference.posterior.paths import draw_paths
from polgp.inference.posterior.posterior import Mixture
from polgp.inference.search.dispersion import pearson_of
from polgp.linalg import chunks
from polgp.wording import listing

MOST_DRAWN_VALUES = 100_000_000  # 800 MB
# Cells that a row's quadrature is allowed in a chunk: for a moment, and for a quantile.
_MOMENT_WIDTH, _QUANTILE_WIDTH = 32, 128
_COLUMNS = ("mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper")
_LOG_BOUNDS = (-12.0, 25.0)  # of each part of the excess variance, over a typical row's mean
_LEAST_MEAN = 1e-8


def bounded_interval(mean: Array, sd: Array, z: Array | float, outcome: str) -> tuple[Array, Array]:
    """mean ± z sd, taken on the logit scale for a probability and the log scale for a count."""
    if outcome == "count":
        return mean * np.exp(-z * sd / mean), mean * np.exp(np.minimum(z * sd / mean, 50))
    inside = np.clip(mean, 1e-12, 1 - 1e-12)
    margin = z * sd / (inside * (1 - inside))
    return expit(logit(inside) - margin), expit(logit(inside) + margin)


class Prediction:
    """The posterior of the mean at some rows. It never uses the sandwich."""

    def __init__(self, fitted: Fitted, newdata: Any, scale: Scale) -> None:

        self._fitted, self._in_sample = fitted, newdata is None
        self._data, self._frame, self._rows = read_rows(fitted, newdata, predicting=True)
        self._scale, self._linear = scale, scale.is_linear
        self._levels = scale.levels

    def _functionals(self) -> Iterator[Functional]:
        design = self._fitted.design
        for part in frame_chunks(len(self._frame), len(design.columns)):
            yield encode(design, self._frame.iloc[part])

    def _latents(self, with_variance: bool) -> Iterator[tuple[Conditional, Array, Array]]:
        """The mean and variance of f under each component of the posterior."""
        posterior = self._fitted.posterior
        kept = list(self._functionals()) if posterior.states and not self._in_sample else None
        for conditional in posterior.components():
            if self._in_sample and not conditional.prior.incomplete:
                yield conditional, conditional.fitted, conditional.variances
                continue
            means, variances = [], []
            for rows, offset in kept or self._functionals():
                moments = (
                    conditional.marginals(rows) if with_variance else (conditional.mean(rows), 0)
                )
                means.append(moments[0] + offset)
                variances.append(moments[1] + 0 * offset)
            yield conditional, np.concatenate(means), np.concatenate(variances)

    def _response(
        self, conditional: Conditional, mean: Array, variance: Array
    ) -> tuple[Array, Array]:
        """The response's mean and slope in f, each (responses, rows)."""
        if self._linear:
            return mean[None], np.ones((1, len(mean)))
        family = conditional.model.family_at(conditional.theta)
        if conditional.model.predicts_at_mean:  # as in `effect_posteriors`
            variance = 0 * variance
        parts = [
            family.expected(mean[p], variance[p])[:2] for p in chunks(len(mean), _MOMENT_WIDTH)
        ]
        value, slope = np.concatenate(parts, axis=-1)
        return value, slope

    def _padded(self, values: Array) -> Array:
        """(responses, complete rows) as (all rows, responses)."""
        out = np.full((len(self._data), len(values)), np.nan)
        out[self._rows] = values.T
        return out

    def _mean(self) -> Array:
        """(responses, complete rows)."""
        if self._fitted.model.flat:
            mode = self._fitted.posterior.mode
            f = np.concatenate([mode.mean(rows) + offset for rows, offset in self._functionals()])
            return self._response(mode, f, 0 * f)[0]
        pairs = zip(self._latents(not self._linear), self._fitted.posterior.weights, strict=True)
        return sum((weight * self._response(*latent)[0] for latent, weight in pairs), np.zeros(1))

    @cached_property
    def predicted_mean(self) -> pd.Series | pd.DataFrame:
        """What `predict` returns."""
        mean = self._mean() if len(self._rows) else np.zeros((len(self._levels) or 1, 0))
        if self._levels:
            return pd.DataFrame(self._padded(mean), self._data.index, list(self._levels))
        name = (
            self._fitted.response.name
            if self._scale.name in ("response", "link")
            else self._scale.name
        )
        return pd.Series(self._with_bounds(self._padded(mean)[:, 0]), self._data.index, name=name)

    def _with_bounds(self, means: Array) -> Array:
        """With those of the rows that absorbed effects hold at a bound."""
        if (constant_groups := self._fitted.design.constant_groups) is None or self._in_sample:
            return means
        bounds = constant_groups.find(self._data)
        bounds = (2 * bounds - 1) * np.inf if self._linear else bounds
        return np.where(np.isnan(bounds), means, bounds)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean with its standard error and interval, and an interval for a new observation.

        For binomial counts that interval is a share of the row's trials. It is missing on the
        link scale of a non-identity link, and where only the mean is modelled, as for shares.
        A row that separation fits perfectly has its mean alone.
        Categories, or several times, each have a row for each row of the data.
        """
        alpha = checks.significance(alpha)
        empty = np.empty((len(_COLUMNS), len(self._levels) or 1, 0))
        columns = self._summary(alpha) if len(self._rows) else empty
        if len(self._rows) and (separated := as_aliases(self._fitted)):
            rows = Cases(self._frame, self._fitted.design.variables)
            columns[1:, :, separated.gaps(rows).any(axis=1)] = np.nan
        padded = {name: self._padded(c).ravel() for name, c in zip(_COLUMNS, columns, strict=True)}
        padded[_COLUMNS[0]] = self._with_bounds(padded[_COLUMNS[0]])
        frame = pd.DataFrame(padded, self._data.index.repeat(len(self._levels) or 1))
        if self._levels:
            frame.insert(0, self._scale.key, list(self._levels) * len(self._data))
        return frame

    def _mixtures(self) -> tuple[Mixture, Mixture, list[Likelihood]]:
        """Of f and of the response, and each component's family."""
        family, weights = self._fitted.model.family, self._fitted.posterior.weights
        means, variances, families, responses = [], [], [], []
        for conditional, mean, variance in self._latents(with_variance=True):
            value, slope = self._response(conditional, mean, variance)
            spread = slope**2 * variance
            if not (self._linear or self._levels or self._fitted.model.flat):
                pieces = [(mean[p], variance[p]) for p in chunks(len(mean), _MOMENT_WIDTH)]
                spread = np.concatenate([family.link.response_variance(*p) for p in pieces])[None]
            means.append(mean)
            variances.append(variance)
            families.append(conditional.model.family_at(conditional.theta))
            responses.append([value.ravel(), spread.ravel()])
        latent = Mixture(weights, np.array(means), np.array(variances))
        response = Mixture(weights, *np.swapaxes(responses, 0, 1))
        return latent, response, families

    def _summary(self, alpha: float) -> Array:
        """By column of the summary, response and row."""
        family, (latent, response, families) = self._fitted.model.family, self._mixtures()
        mean, sd, tails = response.mean, np.sqrt(response.variance), (alpha / 2, 1 - alpha / 2)
        mean = self._mean().ravel() if self._fitted.model.flat else mean
        observed = [np.full_like(mean, np.nan)] * 2
        if self._levels:
            limits = list(bounded_interval(mean, sd, -ndtri(alpha / 2), family.outcome))
        else:
            limits = [latent.quantile(tail) for tail in tails]
            limits = limits if self._linear else [family.link.inverse(end) for end in limits]
            on_its_scale = self._scale.name == "response" or family.link.name == "identity"
            if on_its_scale and not self._fitted.model.is_quasi:
                observed = [self._observed(latent, families, tail) for tail in tails]
        return np.reshape([mean, sd, *limits, *observed], (len(_COLUMNS), -1, len(self._rows)))

    @cached_property
    def _outcomes(self) -> Outcomes:
        """With trials that are missing where new data do not give them."""
        fitted, data = self._fitted, self._data.iloc[self._rows]
        trials = None if fitted.response.trials is None else fitted.trials(data)
        return fitted.outcomes(data, Outcomes(np.zeros(len(data)), trials))

    def _observed(self, latent: Mixture, families: list[Likelihood], tail: float) -> Array:
        outcomes, family = self._outcomes, families[0]
        if family.gaussian and not family.further:
            noise = np.array([family.noise_variance(outcomes) for family in families])  # type: ignore[attr-defined]
            return latent._replace(variances=latent.variances + noise).quantile(tail)
        # Other mixtures are summarised by their mean and variance.
        family = family.at(latent.weights @ np.array([family.values for family in families]))
        family = with_overdispersion(family, self._fitted.posterior.mode)
        return self._quantiles(family, latent.mean, latent.variance, tail)

    def _quantiles(self, family: Likelihood, mean: Array, variance: Array, tail: float) -> Array:
        outcomes = self._outcomes
        trials = np.ones(len(mean)) if outcomes.trials is None else outcomes.trials
        further = 0 if outcomes.further is None else outcomes.further.sum(axis=(0, 1))
        known = np.isfinite(trials + further)
        out = np.full(len(mean), np.nan)
        for rows in (
            np.flatnonzero(known)[part] for part in chunks(int(known.sum()), _QUANTILE_WIDTH)
        ):
            out[rows] = family.predictive_quantile(outcomes[rows], mean[rows], variance[rows], tail)
        return out / trials


def check_single(fitted: Fitted, what: str) -> None:
    if fitted.model.stacking:
        raise OptionError(
            f"{what} needs one latent function, and {fitted.options.coupled_by[0]} has several. "
            f"Use plot() or predict(), with scale= one of "
            f"{listing(fitted.model.family.scales)}."
        )


def check_proper(fitted: Fitted) -> None:
    if fitted.design.absorbed:
        raise OptionError("Absorbed effects have a flat prior, so prior=True has nothing to show.")


def latent_draws(fitted: Fitted, frame: pd.DataFrame, count: int, prior: bool, seed: int) -> Array:
    """Joint draws of f plus offset, (draws, rows), or for several latent functions
    (draws, rows × responses) on the link scale. The prior is at the fitted hyperparameters."""
    count, prior = checks.whole("draws", count, 1), checks.flag("prior", prior)
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    stacking = fitted.model.stacking
    if count * len(frame) * fitted.posterior.model.family.width > MOST_DRAWN_VALUES:
        raise SizeError(
            f"{count:,} draws at {len(frame):,} rows pass the limit of {MOST_DRAWN_VALUES:,} "
            "values. Ask for fewer draws, or pass fewer rows as newdata."
        )
    plain, offset = encode(fitted.design, frame)
    rows = stacking.apart(plain) if stacking else plain
    if prior:
        check_proper(fitted)
        paths = draw_paths(fitted.posterior.mode, rows, count, rng, from_prior=True)
    else:
        paths = fitted.posterior.paths(rows, count, rng)
    drawn = paths.total(rows)[:, 1:].T
    if stacking is None:
        return drawn + offset
    family, x = parts_of(fitted.model, fitted.posterior.mode.theta)[0], plain.points.x
    each = (stacking.arguments(draw.reshape(len(x), -1), x, offset) for draw in drawn)
    return np.array([family.values_on("link", arguments).T.ravel() for arguments in each])


def draws_frame(fitted: Fitted, newdata: Any, count: int, prior: bool, seed: int) -> pd.DataFrame:
    """`count` draws of the response from the posterior or the `prior`, at the rows of `newdata`."""
    data, frame, rows = read_rows(fitted, newdata, predicting=True)
    if not len(rows):
        raise DataError("No row of newdata is complete, so there is nothing to draw.")
    levels = list(read_scale(fitted, "link").levels)
    drawn = latent_draws(fitted, frame, count, prior, seed).reshape(count, len(rows), -1)
    draws = np.full((count, len(data), drawn.shape[2]), np.nan)
    draws[:, rows] = drawn
    columns = data.index.to_flat_index() if levels else data.index
    columns = pd.MultiIndex.from_product([columns, levels]) if levels else columns
    return pd.DataFrame(draws.reshape(count, -1), columns=columns)


class _Overdispersed(Poisson):
    """Negative binomial, with variance μ + aμ + bμ² for `values` a and b."""

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        size = _size(self.link.inverse(mean), *self.values)
        return negative_binomial_cdf(outcomes.y, size, mean, variance)


def _size(mean: Array, a: float, b: float) -> Array:
    return 1 / (a / np.maximum(mean, _LEAST_MEAN) + b)


def with_overdispersion(family: Likelihood, mode: Conditional) -> Likelihood:
    """Any other family is returned as it is. Pearson's ratio does not say whether the excess grows
    with the mean or with its square, so both parts are found by maximum likelihood."""
    if type(family) is not Poisson or (ratio := pearson_of(mode)) == 1:
        return family
    model, mean = mode.model, np.maximum(family.link.inverse(mode.fitted), _LEAST_MEAN)
    y, shares = model.outcomes.y, model.weights / model.weights.sum()
    units = np.array([1, 1 / (shares @ mean)])

    def loss(logs: Array) -> float:
        size = _size(mean, *np.exp(logs) * units)
        ways = -betaln(size, y + 1) - np.log(y + size)
        return float(shares @ (y * np.log1p(size / mean) + size * np.log1p(mean / size) - ways))

    start = np.full(2, np.log((ratio - 1) / 2)).clip(*_LOG_BOUNDS)
    a, b = np.exp(minimize(loss, start, method="Nelder-Mead", bounds=[_LOG_BOUNDS] * 2).x) * units
    # Residuals lack the share of their variance that the fit took.
    inflation = model.n_observations / (model.n_observations - mode.solver.freedom)
    return _Overdispersed(family.link, ((1 + a) * inflation - 1, b * inflation))

"""Checks of a fit against its leave-one-out predictions."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.families import FAMILIES, Outcomes
from polgp.families.categories import Multinomial
from polgp.fitting import Fitted, with_proper_prior
from polgp.inference.latent.model import Model
from polgp.inference.posterior.arguments import fitted_moments, joint_cavity
from polgp.report import plots
from polgp.validation.loo.cavities import left_out
from polgp.validation.scoring.log_scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More bins show more of a pattern, and fewer rows in each make it noisier.
_CALIBRATION_BINS, _RESIDUAL_BINS, _ROWS_PER_BIN = 10, 40, 25


def plot_diagnostics(fitted: Fitted) -> Figure:
    fitted = with_proper_prior(fitted)
    if fitted.design.spells:
        return _plot_martingale_residuals(fitted)
    model, name = fitted.model, fitted.response.name
    if isinstance(model.family, Multinomial):
        return _by_category(fitted)
    binomial = model.family.outcome == "binary"
    single = binomial and model.outcomes.trials is None
    with_pit = not (single or model.is_quasi)
    scores = left_out(fitted, with_pit).scores
    several = model.family.n_responses > 1
    label = f"category of {name}, from 0" if several else "probability of " * binomial + name
    # With few possible outcomes, single residuals only draw one stripe for each.
    striped = single or several
    return plots.diagnostics(
        fitted=scores.predicted,
        residuals=model.outcomes.observed - scores.predicted,
        binned=binned_residuals(model, scores.predicted) if striped else None,
        pit=probability_transform(model, scores) if with_pit else None,
        calibration=calibration(model, scores.predicted) if binomial else None,
        outcome=label,
    )


def _by_category(fitted: Fitted) -> Figure:
    """As a binary outcome for each row and category, at the mode."""
    model, mode = fitted.model, fitted.posterior.mode
    family, outcomes = model.family, model.outcomes
    assert isinstance(family, Multinomial)
    cavity, size = joint_cavity(mode, *fitted_moments(mode)), family.categories
    predicted = family.moments("response", *cavity)[0].T.ravel()
    trials = None if outcomes.trials is None else outcomes.trials.repeat(size)
    pairs = replace(
        model,
        row_of=(model.row_of[:, None] * size + np.arange(size)).ravel(),
        outcomes=Outcomes(family.counts(outcomes).ravel(), trials),
        weights=model.weights.repeat(size),
        family=FAMILIES["binomial"](family.link),
    )
    return plots.diagnostics(
        fitted=predicted,
        residuals=pairs.outcomes.observed - predicted,
        binned=binned_residuals(pairs, predicted),
        calibration=calibration(pairs, predicted),
        outcome="probability of each category",
    )


def _plot_martingale_residuals(fitted: Fitted) -> Figure:
    """Each subject's events less those expected, in bins of its log hazard at the outset."""
    spells, pieces = fitted.design.spells, fitted.design.pieces
    assert spells is not None
    expected = left_out(fitted).scores.predicted[spells.leaders]
    residual = np.bincount(spells.subject, fitted.response.values) - expected
    risk = fitted.design.by_row(fitted.posterior.mode.fitted - np.log(pieces.exposure))[
        spells.leaders
    ]
    weights = fitted.design.by_row(fitted.model.weights)[spells.leaders]
    count = int(np.clip(len(risk) // _ROWS_PER_BIN, 2, _RESIDUAL_BINS))
    bins = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
    return plots.diagnostics(
        fitted=risk,
        residuals=residual,
        binned=_binned(weights, risk, residual, expected, bins),
        outcome="log relative hazard at entry",
    )


def probability_transform(model: Model, scores: Scores) -> Array:
    """Uniform if the predictions are calibrated. A discrete outcome's step is filled at random."""
    if model.family.outcome == "continuous":
        return scores.cdf
    lots = np.empty(len(scores.cdf))
    lots[model.order] = np.random.default_rng(0).random(len(lots))
    return np.clip(scores.cdf - lots * np.exp(scores.log_density), 0, 1)


def _bins(model: Model, predicted: Array, most: int) -> Indices:
    count = int(np.clip(len(predicted) // _ROWS_PER_BIN, 2, most))
    # Among rows with the same inputs, the successes have the lower left-out predictions. Bins
    # that split such rows would sort them by their outcome.
    shared = pd.Series(predicted).groupby(model.row_of).transform("mean").to_numpy()
    return np.searchsorted(np.quantile(shared, np.arange(1, count) / count), shared)


def binned_residuals(model: Model, predicted: Array) -> pd.DataFrame:
    """Mean residuals in bins of the prediction, and the limit that 95% keep to by chance."""
    weights, residual = model.weights, model.outcomes.observed - predicted
    # A bin may hold no event at all, so a binary outcome's variance comes from the model.
    variance = predicted * (1 - predicted) if model.family.outcome == "binary" else residual**2
    return _binned(weights, predicted, residual, variance, _bins(model, predicted, _RESIDUAL_BINS))


def _binned(
    weights: Array, predicted: Array, residual: Array, variance: Array, bins: Indices
) -> pd.DataFrame:
    parts = {"size": 1.0, "predicted": predicted, "residual": residual, "var": weights * variance}
    sums = pd.DataFrame(parts).mul(weights, axis=0).groupby(bins).sum()
    sums["limit"] = 1.96 * np.sqrt(sums["var"])
    return sums[["predicted", "residual", "limit"]].div(sums["size"], axis=0)


def calibration(model: Model, predicted: Array) -> pd.DataFrame:
    """The share of successes, with Wilson's interval, in bins of the predicted probability."""
    from statsmodels.stats.proportion import proportion_confint

    outcomes, weights = model.outcomes, model.weights
    trials = np.ones(len(predicted)) if outcomes.trials is None else outcomes.trials
    bins = _bins(model, predicted, _CALIBRATION_BINS)
    columns = {"size": 1.0, "squares": weights, "predicted": predicted}
    parts = pd.DataFrame(columns | {"observed": outcomes.observed})
    sums = parts.mul(weights * trials, axis=0).groupby(bins).sum()
    means = sums[["predicted", "observed"]].div(sums["size"], axis=0)
    effective = sums["size"] ** 2 / sums["squares"]
    low, high = proportion_confint(means["observed"] * effective, effective, method="wilson")
    return means.assign(conf_low=low, conf_high=high)

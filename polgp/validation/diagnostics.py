"""Checks of a fit against its leave-one-out predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.fitting import Fitted
from polgp.inference import Model
from polgp.report import plots
from polgp.validation.cavities import left_out
from polgp.validation.scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BINS, _ROWS_PER_BIN = 10, 25


def plot_diagnostics(fitted: Fitted) -> Figure:
    model, name = fitted.model, fitted.response.name
    binomial = model.family.outcome == "binary"
    with_pit = not binomial or model.outcomes.trials is not None
    scores = left_out(fitted, with_pit).scores
    labels = {"binary": f"probability of {name}", "ordinal": f"category of {name}, from 0"}
    return plots.diagnostics(
        fitted=scores.predicted,
        residuals=model.outcomes.observed - scores.predicted,
        pit=probability_transform(model, scores) if with_pit else None,
        calibration=calibration(model, scores.predicted) if binomial else None,
        outcome=labels.get(model.family.outcome, name),
    )


def probability_transform(model: Model, scores: Scores) -> Array:
    """Uniform if the predictions are calibrated. A discrete outcome's step is filled at random."""
    if model.family.outcome == "continuous":
        return scores.cdf
    lots = np.empty(len(scores.cdf))
    lots[model.order] = np.random.default_rng(0).random(len(lots))
    return np.clip(scores.cdf - lots * np.exp(scores.log_density), 0, 1)


def calibration(model: Model, predicted: Array) -> pd.DataFrame:
    """The share of successes, with Wilson's interval, in bins of the predicted probability."""
    from statsmodels.stats.proportion import proportion_confint

    outcomes, weights = model.outcomes, model.weights
    trials = np.ones(len(predicted)) if outcomes.trials is None else outcomes.trials
    count = int(np.clip(len(predicted) // _ROWS_PER_BIN, 2, _MOST_BINS))
    # Among rows with the same inputs, the successes have the lower left-out predictions. Bins
    # that split such rows would sort them by their outcome.
    shared = (model.collapse(predicted) / model.collapse(np.ones(len(predicted))))[model.row_of]
    bins = np.searchsorted(np.quantile(shared, np.arange(1, count) / count), shared)
    columns = {"size": 1.0, "squares": weights, "predicted": predicted}
    parts = pd.DataFrame(columns | {"observed": outcomes.observed})
    sums = parts.mul(weights * trials, axis=0).groupby(bins).sum()
    means = sums[["predicted", "observed"]].div(sums["size"], axis=0)
    effective = sums["size"] ** 2 / sums["squares"]
    low, high = proportion_confint(means["observed"] * effective, effective, method="wilson")
    return means.assign(conf_low=low, conf_high=high)

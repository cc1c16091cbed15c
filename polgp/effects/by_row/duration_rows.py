"""Predictions and effects of durations row by row: each row is an average of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from polgp.arrays import Array
from polgp.effects.by_row.coupled_predictions import CoupledPrediction
from polgp.effects.by_row.predictions import Prediction
from polgp.effects.durations.duration_averages import DurationAverages
from polgp.effects.durations.survival_window import Window
from polgp.effects.estimator.averages import Advance, CellBatch
from polgp.effects.estimator.response import Cell, EffectPosterior
from polgp.effects.question.contrasts import Contrast
from polgp.effects.question.population import Population
from polgp.effects.question.scale import Scale
from polgp.effects.request import cells_of
from polgp.fitting import Fitted
from polgp.inference.latent.conditional import Conditional
from polgp.inference.posterior.leftover import posterior_covariance
from polgp.inference.posterior.posterior import Mixture

_SUMS = 300  # at a time, since their whole covariance is formed


def row_moments(
    fitted: Fitted,
    components: Iterable[Conditional],
    frame: pd.DataFrame,
    contrast: Contrast | None,
    scale: Scale,
    advance: Advance,
) -> Array:
    """Mean and variance by contrast, response and row."""
    (cells, matrix), responses = cells_of(contrast, [()]), scale.n_responses
    step, batches = max(_SUMS // len(cells) // responses, 1), []
    for start in range(0, len(frame), step):
        chunk = frame.iloc[start : start + step].reset_index(drop=True)
        alone = Population(chunk, np.arange(len(chunk)), np.ones(len(chunk)), len(chunk))
        combining = sparse.kron(matrix, sparse.eye_array(len(chunk) * responses), "csr")
        batches.append((DurationAverages(fitted, [CellBatch(alone, cells)], scale), combining))
    found, posterior = [], fitted.posterior
    for conditional in components:
        parts = []
        for averages, combining in batches:
            mean, sums = averages.sums(EffectPosterior(conditional, None), lambda _: None)
            covariance = combining @ posterior_covariance(sums, posterior.extra_rows)
            moments = combining @ mean, np.maximum((combining @ covariance.T).diagonal(), 0)
            parts.append(np.reshape(moments, (2, matrix.shape[0], -1, responses)))
            advance(parts[-1].shape[2])
        found.append(np.concatenate(parts, axis=2).swapaxes(2, 3))
    shape = found[0].shape
    mixture = Mixture(posterior.weights, *np.reshape(found, (len(found), 2, -1)).swapaxes(0, 1))
    return np.reshape([mixture.mean, mixture.variance], shape)


def martingale_residuals(fitted: Fitted) -> pd.Series:
    posterior, pieces = fitted.posterior, fitted.design.pieces
    expected = posterior.weights @ [
        np.exp(conditional.fitted) for conditional in posterior.components()
    ]
    return pd.Series(np.bincount(pieces.row, pieces.event - expected), fitted.design.data.index)


def prediction_of(fitted: Fitted, newdata: Any, scale: Scale) -> Prediction:
    if fitted.model.stacking:
        return CoupledPrediction(fitted, newdata, scale)
    return (DurationPrediction if fitted.design.spells else Prediction)(fitted, newdata, scale)


class DurationPrediction(Prediction):
    """Of survival or the restricted mean, were a row's predictors to stay as they are."""

    def _mean(self) -> Array:
        n, posterior = len(self._rows), self._fitted.posterior
        everyone = Population(self._frame, np.zeros(n, np.intp), np.ones(n), 1)
        averages = DurationAverages(self._fitted, [CellBatch(everyone, [Cell(())])], self._scale)
        each = (
            averages.row_values(EffectPosterior(conditional, None))[0][0]
            for conditional in posterior.components()
        )
        return sum(map(np.multiply, posterior.weights, each), np.zeros(1))

    def _summary(self, alpha: float) -> Array:
        fitted, z = self._fitted, -ndtri(alpha / 2)
        moments = row_moments(
            fitted, fitted.posterior.components(), self._frame, None, self._scale, lambda _: 0
        )
        mean, sd = moments[0, 0], np.sqrt(moments[1, 0])
        plain = mean - z * sd, mean + z * sd
        low, high = plain if self._linear else Window.of(fitted, self._scale).band(mean, sd, z)
        return np.array([mean, sd, low, high, np.nan * mean, np.nan * mean])

"""Predictions of a fit with several latent functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from polgp.arrays import Array
from polgp.effects.by_row.predictions import Prediction, bounded_interval
from polgp.effects.estimator.response import Functional
from polgp.effects.question.scale import Scale
from polgp.families.several import Several
from polgp.fitting import Fitted
from polgp.inference.latent.stacked import parts_of
from polgp.inference.posterior.arguments import means_at, moments_at
from polgp.inference.posterior.posterior import Mixture
from polgp.linalg import chunks


def joint_moments(
    fitted: Fitted, functionals: Sequence[Functional], scale: Scale
) -> tuple[Mixture, Several, Array, Array]:
    """Of the quantity on a scale. Then the family, and the mean and variance of its arguments,
    over all the posterior's components."""
    weights, found = fitted.posterior.weights, []
    sums: Any = (0.0, 0.0, 0.0)
    for weight, conditional in zip(weights, fitted.posterior.components(), strict=True):
        family = parts_of(fitted.model, conditional.theta)[0]
        each = (moments_at(conditional, *functional) for functional in functionals)
        mean, variance = map(np.concatenate, zip(*each, strict=True))
        parts = chunks(len(mean), 32 * mean.shape[1])
        moments = [family.moments(scale.name, mean[part], variance[part]) for part in parts]
        found.append(np.concatenate(moments, axis=-1).reshape(2, -1))
        summands = np.array(family.values), mean, variance + _squares(mean, variance)
        sums = [total + weight * part for total, part in zip(sums, summands, strict=True)]
    values, mean, squares = sums
    variance = squares - _squares(mean, variance) if len(found) > 1 else variance
    return Mixture(weights, *np.swapaxes(found, 0, 1)), family.at(values), mean, variance


def _squares(mean: Array, variance: Array) -> Array:
    latent = mean[:, : variance.shape[1]]
    return latent[:, None] * latent[..., None]


class CoupledPrediction(Prediction):
    """A `Prediction` whose rows each have K latent values: a mean (K,) and a covariance (K, K)."""

    @cached_property
    def _moments(self) -> tuple[Mixture, Several, Array, Array]:
        return joint_moments(self._fitted, list(self._functionals()), self._scale)

    def _mean(self) -> Array:
        if self._fitted.model.flat:
            mode = self._fitted.posterior.mode
            f = np.concatenate([means_at(mode, *functional) for functional in self._functionals()])
            return parts_of(self._fitted.model, mode.theta)[0].values_on(self._scale.name, f)
        return self._moments[0].mean.reshape(-1, len(self._rows))

    def _summary(self, alpha: float) -> Array:
        quantity, family, *arguments = self._moments
        mean, sd = self._mean().ravel(), np.sqrt(quantity.variance)
        tails = alpha / 2, 1 - alpha / 2
        if self._linear:
            limits = [quantity.quantile(tail) for tail in tails]
        else:
            limits = list(bounded_interval(mean, sd, -ndtri(alpha / 2), self._scale.bounds))
        observed = [np.full_like(mean, np.nan)] * 2
        if self._scale.name == "response" and not (self._levels or self._fitted.model.is_quasi):
            observed = [self._quantiles(family, arguments[0], arguments[1], t) for t in tails]
        return np.reshape([mean, sd, *limits, *observed], (6, -1, len(self._rows)))

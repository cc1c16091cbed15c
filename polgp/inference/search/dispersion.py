"""Pearson's dispersion: how far outcomes vary beyond what their family gives."""

from __future__ import annotations

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model

FEW_RESIDUALS = 10  # degrees of freedom, too few to measure a variance by
_LEAST_DISPERSION = 1e-8  # the noise's variance on the link scale, where a fit leaves no residual
_PLAINLY = 3  # standard errors, so that chance seldom widens a true Poisson's intervals


def pearson(model: Model, theta: Array, fitted: Array, freedom: float) -> float:
    """The outcomes' variance over the family's own. For counts it is 1, unless plainly more."""
    n = model.n_observations
    left = n - freedom
    if not model.family.may_be_overdispersed(model.outcomes) or left < FEW_RESIDUALS:
        return model.overdispersion if model.is_quasi else 1.0
    score, precision, _ = model.family_at(theta).derivatives(model.outcomes, fitted)
    squares, shares = score**2 / np.maximum(precision, 1e-10), model.weights / model.weights.sum()
    ratio = shares @ squares * n / left
    if model.is_quasi:
        return float(max(ratio, _LEAST_DISPERSION * (shares @ precision)))
    # The variance of a squared residual, which is 2 for a normal one.
    spread = max(shares @ (squares / (shares @ squares + 1e-300) - 1) ** 2, 2)
    error = np.sqrt(spread * (shares @ (shares / model.outcomes.copies)) * n / left)
    return float(ratio) if ratio > 1 + _PLAINLY * error else 1.0


def pearson_of(fit: Conditional) -> float:
    if not fit.model.family.may_be_overdispersed(fit.model.outcomes):
        return 1.0
    return pearson(fit.model, fit.theta, fit.fitted, fit.solver.freedom)

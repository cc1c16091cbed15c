"""What Cox's partial likelihood knows of a fit by maximum likelihood, and its pieces do not."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from polgp.arrays import Array
from polgp.fitting.fitted import Fitted
from polgp.fitting.rows.clock import MOST_F, RiskSets, whitened
from polgp.inference.latent.conditional import WeightSites

_FAR_APART = 6  # f spans at least this where the likelihood is monotone
_NO_CURVATURE, _NO_GAIN = 1e-2, 1e-2  # in a standardised direction; nats
_FURTHER, _MOST_EXPONENT = 1.5, 300
_STEP = 1e-4


class _PartialLikelihood:
    """At the fit's coefficients. Directions are those of uncorrelated, standardised features."""

    def __init__(self, fitted: Fitted) -> None:
        design, response, model = fitted.design, fitted.response, fitted.model
        assert response.times is not None
        H = design.encoded.H[:, design.shown]
        f = H @ fitted.posterior.mode.raw_weights[design.shown] + design.encoded.offset
        self.f, (self._features, self.to_coefficients) = f - f.mean(), whitened(H)
        copies = np.broadcast_to(fitted.design.by_row(model.outcomes.copies), len(f))
        self._sets = RiskSets(
            response.times, response.values, fitted.design.by_row(model.weights), copies
        )

    def _stretched(self, factor: float) -> Array:
        most = 2 * MOST_F if self._sets.has_late_entry else _MOST_EXPONENT
        return np.clip(factor * self.f, -most, most)

    def log_likelihood_at(self, factor: float) -> float:
        """With the coefficients times this factor."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._sets.baseline(self._stretched(factor))[2]

    def information(self) -> Array:
        f, scores = self._stretched(1), np.empty_like(self._features.T)
        for row, feature in zip(scores, self._features.T, strict=True):
            down, up = (
                self._sets.log_likelihood(f + step * feature)[1] for step in (-_STEP, _STEP)
            )
            row[:] = (down - up) / (2 * _STEP)
        found = scores @ self._features
        return (found + found.T) / 2


def monotone_directions(fitted: Fitted, known: Array) -> Array:
    """(columns, directions) in which Cox's partial likelihood is monotone, beside the `known` ones.
    Other outcomes have none."""
    if not fitted.design.spells:
        return known[:, :0]
    design, found = fitted.design, _without_peak(fitted)
    H = design.encoded.H[:, design.shown]
    centred = H - H.mean(axis=0)
    moves = centred @ found
    if known.size:
        basis = orth(centred @ known[design.shown])
        found = found[:, (moves - basis @ (basis.T @ moves)).std(axis=0) > 0.1 * moves.std(axis=0)]
    directions = np.zeros((len(design.columns), found.shape[1]))
    directions[design.shown], directions[0] = found, -H.mean(axis=0) @ found
    return directions


def _without_peak(fitted: Fitted) -> Array:
    """(coefficients, directions) in which the partial likelihood has no peak."""
    likelihood = _PartialLikelihood(fitted)
    matrix = likelihood.to_coefficients
    if np.ptp(likelihood.f) < _FAR_APART or not matrix.size:
        return matrix[:, :0]
    if likelihood.log_likelihood_at(_FURTHER) > likelihood.log_likelihood_at(1) + _NO_GAIN:
        return matrix  # it was stopped on its way, so nothing is at its limit
    values, vectors = np.linalg.eigh(likelihood.information())
    return matrix @ vectors[:, values < _NO_CURVATURE]


def with_cox_errors(fitted: Fitted) -> Fitted:
    """The pieces take the clock's steps within an interval as known, which makes the coefficients
    too precise. A site on them takes the excess out, and leaves the mode where it is."""
    mode, shown = fitted.posterior.mode, fitted.design.shown
    is_modelled = fitted.options.cov_type == "posterior" and fitted.separation is None
    if not (fitted.design.spells and is_modelled):
        return fitted
    likelihood = _PartialLikelihood(fitted)
    matrix = likelihood.to_coefficients
    if not matrix.size or matrix.shape[1] < len(matrix):
        return fitted
    loadings = np.linalg.solve(matrix, mode.model.trend.root[shown])
    information = np.linalg.inv(loadings @ mode.solver.covariance @ loadings.T)
    precision = loadings.T @ (likelihood.information() - information) @ loadings
    mode = replace(mode, constraint=WeightSites(precision, precision @ mode.weights))
    return replace(fitted, posterior=replace(fitted.posterior, mode=mode))

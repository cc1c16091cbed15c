"""Leave-one-out prediction from one fit (Vehtari, Mononen, Tolvanen, Sivula and Winther 2016)."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polgp.arrays import Array, Mask
from polgp.families import Outcomes
from polgp.families.several import Several
from polgp.fitting import Fitted
from polgp.inference.latent.conditional import Conditional
from polgp.inference.posterior.arguments import family_of, joint_cavity
from polgp.inference.posterior.posterior import Posterior
from polgp.runtime import blas_threads
from polgp.validation.loo.coupling import coupling
from polgp.validation.scoring.log_scores import (
    Forecast,
    Scores,
    fitted_forecasts,
    mix,
    state_log_weights,
)
from polgp.validation.scoring.omission import LARGEST_BEND, LARGEST_SHIFT, LEAST_FREEDOM
from polgp.validation.scoring.subjects import Subjects

_HIGHEST_PARETO_K = 0.7  # the usual limit for Pareto-smoothed importance sampling
_MILD_RATIOS = 3.0  # log importance ratios that span less than this have no tail to smooth
# The next three trade rows that are flagged needlessly against poor scores that go unflagged.
_LEAST_EFFECTIVE_SHARE = 0.1  # of the integration's points, once they are reweighted
_LARGEST_INFLUENCE = 0.4  # of a row on its neighbours, in standard deviations
_HIGHEST_ROBUST_LEVERAGE = 0.25  # under a likelihood that is not log-concave


class LeftOut(NamedTuple):
    scores: Scores
    inside: Scores  # given all the rows
    refittable: Mask  # doubtful in a way that a refit at the same hyperparameters mends
    influential: Mask  # the row moves the hyperparameters further than reweighting can follow


def left_out(fitted: Fitted, with_cdf: bool = False) -> LeftOut:
    """Each row's leave-one-out scores (rows,), by dividing its site out of the posterior."""
    if fitted.design.spells:
        return _subjects_left_out(fitted)
    posterior, model = fitted.posterior, fitted.model
    further = [other.mode for other in fitted.further.values()]
    doubtful, inside, outside = np.zeros(len(model.offset)), [], []
    with blas_threads(len(doubtful)):
        shift, stretch, cavities = coupling(fitted.predictor(posterior.mode))
        outcomes = model.outcomes.given(cavities)
        forecasts = zip(posterior.weights, fitted_forecasts(posterior), strict=True)
        for weight, (component, forecast) in forecasts:
            if forecast.variance is None:
                inside.append(forecast.score(outcomes, with_cdf))
                outside.append(inside[-1])
                continue
            if isinstance(forecast.family, Several):
                mean, variance = joint_cavity(component, forecast.mean, forecast.variance)
                doubtful += weight * _doubtful_jointly(forecast, outcomes, mean, variance)
            else:
                mean, variance = component.cavity()
                doubtful += weight * _doubtful_rows(component, further)
                leftover = forecast.variance - component.variances
                mean, variance = mean + shift, stretch * variance + leftover
            inside.append(forecast.score(model.outcomes))
            outside.append(Forecast(forecast.family, mean, variance).score(outcomes, with_cdf))
    return _mixed(fitted, inside, outside, doubtful)


def _subjects_left_out(fitted: Fitted) -> LeftOut:
    posterior, subjects = fitted.posterior, Subjects(fitted)
    with blas_threads(len(fitted.model.offset)):
        inside, outside, doubtful = zip(
            *map(subjects.inside_and_out, posterior.components()), strict=True
        )
    return _mixed(fitted, inside, outside, posterior.weights @ np.array(doubtful))


def copy_weights(fitted: Fitted) -> Array:
    """For each row, the power of one observation's likelihood in the posterior."""
    return fitted.design.by_row(fitted.model.weights / fitted.model.outcomes.copies)


def _mixed(
    fitted: Fitted, inside: Sequence[Scores], outside: Sequence[Scores], doubtful: Array
) -> LeftOut:
    """From the scores under each component of the posterior."""
    posterior = fitted.posterior
    log_ratios = -copy_weights(fitted) * np.array([scores.log_density for scores in outside])
    log_weights, unstable = _reweight(posterior, log_ratios)
    return LeftOut(
        mix(outside, log_weights),
        mix(inside, state_log_weights(posterior)),
        unstable if posterior.has_draws else doubtful > 0.5,
        unstable & (not posterior.has_draws),
    )


def _doubtful_rows(conditional: Conditional, further: list[Conditional]) -> Mask:
    """Dividing out a site assumes that the other sites stay as they are. Where might they not?"""
    leverage = conditional.leverage / conditional.model.outcomes.copies
    family = family_of(conditional)
    doubtful = leverage > 1 - LEAST_FREEDOM
    for other in further:  # the row moves its neighbours' residuals, and so their σ
        doubtful |= _shifts(conditional) * np.sqrt(leverage) > _LARGEST_INFLUENCE
        doubtful |= _shifts(other) > LARGEST_SHIFT
    if family.gaussian:
        return doubtful
    if not family.log_concave:  # without the row, its few neighbours may become the outliers
        return doubtful | (leverage > _HIGHEST_ROBUST_LEVERAGE)
    before, after = (
        family.derivatives(conditional.model.outcomes, f)[1] + 1e-300
        for f in (conditional.fitted, conditional.cavity()[0])
    )
    bends = np.abs(np.log(np.abs(after / before))) > LARGEST_BEND
    return doubtful | (bends & (_shifts(conditional) > LARGEST_SHIFT))


def _doubtful_jointly(inside: Forecast, outcomes: Outcomes, mean: Array, variance: Array) -> Mask:
    """The same for several functions, given each row's cavity."""
    assert isinstance(inside.family, Several)
    score, before = inside.family.curvature(outcomes, inside.mean)
    after = inside.family.curvature(outcomes, mean)[1]
    with np.errstate(all="ignore"):
        bend = np.log((after * variance).sum(axis=(1, 2)) / (before * variance).sum(axis=(1, 2)))
    shift = np.einsum("ni,nij,nj->n", score, variance, score)
    return ~(np.abs(bend) <= LARGEST_BEND) & (shift > LARGEST_SHIFT**2)


def _shifts(conditional: Conditional) -> Array:
    """How far each row's f moves when the row leaves, in standard deviations."""
    return np.abs(conditional.scores) * np.sqrt(conditional.cavity()[1])


def _reweight(posterior: Posterior, log_ratios: Array) -> tuple[Array, Mask]:
    """Each state's log weight without each row, and the rows where those cannot be trusted."""
    log_weights = state_log_weights(posterior) + log_ratios
    if posterior.chains is None:
        kept = 1 / (softmax(log_weights, axis=0) ** 2 / posterior.weights[:, None]).sum(axis=0)
        return log_weights, kept < _LEAST_EFFECTIVE_SHARE
    from arviz_stats.base import array_stats

    unstable = np.ptp(log_ratios, axis=0) > _MILD_RATIOS
    for row in np.flatnonzero(unstable):
        # A tail of too few distinct draws cannot be smoothed, and the row stays flagged.
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            smoothed, pareto_k = array_stats.psislw(-log_ratios[:, row])  # it takes likelihoods
            if np.isfinite(smoothed).all():
                log_weights[:, row], unstable[row] = smoothed, not pareto_k <= _HIGHEST_PARETO_K
    return log_weights, unstable

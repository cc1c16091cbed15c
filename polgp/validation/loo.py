"""Leave-one-out prediction from one fit (Vehtari, Mononen, Tolvanen, Sivula and Winther 2016)."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polgp.arrays import Array, Indices, Mask
from polgp.design.wording import count_rows
from polgp.errors import ApproximationWarning
from polgp.families import Outcomes
from polgp.fitting import Fitted, checks
from polgp.inference import Conditional, Posterior
from polgp.runtime import blas_threads, progress_bar
from polgp.validation.omission import LEAST_FREEDOM, solve_without, with_noise
from polgp.validation.result import CrossValidation, collect
from polgp.validation.scores import (
    Forecast,
    Scores,
    family_of,
    fitted_forecasts,
    leftover_variances,
    mix,
    state_log_weights,
)
from polgp.validation.screening import lone_level_notes

_HIGHEST_PARETO_K = 0.7
_MILD_RATIOS = 3.0  # log importance ratios that span less than this have no tail to smooth
_LEAST_EFFECTIVE_SHARE = 0.1
_LARGEST_SHIFT = 1.0  # of a row's f when it leaves, in standard deviations
_REFITTED_DRAWS = 16


class LeftOut(NamedTuple):
    scores: Scores
    fitted_log_density: Array
    refittable: Mask  # doubtful in a way that a refit at the same hyperparameters mends
    influential: Mask  # the row moves the hyperparameters further than reweighting can follow


def leave_one_out(fitted: Fitted, refit: bool) -> CrossValidation:
    refit = checks.choice("refit", refit, (True, False))
    scores, lpd, refittable, influential = left_out(fitted)
    notes, doubts = [_method(fitted), *lone_level_notes(fitted)], []
    if refittable.any() and refit:
        rows = np.flatnonzero(refittable)
        for whole, part in zip(scores, _refitted(fitted, rows), strict=True):
            whole[rows] = part
        notes.append(f"The posterior was found again without each of {count_rows(len(rows))}.")
        refittable[:] = False
    elif refittable.any():
        doubts.append(
            f"The leave-one-out approximation is doubtful in {count_rows(refittable.sum())} "
            "(see .doubtful). Use loo(refit=True), or cv()."
        )
    if influential.any():
        doubts.append(
            f"The hyperparameters depend so much on {count_rows(influential.sum())} (see "
            ".doubtful) that the score there is too high. Use cv()."
        )
    if doubts:
        warnings.warn(" ".join(doubts), ApproximationWarning, stacklevel=3)
    doubtful = refittable | influential
    return collect(fitted, "leave-one-out", scores, lpd, notes + doubts, doubtful=doubtful)


def left_out(fitted: Fitted, with_cdf: bool = False) -> LeftOut:
    posterior, model = fitted.posterior, fitted.model
    outcomes, inside, outside = _cavity_outcomes(fitted), [], []
    shaky = np.zeros(len(model.offset))
    with blas_threads(len(shaky)):
        forecasts = zip(posterior.weights, fitted_forecasts(posterior), strict=True)
        for weight, (component, forecast) in forecasts:
            if forecast.variance is None:
                inside.append(forecast.score(outcomes, with_cdf))
                outside.append(inside[-1])
                continue
            mean, variance = component.cavity()
            shaky += weight * _is_shaky(component, variance)
            variance = variance + (forecast.variance - component.variances)
            inside.append(forecast.score(model.outcomes))
            outside.append(Forecast(forecast.family, mean, variance).score(outcomes, with_cdf))
    log_ratios = -model.weights * np.array([scores.log_density for scores in outside])
    log_weights, unstable = _reweight(posterior, log_ratios)
    return LeftOut(
        mix(outside, log_weights),
        mix(inside, state_log_weights(posterior)).log_density,
        unstable if posterior.pinned else shaky > 0.5,
        unstable & (not posterior.pinned),
    )


def _cavity_outcomes(fitted: Fitted) -> Outcomes:
    """A noise model has seen each row's residual, so that must be divided out too."""
    if fitted.noise is None:
        return fitted.model.outcomes
    return with_noise(fitted.model.outcomes, *fitted.noise.posterior.mode.cavity())


def _is_shaky(conditional: Conditional, cavity_variance: Array) -> Mask:
    """Dividing out a site assumes that the other sites stay put, which a large move belies."""
    rounded = conditional.leverage > 1 - LEAST_FREEDOM
    if conditional.model.family.gaussian:
        return rounded
    return rounded | (np.abs(conditional.scores) * np.sqrt(cavity_variance) > _LARGEST_SHIFT)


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


def _refitted(fitted: Fitted, rows: Indices) -> Scores:
    posterior, mode = fitted.posterior, fitted.posterior.mode
    outcomes, log_weights = _cavity_outcomes(fitted)[rows], state_log_weights(posterior)
    components = posterior.components()
    if posterior.chains is not None:
        thetas = posterior.thetas[:: max(len(posterior.states) // _REFITTED_DRAWS, 1)]
        thetas, counts = np.unique(thetas, axis=0, return_counts=True)
        components = (Conditional(mode.model, mode.layout, theta, mode.sites) for theta in thetas)
        log_weights = np.log(counts)[:, None]
    scores, total = [], len(log_weights) * len(rows)
    bar = progress_bar(fitted.options.progress, "Refitting", total=total)
    with blas_threads(len(mode.model.offset)), bar:
        for component in components:
            mean, variance = np.empty(len(rows)), leftover_variances(component)[rows]
            for index, row in enumerate(rows):
                rest = solve_without(component, np.array([row]))
                mean[index] = rest.fitted[row]
                variance[index] += rest.variances[row]
                bar.update()
            scores.append(Forecast(family_of(component), mean, variance).score(outcomes))
    log_ratios = -mode.model.weights[rows] * np.array([own.log_density for own in scores])
    return mix(scores, log_weights + log_ratios)


def _method(fitted: Fitted) -> str:
    posterior, options = fitted.posterior, fitted.options
    if posterior.pinned:
        return "By Pareto-smoothed importance sampling of the draws of f."
    exact = fitted.model.family.gaussian and not options.restricted
    how = "In closed form" if exact else "Approximated by dividing out each row's site"
    if options.method in ("integrate", "mcmc"):
        return f"{how}, with the hyperparameters reweighted for each row."
    return f"{how}, at the fitted hyperparameters."

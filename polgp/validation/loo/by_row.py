"""Leave-one-out cross-validation, with refits of the doubtful rows if they are wanted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polgp import checks
from polgp.arrays import Indices
from polgp.fitting import Fitted, with_proper_prior
from polgp.messages import Message, on_validation, warn
from polgp.runtime import blas_threads, progress_bar
from polgp.validation.kfold.absorbed_levels import irreplaceable_rows
from polgp.validation.kfold.folds import clusters_of
from polgp.validation.kfold.heldout import Scored
from polgp.validation.kfold.screening import lone_level_notes
from polgp.validation.loo.by_cluster import leave_clusters_out
from polgp.validation.loo.cavities import copy_weights, left_out
from polgp.validation.score_table import CrossValidation, collect
from polgp.validation.scoring.log_scores import (
    Scores,
    leftover_variances,
    mix,
    state_log_weights,
)
from polgp.validation.scoring.scorers import scorer_of

_REFITTED_DRAWS = 16  # of θ: each costs a refit for every doubtful row


def leave_one_out(fitted: Fitted, refit: bool) -> CrossValidation:
    """Score each row, subject or cluster given all the others. With `refit`, the posterior is found
    again wherever the approximation is doubtful.
    """
    refit, fitted = checks.flag("refit", refit), with_proper_prior(fitted)
    if (clusters := clusters_of(fitted)) is not None:
        return leave_clusters_out(fitted, clusters)
    scores, inside, refittable, influential = left_out(fitted)
    notes, doubts = [_method(fitted), *lone_level_notes(fitted)], []
    lone = irreplaceable_rows(fitted, refittable & refit)
    refittable &= ~lone  # a refit would send the group's effect to infinity
    if lone.any():
        notes.append(on_validation.indispensable_rows(lone.sum()))
    if refittable.any() and refit:
        rows = np.flatnonzero(refittable)
        _refit(fitted, rows).write_into(scores)
        refittable[rows] = False
        notes.append(on_validation.refitted_rows(len(rows)))
    if refittable.any():
        doubts.append(on_validation.doubtful_approximation(refittable.sum()))
    if influential.any():
        doubts.append(on_validation.influential_rows(influential.sum()))
    if doubts:
        warn([on_validation.doubtful_rows(doubts)], stacklevel=3)
    doubtful = refittable | influential | lone
    return collect(
        fitted, on_validation.leave_one_out(), scores, inside, notes + doubts, doubtful=doubtful
    )


def with_shared_clusters(models: Mapping[str, Any]) -> dict[str, Any]:
    """Fits without `groups=` are scored here, by the clusters that the other fits agree on."""
    held = {name: getattr(model, "_fitted", None) for name, model in models.items()}
    fits = {name: fit for name, fit in held.items() if isinstance(fit, Fitted)}
    named = {fit.options.groups[0] for fit in fits.values() if fit.options.groups}
    found = dict(models)
    for name, fit in fits.items() if len(named) == 1 else ():
        data, (cluster,) = fit.design.data, named
        if not fit.options.groups and cluster in data and data[cluster].notna().all():
            found[name] = leave_one_out(with_proper_prior(fit).clustered_by((cluster,)), False)
    return found


def _refit(fitted: Fitted, rows: Indices) -> Scored:
    posterior, mode = fitted.posterior, fitted.posterior.mode
    log_weights = state_log_weights(posterior)
    components = posterior.components()
    if posterior.chains is not None:
        thetas = posterior.thetas[:: max(len(posterior.states) // _REFITTED_DRAWS, 1)]
        thetas, counts = np.unique(thetas, axis=0, return_counts=True)
        components = (replace(mode, theta=theta) for theta in thetas)
        log_weights = np.log(counts)[:, None]
    scorer, scores, total = scorer_of(fitted), [], len(log_weights) * len(rows)
    bar = progress_bar(fitted.options.progress, "Refitting", total=total)
    with blas_threads(len(mode.model.offset)), bar:
        for component in components:
            leftover, each = leftover_variances(component), []
            for row in rows[:, None]:
                each.append(scorer.without_one(component, row, leftover))
                bar.update()
            scores.append(Scores(*np.hstack(each)))
    log_ratios = -copy_weights(fitted)[rows] * np.array([part.log_density for part in scores])
    return Scored(rows, mix(scores, log_weights + log_ratios))


def _method(fitted: Fitted) -> Message:
    posterior, options = fitted.posterior, fitted.options
    if posterior.has_draws:
        return on_validation.by_importance_sampling()
    exact = fitted.model.family.gaussian and not (options.further or options.monotone)
    return on_validation.by_cavities(exact, options.method in ("integrate", "mcmc"))

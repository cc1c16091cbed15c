"""The posterior without some observations, at the same hyperparameters and features."""

from dataclasses import replace

import numpy as np

from polgp.arrays import Array, Indices
from polgp.families import Outcomes
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.predictor import Predictor
from polgp.inference.posterior.arguments import fitted_moments, source_of
from polgp.linalg import row_dot

LARGEST_BLOCK = 300  # rows divided out together, at a cost that is cubic in them
LARGEST_SHARE = 0.05  # of the rows, beyond which the other rows' sites must move too
LEAST_FREEDOM = 1e-6  # 1 − leverage, below which dividing out a site loses its digits
# Dividing out is doubtful where both are passed. Lower limits would flag, and refit, more rows.
LARGEST_SHIFT = 1.0  # of f when its row leaves, in standard deviations
LARGEST_BEND = 0.3  # change in the log of the likelihood's curvature; for durations, in f itself


def divide_out(conditional: Conditional, omitted: Indices) -> tuple[Array, Array] | None:
    """The omitted observations' cavity means and variances, or None if rounding forbids it."""
    solver, rows = conditional.solver, conditional.model.row_of[omitted]
    root = np.sqrt(conditional.sites.precision[omitted])
    shared, local = solver.data_root(rows), solver.data_covariance(rows)
    covariance = shared @ shared.T + local
    leverages, directions = np.linalg.eigh(root[:, None] * covariance * root)
    if leverages[-1] > 1 - LEAST_FREEDOM:
        return None
    moved = covariance * root @ directions / np.sqrt(1 - leverages)
    scores = conditional.scores[omitted]
    shift = covariance @ scores + moved @ (scores @ moved)
    return conditional.fitted[omitted] - shift, covariance.diagonal() + row_dot(moved, moved)


def forecast_without(predictor: Predictor, omitted: Indices) -> tuple[Array, Array, Outcomes]:
    """The mean and variance of the omitted observations' f given the others alone, and their
    outcomes with the further latent functions likewise."""
    main, *further = predictor.latents
    model = main.model
    sites_stay = model.family.gaussian or len(omitted) <= LARGEST_SHARE * len(model.offset)
    small = sites_stay and len(omitted) <= LARGEST_BLOCK and not (further or model.family.stacked)
    if small and (cavity := divide_out(main, omitted)):
        return *cavity, model.outcomes[omitted]
    return forecast_at(predictor.without(_stacked(predictor, omitted)), omitted)


def without_one_copy(predictor: Predictor, omitted: Indices) -> Predictor:
    """The posterior with each omitted observation's frequency lower by one."""
    main, *further = predictor.latents
    source = source_of(main.model)
    copies = np.broadcast_to(source.outcomes.copies, len(source.offset))[omitted]
    if (repeated := copies > 1).any():
        weights, kept = main.model.weights.copy(), 1 - 1 / copies[repeated]
        weights[_stacked(predictor, omitted[repeated])] *= kept.repeat(predictor.family.width)
        predictor = Predictor([replace(main, model=replace(main.model, weights=weights)), *further])
    return predictor.without(_stacked(predictor, omitted[~repeated]))


def forecast_at(predictor: Predictor, rows: Indices) -> tuple[Array, Array, Outcomes]:
    main = predictor.latents[0]
    return *fitted_moments(main, rows), source_of(main.model).outcomes[rows]


def _stacked(predictor: Predictor, observations: Indices) -> Indices:
    """Their positions in the posterior's model, which has one for each latent function."""
    width = predictor.family.width
    return (observations[:, None] * width + np.arange(width)).ravel()

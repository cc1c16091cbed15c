"""The posterior without some observations, at the same hyperparameters and features."""

from dataclasses import replace

import numpy as np

from polgp.arrays import Array, Indices
from polgp.families import Outcomes
from polgp.fitting import Fitted
from polgp.latent.conditional import Conditional
from polgp.latent.laplace import laplace
from polgp.latent.moment_matching import match_moments
from polgp.linalg import row_dot

_NEGLIGIBLE = 1e-20  # the weight of an omitted observation; solvers divide by it
_TOLERANCE = 1e-8
_LARGEST_BLOCK = 300
_LARGEST_SHARE = 0.05  # of the rows, beyond which the other rows' sites must move too
LEAST_FREEDOM = 1e-6  # 1 − leverage, below which dividing out a site loses its digits


def solve_without(conditional: Conditional, omitted: Indices) -> Conditional:
    """Find the sites of the other observations again."""
    weights = conditional.model.weights.copy()
    weights[omitted] *= _NEGLIGIBLE
    model = replace(conditional.model, weights=weights)
    blank = replace(conditional, model=model)
    blank.prior = conditional.prior
    found = laplace(blank, conditional.solution.latent, _TOLERANCE).conditional
    if model.latent == "laplace" or model.family.gaussian:
        return found
    return match_moments(found, _TOLERANCE).conditional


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


def moments_without(conditional: Conditional, omitted: Indices) -> tuple[Array, Array]:
    """The mean and variance of the omitted observations' f, given the others alone."""
    model = conditional.model
    sites_stay = model.family.gaussian or len(omitted) <= _LARGEST_SHARE * len(model.offset)
    small = sites_stay and len(omitted) <= _LARGEST_BLOCK
    if small and (cavity := divide_out(conditional, omitted)):
        return cavity
    rest = solve_without(conditional, omitted)
    return rest.fitted[omitted], rest.variances[omitted]


def with_noise(outcomes: Outcomes, mean: Array, variance: Array) -> Outcomes:
    return replace(outcomes, log_sigma=mean, log_sigma_variance=variance)


def outcomes_without(fitted: Fitted, omitted: Indices) -> Outcomes:
    """The omitted outcomes, with a log σ that has not seen their residuals."""
    outcomes = fitted.model.outcomes[omitted]
    if fitted.noise is None:
        return outcomes
    return with_noise(outcomes, *moments_without(fitted.noise.posterior.mode, omitted))

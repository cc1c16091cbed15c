"""The posterior of what a likelihood takes at some rows.

For one latent function a mean and a variance are each (rows,). For several they are
(rows, arguments) and (rows, K, K).
"""

from __future__ import annotations

import numpy as np

from polgp.arrays import Array, Indices
from polgp.families import Likelihood
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.latent.projection import Projection
from polgp.inference.latent.stacked import Stacked, arguments_of, latent_of, parts_of
from polgp.terms.basis import Rows


def source_of(model: Model) -> Model:
    """The model with a row for each of the user's."""
    return model.family.source if isinstance(model.family, Stacked) else model


def family_of(conditional: Conditional) -> Likelihood:
    return source_of(conditional.model).family_at(conditional.theta)


def means_at(conditional: Conditional, rows: Rows, offset: Array) -> Array:
    if (stacking := source_of(conditional.model).stacking) is None:
        return conditional.mean(rows) + offset
    latent = conditional.mean(stacking.apart(rows)).reshape(len(rows), -1)
    return stacking.arguments(latent, rows.points.x, offset)


def moments_at(conditional: Conditional, rows: Rows, offset: Array) -> tuple[Array, Array]:
    if (stacking := source_of(conditional.model).stacking) is None:
        mean, variance = conditional.marginals(rows)
        return mean + offset, variance
    size = stacking.size
    latent, covariance = np.empty((len(rows), size)), np.empty((len(rows), size, size))
    for part in conditional.chunks(len(rows)):
        each = [Projection(conditional, stacking.mixed(rows[part], e[None])) for e in np.eye(size)]
        for k, projection in enumerate(each):
            latent[part, k] = projection.mean
            for j, other in enumerate(each[: k + 1]):
                covariance[part, k, j] = covariance[part, j, k] = projection.covariance(other)
    return stacking.arguments(latent, rows.points.x, offset), covariance


def fitted_means(conditional: Conditional) -> Array:
    source = source_of(conditional.model)
    if source is conditional.model:
        return conditional.fitted
    return arguments_of(source, latent_of(conditional))


def fitted_moments(
    conditional: Conditional, observations: Indices | slice = slice(None)
) -> tuple[Array, Array]:
    source = source_of(conditional.model)
    if source is conditional.model:
        return conditional.fitted[observations], conditional.variances[observations]
    rows, row_of = np.unique(source.row_of[observations], return_inverse=True)
    covariance = moments_at(conditional, source.rows[rows], np.zeros(len(rows)))[1]
    return fitted_means(conditional)[observations], covariance[row_of]


def drawn_values(conditional: Conditional) -> Array:
    """At the observations, of a component that is a draw of f."""
    model = conditional.model
    f = model.prior_mean + conditional.sites.location
    if isinstance(model.family, Stacked):
        return arguments_of(model.family.source, model.family.unmixed(f))
    return f


def joint_cavity(conditional: Conditional, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Each observation's `fitted_moments` in a stacked model, with its K sites divided out."""
    model, stacked = conditional.model, conditional.model.family
    assert isinstance(stacked, Stacked)
    size = parts_of(stacked.source)[1].size
    mixes = model.rows.points.x[model.row_of, -size:].reshape(-1, size, size)
    precision, scores = (
        (values / model.outcomes.copies).reshape(-1, 1, size)
        for values in (conditional.sites.precision, conditional.scores)
    )
    free = (1 + 1e-12) * np.eye(size) - variance @ (mixes.mT * precision @ mixes)
    solved = np.linalg.solve(free, variance).astype(float, copy=False)
    variance, mean = (solved + solved.mT) / 2, mean.copy()
    mean[:, :size] -= (scores @ mixes @ variance)[:, 0]
    return mean, variance

"""What an ANOVA fit's residuals still hold, which its search would not find by small steps.

A feature that is left out, or whose prior variance is tiny, adds nothing to the gradient in θ.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from polgp.arrays import Array, Indices
from polgp.inference.latent.model import Model
from polgp.terms import Anova, Curves
from polgp.terms.selection import pairs_among

FINE_INPUTS = 2  # up to this many curves may be a series or a map
_FINE_LENGTHS = (0.3, 0.1, 0.03, 0.01)  # warped standard deviations
_ROWS = 5_000  # at most are screened: more would show fainter structure, at linear cost
_STRIKING = 3.3  # standard errors, which chance passes once in a thousand tries
_MOST_FAVOURED = 40  # products added to the search's own, whose cost they raise
_SHORTER = np.log([1.0, 2.0, 4.0, 8.0, 16.0, 32.0])
_WORTH_A_JUMP = 3.0  # nats: odds of 20 to 1
_PAIRED_FUNCTIONS, _ALL_PAIRED = 3, 60  # of each input; fewer, if that would pass the second


def screen(model: Model, theta: Array, scores: Array, precision: Array) -> tuple[Array, Indices]:
    """θ with shorter length-scales where that is plainly better, and products worth trying.

    `scores` and `precision` are the distinct rows'. Each function is judged as if it stood alone.
    """
    kernel, x, theta = model.anova_at(theta), model.rows.points.x, theta.copy()
    some = slice(None, None, -(-len(scores) // _ROWS))
    x, scores, precision = x[some], scores[some], precision[some]
    # Unequal noise makes some sums of scores larger than the precisions lead one to expect.
    noise = max(scores @ scores / precision.sum(), 1.0)
    for index, axis in enumerate(kernel.axes):
        at = kernel.lengthscale_index(index)
        if not (isinstance(axis, Curves) and model.space.free[at]):
            continue
        information = axis.moments[: len(axis.values)] * precision.sum()
        squares = axis.rough_sums(x[:, axis.column], scores) ** 2 / information / noise
        if (squares > _STRIKING**2).any():
            trials = model.space.clip(theta - np.outer(_SHORTER, np.arange(len(theta)) == at))
            log_posteriors = np.array(
                [_log_posterior(model, t, index, information, squares) for t in trials]
            )
            log_posteriors[0] += _WORTH_A_JUMP
            theta = trials[log_posteriors.argmax()]
    return theta, _striking_pairs(kernel, x, scores, precision)


def _log_posterior(
    model: Model, theta: Array, axis: int, information: Array, squares: Array
) -> float:
    """The log posterior of θ, from one axis's main effect alone."""
    kernel = model.anova_at(theta)
    variances = kernel.functions.values[kernel.edges[axis] :][: len(squares)]
    strength = information * np.exp(variances + kernel.orders.values[0])
    gain = squares * strength / (1 + strength) - np.log1p(strength)
    return 0.5 * gain.sum() + model.space.log_prior(theta)[0]


def _striking_pairs(kernel: Anova, x: Array, scores: Array, precision: Array) -> Indices:
    each = np.clip(_ALL_PAIRED // len(kernel.axes), 1, _PAIRED_FUNCTIONS)
    counts = np.minimum(np.diff(kernel.edges), each)
    rank = np.arange(kernel.edges[-1]) - kernel.edges[kernel.owner[:-1]]
    functions = np.flatnonzero(rank < each)
    table = np.vstack(
        [axis(x[:, axis.column], c) for axis, c in zip(kernel.axes, counts, strict=True)]
    )
    pairs = pairs_among(kernel, functions)
    at = tuple(np.searchsorted(functions, pairs[:, :2].T))
    squares = table**2
    noise = (squares * (precision + scores**2) / 2 @ squares.T)[at]
    sizes = np.abs((table * scores @ table.T)[at]) / np.sqrt(noise + 1e-300)
    striking = np.argsort(-sizes, kind="stable")[:_MOST_FAVOURED]
    return pairs[striking[sizes[striking] > _STRIKING]]


def fine_starts(model: Model, theta: Array, scores: Array, precision: Array) -> list[Array]:
    """Starts with far shorter length-scales, if neighbouring rows' residuals are alike: a series
    or a map can hide fine structure in what a first search took for noise."""
    kernel = model.anova
    curves = [index for index, axis in enumerate(kernel.axes) if isinstance(axis, Curves)]
    if not 0 < len(curves) <= FINE_INPUTS or len(scores) < 10:
        return []
    columns = [kernel.columns[index] for index in curves]
    x, place = np.unique(model.rows.points.x[:, columns].round(9), axis=0, return_inverse=True)
    place = place.ravel()  # NumPy 2.0.0 gives it two axes
    residuals = np.bincount(place, scores) / np.sqrt(np.bincount(place, precision))
    products = residuals * residuals[KDTree(x).query(x, 2)[1][:, 1] % len(x)]
    # Mutual neighbours count twice.
    if products.sum() < _STRIKING * 0.7 * np.sqrt(2 * products @ products):
        return []
    starts = np.tile(model.space.start, (len(_FINE_LENGTHS), 1))
    lengthscales = [kernel.lengthscale_index(index) for index in curves]
    starts[:, lengthscales] = np.log(_FINE_LENGTHS)[:, None]
    starts[:, 1] += 1  # smoother, so that the bounded basis holds all of the kernel
    of_family = model.space.has_role("family")
    starts[:, of_family] = theta[of_family]
    return list(model.space.clip(starts))

"""Leaving one row out of several latent functions at once.

Dividing a row's sites out of each function is not enough. The row has moved f, and so changed its
neighbours' residuals, their σ, and their influence on f. One Newton step follows that round, for
every row at once. Arrays are (rows left out, all rows).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices
from polgp.families.base import Marginal, View
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.predictor import Predictor
from polgp.linalg import chunks

_MOST_ROWS = 3_000  # the cost is quadratic, while the total correction falls as 1/rows
_MOST_STRETCH = 10  # of a variance, which one step could otherwise make infinite or negative
_LONGEST = 10.0  # step in log σ. Where f interpolates, a Newton step would overflow


class Coupling(NamedTuple):
    """What the step changes in each row's cavity of f, and the further functions' cavities."""

    shift: Array | float
    stretch: Array | float  # of the variance
    further: list[tuple[Array, Array]]


class _Without:
    """One function's posterior with each of some rows' sites divided out in turn."""

    def __init__(self, fit: Conditional, rows: Indices) -> None:
        model, self.fit, self.diagonal = fit.model, fit, (np.arange(len(rows)), rows)
        self.leaving = np.zeros((len(rows), len(model.offset)))  # the share of each row that does
        self.leaving[self.diagonal] = (
            1 / np.broadcast_to(model.outcomes.copies, len(model.offset))[rows]
        )
        self._columns = self._covary(np.ceil(self.leaving))
        share = self.leaving[self.diagonal]
        free = 1 - fit.leverage[rows] * share
        self._gain = (fit.sites.precision[rows] * share / free)[:, None]
        self.mean = fit.fitted - self._columns * (fit.scores[rows] * share / free)[:, None]
        self.variance = fit.variances + self._gain * self._columns**2
        self.covariance = self._columns / free[:, None]  # with the row that left

    def _covary(self, values: Array) -> Array:
        model, solver = self.fit.model, self.fit.solver
        n = len(model.offset)
        summed = sparse.csr_array((np.ones(n), (model.row_of, np.arange(n)))) @ values.T
        return solver.solve(summed / solver.precision[:, None]).latent[model.row_of].T

    def excess(self, view: View, weights: Array, at: Array) -> tuple[Array, Array]:
        """By how much a view's scores and precisions exceed the remaining sites'."""
        score, precision, _ = view.family.derivatives(view.outcomes, at)
        sites, weights = self.fit.sites, weights * view.share
        known = self.fit.scores - sites.precision * (at - self.fit.fitted)
        staying = 1 - self.leaving
        return staying * (weights * score - known), staying * (
            weights * precision - sites.precision
        )

    def step(self, scores: Array) -> Array:
        moved = self._covary(scores)
        return moved + self._gain * self._columns * moved[self.diagonal][:, None]

    def marginal(self, mean: Array) -> Marginal:
        precision = self.fit.sites.precision / self.fit.model.outcomes.copies
        return Marginal(mean, self.variance, precision * self.variance)


def coupling(predictor: Predictor) -> Coupling:
    main, *further = predictor.latents
    n = len(main.model.offset)
    if not further or n > _MOST_ROWS:
        return Coupling(0.0, 1.0, [fit.cavity() for fit in further])
    steps = [_step(predictor, np.arange(n)[part]) for part in chunks(n, n)]
    shift, stretch, *means = np.hstack(steps)
    cavities = [(mean, fit.cavity()[1]) for mean, fit in zip(means, further, strict=True)]
    return Coupling(shift, stretch, cavities)


def _step(predictor: Predictor, rows: Indices) -> Array:
    family, model = predictor.family, predictor.latents[0].model
    main, *further = every = [_Without(fit, rows) for fit in predictor.latents]
    marginals = [function.marginal(function.mean) for function in every]
    for index, function in enumerate(further, start=1):
        view = family.view(index, model.outcomes, marginals)
        scores = function.excess(view, model.weights, function.mean)[0]
        marginals[index] = function.marginal(
            function.mean + function.step(scores).clip(-_LONGEST, _LONGEST)
        )
    view = family.view(0, model.outcomes, marginals)
    # Only what the further functions change: a Fisher step would overshoot on the rest.
    scores, precisions = np.subtract(
        main.excess(view, model.weights, main.mean),
        main.excess(View(family, model.outcomes), model.weights, main.mean),
    )
    narrowing = (main.covariance**2 * precisions).sum(axis=1) / main.variance[main.diagonal]
    stretch = 1 / np.maximum(1 + narrowing, 1 / _MOST_STRETCH)
    shift = stretch * (main.covariance * scores).sum(axis=1)
    return np.array([shift, stretch, *(marginal.mean[main.diagonal] for marginal in marginals[1:])])

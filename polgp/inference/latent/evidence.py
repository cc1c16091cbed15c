"""The marginal likelihood as a function of θ."""

from __future__ import annotations

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional, Sites
from polgp.inference.latent.laplace import Approximation, laplace
from polgp.inference.latent.model import Model
from polgp.inference.latent.moment_matching import match_moments
from polgp.linalg import NotPositiveDefinite
from polgp.solvers.prior import Layout

TIGHT = 1e-10  # the squared length of the last step to the mode of f: 1e-5 posterior sd


def approximate(blank: Conditional, start: Array, tolerance: float) -> Approximation:
    """By the model's own method. `start` is a guess at f at the distinct rows."""
    found, model = laplace(blank, start, tolerance), blank.model
    return match_moments(found.conditional, tolerance) if model.matches_moments else found


class Evidence:
    """Called with θ, gives the posterior of f, the log marginal likelihood and its gradient. Each
    call starts from the last one's mode, and the first from `start` (n,).
    """

    def __init__(self, model: Model, layout: Layout, start: Array | None = None) -> None:
        self.model, self.layout = model, layout
        self._latent = np.zeros(len(model.rows)) if start is None else start
        self._sites: Sites | None = None
        self._last: tuple[Approximation, float] | None = None  # with its tolerance

    def __call__(self, theta: Array, tolerance: float = TIGHT) -> Approximation:
        model = self.model
        blank = Conditional(model, self.layout, theta, self._sites or Sites(*np.empty((2, 0))))
        if self._last is not None and np.array_equal(self._last[0].conditional.theta, theta):
            if self._last[1] <= tolerance or model.family.gaussian:
                return self._last[0]
            blank.prior = self._last[0].conditional.prior
        result = self._last = None
        if model.matches_moments and self._sites is not None:
            result = match_moments(blank, tolerance)
        if result is None or not (result.converged and np.isfinite(result.evidence)):
            result = approximate(blank, self._latent, tolerance)
        if not np.isfinite(result.evidence):
            raise NotPositiveDefinite
        self._latent, self._sites = result.conditional.solution.latent, result.conditional.sites
        self._last = result, tolerance
        return result

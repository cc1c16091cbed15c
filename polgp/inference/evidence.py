"""The marginal likelihood as a function of θ, and its maximum."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from polgp.arrays import Array
from polgp.covariance import Layout, NotPositiveDefinite
from polgp.inference.conditional import Conditional, Sites
from polgp.inference.laplace import Approximation, laplace
from polgp.inference.model import Model
from polgp.inference.moment_matching import match_moments
from polgp.inference.parameters import Space

TIGHT = 1e-10
_WALL = 50.0  # stiffness of the penalty outside the bounds


class Evidence:
    """Approximates the posterior at one θ after another, each time starting from the last."""

    def __init__(self, model: Model, layout: Layout, start: Array | None = None) -> None:
        self.model, self.layout = model, layout
        self._latent = np.zeros(len(model.rows)) if start is None else start
        self._sites: Sites | None = None

    def __call__(self, theta: Array, tolerance: float = TIGHT) -> Approximation:
        model = self.model
        matching = model.latent != "laplace" and not model.family.gaussian
        blank = Conditional(model, self.layout, theta, self._sites or Sites(*np.empty((2, 0))))
        result = None
        if matching and self._sites is not None:
            result = match_moments(blank, tolerance)
        if result is None or not (result.converged and np.isfinite(result.evidence)):
            result = laplace(blank, self._latent, tolerance)
            if matching:
                result = match_moments(result.conditional, tolerance)
        if not np.isfinite(result.evidence):
            raise NotPositiveDefinite
        self._latent, self._sites = result.conditional.solution.latent, result.conditional.sites
        return result


class Optimum(NamedTuple):
    theta: Array
    height: float  # log evidence plus log hyperprior
    spread: Array | None  # the optimiser's inverse Hessian over the free coordinates
    converged: bool


def initial_spread(model: Model) -> Array:
    space = model.space
    information = np.array([p.information for p in space.parameters])[space.free]
    return np.diag(1 / (2.0 + information * model.weights.sum()))


def maximise(
    evidence: Evidence,
    start: Array,
    spread: Array | None,
    tolerance: float,
    tick: Callable[[], object],
    rival: Optimum | None = None,
) -> Optimum:
    """BFGS until a step gains under `tolerance` nats, or until it is plainly finding `rival`."""
    space = evidence.model.space
    free = space.free
    best = Optimum(start, -np.inf, spread, False)
    heights: list[float] = []
    slope = np.zeros(free.sum())

    def loss(coordinates: Array) -> tuple[float, Array]:
        nonlocal best, slope
        tick()
        wanted = start.copy()
        wanted[free] = coordinates
        theta = space.clip(wanted)
        try:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                result = evidence(theta, max(tolerance / 3, TIGHT))
                gradient = result.gradient()
        except NotPositiveDefinite:
            away = coordinates - best.theta[free]
            return float(1e3 * (1 + away @ away) - best.height), 2e3 * away
        prior, prior_gradient = space.log_prior(theta)
        height, outside = result.evidence + prior, (wanted - theta)[free]
        gradient = np.where(outside == 0, -(gradient + prior_gradient)[free], 0.0)
        if height > best.height:
            best, slope = Optimum(theta, height, spread, False), gradient
        return float(0.5 * _WALL * outside @ outside - height), gradient + _WALL * outside

    def stop_if_settled(intermediate_result: OptimizeResult) -> None:
        heights.append(best.height)
        flat = len(heights) > 1 and heights[-1] - heights[-2] < tolerance
        if flat and slope @ first_spread @ slope < 30 * tolerance:
            raise StopIteration
        if rival is not None and np.abs(best.theta - rival.theta).max() < 0.5:
            raise StopIteration

    first_spread = initial_spread(evidence.model)
    options = {"hess_inv0": first_spread if spread is None else spread, "maxiter": 300}
    found = minimize(
        loss, start[free], jac=True, method="BFGS", callback=stop_if_settled, options=options
    )
    if not np.isfinite(best.height):
        raise NotPositiveDefinite
    slope = _unblocked(space, best.theta, -slope)
    return best._replace(
        spread=_tame(found.hess_inv), converged=bool(slope @ first_spread @ slope < 0.1)
    )


def remaining_gain(fit: Approximation, spread: Array | None) -> float:
    """The nats that a Newton step from this fit would gain."""
    model, theta = fit.conditional.model, fit.conditional.theta
    space = model.space
    slope = fit.gradient() + space.log_prior(theta)[1]
    slope = _unblocked(space, theta, slope[space.free])
    return float(slope @ (initial_spread(model) if spread is None else spread) @ slope / 2)


def _unblocked(space: Space, theta: Array, uphill: Array) -> Array:
    """The slope in the free coordinates, without the parts that push against a bound."""
    room = np.where(
        uphill < 0, (theta - space.lower)[space.free], (space.upper - theta)[space.free]
    )
    return np.where(room < 1e-2, 0.0, uphill)


def _tame(spread: Array) -> Array | None:
    """An inverse Hessian that is safe to start another search from."""
    if not np.isfinite(spread).all():
        return None
    values, vectors = np.linalg.eigh(spread)
    tamed = (vectors * np.clip(values, 1e-9, 2.0)) @ vectors.T
    return (tamed + tamed.T) / 2

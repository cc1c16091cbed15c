"""Climbing to the mode of the hyperparameters.

BFGS with short steps, which keeps its curvature from one climb to the next and stops by the nats
left to gain. SciPy's L-BFGS-B can do neither. In its place, twelve fits took 201 evaluations
against 153 and half as long again, and five ended 0.1 to 0.2 nats lower (benchmarks/optimiser/).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from polgp.arrays import Array, Indices
from polgp.inference.latent.evidence import TIGHT
from polgp.inference.latent.laplace import Approximation
from polgp.inference.latent.model import Model
from polgp.inference.latent.space import Space
from polgp.linalg import NotPositiveDefinite

_LONGEST_STEP = 1.0  # in any coordinate: a factor of e, so that a step seldom leaps to another mode
_SAME_MODE = 0.7  # a climb within a factor of 2 of the best in every coordinate is abandoned
_MOST_STEPS = 300
BASE_CURVATURE = 2.0  # assumed of every coordinate, before the rows add theirs

Tick = Callable[[], object]


class Fit(Protocol):
    @property
    def evidence(self) -> float: ...

    def gradient(self) -> Array: ...


class Objective(Protocol):
    """A model's log marginal likelihood, as a function of θ."""

    model: Model

    def __call__(self, theta: Array, tolerance: float) -> Fit: ...


class Optimum(NamedTuple):
    theta: Array
    log_posterior: float = -np.inf  # log evidence plus log hyperprior
    curvature: Array | None = None  # minus the Hessian, roughly, over the free coordinates
    converged: bool = True


def usual_curvature(model: Model) -> Array:
    """Of each free coordinate, before anything has been measured."""
    space = model.space
    information = np.array([p.information for p in space.parameters])[space.free]
    return BASE_CURVATURE + information * model.weights.sum()


class _Slope(NamedTuple):
    ascent: Array  # in the free coordinates
    movable: Indices  # positions of those that do not push against a bound

    @staticmethod
    def of(fit: Fit, space: Space, theta: Array) -> _Slope:
        ascent = (fit.gradient() + space.log_prior(theta)[1])[space.free]
        room = np.where(
            ascent < 0, (theta - space.lower)[space.free], (space.upper - theta)[space.free]
        )
        return _Slope(ascent, np.flatnonzero(room > 1e-6))

    def newton_step(self, curvature: Array) -> Array:
        step, movable = np.zeros_like(self.ascent), self.movable
        try:
            step[movable] = np.linalg.solve(
                curvature[np.ix_(movable, movable)], self.ascent[movable]
            )
        except np.linalg.LinAlgError:  # one huge update can round the other directions away
            step[movable] = self.ascent[movable] / curvature.diagonal()[movable]
        return step

    def gain(self, curvature: Array) -> float:
        return float(self.ascent @ self.newton_step(curvature) / 2)


def remaining_gain(fit: Approximation, curvature: Array | None) -> float:
    """The nats that a Newton step from this fit would gain."""
    model, theta = fit.conditional.model, fit.conditional.theta
    usual = np.diag(usual_curvature(model))
    return _Slope.of(fit, model.space, theta).gain(usual if curvature is None else curvature)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def maximise(
    evidence: Objective,
    start: Optimum,
    tolerance: float,
    tick: Tick,
    incumbent: Optimum | None = None,
) -> Optimum:
    """The mode of the log posterior of θ, from `start`. It stops when under `tolerance` nats are
    left to gain, or when it is plainly heading for the `incumbent`, a mode that is known already.
    `tick` is called at each evaluation.
    """
    space, usual = evidence.model.space, np.diag(usual_curvature(evidence.model))

    def measure(theta: Array, least: float) -> tuple[float, _Slope | None]:
        """The log posterior, and its gradient if it reaches `least`."""
        tick()
        try:
            fit = evidence(theta, max(tolerance / 3, TIGHT))
        except NotPositiveDefinite:
            return -np.inf, None
        log_posterior = fit.evidence + space.log_prior(theta)[0]
        return log_posterior, _Slope.of(fit, space, theta) if log_posterior >= least else None

    theta, curvature = start.theta, usual if start.curvature is None else start.curvature
    log_posterior, slope = measure(theta, -np.inf)
    if slope is None or not np.isfinite(slope.ascent).all():
        raise NotPositiveDefinite
    reach, fresh = _LONGEST_STEP, start.curvature is None
    for _ in range(_MOST_STEPS):
        # The measured curvature may be too high, so the usual one has a say too.
        if slope.gain(curvature) < tolerance and slope.gain(usual) < 10 * tolerance:
            break
        if incumbent is not None and np.abs(theta - incumbent.theta).max() < _SAME_MODE:
            break
        step, trial = slope.newton_step(curvature), theta.copy()
        trial[space.free] += step * min(1.0, reach / np.abs(step).max())
        trial = space.clip(trial)
        step = (trial - theta)[space.free]
        promised = step @ slope.ascent
        new_log_posterior, new_slope = (
            measure(trial, log_posterior) if promised > 0 else (-np.inf, None)
        )
        if new_slope is not None and np.isfinite(new_slope.ascent).all():
            curvature = _updated(curvature, step, slope.ascent - new_slope.ascent)
            theta, log_posterior, slope = trial, new_log_posterior, new_slope
            reach, fresh = min(3 * reach, _LONGEST_STEP), False
        elif promised > tolerance / 10:  # backtrack to the top of the interpolating parabola
            share = promised / (2 * (promised + log_posterior - new_log_posterior))
            reach = np.abs(step).max() * np.clip(share, 0.15, 0.5)
        elif fresh:  # rounding is all that is left to climb
            break
        else:
            curvature, reach, fresh = usual, _LONGEST_STEP / 10, True
    return Optimum(
        theta,
        log_posterior,
        curvature,
        min(slope.gain(usual), slope.gain(curvature)) < max(tolerance, 0.1),
    )


def _updated(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = curvature @ step
    bend, seen = step @ expected, step @ change
    if seen < 0.2 * bend:
        share = 0.8 * bend / (bend - seen)
        change = share * change + (1 - share) * expected
    curvature = curvature - np.outer(expected, expected) / bend
    return curvature + np.outer(change, change) / (step @ change) + 1e-8 * np.eye(len(step))

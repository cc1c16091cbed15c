"""The joint density of θ and f, in the coordinates that the sampler moves in.

For a non-Gaussian family, f is the mean of a Gaussian approximation at θ plus a linear map of
standard normal noise. Any approximation that θ alone decides leaves the density exact; a close one
makes the noise nearly independent of θ.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from polgp.arrays import Array
from polgp.families import Likelihood
from polgp.inference.latent.conditional import Conditional, Sites
from polgp.inference.latent.laplace import LEAST_PRECISION, sites_at
from polgp.inference.latent.model import Model
from polgp.inference.posterior.posterior import Draw, State
from polgp.linalg import NotPositiveDefinite
from polgp.solvers.prior import Layout

# Standard normal nodes. They are few, since every θ pays for them, and they affect only the mixing.
_NODES = np.linspace(-3.2, 3.2, 11)[:, None]
_SHARES = softmax(-0.5 * _NODES[:, 0] ** 2)
_MOST_REFINEMENTS = 4
_SMALL_CHANGE = 0.1  # variance of the change that another step would make to the log sites
_JITTER = 1e-5  # of an observation's own variance


def _averaged_sites(model: Model, family: Likelihood, mean: Array, variance: Array) -> Sites:
    """The likelihood's score and curvature, averaged over f. Unlike Laplace's, they see skew."""
    if family.stacked:  # one node for all the coupled rows would be a poor average
        return sites_at(model, family, mean - model.prior_mean)
    nodes = mean + np.sqrt(variance) * _NODES
    score, precision = (_SHARES @ d for d in family.derivatives(model.outcomes, nodes)[:2])
    precision = np.maximum(precision, LEAST_PRECISION / model.spread**2)
    return Sites(model.weights * precision, mean - model.prior_mean + score / precision)


def _refined(fit: Conditional, family: Likelihood) -> Conditional:
    """The further θ is from typical, the more variational steps its sites need."""
    before, last_change = fit, np.inf
    for _ in range(_MOST_REFINEMENTS):
        with np.errstate(over="ignore", invalid="ignore"):
            sites = _averaged_sites(fit.model, family, fit.fitted, fit.variances)
            scores = sites.precision * (sites.location + fit.model.prior_mean - fit.fitted)
            slope, bend = scores - fit.scores, sites.precision - fit.sites.precision
            change = float(slope**2 @ fit.variances + 0.5 * bend**2 @ fit.variances**2)
        if change < _SMALL_CHANGE:
            break
        # Stacked sites keep the mode's precision, and overshoot where the curvature is far greater.
        if family.stacked and not change < last_change:
            return before
        before, last_change, fit = fit, change, fit.given(sites)
    return fit


@dataclass(frozen=True, eq=False)
class Target:
    model: Model
    layout: Layout
    mean: Array  # of each observation's f, at a typical θ
    variance: Array

    @staticmethod
    def about(mode: Conditional) -> Target:
        model, family = mode.model, mode.model.family_at(mode.theta)
        mean, variance = mode.fitted, mode.variances
        # Gaussian and stacked sites average over nothing, so the mode is already their fixed point.
        steps = 0 if family.gaussian or family.stacked else 10
        for _ in range(steps):  # half steps, since full ones may oscillate
            fit = mode.given(_averaged_sites(model, family, mean, variance))
            mean, variance = (mean + fit.fitted) / 2, (variance + fit.variances) / 2
        return Target(model, mode.layout, mean, variance)

    def at(self, theta: Array) -> Position | None:
        """None where the density is zero, or too small to compute."""
        model, family = self.model, self.model.family_at(theta)
        if not model.space.contains(theta):
            return None
        try:
            if family.gaussian:
                sites = sites_at(model, family, np.zeros(len(self.mean)))
                return Position(Conditional(model, self.layout, theta, sites), family)
            sites = _averaged_sites(model, family, self.mean, self.variance)
            return Position(_refined(Conditional(model, self.layout, theta, sites), family), family)
        except NotPositiveDefinite:
            return None

    def log_posterior(self, theta: Array) -> float:
        """Of θ alone: exact for the Gaussian family, Laplace's for a stacked model, and
        otherwise a variational bound."""
        here = self.at(theta)
        if here is None:
            return -np.inf
        if here.family.gaussian or here.family.stacked:
            return here.log_density(np.zeros(len(self.mean)))
        deviations = _NODES * np.sqrt(here.gaussian.variances)
        return float(_SHARES @ [here.log_density(deviation) for deviation in deviations])


class Position:
    """What the density needs at one θ."""

    def __init__(self, gaussian: Conditional, family: Likelihood) -> None:
        self.gaussian, self.family = gaussian, family
        self.model, self.theta = gaussian.model, gaussian.theta
        self._fitted, self._scores = gaussian.fitted, gaussian.scores
        penalty = gaussian.solution.penalty + gaussian.solver.log_det
        self._log_normaliser = self.model.space.log_prior(self.theta)[0] - 0.5 * penalty

    @property
    def noise_size(self) -> int:
        return 0 if self.family.gaussian else self.gaussian.solver.noise_size

    def deviation(self, noise: Array) -> Array:
        """f minus its mean for each column of noise; its covariance is the Gaussian posterior's."""
        if not len(noise):
            return np.zeros((len(self._fitted), noise.shape[1]))
        return self.gaussian.solver.deviation(noise)[self.model.row_of]

    def log_likelihood(self, deviation: Array) -> float:
        f = self._fitted + deviation
        return float(self.model.weights @ self.family.log_density(self.model.outcomes, f))

    def log_ratio(self, deviation: Array) -> float:
        """The log likelihood minus the log sites."""
        sites = deviation @ (self._scores - 0.5 * self.gaussian.sites.precision * deviation)
        return self.log_likelihood(deviation) - float(sites)

    def log_density(self, deviation: Array) -> float:
        """Of θ and the noise, less the noise's own standard normal density."""
        return self._log_normaliser + self.log_ratio(deviation)

    def state(self, deviation: Array) -> State | Draw:
        sites = self.gaussian.sites
        if self.family.gaussian:
            return State(1.0, self.theta, sites)
        latent = self._fitted + deviation - self.model.prior_mean
        unit = self.model.weights / self.model.spread**2
        return Draw(1.0, self.theta, latent, _JITTER / (sites.precision + unit))

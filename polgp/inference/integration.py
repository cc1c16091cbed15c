"""Integrating hyperparameters out by adaptive importance sampling on quasi-random points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri, logsumexp, ndtri, softmax

from polgp.arrays import Array, Indices
from polgp.covariance import NotPositiveDefinite
from polgp.inference.conditional import Conditional
from polgp.inference.evidence import Evidence
from polgp.inference.posterior import Posterior, State

_TAIL_DF = 7.0
_ROUNDS, _MOST_ROUNDS, _ROUND_SIZE = 3, 8, 128
_ENOUGH_SAMPLES = 100  # effective
_COMPONENTS = 64


@dataclass(frozen=True, eq=False)
class Proposal:
    """A multivariate t over the free coordinates."""

    centre: Array
    covariance: Array

    @cached_property
    def root(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _inverse_root(self) -> Array:
        return np.linalg.inv(self.root)

    def transform(self, uniforms: Array) -> Array:
        """Draws from uniforms that have one more column than there are coordinates."""
        stretch = np.sqrt(_TAIL_DF / chdtri(_TAIL_DF, uniforms[..., :1]))
        return self.centre + stretch * ndtri(uniforms[..., 1:]) @ self.root.T

    def _squares(self, points: Array) -> Array:
        return (((points - self.centre) @ self._inverse_root.T) ** 2).sum(axis=-1)

    def log_density(self, points: Array) -> Array:
        """Up to a constant that is the same for all proposals of this dimension."""
        power = (_TAIL_DF + len(self.centre)) / 2
        log_root = np.log(self.root.diagonal()).sum()
        return -power * np.log1p(self._squares(points) / _TAIL_DF) - log_root

    def turn(self, point: Array, angle: float, rng: np.random.Generator) -> Array:
        """A move that is reversible under this distribution.

        A t is a normal of random scale: draw the scale given the point, then rotate the point
        towards a fresh normal draw.
        """
        variance = (_TAIL_DF + self._squares(point)) / rng.chisquare(_TAIL_DF + len(point))
        fresh = np.sqrt(variance) * self.root @ rng.standard_normal(len(point))
        return self.centre + np.cos(angle) * (point - self.centre) + np.sin(angle) * fresh


def _restart(mode: Conditional) -> Evidence:
    return Evidence(mode.model, mode.layout, mode.solution.latent)


def curvature(mode: Conditional, coordinates: Indices) -> Array:
    """Minus the Hessian of the log posterior in these coordinates, from its gradients."""
    evidence, space = _restart(mode), mode.model.space

    def gradient(theta: Array) -> Array:
        return (evidence(theta).gradient() + space.log_prior(theta)[1])[coordinates]

    here, rows = gradient(mode.theta), []
    for index in coordinates:
        nearer_top = space.upper[index] - mode.theta[index] < mode.theta[index] - space.lower[index]
        step = min(1e-2, (space.upper[index] - space.lower[index]) / 4) * (-1 if nearer_top else 1)
        rows.append(
            (here - gradient(mode.theta + step * (np.arange(len(mode.theta)) == index))) / step
        )
    return (np.array(rows) + np.array(rows).T) / 2


def _normal_approximation(mode: Conditional, coordinates: Indices) -> Array:
    space = mode.model.space
    # The bounds alone confine a coordinate about as much as this precision does.
    confinement = np.diag(12 / (space.upper - space.lower)[coordinates] ** 2)
    values, vectors = np.linalg.eigh(curvature(mode, coordinates) + confinement)
    return (vectors / np.maximum(values, 0.25)) @ vectors.T


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    thetas: Array
    log_weights: Array
    proposal: Proposal  # matched to the sample's moments

    @property
    def effective_size(self) -> float:
        return float(1 / (softmax(self.log_weights) ** 2).sum())


def importance_sample(
    mode: Conditional,
    log_posterior: Callable[[Array], float],
    seed: int,
    tick: Callable[[], object],
) -> ImportanceSample:
    """Each round's proposal has the moments of the weighted points so far, and every point is
    weighted against the mixture of all proposals (Cornuet, Marin, Mira and Robert 2012)."""
    from scipy.stats import qmc

    free = np.flatnonzero(mode.model.space.free)

    def height(theta: Array) -> float:
        tick()
        with np.errstate(all="ignore"):
            value = log_posterior(theta)
        return value if np.isfinite(value) else -np.inf

    sobol = qmc.Sobol(len(free) + 1, seed=seed)
    proposals = [Proposal(mode.theta[free], _normal_approximation(mode, free))]
    thetas, heights = np.empty((0, len(mode.theta))), np.empty(0)
    while True:
        new = np.tile(mode.theta, (_ROUND_SIZE, 1))
        new[:, free] = proposals[-1].transform(np.clip(sobol.random(_ROUND_SIZE), 1e-9, 1 - 1e-9))
        thetas = np.vstack([thetas, new])
        heights = np.append(heights, [height(theta) for theta in new])
        points = thetas[:, free]
        log_weights = heights - logsumexp([p.log_density(points) for p in proposals], axis=0)
        weights = softmax(log_weights)
        # With few effective points, lean on the last proposal.
        trust = 1 / (1 + (len(free) + 2) * (weights @ weights))
        centre = trust * weights @ points + (1 - trust) * proposals[-1].centre
        scatter = (points - centre).T * weights @ (points - centre)
        proposal = Proposal(centre, trust * 0.85 * scatter + (1 - trust) * proposals[-1].covariance)
        sample = ImportanceSample(thetas, log_weights, proposal)
        enough = len(proposals) >= _ROUNDS and sample.effective_size >= _ENOUGH_SAMPLES
        if enough or len(proposals) == _MOST_ROUNDS:
            return sample
        proposals.append(proposal)


def _states(mode: Conditional, weights: Array, thetas: Array) -> list[State]:
    evidence = _restart(mode)
    return [
        State(float(weight), theta, evidence(theta).conditional.sites)
        for weight, theta in zip(weights, thetas, strict=True)
    ]


def integrate(posterior: Posterior, seed: int, tick: Callable[[], object]) -> Posterior:
    mode, space = posterior.mode, posterior.model.space
    evidence = _restart(mode)

    def log_posterior(theta: Array) -> float:
        if not space.contains(theta):
            return -np.inf
        try:
            return evidence(theta, 1e-3).evidence + space.log_prior(theta)[0]
        except NotPositiveDefinite:
            return -np.inf

    sample = importance_sample(mode, log_posterior, seed, tick)
    # Resample evenly along the widest direction, so that few components cover the posterior.
    widest = np.linalg.eigh(sample.proposal.covariance)[1][:, -1]
    widest *= np.sign(widest[np.abs(widest).argmax()])
    order = np.argsort(sample.thetas[:, space.free] @ widest)
    cumulative = np.cumsum(softmax(sample.log_weights)[order])
    picks = order[np.searchsorted(cumulative, (np.arange(_COMPONENTS) + 0.5) / _COMPONENTS)]
    kept, counts = np.unique(picks, return_counts=True)
    diagnostics = {"points": len(sample.thetas), "effective_points": sample.effective_size}
    return replace(
        posterior,
        states=_states(mode, counts / _COMPONENTS, sample.thetas[kept]),
        diagnostics=posterior.diagnostics | diagnostics,
    )


def integrate_marked(posterior: Posterior) -> Posterior:
    """Integrate only the parameters that ask for it, by the unscented rule (2d points)."""
    mode, space = posterior.mode, posterior.model.space
    marked = np.flatnonzero(space.free & np.array([p.integrated for p in space.parameters], bool))
    if not marked.size:
        return posterior
    steps = np.sqrt(len(marked)) * np.linalg.cholesky(_normal_approximation(mode, marked)).T
    thetas = np.tile(mode.theta, (2 * len(marked), 1))
    thetas[:, marked] += np.vstack([steps, -steps])
    weights = np.full(len(thetas), 1 / len(thetas))
    return replace(posterior, states=_states(mode, weights, space.clip(thetas)))

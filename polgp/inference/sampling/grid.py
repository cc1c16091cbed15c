"""Integrating one standard deviation on a grid, with some other hyperparameters at their best.

Near zero its posterior is too skewed for a rule that starts from the mode's curvature alone.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from polgp.arrays import Array, Mask
from polgp.inference.latent.evidence import Evidence
from polgp.inference.latent.laplace import Approximation
from polgp.inference.posterior.posterior import Posterior, State
from polgp.inference.sampling.importance import normal_approximation
from polgp.inference.search.optimiser import Optimum, Tick, maximise

_CELLS, _REACH = 8, 3.0  # posterior standard deviations, so cells are under one of them wide
_LEAST_WEIGHT = 0.005  # every later effect factors each state again
_CLOSE, _MODE_TOLERANCE = 0.01, 1e-4  # nats; and the squared length of the last step in f


def integrate_deviation(posterior: Posterior, index: int, others: Mask, tick: Tick) -> Posterior:
    """`index` is its coordinate. The mode moves to its root mean square."""
    mode, model, space = posterior.mode, posterior.model, posterior.model.space
    on_grid, others = np.arange(len(others)) == index, others & space.free
    evidence = Evidence(model, mode.layout, mode.solution.latent)

    def best(theta: Array, moving: Mask) -> Approximation:
        if moving.any():
            evidence.model = model.holding(theta, ~moving)
            theta = maximise(evidence, Optimum(theta), _CLOSE, tick).theta
        return evidence(theta, _MODE_TOLERANCE)

    def at(deviation: float, near: Array) -> Approximation:
        return best(space.clip(np.where(on_grid, np.log(deviation), near)), others & ~on_grid)

    peak = best(mode.theta, others | on_grid).conditional
    coordinates = np.append(index, np.flatnonzero(others & ~on_grid))
    sd = np.sqrt(normal_approximation(peak.of(model), coordinates)[0, 0])
    ends = np.sqrt(max(1 - 2 * _REACH * sd, 0)), 1 + _REACH * sd
    # The prior is about flat in the deviation's root, so that measures the cells.
    roots = np.sqrt(np.exp(peak.theta[index]) * np.linspace(*ends, _CELLS + 1))
    nodes, theta = np.diff(roots**3) / 3 / np.diff(roots), peak.theta
    states, log_posteriors = list[State](), list[float]()
    for node in nodes[::-1]:
        fit = at(node, theta)
        theta = fit.conditional.theta
        states.insert(0, State(0.0, theta, fit.conditional.sites))
        log_posteriors.insert(0, fit.evidence + space.log_prior(theta)[0])
    weights = softmax(log_posteriors + np.log(np.diff(roots) / np.sqrt(nodes)))
    weights[weights < _LEAST_WEIGHT] = 0
    weights /= weights.sum()
    centre = at(np.sqrt(weights @ nodes**2), peak.theta)
    return replace(
        posterior,
        mode=centre.conditional.of(model),
        log_evidence=centre.evidence if model.overdispersion == 1 else posterior.log_evidence,
        states=[s._replace(weight=float(w)) for s, w in zip(states, weights, strict=True) if w],
    )

"""Expectation propagation and variational inference: two rules for moving all sites at once.

With each site scaled to 1 at the posterior mean, either evidence is a sum over observations
minus ½ fᵀK⁻¹f and ½ log det(I + WK).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.families import Likelihood, Outcomes
from polgp.families.quadrature import log_normal_density, normal_nodes, wide_nodes
from polgp.inference.latent.conditional import Conditional, Sites
from polgp.inference.latent.laplace import (
    LEAST_PRECISION,
    Approximation,
    kernel_gradient,
    nudged_families,
)
from polgp.linalg import chunks

_MOST_SWEEPS = 500
# A sweep that reverses the last, and is over this share of its size, is an oscillation. The step
# then shrinks by the second number, down to the third.
_OSCILLATION, _DAMPING, _LEAST_STEP = 0.7, 0.6, 0.02
# How many times a site may shrink its marginal's variance in one sweep. Under a log link, the
# curvature averaged over a vague marginal is astronomical.
_MOST_NARROWING = 100.0


class Marginals(NamedTuple):
    """Some observations' current marginals, and their sites' slope and precision."""

    weights: Array
    mean: Array
    variance: Array
    score: Array
    precision: Array


class Update(NamedTuple):
    score: Array
    precision: Array
    evidence: Array
    nodes: Array  # of the distribution under which the family's gradient is averaged
    shares: Array


Rule = Callable[[Likelihood, Outcomes, Marginals], Update]


def expectation_propagation(family: Likelihood, outcomes: Outcomes, q: Marginals) -> Update:
    """Match the moments of the marginal with the true likelihood in the site's place."""
    nodes, log_terms = wide_nodes(q.mean, q.variance)
    step = nodes - q.mean
    log_terms += log_normal_density(nodes, q.mean, q.variance)
    log_terms += q.weights * family.log_density(outcomes, nodes)
    log_terms -= step * (q.score - 0.5 * q.precision * step)
    peak = log_terms.max(axis=0)
    shares = np.exp(log_terms - peak)
    total = shares.sum(axis=0)
    shares /= total
    shift = (shares * step).sum(axis=0)
    variance = (shares * (step - shift) ** 2).sum(axis=0)
    precision = q.precision + 1 / variance - 1 / q.variance
    return Update(q.score + shift / variance, precision, peak + np.log(total), nodes, shares)


def variational(family: Likelihood, outcomes: Outcomes, q: Marginals) -> Update:
    """A natural-gradient step on the evidence lower bound: expected score and curvature."""
    nodes, shares = normal_nodes(q.mean, q.variance)
    score, precision, _ = (q.weights * (shares @ d) for d in family.derivatives(outcomes, nodes))
    expected = q.weights * (shares @ family.log_density(outcomes, nodes))
    evidence = expected + 0.5 * q.precision * q.variance
    return Update(score, precision, evidence, nodes, shares[:, None])


RULES: dict[str, Rule] = {"ep": expectation_propagation, "vi": variational}


def _updates(
    conditional: Conditional, rule: Rule, family: Likelihood
) -> list[tuple[slice, Update]]:
    model = conditional.model
    columns = (model.weights, conditional.fitted, conditional.variances, conditional.scores)
    return [
        (
            part,
            rule(
                family,
                model.outcomes[part],
                Marginals(*(c[part] for c in (*columns, conditional.sites.precision))),
            ),
        )
        for part in chunks(len(model.offset), 64)
    ]


def match_moments(conditional: Conditional, tolerance: float) -> Approximation:
    """Iterate the model's rule from these sites, more gently whenever it starts to oscillate."""
    model, theta = conditional.model, conditional.theta
    rule, family = RULES[model.latent], model.family_at(theta)
    share, last_change, last_move, change = 1.0, np.inf, np.zeros(len(model.offset)), np.inf
    for _ in range(_MOST_SWEEPS):
        updates = _updates(conditional, rule, family)
        if change < np.sqrt(tolerance) / 30 + 1e-6:
            break
        score = np.concatenate([update.score for _, update in updates])
        precision = np.concatenate([update.precision for _, update in updates])
        precision = np.maximum(precision, LEAST_PRECISION * model.weights)
        most = conditional.sites.precision + _MOST_NARROWING / conditional.variances
        score, precision = score * np.minimum(most / precision, 1), np.minimum(precision, most)
        precision = share * precision + (1 - share) * conditional.sites.precision
        score = share * score + (1 - share) * conditional.scores
        location = conditional.solution.latent[model.row_of] + score / precision
        previous, conditional = conditional, conditional.given(Sites(precision, location))
        move = (conditional.fitted - previous.fitted) / np.sqrt(previous.variances)
        widening = conditional.variances / previous.variances - 1
        change = max(np.abs(move).max(), np.abs(widening).max()) / share
        if move @ last_move < 0 and change > _OSCILLATION * last_change:
            share = max(_DAMPING * share, _LEAST_STEP)
        last_change, last_move = change, move

    def gradient() -> Array:
        total = kernel_gradient(conditional)
        for index, up, down, width in nudged_families(model, theta):
            for part, update in updates:
                at = model.outcomes[part], update.nodes
                slope = (up.log_density(*at) - down.log_density(*at)) / width
                total[index] += model.weights[part] @ (update.shares * slope).sum(axis=0)
        return total

    evidence = sum(update.evidence.sum() for _, update in updates)
    evidence -= 0.5 * (conditional.solution.penalty + conditional.solver.log_det)
    return Approximation(conditional, float(evidence), gradient, change < 1e-2)

"""Where the chains begin.

A monotone model folds the scale where many items bend, and no chain would unfold it. So several
orders of the people are refined, and those with the greatest approximate evidence are kept.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from polgp.arrays import Array, Mask
from polgp.irt import model as prior
from polgp.irt.basis import TREND
from polgp.irt.likelihood import MISSING
from polgp.irt.model import Model, State
from polgp.irt.moves import on_grid
from polgp.irt.orders import rough_orders

# More of each would refine the start further, at a cost that every order pays.
_CROSSED_ROUNDS, _FULL_ROUNDS, _NEWTON_STEPS = 8, 3, 2
_LONGEST_STEP = 1.5  # in a weight, since Newton's overshoots where an item splits people cleanly
_STRAIGHT, _BENT = -4.0, 0.0  # bendiness, for amplitudes of 0.07 and 2
_CLEAR_GAIN = 0.002  # in log evidence for each answer, before the monotone order is given up
_RIVAL = 5.0  # orders this near to the best share the chains, so that R-hat compares them


def starting_states(model: Model, codes: Any) -> list[State]:
    """The best first, and all facing the same way."""
    with np.errstate(all="ignore"):
        orders = rough_orders(codes)[: None if model.bends else 1]
        states, found = zip(*(_refined(model, order) for order in orders), strict=True)
        evidence = np.array(found)
        evidence[0] += _CLEAR_GAIN * np.count_nonzero(codes != MISSING)
        best, *rivals = (i for i in np.argsort(-evidence) if evidence[i] > evidence.max() - _RIVAL)
        return [states[best]] + [
            states[i]
            if states[i].theta @ states[best].theta > 0
            else _refined(model, -orders[i])[0]
            for i in rivals
        ]


def _refined(model: Model, order: Array) -> tuple[State, float]:
    """Fit curves and place people in turn. Returns the state and its approximate log evidence."""
    count = len(model.likelihood.thresholds.first)
    ranks = order.argsort().argsort()
    theta = ndtri((ranks + 0.5) / len(order))
    straight = State(
        theta=theta,
        weights=np.zeros((count, model.basis.size)),
        log_gaps=np.zeros(model.likelihood.thresholds.n_gaps),
        bendiness=np.full(count, _STRAIGHT),
        mean_bendiness=prior.SHARED_MEAN,
        trend_variances=np.full(TREND, prior.TREND_SCALE / (prior.TREND_SHAPE - 1)),  # their mean
    )
    kinds = [straight, straight._replace(bendiness=np.full(count, _BENT))][: 1 + model.bends]
    for number in range(-_CROSSED_ROUNDS, _FULL_ROUNDS):
        # Curves that were fitted to someone alone at an end would hold her there. So at first
        # each half is placed by the other's curves.
        placed = (ranks % 2 == number % 2) | (number >= 0)
        used = ~placed | (number >= 0)
        fits = [_fitted(model, kind._replace(theta=theta), used) for kind in kinds]
        kinds, evidence = [kind for kind, _ in fits], np.array([own for _, own in fits])
        bent = evidence[-1] > evidence[0]
        state = kinds[0]._replace(
            weights=np.where(bent[:, None], kinds[-1].weights, kinds[0].weights),
            bendiness=np.where(bent, _BENT, _STRAIGHT),
        )
        grid, heights = on_grid(model, state)
        widths = np.exp(heights).sum(axis=1)
        theta = np.where(placed, np.exp(heights) @ grid / widths, theta)
        theta = (theta - theta.mean()) / (theta.std() + 1e-9)
    return state, float(logsumexp(evidence, axis=0).sum() + np.log(widths).sum())


def _fitted(model: Model, state: State, used: Mask) -> tuple[State, Array]:
    """Newton's steps in the weights, and Laplace's log evidence for each item."""
    likelihood, precisions = model.likelihood, state.precisions
    features, weights, log_gaps = model.basis(state.theta) * used[:, None], *state[1:3]
    for _ in range(_NEWTON_STEPS):
        _, in_weights, in_gaps = likelihood.gradient(features, weights, log_gaps)
        hessian = likelihood.curvature(features, features, weights, log_gaps)[1]
        hessian += precisions[:, None] * np.eye(model.basis.size)
        step = np.linalg.solve(hessian, (in_weights - precisions * weights)[..., None])[..., 0]
        excess = np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP
        weights = weights + step / np.maximum(excess, 1)
        if used.all():
            log_gaps = log_gaps + ((in_gaps - log_gaps) / (2 + likelihood.gap_counts)).clip(-1, 1)
    state = state._replace(weights=weights, log_gaps=log_gaps)
    evidence = likelihood.by_item(features, weights, log_gaps)
    return state, evidence + (state.log_priors - np.linalg.slogdet(hessian)[1] / 2)

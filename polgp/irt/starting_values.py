"""Where the chains begin.

A monotone model folds the scale where many items bend, and no chain would unfold it, or carry a
whole end across. So several orders of the people are read from the principal components of their
answers and refined, and those with the greatest approximate evidence are kept.

That evidence learns the covariance of the items' weights. The model's prior charges every item
anew for a shape that they share. So it prefers an order that straightens them, by moving one end
beyond the other, even if that predicts the answers worse.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from polgp.arrays import Array, Mask
from polgp.irt.item_model import SHARED_MEAN, TREND, TREND_SCALE, TREND_SHAPE, Model, State
from polgp.irt.likelihood import MISSING
from polgp.irt.sampler import on_grid

# More of each would refine the start further, at a cost that every order pays.
_CROSSED_ROUNDS, _FULL_ROUNDS, _NEWTON_STEPS = 8, 3, 2
_LONGEST_STEP = 1.5  # in a weight, since Newton's overshoots where an item splits people cleanly
_STRAIGHT, _BENT = -4.0, 0.0  # bendiness, for amplitudes of 0.07 and 2
_LEARNING_ROUNDS = 5  # of the covariance, once the people are placed
_VARIANCE, _PRIOR_ITEMS = 4.0, 2  # of a weight before any is learned, and the items it counts for
_CLEAR_GAIN = 0.002  # in log evidence for each answer, before the monotone order is given up
_RIVAL = 5.0  # orders this near to the best share the chains, so that intervals span them
_APART = 1.5  # in θ: two orders differ if they put someone so far apart

_COMPONENTS, _POWER_STEPS = 4, 30  # more components hold more of a curled scale, and more noise
_NEIGHBOURS = 5, 12  # few may leave the graph in parts, and many may cut across a curl
_END_SHARES = 1 / 32, 1 / 16, 1 / 8  # of the people; refining moves a cut the rest of the way


class _Order(NamedTuple):
    state: State
    evidence: float  # approximate, as a logarithm


class _Round(NamedTuple):
    used: Mask  # the people whom the curves are fitted to
    placed: Mask  # those whom the curves then place


def starting_states(model: Model, codes: Any) -> list[State]:
    """A start for each chain in turn, given the answers' categories (n, J). All face the same way,
    and every other one is the best."""
    with np.errstate(all="ignore"):
        orders = rough_orders(codes)
        if not model.bends:
            return [_refined(model, orders[0])]
        margin = _CLEAR_GAIN * np.count_nonzero(codes != MISSING)
        best, *others = sorted(_judged(model, orders, margin), key=lambda order: -order.evidence)
    kept = [best.state]
    for state, evidence in others:
        if np.sign(state.theta) @ np.sign(best.state.theta) < 0:
            state = state._replace(theta=-state.theta, weights=state.weights * model.basis.parities)
        is_new = all(np.abs(state.theta - other.theta).max() > _APART for other in kept)
        if is_new and evidence > best.evidence - _RIVAL:
            kept.append(state)
    return [start for rival in kept[1:] for start in (best.state, rival)] or kept


def _judged(model: Model, orders: list[Array], margin: float) -> list[_Order]:
    """The first has this margin. If another still leads, that is also cut in other places."""
    states = (_refined(model, order) for order in orders)
    found = [_Order(state, _learned(model, state, []).evidence) for state in states]
    found[0] = found[0]._replace(evidence=found[0].evidence + margin)
    leader = max(found, key=lambda order: order.evidence)
    if leader is not found[0]:
        blanks = (_blank(model, order, _BENT) for order in recut(leader.state.theta))
        found += [_learned(model, state, _rounds(state.theta)) for state in blanks]
    return found


def _blank(model: Model, order: Array, bendiness: float) -> State:
    """The people at normal scores in this order, and flat curves."""
    count = len(model.likelihood.thresholds.first)
    return State(
        theta=ndtri((order.argsort().argsort() + 0.5) / len(order)),
        weights=np.zeros((count, model.basis.size)),
        log_gaps=np.zeros(model.likelihood.thresholds.n_gaps),
        bendiness=np.full(count, bendiness),
        mean_bendiness=SHARED_MEAN,
        trend_variances=np.full(TREND, TREND_SCALE / (TREND_SHAPE - 1)),  # their mean
    )


def _rounds(theta: Array) -> list[_Round]:
    """Curves that were fitted to someone alone at an end would hold her there. So at first each
    half is placed by the other's curves."""
    odd, everyone = theta.argsort().argsort() % 2 == 1, np.ones(len(theta), bool)
    crossed = [_Round(odd, ~odd), _Round(~odd, odd)] * (_CROSSED_ROUNDS // 2)
    return crossed + [_Round(everyone, everyone)] * _FULL_ROUNDS


def _refined(model: Model, order: Array) -> State:
    """Fit curves and place people in turn. Each item is straight or bent, as suits it."""
    kinds = [_blank(model, order, bendiness) for bendiness in (_STRAIGHT, _BENT)[: 1 + model.bends]]
    state = kinds[0]
    for used, placed in _rounds(state.theta):
        fits = [
            _fitted(model, kind._replace(theta=state.theta), used, np.diag(kind.precisions[0]))
            for kind in kinds
        ]
        kinds, bent = [fit.state for fit in fits], fits[-1].evidence > fits[0].evidence
        state = kinds[0]._replace(
            weights=np.where(bent[:, None], kinds[-1].weights, kinds[0].weights),
            bendiness=np.where(bent, _BENT, _STRAIGHT),
        )
        state = _placed(model, state, placed)[0]
    return state


def _learned(model: Model, state: State, rounds: list[_Round]) -> _Order:
    """The same, with one normal prior for all the items' weights, whose covariance is learned."""
    everyone = np.ones(len(state.theta), bool)
    covariance = vague = _VARIANCE * np.eye(model.basis.size)
    for used, placed in rounds + [_Round(everyone, ~everyone)] * _LEARNING_ROUNDS:
        state, errors, evidence = _fitted(
            model, state, used, np.linalg.inv(covariance).astype(float)
        )
        squares = state.weights.T @ state.weights + errors.sum(axis=0) + _PRIOR_ITEMS * vague
        covariance = squares / (len(errors) + _PRIOR_ITEMS)
        state, room = _placed(model, state, placed)
    return _Order(state, float(evidence.sum()) + room)


def _placed(model: Model, state: State, placed: Mask) -> tuple[State, float]:
    """Returns also what everyone's room to move adds to the log evidence."""
    grid, log_density = on_grid(model, state)
    widths = np.exp(log_density).sum(axis=1)
    theta = np.where(placed, np.exp(log_density) @ grid / widths, state.theta)
    theta = (theta - theta.mean()) / (theta.std() + 1e-9)
    return state._replace(theta=theta), float(np.log(widths).sum())


class _Fit(NamedTuple):
    state: State
    errors: Array  # (J, m, m): the covariance of each item's weights
    evidence: Array  # (J,): Laplace's, as a logarithm


def _fitted(model: Model, state: State, used: Mask, precision: Array) -> _Fit:
    """Newton's steps in the weights, whose prior has this precision (m, m)."""
    likelihood = model.likelihood
    features, weights, log_gaps = model.basis(state.theta) * used[:, None], *state[1:3]
    for _ in range(_NEWTON_STEPS):
        _, in_weights, in_gaps = likelihood.gradient(features, weights, log_gaps)
        hessian = likelihood.curvature(features, features, weights, log_gaps)[1] + precision
        errors = np.linalg.inv(hessian).astype(float)
        step = np.vecdot(errors, (in_weights - weights @ precision)[:, None])
        excess = np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP
        weights = weights + step / np.maximum(excess, 1)
        if used.all():
            # A gap moves the cutpoints on either side by about half as much.
            through_cuts = np.exp(2 * log_gaps) * hessian[likelihood.thresholds.gap_item, 0, 0] / 4
            curvature = 2 + likelihood.gap_counts + through_cuts
            log_gaps = log_gaps + ((in_gaps - log_gaps) / curvature).clip(-1, 1)
    costs = np.vecdot(weights @ precision, weights) - np.linalg.slogdet(errors @ precision)[1]
    evidence = likelihood.by_item(features, weights, log_gaps) - costs / 2
    return _Fit(state._replace(weights=weights, log_gaps=log_gaps), errors, evidence)


def rough_orders(codes: Any) -> list[Array]:
    """The first is a monotone model's. Bent items curl the scale up, and the others unroll it."""
    scores = _principal_scores(codes)
    plane = scores[:, 0] + 1j * scores[:, 1]
    horseshoes = [np.angle(plane * turn) for turn in (1, 1j, -1, -1j)]
    walks = [_walk(scores, count) for count in _NEIGHBOURS if count < len(scores)]
    return [plane.real, *horseshoes, *(walk for walk in walks if np.isfinite(walk).all())]


def recut(theta: Array) -> list[Array]:
    """With either end moved beyond the other. A scale whose ends answer alike is nearly a circle,
    which may have been cut in the wrong place."""
    ranks, count = theta.argsort().argsort().astype(float), len(theta)
    sizes = {int(np.ceil(share * count)) for share in _END_SHARES}
    return [(ranks + side * size) % count for size in sorted(sizes) for side in (1, -1)]


def _principal_scores(codes: Any) -> Array:
    """By subspace iteration, since the time of a whole SVD is not linear in the answers."""
    answered = codes != MISSING
    means = (codes * answered).sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
    table = answered * (codes - means) / np.maximum(codes.max(axis=0), 1)
    scores = np.random.default_rng(0).standard_normal((len(table), _COMPONENTS))
    for _ in range(_POWER_STEPS):
        scores = np.linalg.qr(table @ (table.T @ scores))[0]
    return scores * np.linalg.norm(table.T @ scores, axis=0)


def _walk(scores: Array, neighbours: int) -> Array:
    """Positions along the longest path between neighbours; not finite if the graph is in parts."""
    from scipy.sparse.csgraph import dijkstra
    from scipy.spatial import KDTree

    lengths, ends = KDTree(scores).query(scores, neighbours + 1)
    starts = np.arange(len(scores)).repeat(neighbours + 1)
    # No length is quite 0, which a sparse graph may take for no edge.
    graph = sparse.csr_matrix((lengths.ravel() + 1e-9, (starts, ends.ravel())), (len(scores),) * 2)
    first = dijkstra(graph, False, dijkstra(graph, False, 0).argmax())
    return first - dijkstra(graph, False, first.argmax())

"""What an ANOVA fit's residuals still hold, which its search would not find by small steps.

A feature that is left out, or whose prior variance is tiny, has no pull on the hyperparameters.
"""

from __future__ import annotations

import numpy as np

from polgp.arrays import Array, Indices
from polgp.inference.model import Model
from polgp.terms import Curves
from polgp.terms.selection import pairs_among

_ROWS = 6_000
_STRIKING = 3.3  # standard errors
_MOST_FAVOURED = 40
_SHORTER = np.log([2.0, 4.0, 8.0, 16.0, 32.0])
_WORTH_A_JUMP = 3.0  # nats
_PAIRED_FUNCTIONS = 3


def screen(model: Model, theta: Array, scores: Array, precision: Array) -> tuple[Array, Indices]:
    """θ with shorter length-scales where that is plainly better, and products worth trying.

    `scores` and `precision` are the distinct rows'. Each function is judged as if it stood alone.
    """
    kernel, rows = model.anova_at(theta), slice(None, None, -(-len(scores) // _ROWS))
    x, scores, precision = model.rows.points.x[rows], scores[rows], precision[rows]
    table = np.vstack([axis(x[:, axis.column], len(axis.moments)) for axis in kernel.axes])
    information = np.maximum(table**2 @ precision, 1e-300)
    squares, theta = (table @ scores) ** 2 / information, theta.copy()

    def height(trial: Array, axis: int) -> float:
        own, moved = slice(*kernel.edges[axis : axis + 2]), model.anova_at(trial)
        strength = information[own] * np.exp(moved.functions.values[own] + moved.orders.values[0])
        gain = squares[own] * strength / (1 + strength) - np.log1p(strength)
        return 0.5 * gain.sum() + model.space.log_prior(trial)[0]

    for index, axis in enumerate(kernel.axes):
        at, own = kernel.lengthscale_index(index), squares[slice(*kernel.edges[index : index + 2])]
        if isinstance(axis, Curves) and model.space.free[at] and (own > _STRIKING**2).any():
            steps = np.outer(_SHORTER, np.arange(len(theta)) == at)
            trials = model.space.clip(theta - steps)
            heights = [height(trial, index) for trial in trials]
            if max(heights) > height(theta, index) + _WORTH_A_JUMP:
                theta = trials[np.argmax(heights)]

    rank = np.arange(len(table)) - kernel.edges[kernel.owner[:-1]]
    functions = np.flatnonzero(rank < _PAIRED_FUNCTIONS)
    low, pairs = table[functions], pairs_among(kernel, functions)
    first, second = np.searchsorted(functions, pairs[:, :2].T)
    pulls = low * scores @ low.T
    noise = np.maximum(low**2 * precision @ (low**2).T, (low * scores) ** 2 @ (low**2).T)
    sizes = np.abs(pulls[first, second]) / np.sqrt(noise[first, second] + 1e-300)
    striking = np.argsort(-sizes, kind="stable")[:_MOST_FAVOURED]
    return theta, pairs[striking[sizes[striking] > _STRIKING]]

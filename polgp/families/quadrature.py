"""One-dimensional Gaussian integrals by the trapezoid rule.

For smooth integrands the rule converges geometrically, and unlike Gauss–Hermite its step can be
matched to a link that is sharp beside the Gaussian's width.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from polgp.arrays import Array

_MOST_NODES_A_SIDE = 250  # bounds the memory where a variance is huge, at some cost in accuracy
_REACH = 6.3  # standard deviations, outside which a normal has 3e-10 of its mass


def _grid(reach: float, step: float) -> Array:
    count = min(int(np.ceil(reach / step)), _MOST_NODES_A_SIDE)
    return np.linspace(-reach, reach, 2 * count + 1)


def normal_nodes(mean: Array, variance: Array) -> tuple[Array, Array]:
    """Nodes (k, n) and weights (k,) for expectations under N(mean, variance)."""
    if not variance.any():
        return (mean + variance)[None], np.ones(1)
    t = _grid(_REACH, 0.9 / np.sqrt(1 + variance.max(initial=0.0)))
    weights = np.exp(-0.5 * t**2)
    return mean + np.sqrt(variance) * t[:, None], weights / weights.sum()


def wide_nodes(centre: Array, variance: Array) -> tuple[Array, Array]:
    """Nodes and log weights, both (k, n), for ∫ · df over a peak whose tails may be long."""
    t = _grid(9.0, 0.6 / np.sqrt(1 + variance.max(initial=0.0)))[:, None]
    sd = np.sqrt(variance)
    return centre + sd * 4 * np.sinh(t / 4), np.log(sd * np.cosh(t / 4) * (t[1] - t[0]))


def chance_below(
    mean: Array,
    variance: Array,
    survival: Callable[[Array], Array],
    quantile: Callable[[Array], Array],
) -> Array:
    """P(f < T) for a normal f and an independent T with these functions.

    The average is taken over the narrower of the two, since the other's cdf is then smooth.
    """
    t = _grid(5.6, 0.35)[:, None]
    weights = np.exp(-0.5 * t[:, 0] ** 2)
    weights /= weights.sum()
    sd = np.sqrt(variance) + 1e-150
    narrow = 2 * sd < np.ptp(quantile(np.array([[0.16], [0.84]])), axis=0)  # a normal's ± 1 sd
    over_f = weights @ survival(mean + sd * t) if narrow.any() else 0.0
    over_threshold = 0.0 if narrow.all() else weights @ ndtr((quantile(ndtr(t)) - mean) / sd)
    return np.where(narrow, over_f, over_threshold)


def log_normal_density(x: Array, mean: Array, variance: Array) -> Array:
    return -0.5 * (np.log(2 * np.pi * variance) + (x - mean) ** 2 / variance)

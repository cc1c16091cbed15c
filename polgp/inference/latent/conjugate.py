"""The mode of f by conjugate gradients, where the sites' precisions stay as they are.

One factorisation then serves every step, as the preconditioner.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional, Sites
from polgp.solvers.solver import Solution

# A search for the mode that stalls counts as converged if its next step's squared length, in the
# posterior's precision, is under this. That is a tenth of a posterior standard deviation.
NEAR_ENOUGH = 1e-2


def _plus(one: Solution, share: float, other: Solution) -> Solution:
    return Solution(*(a + share * b for a, b in zip(one, other, strict=True)))


def _inner(fit: Conditional, a: Solution, b: Solution) -> float:
    """In the posterior's precision."""
    total = fit.solver.precision @ (a.latent * b.latent) + a.weights @ b.weights + a.alpha @ b.local
    if fit.constraint is not None:
        total += a.weights @ fit.constraint.precision @ b.weights
    return float(total)


def conjugate_mode(
    fit: Conditional,
    expand: Callable[[Array], Sites],
    log_joint: Callable[[Solution], float],
    start: Array,
    tolerance: float,
    most_steps: int,
) -> tuple[Conditional, Array, bool]:
    """`expand` gives the sites at the distinct rows' f. Returns the posterior that is one step on
    from the last point, that point, and whether the step is under the tolerance."""
    fit = fit.given(expand(start))
    if fit.solver.precision @ (fit.solution.latent - start) ** 2 < tolerance:
        return fit, start, True
    # The start's own prior density is not known, so the first step is judged against f = 0.
    zero = _plus(fit.solution, -1, fit.solution)
    shares = (0.5**k for k in range(30))
    steps = (_plus(zero, share, fit.solution) for share in shares)
    least = log_joint(zero)
    here = next((trial for trial in steps if log_joint(trial) > least), zero)
    level, direction, last, last_distance = log_joint(here), zero, zero, np.inf
    for _ in range(most_steps):
        fit = fit.given(expand(here.latent))
        step = _plus(fit.solution, -1, here)
        distance = _inner(fit, step, step)
        if distance < tolerance:
            return fit, here.latent, True
        memory = max((distance - _inner(fit, step, last)) / last_distance, 0)
        direction = _plus(step, memory, direction)
        if (slope := _inner(fit, step, direction)) <= 0:
            direction, slope = step, distance
        share, new_level = _best_share(log_joint, here, direction, level, slope)
        if not new_level > level:  # rounding is all that is left to climb
            return fit, here.latent, distance < NEAR_ENOUGH
        here, level = _plus(here, share, direction), new_level
        last, last_distance = step, distance
    return fit.given(expand(here.latent)), here.latent, False


def _best_share(
    log_joint: Callable[[Solution], float],
    here: Solution,
    direction: Solution,
    level: float,
    slope: float,
) -> tuple[float, float]:
    """Of a step, by parabolas; and the log joint density there."""
    share, best = 1.0, (level, 0.0)
    for _ in range(30):
        found, climbed = log_joint(_plus(here, share, direction)), best[0] > level
        best = max(best, (found, share))
        bend = (level + slope * share - found) / share**2
        top = np.clip(slope / (2 * bend), share / 10, 4 * share) if bend > 0 else 4 * share
        if climbed or (found > level and 0.8 < top / share < 1.25):
            break
        share = float(top)
    return best[1], best[0]

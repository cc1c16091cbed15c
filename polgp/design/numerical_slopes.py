"""Numerical derivatives of a row-wise function, with a step chosen for each row."""

from collections.abc import Callable

import numpy as np

from polgp.arrays import Array, Indices

# (positions of some rows, a value of the variable for each) -> one row of results for each.
RowFunction = Callable[[Indices, Array], Array]

_SHRINK = 23.0  # Not a round number, so that steps do not keep landing on a period.
_ROUNDING = 8 * np.finfo(float).eps
# The largest gap accepted, as a share of the slope. One side's differences are the less accurate.
_CENTRAL_GAP, _ONE_SIDED_GAP = 1e-5, 1e-4
_ONE_SIDE_WINS = 100  # times narrower than the central gap: then the other side has a jump or bend


def _first_step(x: Array, spread: float) -> Array:
    """Small beside the variable's spread, and large beside the rounding of x."""
    return 1e-4 * spread + 1e-6 * np.abs(x)


def is_step_function(function: RowFunction, x: Array, spread: float) -> bool:
    """Whether the function is flat on at least one side of every row."""
    everyone = np.arange(len(x))
    for rows in (everyone[:32], everyone):  # A few rows decide it for any smooth function.
        step = _first_step(x[rows], spread)
        flat = np.zeros(len(rows), dtype=bool)
        for h in (step, -step):
            flat |= (function(rows, x[rows] + h) == function(rows, x[rows] + 2 * h)).all(axis=1)
        if not flat.all():
            return False
    return True


def slope(function: RowFunction, x: Array, value: Array, spread: float) -> Array:
    """The derivative at x, where the function is `value` (n, k). NaN where it is infinite.

    Differences over h and 2h are combined by Richardson's rule, and their gap measures the
    error. A row whose gap is too wide tries again with a smaller step. At a jump or at the
    edge of the domain, the difference is taken on the one side that works.
    """
    result = np.full(value.shape, np.nan)
    rows = np.arange(len(x))
    step = _first_step(x, spread)
    smallest = 1e-13 * np.where(x == 0, spread, np.abs(x))
    first_gap = np.full(len(x), np.nan)
    while rows.size:
        at, here = x[rows], value[rows]
        h = (np.abs(at) + step[rows]) - np.abs(at)  # Exactly representable beside x.
        with np.errstate(all="ignore"):
            right, far_right, left, far_left = (
                (function(rows, at + k * h) - here) / (k * h)[:, None] for k in (1, 2, -1, -2)
            )
            noise = _ROUNDING * _size(here) / h
            near, far = (right + left) / 2, (far_right + far_left) / 2
            estimate, gap = near + (near - far) / 3, _size(near - far)
            accurate = np.isfinite(gap) & (gap <= _CENTRAL_GAP * _size(estimate) + noise)
            for near, far in ((right, far_right), (left, far_left)):
                if accurate.all():
                    break
                side_gap = _size(near - far)
                better = ~accurate & (side_gap < gap / _ONE_SIDE_WINS)
                estimate[better], gap[better] = (2 * near - far)[better], side_gap[better]
                accurate |= better & (gap <= _ONE_SIDED_GAP * _size(estimate) + noise)
        first_gap[rows] = np.where(np.isfinite(first_gap[rows]), first_gap[rows], gap)
        step[rows] /= _SHRINK
        last = step[rows] <= smallest[rows]
        # A slope of zero (x**3 at 0) has no relative error to meet; its gap just keeps closing.
        accurate |= last & np.isfinite(gap) & (gap <= 1e-3 * first_gap[rows])
        result[rows[accurate]] = estimate[accurate]
        rows = rows[~accurate & ~last]
    return result


def _size(values: Array) -> Array:
    """Each row's largest magnitude; infinite where a value is NaN."""
    size = np.abs(values).max(axis=1)
    size[np.isnan(size)] = np.inf
    return size

"""A number that is a curve in another: a power, a logarithm, a root, a hinge."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from polgp.arrays import Array
from polgp.design.ties.columns import Column
from polgp.design.ties.following import Tie
from polgp.design.ties.matching import Form, Matcher

_SEARCH_POINTS = 60  # plenty for one constant; every sampled row then checks it
_GRID = np.linspace(0.005, 0.995, 45)  # brackets the best constant
_NEAR_MISS = 0.05  # of the variance: a grid that leaves more has no match between its points
_MANY_POINTS, _SMOOTH_SHARE = 200, 0.97  # to call a curve of no known form a function


class _Family(NamedTuple):
    form: Form
    # The constants to search among, from a number in (0, 1) and the source's two ends.
    constant: Callable[[Any, float, float], Any]
    shifts: bool = True  # the constant is in the source's units, and is most often 0


def _anywhere(t: Any, low: float, high: float) -> Any:
    return (low + high) / 2 + (high - low) / 2 * np.tan(np.pi * (t - 0.5))


def _within(t: Any, low: float, high: float) -> Any:
    return low + t * (high - low)


def _below(t: Any, low: float, high: float) -> Any:
    return low - (high - low) * np.exp(30 * t - 25)


def _power(k: int) -> _Family:
    return _Family(lambda x, c=0: np.prod([x - c] * k, 0), _anywhere)


def _call(function: Callable[[Array], Array], constant: Any) -> _Family:
    return _Family(lambda x, c=0: function(x - c), constant)


_COMMONEST = (_power(2), _call(np.log, _below), _power(3))
_FAMILIES = (
    *_COMMONEST,
    _call(np.sqrt, _below),
    _power(4),
    _call(np.reciprocal, _below),
    _call(np.arcsinh, _within),
    _call(np.abs, _within),
    _Family(lambda x, c=0: np.maximum(x, c), _within),
    _Family(lambda x, c=0: np.minimum(x, c), _within),
    _Family(lambda x, k: x**k, lambda t, low, high: 12 * t - 4, shifts=False),
    _Family(
        lambda x, k: np.exp(k * x),
        lambda t, low, high: 40 * (t - 0.49) / (high - low),
        shifts=False,
    ),
)


def _cubic(x: Array, centre: float, line: float) -> Array:
    """As orthogonal polynomials are: a cube about its point of symmetry, and a line."""
    return (x - centre) * ((x - centre) ** 2 - line)


def copy_tie(source: Column, target: Column) -> Tie | None:
    return Matcher(target, [source]).tie(lambda x: x)


def common_tie(source: Column, target: Column) -> Tie | None:
    """A square, logarithm or cube. These are made far more often than their inverses."""
    matcher = Matcher(target, [source])
    return next(filter(None, (matcher.tie(family.form) for family in _COMMONEST)), None)


def curve_tie(source: Column, target: Column) -> Tie | None:
    x, first = np.unique(source.values, return_index=True)
    z, matcher = target.values[first], Matcher(target, [source])
    for form, constants, units in _guesses(source, x, z):
        if tie := matcher.tie(form, constants, units):
            return tie
    return None


def unknown_tie(source: Column, target: Column, smooth_share: float) -> Tie | None:
    """`smooth_share` of the source's distinct values lie in line with their neighbours."""
    is_sure = len(source.distinct) >= _MANY_POINTS and smooth_share > _SMOOTH_SHARE
    return Tie(target.name, (source.name,), None) if is_sure and not source.is_scale else None


def _guesses(source: Column, x: Array, z: Array) -> Iterator[tuple[Form, list[float], list[float]]]:
    """Forms, with their constants and those constants' units. The likeliest come first."""
    yield from ((family.form, [], []) for family in _FAMILIES if family.shifts)
    if len(x) < 4:  # a constant more would fit anything
        return
    some = np.unique(np.linspace(0, len(x) - 1, _SEARCH_POINTS).astype(int))
    for family in _FAMILIES:
        if constant := _best_constant(family, x[some], z[some]):
            yield family.form, [constant], [source.spread if family.shifts else abs(constant)]
    cubic = Polynomial.fit(x, z, 3, full=True)[0]
    if cubic.coef[3]:
        centre = cubic.deriv(2).roots()[0]
        line = -6 * cubic.deriv()(centre) / cubic.deriv(3)(centre)
        yield _cubic, [centre, line], [source.spread, source.spread**2]


def _best_constant(family: _Family, x: Array, z: Array) -> float | None:
    direction = (z - z.mean()) / (np.linalg.norm(z - z.mean()) or 1)

    def unexplained(t: Any) -> Any:
        shape = family.form(x, np.asarray(family.constant(t, x[0], x[-1]))[..., None])
        shape = shape - shape.mean(axis=-1, keepdims=True)
        return np.fmin(1 - (shape @ direction) ** 2 / (shape**2).sum(axis=-1), 1)

    with np.errstate(all="ignore"):
        coarse, step = unexplained(_GRID), _GRID[1] - _GRID[0]
        if coarse.min() > _NEAR_MISS:
            return None
        bounds = np.clip(_GRID[coarse.argmin()] + np.array([-step, step]), 0, 1)
        best = minimize_scalar(unexplained, bounds=bounds, options={"xatol": 1e-9})
    return float(family.constant(best.x, x[0], x[-1]))

"""A number that is a curve in another: a power, a logarithm, a root, a hinge."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from polgp.arrays import Array
from polgp.effects.ties.columns import Column, Tie, numeral
from polgp.effects.ties.matching import Form, Matcher, centred, less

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
    form = Form(lambda x, c=0: np.prod([x - c] * k, 0), lambda x, c=0: f"{centred(x, c)}**{k}")
    return _Family(form, _anywhere)


def _call(name: str, function: Callable[[Array], Array], constant: Any) -> _Family:
    form = Form(lambda x, c=0: function(x - c), lambda x, c=0: f"{name}({less(x, c)})")
    return _Family(form, constant)


def _bound(name: str, function: Callable[[Array, float], Array]) -> _Family:
    form = Form(lambda x, c=0: function(x, c), lambda x, c=0: f"{name}({x}, {numeral(c)})")
    return _Family(form, _within)


_FAMILIES = (
    _power(2),
    _call("log", np.log, _below),
    _call("sqrt", np.sqrt, _below),
    _power(3),
    _power(4),
    _Family(Form(lambda x, c=0: 1 / (x - c), lambda x, c=0: f"1 / {centred(x, c)}"), _below),
    _call("asinh", np.arcsinh, _within),
    _call("abs", np.abs, _within),
    _bound("pmax", np.maximum),
    _bound("pmin", np.minimum),
    _Family(
        Form(lambda x, k: x**k, lambda x, k: f"{x}**{numeral(k)}"),
        lambda t, low, high: 12 * t - 4,
        shifts=False,
    ),
    _Family(
        Form(lambda x, k: np.exp(k * x), lambda x, k: f"exp({numeral(k)} * {x})"),
        lambda t, low, high: 40 * (t - 0.49) / (high - low),
        shifts=False,
    ),
)
_LINE = Form(lambda x: x, lambda x: x)
# As orthogonal polynomials are: a cube about its point of symmetry, and a multiple of the line.
_CUBIC = Form(
    lambda x, c, b: (x - c) * ((x - c) ** 2 - b),
    lambda x, c, b: f"{centred(x, c)} * {centred(centred(x, c) + '**2', b)}",
)


def curve_tie(source: Column, target: Column, smooth_share: float) -> Tie | None:
    """`smooth_share` of the source's distinct values lie in line with their neighbours."""
    x, first = np.unique(source.values, return_index=True)
    z, matcher = target.values[first], Matcher(target, [source])
    if copy := matcher.tie(_LINE):
        return Tie(copy.name, copy.sources, "", copy.exact)
    for form, constants, units in _guesses(source, x, z):
        if tie := matcher.tie(form, constants, units):
            return tie
    if len(x) >= _MANY_POINTS and smooth_share > _SMOOTH_SHARE and not source.is_scale:
        advice = f"The kernel finds the curve in {source.name}; or write its transform there."
        return Tie(target.name, (source.name,), "", source.text, advice=advice)
    return None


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
        yield _CUBIC, [centre, line], [source.spread, source.spread**2]


def _best_constant(family: _Family, x: Array, z: Array) -> float | None:
    direction = (z - z.mean()) / (np.linalg.norm(z - z.mean()) or 1)

    def unexplained(t: Any) -> Any:
        shape = family.form.function(x, np.asarray(family.constant(t, x[0], x[-1]))[..., None])
        shape = shape - shape.mean(axis=-1, keepdims=True)
        return np.fmin(1 - (shape @ direction) ** 2 / (shape**2).sum(axis=-1), 1)

    with np.errstate(all="ignore"):
        coarse, step = unexplained(_GRID), _GRID[1] - _GRID[0]
        if coarse.min() > _NEAR_MISS:
            return None
        bounds = np.clip(_GRID[coarse.argmin()] + np.array([-step, step]), 0, 1)
        best = minimize_scalar(unexplained, bounds=bounds, options={"xatol": 1e-9})
    return float(family.constant(best.x, x[0], x[-1]))

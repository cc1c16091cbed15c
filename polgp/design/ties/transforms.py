"""Numbers that are transforms of others: a power, logarithm, root or hinge of one, or the product
or ratio of two. Each is matched up to its scale, its origin and rounding.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from polgp.arrays import Array
from polgp.data.rounding import FLOAT32
from polgp.design.ties.sampled_columns import LOG_CHANCE, Column
from polgp.design.ties.tied_columns import Tie

_PRECISION = 1e-3  # of the distance from the middle: a column printed to four digits passes
_FINE = 0.01  # of the spread: a smaller unit is taken for rounding without proof
_LEEWAY = 0.75  # rounding moves a value by half a unit, and the fitted line is a little off too
MOST_ERROR = 0.1  # of the spread, whatever rounding could explain
_EXACT = 1e-12  # of the spread: an error that double precision explains
_MOST_DIGITS = 9  # tried for a constant; past these it keeps all that it has

Form = Callable[..., Array]  # of some columns' values, and then of any constants


class _Line(NamedTuple):
    origin: float
    scale: float
    error: float  # typical, as a share of the target's spread


def _count_distinct(columns: Sequence[Column]) -> int:
    key = sum(np.sqrt(2 + j) / column.spread * column.values for j, column in enumerate(columns))
    return len(np.unique(key))


class Matcher:
    """Tries forms on the same columns."""

    def __init__(self, target: Column, sources: Sequence[Column]) -> None:
        self.target, self.sources = target, sources
        self.points, kinds = _count_distinct(sources), _count_distinct([*sources, target])
        # Coarse rounding must show, as unlike rows that share a value. Else any steady trend
        # would pass for a curve in years that had been rounded.
        rounding, *self.roundings = (
            column.rounding
            * (column.rounding < _FINE * column.spread or len(column.distinct) < kinds)
            for column in (target, *sources)
        )
        z = target.values
        self.tolerance = (
            _LEEWAY * rounding
            + _PRECISION * (target.spread + np.abs(z - np.median(z)))
            + FLOAT32 * np.abs(z)
        )

    def tie(
        self, form: Form, constants: Sequence[float] = (), units: Sequence[float] = ()
    ) -> Tie | None:
        """Each constant keeps as few digits as fit, counted from the size of its unit, so that a
        hinge at 40 bends at 40 exactly."""
        line = self._line(form, constants)
        residual_df = self.points - 2 - len(constants)
        if line is None or residual_df * np.log(line.error + FLOAT32) > LOG_CHANCE:
            return None
        for digits in range(-1, _MOST_DIGITS) if constants else ():
            places = [digits - int(np.floor(np.log10(unit))) for unit in units]
            short = [round(float(c), p) for c, p in zip(constants, places, strict=True)]
            other = self._line(form, short)
            if other and other.error < 1.5 * line.error + _EXACT:
                line, constants = other, short
                break
        sources, origin, scale = self.sources, line.origin, line.scale

        def function(*stored: Array) -> Array:
            values = (source.read(raw) for source, raw in zip(sources, stored, strict=True))
            return origin + scale * form(*values, *constants)

        return Tie(self.target.name, tuple(source.name for source in sources), function)

    def _line(self, form: Form, constants: Sequence[float]) -> _Line | None:
        z, inputs = self.target.values, [source.values for source in self.sources]
        with np.errstate(all="ignore"):
            shape = form(*inputs, *constants)
            if not np.isfinite(shape).all() or shape.min() == shape.max():
                return None
            blur = np.zeros(len(z))
            for j, unit in enumerate(self.roundings):
                moved = [*inputs[:j], inputs[j] + unit + FLOAT32 * np.abs(inputs[j])]
                blur += np.abs(form(*moved, *inputs[j + 1 :], *constants) - shape)
            tolerance = self.tolerance + _LEEWAY * blur * z.std() / shape.std()
            weights = (self.target.spread / tolerance) ** 2
            weights /= weights.sum()
            deviation = shape - weights @ shape
            scale = weights @ (deviation * (z - weights @ z)) / (weights @ deviation**2)
            residual = z - weights @ z - scale * deviation
            error = np.sqrt(weights @ residual**2) / self.target.spread
        if not ((np.abs(residual) <= tolerance).all() and error < MOST_ERROR):
            return None
        return _Line(weights @ z - scale * (weights @ shape), scale, error)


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


_SCREEN_ROWS = 400  # beyond one for each column
_DIRECTIONS = 8  # of the residuals, which measure their size within a factor of a few
_LEFT_OVER = 0.05  # of a product's own variance: rounding leaves less, and chance leaves nearly all
_FEWEST_ROWS = 5  # that tell a product from a sum


def _product(x: Array, w: Array, a: float = 0, b: float = 0) -> Array:
    return (x - a) * (w - b)


def _ratio(x: Array, w: Array, a: float = 0, b: float = 0) -> Array:
    return (x - a) / (w - b)


def product_ties(columns: Sequence[Column], derived_rank: Mapping[str, Any]) -> Iterator[list[Tie]]:
    """For each product, the ways to read it, best first. Later columns are likelier made."""
    numeric = [number for column in columns for number in _as_numbers(column)]
    if len(numeric) < 3:
        return
    values = np.array([column.values for column in numeric]).T
    X = (values - values.mean(axis=0)) / values.std(axis=0)
    for i, j in _spanned_products(X[: _SCREEN_ROWS + len(numeric)]):
        k = _nearest_column(X, i, j)
        x, w, z = numeric[i], numeric[j], numeric[k]
        if len({x.name, w.name, z.name}) < 3 or len(z.variable.levels) > 2 or _thin(x, w):
            continue
        terms = np.column_stack([np.ones(len(X)), X[:, i], X[:, j], X[:, i] * X[:, j]])
        level, by_x, by_w, both = np.linalg.lstsq(terms, z.values)[0]
        x_centre = x.values.mean() - x.values.std() * by_w / both
        w_centre = w.values.mean() - w.values.std() * by_x / both
        ways = [_tie(_product, z, (x, w), (x_centre, w_centre))]
        one_sided = not x.distinct[0] <= x_centre <= x.distinct[-1]
        is_ratio = derived_rank[w.name] > derived_rank[z.name]
        if is_ratio and one_sided and not (x.variable.levels or w.variable.levels):
            ways.insert(0, _tie(_ratio, w, (z, x), (level - by_x * by_w / both, x_centre)))
        yield [tie for tie in ways if tie]


def _as_numbers(column: Column) -> list[Column]:
    if not column.variable.levels:
        return [column]
    codes = column.distinct[1:] if len(column.variable.levels) == 2 else column.distinct
    return [Column(column.variable, 1.0 * (column.values == k), int(k)) for k in codes]


def _spanned_products(X: Array) -> list[tuple[int, int]]:
    """The pairs of columns whose product is nearly a sum of all the columns, the nearest first."""
    X = X - X.mean(axis=0)
    n, p = X.shape
    if n < p + _DIRECTIONS:  # every product would be
        return []
    gram = X.T @ X
    directions = np.random.default_rng(0).normal(size=(n, _DIRECTIONS))
    directions -= directions.mean(axis=0)
    directions -= X @ np.linalg.solve(gram + 1e-9 * n * np.eye(p), X.T @ directions)
    left = sum(((X.T * direction) @ X) ** 2 for direction in directions.T) / _DIRECTIONS
    # What a product has that is not in its own two columns.
    squares, size = X**2, np.diag(gram)
    skew, total = squares.T @ X, squares.T @ squares
    with np.errstate(all="ignore"):
        shared = skew**2 * size + skew.T**2 * size[:, None] - 2 * skew * skew.T * gram
        nonlinear = total - gram**2 / n - shared / (np.outer(size, size) - gram**2)
        share = np.where(nonlinear > 1e-6 * total + 1e-9, left / nonlinear, 1) * n / (n - p)
    first, second = np.nonzero(np.triu(share < _LEFT_OVER, 1))
    best = np.argsort(share[first, second].round(9), kind="stable")[: 2 * p]
    return list(zip(first[best], second[best], strict=True))


def _nearest_column(X: Array, i: int, j: int) -> int:
    """The column most like the product of two, once those two are allowed for."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(X)), X[:, i], X[:, j]]))[0]
    product = X[:, i] * X[:, j]
    product -= basis @ (basis.T @ product)
    left = len(X) - ((basis.T @ X) ** 2).sum(axis=0)
    return int(np.argmax((product @ X) ** 2 / np.maximum(left, 1e-9 * len(X))))


def _thin(x: Column, w: Column) -> bool:
    """Whether so few rows are off both columns' heaps that a match could be chance."""
    off = [column.values != np.quantile(column.values, 0.5, method="lower") for column in (x, w)]
    return int(np.count_nonzero(off[0] & off[1])) < _FEWEST_ROWS


def _tie(
    form: Form, target: Column, sources: tuple[Column, Column], centres: tuple[float, float]
) -> Tie | None:
    matcher = Matcher(target, sources)
    # With free centres, a product can take any few values.
    is_telling = len(target.distinct) > _FEWEST_ROWS or all(
        source.variable.levels for source in sources
    )
    units = [source.spread for source in sources]
    return matcher.tie(form) or (matcher.tie(form, centres, units) if is_telling else None)

"""A column that is the product or the ratio of two others, about any centres."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.design.ties.columns import Column
from polgp.design.ties.following import Tie
from polgp.design.ties.matching import Form, Matcher

_SCREEN_ROWS = 400  # beyond one for each column
_DIRECTIONS = 8  # of the residuals, which measure their size within a factor of a few
_LEFT_OVER = 0.05  # of a product's own variance: rounding leaves less, and chance leaves nearly all
_FEWEST_ROWS = 5  # that tell a product from a sum


def _product(x: Array, w: Array, a: float = 0, b: float = 0) -> Array:
    return (x - a) * (w - b)


def _ratio(x: Array, w: Array, a: float = 0, b: float = 0) -> Array:
    return (x - a) / (w - b)


def product_ties(columns: Sequence[Column], madeness: Mapping[str, Any]) -> Iterator[list[Tie]]:
    """For each product, the ways to read it, best first. Later columns are likelier made."""
    numeric = [own for column in columns for own in _as_numbers(column)]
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
        is_ratio = madeness[w.name] > madeness[z.name]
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
    probes = np.random.default_rng(0).normal(size=(n, _DIRECTIONS))
    probes -= probes.mean(axis=0)
    probes -= X @ np.linalg.solve(gram + 1e-9 * n * np.eye(p), X.T @ probes)
    left = sum(((X.T * probe) @ X) ** 2 for probe in probes.T) / _DIRECTIONS
    # What a product has that is not in its own two columns.
    squares, size = X**2, np.diag(gram)
    skew, total = squares.T @ X, squares.T @ squares
    with np.errstate(all="ignore"):
        shared = skew**2 * size + skew.T**2 * size[:, None] - 2 * skew * skew.T * gram
        own = total - gram**2 / n - shared / (np.outer(size, size) - gram**2)
        share = np.where(own > 1e-6 * total + 1e-9, left / own, 1) * n / (n - p)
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
    off = [own.values != np.quantile(own.values, 0.5, method="lower") for own in (x, w)]
    return int(np.count_nonzero(off[0] & off[1])) < _FEWEST_ROWS


def _tie(
    form: Form, target: Column, sources: tuple[Column, Column], centres: tuple[float, float]
) -> Tie | None:
    matcher = Matcher(target, sources)
    # With free centres, a product can take any few values.
    is_telling = len(target.distinct) > _FEWEST_ROWS or all(own.variable.levels for own in sources)
    units = [own.spread for own in sources]
    return matcher.tie(form) or (matcher.tie(form, centres, units) if is_telling else None)

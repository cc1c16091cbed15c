"""R's functions for use inside a formula, with R's arguments. Dots in names become underscores.

Those with a `_state` learn from the data once.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

from polgp.arrays import Array, Mask
from polgp.data.columns import as_levels, in_days, plain
from polgp.data.limits import MAX_LEVELS

MOST_IN_A_SEQUENCE = 1_000_000


def as_text(level: Any) -> str:
    level = plain(level)
    return str(level).upper() if isinstance(level, bool) else str(level)


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _with_text_levels(x: Any) -> pd.Categorical:
    codes, levels = as_levels(pd.Series(x))
    return pd.Categorical.from_codes(codes, [as_text(level) for level in levels])


def combine(*values: Any) -> list[Any]:
    return [item for value in values for item in _listed(value)]


def seq(start: float, to: float, by: float | None = None, length_out: int | None = None) -> Any:
    if length_out is not None:
        if length_out > MOST_IN_A_SEQUENCE:
            raise ValueError("length.out= must be at most a million")
        return np.linspace(start, to, length_out).tolist()
    by = (1 if to >= start else -1) if by is None else by
    count = int((to - start) / by + 1e-10) + 1  # R's allowance for rounding
    if not 0 < count <= MOST_IN_A_SEQUENCE:
        raise ValueError("by= must lead from the start to the end in at most a million steps")
    return (start + by * np.arange(count)).tolist()


def is_in(x: Any, table: Any) -> Any:
    """Numbers match their text, as in year %in% c("2001")."""
    if isinstance(table, pd.Series):
        raise ValueError("the right of %in% must be fixed values, as in x %in% c(1, 2)")
    if np.isscalar(x):
        return is_in([x], table).iloc[0]
    x, table = pd.Series(x), _listed(table)
    if x.dtype.kind in "biuf" and not any(isinstance(value, str) for value in table):
        return x.astype(float).isin(np.array(table, dtype=float))
    return pd.Series(_with_text_levels(x).isin([as_text(value) for value in table]))


def log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def round_as_r(x: Any, digits: int = 0, decimals: int = 0) -> Any:
    """To the nearer candidate, so 0.15, which is stored a little low, gives 0.1."""
    power = 10.0 ** (digits or decimals)
    floor = np.floor(x * power)
    down, up = floor / power, np.ceil(x * power) / power
    lower = (x - down < up - x) | ((x - down == up - x) & (floor % 2 == 0))
    return down * lower + up * np.logical_not(lower)


def as_logical(x: Any) -> Any:
    return x if np.asarray(x).dtype == np.bool_ else as_numeric(x) != 0


def as_character(x: Any) -> pd.Series:
    return pd.Series(_with_text_levels(x)).astype(object)


def as_numeric(x: Any, categories: Sequence[str] | None = None) -> Any:
    """Given a factor's `categories`, each value's position among them from 1, as in R."""
    if categories is not None:
        text = _with_text_levels(x)
        positions = pd.Index(categories).get_indexer(text.categories) + 1.0
        return pd.Series(np.where(positions > 0, positions, np.nan)[text.codes])
    if isinstance(x, pd.Categorical):  # what factor(), cut() or interaction() made
        return pd.Series(np.where(x.codes < 0, np.nan, x.codes + 1.0))
    try:
        return x.astype(float) if hasattr(x, "astype") else float(x)
    except ValueError:
        raise ValueError(
            "text has no numbers; for the codes of its levels, write as.numeric(factor(x))"
        ) from None


def as_integer(x: Any, categories: Sequence[str] | None = None) -> Any:
    return np.trunc(as_numeric(x, categories))


def as_date(text: Any) -> Any:
    days = in_days(pd.DatetimeIndex(pd.to_datetime(_listed(text), format="ISO8601")))
    return days[0] if isinstance(text, str) else days.tolist()


@stateful_transform
def quantile(
    x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True, _state: Any = None
) -> Any:
    if not _state:
        # R's arithmetic, since the last bit decides how cut() rounds a break's name.
        low, high = (np.quantile(x, probs, method=way) for way in ("lower", "higher"))
        share = (1 + (len(x) - 1) * np.asarray(probs, dtype=float)) % 1
        _state["value"] = np.where(low == high, low, (1 - share) * low + share * high).tolist()
    return _state["value"]


@stateful_transform
def factor(x: Any, levels: Any = None, labels: Any = None, _state: Any = None) -> pd.Categorical:
    text = _with_text_levels(x)
    if not _state:
        _state["levels"] = [as_text(v) for v in (text.categories if levels is None else levels)]
    text = text.set_categories(_state["levels"])
    if labels is None:
        return text
    if len(labels) != len(text.categories):
        raise ValueError(f"labels= needs one label for each of {len(text.categories)} levels")
    merged, names = pd.factorize(pd.Index(labels))
    return pd.Categorical.from_codes(np.append(merged, -1)[text.codes], names)


@stateful_transform
def interaction(
    *factors: Any, sep: str = ".", drop: bool = False, _state: Any = None
) -> pd.Categorical:
    """The first factor varies fastest. Empty cells are dropped later, whatever `drop` is."""
    parts = [factor(x, _state=_state.setdefault(i, {})) for i, x in enumerate(factors)][::-1]
    shape = [len(part.categories) for part in parts]
    if np.prod(shape, dtype=float) > 1_000_000:
        raise ValueError("it has over a million cells")
    codes = np.array([part.codes for part in parts])
    cells = np.where((codes < 0).any(axis=0), -1, np.ravel_multi_index(codes, shape, mode="clip"))
    names = [sep.join(cell[::-1]) for cell in product(*(part.categories for part in parts))]
    return pd.Categorical.from_codes(cells, names)


@stateful_transform
def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
    _state: Any = None,
) -> Any:
    x = np.asarray(x, dtype=float)
    if not _state:
        _state["breaks"] = np.sort(breaks) if np.size(breaks) > 1 else _even_breaks(x, breaks)
    ends = _state["breaks"].astype(float)
    if len(np.unique(ends)) < len(ends):
        raise ValueError("its breaks are not unique")
    codes = np.searchsorted(ends, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == ends[0 if right else -1]] = 0 if right else len(ends) - 2
    codes[codes == len(ends) - 1] = -1
    if labels is False:
        return pd.Series(np.where(codes < 0, np.nan, codes + 1.0))
    names = _interval_names(ends, right, include_lowest, dig_lab) if labels is None else labels
    bins = range(len(ends) - 1)
    result = factor(pd.Categorical.from_codes(codes, bins), bins, names)
    return result.as_ordered() if ordered_result else result


def _even_breaks(x: Array, count: Any) -> Array:
    if not 2 <= count <= 10_000:
        raise ValueError("give a number of intervals from 2 to 10,000, or the breaks as c(...)")
    ends = np.linspace(x.min(), x.max(), int(count) + 1)
    ends[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000  # as R widens them
    return ends


def _interval_names(ends: Array, right: bool, closed: bool, digits: int) -> list[str]:
    for shown in range(digits, 18):
        texts = [
            f"{end + 0:.{shown}g}".replace("-inf", "-Inf").replace("inf", " Inf") for end in ends
        ]
        if len(set(texts)) == len(texts):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names


@stateful_transform
def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    _state: Any = None,
) -> dict[int, Array]:
    """The cubic B-splines' combinations that are straight at the ends and beyond them."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    if not _state:
        low, high = (x.min(), x.max()) if Boundary_knots is None else sorted(Boundary_knots)
        if knots is None:
            inside: Mask = (x >= low) & (x <= high)
            knots = _inner_knots(x[inside], (df or 1) - 1 - intercept, low, high)
        every = np.sort([*[low, high] * 4, *_listed(knots)])
        splines = np.eye(len(every) - 4)[:, not intercept :]
        curvature = BSpline(every, splines, 3)([low, high], 2)
        straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
        _state.update(knots=every, weights=splines @ straight, ends=(low, high))
    basis, nearest = BSpline(_state["knots"], _state["weights"], 3), np.clip(x, *_state["ends"])
    values = basis(nearest)
    beyond = x != nearest
    values[beyond] += (x - nearest)[beyond, None] * basis(nearest[beyond], 1)
    return dict(enumerate(values.T, 1))


def _inner_knots(x: Array, count: int, low: float, high: float) -> Array:
    knots = np.quantile(x, np.linspace(0, 1, max(count, 0) + 2)[1:-1])
    if np.isin(knots, (low, high)).any():  # R's versions disagree on what to do then.
        raise ValueError("a knot falls on an end of the range; give knots=, or a smaller df")
    return knots


@stateful_transform
def b_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    _state: Any = None,
    **options: Any,
) -> Any:
    """It takes formulaic's arguments too."""
    intercept = options.pop("include_intercept", intercept)
    if knots is not None:
        df, knots = None, sorted(_listed(knots))
    if Boundary_knots is not None:  # R places knots by the rows within, and goes on beyond
        low, high = sorted(Boundary_knots)
        options = {"extrapolation": "extend", "lower_bound": low, "upper_bound": high} | options
        if df and not _state:
            inside = np.asarray(x)[(x >= low) & (x <= high)]
            knots = _inner_knots(inside, df - degree - intercept, low, high).tolist()
            df = None
    # NaN beyond the bounds, so that such rows can be counted and a slope can step around them.
    if options.get("extrapolation", "raise") == "raise":
        options["extrapolation"] = "na"
    return TRANSFORMS["bs"](x, df, knots, degree, intercept, _state=_state, **options)


@stateful_transform
def poly(x: Any, *more: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """Of several variables: the products of their polynomials, up to that degree in all."""
    if not more or np.isscalar(more[0]):
        return TRANSFORMS["poly"](x, *more, *[degree, raw][len(more) :], _state=_state)
    if any(map(np.isscalar, more)):
        raise ValueError("with several variables, name the degree, as in poly(x, z, degree=2)")
    if comb(len(more) + 1 + degree, degree) > MAX_LEVELS:
        raise ValueError(f"it has over {MAX_LEVELS:,} columns")
    columns: dict[tuple[int, ...], Any] = {(): 1.0}
    for index, variable in enumerate((x, *more)):
        basis = TRANSFORMS["poly"](variable, degree, raw, _state=_state.setdefault(index, {}))
        columns = {
            (*powers, power): so_far * values
            for power, values in enumerate([np.ones(len(variable)), *np.asarray(basis).T])
            for powers, so_far in columns.items()
            if sum(powers) + power <= degree
        }
    return {".".join(map(str, powers)): column for powers, column in columns.items() if any(powers)}


def _summary(function: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    """Missing values never reach it, whatever na.rm says."""
    return lambda x, na_rm=True: function(x, **fixed)


R_FUNCTIONS: dict[str, Any] = {
    "c": combine,
    "seq": seq,
    "log": log,
    "round": round_as_r,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": _summary(np.std, ddof=1),
    "var": _summary(np.var, ddof=1),
    "xor": lambda a, b: as_logical(a) != as_logical(b),
    "quantile": quantile,
    "cut": cut,
    "ns": natural_spline,
    "bs": b_spline,
    "poly": poly,
    "polym": poly,
    "interaction": interaction,
    "factor": factor,
    "as_factor": factor,
    "as_numeric": as_numeric,
    "as_double": as_numeric,
    "as_integer": as_integer,
    "as_logical": as_logical,
    "as_character": as_character,
    "as_Date": as_date,
}

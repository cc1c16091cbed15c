"""An estimate and its interval along one variable."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from polgp.errors import OptionError
from polgp.report.cells import label
from polgp.report.plots import style
from polgp.report.plots.map_plots import coloured_points
from polgp.report.plots.style import Axes, Figure

_MOST_TICKS = 30
_LEVELS_PER_INCH = 11  # in small upright type; the American states fit a single plot
_BARS, _BAR_ROOM = 40, 0.14  # of a histogram, and its share of the axes' height
_FEW_GROUPS = 4  # past this, bands are faint and the legend stands beside the axes


def curve(
    band: pd.DataFrame,
    *,
    xlabel: str,
    ylabel: str,
    legend_title: str | None = None,
    points: pd.DataFrame | None = None,
    rug: bool = False,
    draws: pd.DataFrame | None = None,
    zero_line: bool = False,
    spread: pd.DataFrame | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line and band for each group, or dots and whiskers where `x` holds levels.

    `points` has columns `x`, `y` and optionally `group`; with `rug`, they are ticks at the bottom
    for y = 0 and at the top for y = 1. `draws` has `x` and one column per sample path.
    `spread` has rows' `x` and `weight`, for a histogram along the foot.
    More than ten groups are drawn as thin lines, without bands or a legend.
    """
    ax = style.axes(ax)
    groups = _groups(band)
    crowded = len(groups) > style.MOST_GROUPS
    scale = _Scale(band["x"], 1 if crowded else len(groups))
    if draws is not None:
        paths = draws.drop(columns="x").to_numpy(dtype=float)
        ax.plot(scale.place(draws["x"]), paths, color="0.35", linewidth=0.6, alpha=0.6)
    if points is not None:
        _points(ax, points, [] if crowded else list(groups), scale, rug)
    if crowded:
        opacity = max(0.3, (style.MOST_GROUPS / len(groups)) ** 0.5)
        for rows in groups.values():
            x, estimate, _, _ = _arrays(rows, scale, 0)
            ax.plot(x, estimate, color=style.style(0).color, linewidth=0.8, alpha=opacity)
    else:
        handles = [_band(ax, rows, scale, i) for i, rows in enumerate(groups.values())]
        if "group" in band:
            place = style.BESIDE if len(groups) > _FEW_GROUPS else {}
            if spread is not None and not place:  # anywhere above the histogram
                place = {"loc": "best", "bbox_to_anchor": (0, _BAR_ROOM, 1, 1 - _BAR_ROOM)}
            style.legend(ax, handles, list(groups), legend_title, **place)
    if zero_line:
        ax.axhline(0, **style.GUIDE)
    if spread is not None:
        _histogram(ax, spread, scale)
    scale.mark(ax)
    style.name_axes(ax, xlabel, ylabel, title)
    return ax


class Panel(NamedTuple):
    """One term of a model.

    `rows` is a band; or `x`, `y` and `estimate`, for a term of two inputs; or `x` and `estimate`
    alone, for a term that also varies with inputs that are not shown.
    """

    title: str
    xlabel: str
    rows: pd.DataFrame
    second: str | None = None  # the name of `y` or of `group`


def components(panels: Sequence[Panel], *, ylabel: str) -> Figure:
    """A band of many levels is sorted by its estimates, as a caterpillar plot."""
    if not panels:
        raise OptionError("There are no components to plot.")
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    figure, grid = style.panels(len(panels), columns, 4.4, 3.4)
    for ax, (title, xlabel, rows, second) in zip(grid, panels, strict=True):
        if "y" in rows:
            coloured_points(ax, rows, ylabel)
            style.name_axes(ax, xlabel, second or "")
        elif "conf_low" not in rows:
            scale = _Scale(rows["x"], 1)
            _points(ax, rows.assign(y=rows["estimate"]), [], scale, rug=False)
            ax.axhline(0, **style.GUIDE)
            scale.mark(ax)
            style.name_axes(ax, xlabel, ylabel)
        else:
            if _holds_levels(rows["x"]) and len(rows) > _MOST_TICKS and "group" not in rows:
                rows, xlabel = rows.sort_values("estimate"), f"{xlabel}, in order of estimate"
            curve(rows, xlabel=xlabel, ylabel=ylabel, legend_title=second, zero_line=True, ax=ax)
        ax.set_title(style.literal(title, 44), fontsize="medium")
    return figure


def _holds_levels(x: pd.Series) -> bool:
    return is_bool_dtype(x) or not (is_numeric_dtype(x) or is_datetime64_any_dtype(x))


class _Scale:
    """Where values of x go on the axis. Levels go at 0, 1, ..., with groups side by side."""

    def __init__(self, x: pd.Series, groups: int) -> None:
        self.levels = list(dict.fromkeys(map(label, x))) if _holds_levels(x) else []
        self.groups = groups
        self.slot = min(0.7 / groups, 0.25)

    def place(self, x: pd.Series, group: int | None = None) -> Any:
        if not self.levels:
            return style.placed(x)
        positions = pd.Index(self.levels).get_indexer(list(map(label, x)))
        shift = 0 if group is None else (group - (self.groups - 1) / 2) * self.slot
        return np.where(positions < 0, np.nan, positions + shift)

    def mark(self, ax: Axes) -> None:
        if not self.levels:
            style.concise_dates(ax.xaxis)
            style.spaced_numbers(ax)
            return
        count, inches = len(self.levels), style.inches_wide(ax)
        legible = count <= max(_MOST_TICKS, _LEVELS_PER_INCH * inches)
        names = [style.literal(name, 18 if count <= _MOST_TICKS else 60) for name in self.levels]
        names = names if legible else []
        ax.set_xticks(range(len(names)), names)
        if count * max(map(len, names), default=0) > 10 * inches:
            size = "small" if count <= _MOST_TICKS else "x-small"
            ax.tick_params(axis="x", labelrotation=90 if count > 6 else 30, labelsize=size)
        ax.set_xlim(-0.5 - count / 50, count - 0.5 + count / 50)


def _groups(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if "group" not in frame:
        return {"": frame}
    names = np.array([label(group) for group in frame["group"]], dtype=object)
    return dict(list(frame.groupby(names, sort=False)))


def _arrays(rows: pd.DataFrame, scale: _Scale, group: int) -> tuple[Any, Any, Any, Any]:
    x = scale.place(rows["x"], group)
    order = np.argsort(x, kind="stable")
    estimate, low, high = rows[["estimate", "conf_low", "conf_high"]].to_numpy(dtype=float)[order].T
    return x[order], estimate, low, high


def _band(ax: Axes, rows: pd.DataFrame, scale: _Scale, group: int) -> Any:
    """Draw one group and return its handle for the legend."""
    x, estimate, low, high = _arrays(rows, scale, group)
    color, linestyle, marker = style.style(group)
    if scale.levels or len(x) == 1:
        many = len(x) > _MOST_TICKS
        ax.vlines(x, low, high, color=color, linewidth=0.6 if many else 1.6, alpha=1 - many / 2)
        size, edge = (2, color) if many else (7, "black")
        return ax.plot(x, estimate, marker, color=color, markersize=size, markeredgecolor=edge)[0]
    few = scale.groups <= _FEW_GROUPS
    ax.fill_between(x, low, high, color=color, alpha=0.18 if few else 0.07, linewidth=0)
    if few and scale.groups > 1:  # in grey, only their edges say which band is whose
        ax.plot(x, np.c_[low, high], color=color, linestyle=linestyle, linewidth=0.5, alpha=0.7)
    width = 1.8 if len(x) < 1000 else 1.1
    return ax.plot(x, estimate, color=color, linestyle=linestyle, linewidth=width, zorder=3)[0]


def _histogram(ax: Axes, rows: pd.DataFrame, scale: _Scale) -> None:
    """In a strip below the curves, so that a reader sees where the data support them."""
    from matplotlib.patches import Rectangle

    x = np.asarray(ax.xaxis.convert_units(scale.place(rows["x"])), dtype=float)
    seen, weight = np.isfinite(x), rows["weight"].to_numpy()
    values, place = np.unique(x[seen], return_inverse=True)
    if scale.levels or len(values) <= _BARS:
        heights = np.bincount(place, weight[seen])
        width = 0.4 * np.diff(values).min(initial=np.ptp(values) or 1)
        lefts = values - width / 2
    else:
        heights, edges = np.histogram(x, _BARS, ax.dataLim.intervalx, weights=weight)
        lefts, width = edges[:-1], 0.9 * (edges[1] - edges[0])
    low, high = ax.get_ylim()
    ax.set_ylim(low - (high - low) * _BAR_ROOM / (1 - _BAR_ROOM), high)
    look: dict[str, Any] = {"color": "0.72", "linewidth": 0, "transform": ax.get_xaxis_transform()}
    for left, height in zip(lefts, _BAR_ROOM * heights / heights.max(), strict=True):
        ax.add_artist(Rectangle((left, 0), width, height, **look))


def _points(ax: Axes, points: pd.DataFrame, groups: list[str], scale: _Scale, rug: bool) -> None:
    points = points.iloc[style.thinned(len(points))]
    jitter = np.random.default_rng(0)
    for name, rows in _groups(points if groups else points[["x", "y"]]).items():
        group = groups.index(name) if name and name in groups else None
        x, y = scale.place(rows["x"], group), rows["y"].to_numpy(dtype=float)
        if scale.levels:
            x = x + jitter.uniform(-0.4, 0.4, len(x)) * scale.slot
        color, _, marker = style.style(group or 0)
        color = "0.35" if group is None else color
        if rug:
            # In axes coordinates, so that the curve need not span 0 to 1.
            ax.plot(
                x,
                np.where(y > 0.5, 0.98, 0.02),
                "|",
                color=color,
                alpha=style.dots(len(points))["alpha"],
                markeredgewidth=0.6,
                transform=ax.get_xaxis_transform(),
            )
            ax.margins(y=0.1)
        else:
            ax.scatter(x, y, color=color, marker=marker, **style.dots(len(points)))

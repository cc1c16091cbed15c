"""People along a scale, and an item's curve over their answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Mask
from polgp.errors import OptionError
from polgp.report.cells import label
from polgp.report.plots import style
from polgp.report.plots.style import Axes

_MOST_NAMED = 120  # the United States Senate fits
_INCHES_PER_NAME = 0.115
_SMALLEST_TYPE = 5.0  # points
_JITTER = 0.025  # of the range of answers


class _Group(NamedTuple):
    name: str
    members: Mask
    color: Any
    marker: str


def ideal_points(
    people: pd.DataFrame, groups: pd.Series | None, *, colors: Any = None, ax: Axes | None = None
) -> Axes:
    """`people` have an estimate, interval and rank. Of very many, evenly spaced ranks are drawn."""
    count, ranks = len(people), people["rank"].to_numpy()
    parts = _split(groups, colors, count)
    height = max(0.9 + _INCHES_PER_NAME * count, 3.6) if count <= _MOST_NAMED else 5.5
    ax = style.axes(ax, height)
    room = 72 * ax.get_position().height * ax.figure.get_figheight() / count  # points for each
    is_named = count <= _MOST_NAMED and room >= _SMALLEST_TYPE
    drawn = np.isin(ranks, style.spaced_ranks(count))
    lines = {"linewidth": 1.2} if count <= _MOST_NAMED else {"linewidth": 0.6, "alpha": 0.4}
    handles = []
    for _, members, color, marker in parts:
        shown = people[members & drawn]
        ax.hlines(shown["rank"], shown["conf_low"], shown["conf_high"], color=color, **lines)
        size = 3.5 if count <= _MOST_NAMED else 1.5
        handles += ax.plot(shown["estimate"], shown["rank"], marker, color=color, markersize=size)
    ax.axvline(0, **style.GUIDE)
    if is_named:
        names = [style.literal(name, 80) for name in people.index]
        ax.set_yticks(ranks, names, size=min(room, 9))
        ax.set_ylim(0, count + 1)
        ax.tick_params(axis="y", length=0)
        ax.grid(axis="y", color="0.93", linewidth=0.5)
        ax.set_axisbelow(True)
    style.name_axes(ax, "Ideal point, with 95% interval", "" if is_named else "Rank")
    if groups is not None:
        names = [part.name for part in parts]
        style.legend(ax, handles, names, label(groups.name), loc="upper left", markerscale=5 / size)
    return ax


def item_curve(
    band: pd.DataFrame,
    people: pd.DataFrame,
    groups: pd.Series | None,
    *,
    scale: Mapping[float, Any],
    title: str,
    colors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """`people` have an `estimate` and an `answer`, which is NaN or a key of `scale`."""
    parts, ax, count = _split(groups, colors, len(people)), style.axes(ax), len(people)
    ax.fill_between(band["x"], band["conf_low"], band["conf_high"], color="0.87", linewidth=0)
    ax.plot(band["x"], band["estimate"], color="0.15", linewidth=1.6)
    spread = _JITTER * (max(scale) - min(scale))
    heights = people["answer"] + np.random.default_rng(0).uniform(-spread, spread, count)
    drawn = np.isin(np.arange(count), style.thinned(count))
    dots = style.dots(count) | ({"alpha": 0.8, "s": 18} if count <= _MOST_NAMED else {})
    handles = [
        ax.scatter(
            people["estimate"][visible], heights[visible], color=color, marker=marker, **dots
        )
        for _, members, color, marker in parts
        for visible in [members & drawn]
    ]
    names = [style.literal(name, 20) for name in scale.values()]
    if len(scale) == 2:
        ax.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
        style.name_axes(ax, "Ideal point", f"Probability of {label(scale[1])}", title)
    else:
        ax.set_yticks(list(scale), names)
        style.name_axes(ax, "Ideal point", "Mean answer", title)
    if groups is not None:
        style.legend(ax, handles, [p.name for p in parts], label(groups.name), **style.BESIDE)
    return ax


def _split(groups: pd.Series | None, colors: Any, count: int) -> list[_Group]:
    from matplotlib.colors import is_color_like

    if groups is None:
        if colors is not None:
            raise OptionError("colors= is for the groups of by=. Give both.")
        return [_Group("", np.ones(count, bool), style.style(0).color, "o")]
    codes, levels = pd.factorize(groups, sort=True, use_na_sentinel=False)
    if len(levels) > style.MOST_GROUPS:
        raise OptionError(
            f"by has {len(levels):,} groups, and a plot can tell {style.MOST_GROUPS} apart. "
            "Merge the smaller ones."
        )
    colors = {} if colors is None else colors
    if not isinstance(colors, Mapping) or not all(map(is_color_like, colors.values())):
        raise OptionError("colors must map groups to colours, as in {'D': 'blue', 'R': 'red'}.")
    return [
        _Group(
            label(level) or "(missing)",
            codes == i,
            colors.get(level, default.color),
            default.marker,
        )
        for i, level in enumerate(levels)
        for default in [style.style(i)]
    ]

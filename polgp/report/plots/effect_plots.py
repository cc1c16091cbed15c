"""Estimates as dots and whiskers: effects, and groups' effects in order of size."""

import numpy as np
import pandas as pd

from polgp.errors import OptionError
from polgp.report import cells
from polgp.report.contrast_labels import SLOPE, contrasts_of
from polgp.report.plots import style
from polgp.report.plots.style import Axes, Figure

_MOST_NAMED = 60


def whiskers(
    frame: pd.DataFrame, *, xlabel: str, zero_line: bool = True, ax: Axes | None = None
) -> Axes:
    """One line per effect, top to bottom.

    Groups (`by`, `at`, outcome) get markers and a legend, or separate lines where there is
    one effect or there are too many groups.
    """
    if frame.empty:
        raise OptionError("There are no effects to plot.")
    names = [
        ": ".join(filter(None, [term, "" if contrast == SLOPE else str(contrast)]))
        for term, contrast in contrasts_of(frame)
    ]
    groups = cells.group_labels(frame)
    title = None
    if len(set(names)) == 1 and any(groups):
        title, names, groups = names[0], groups, [""] * len(frame)
    elif len(set(groups)) > style.MOST_GROUPS:
        names = [f"{name}, {group}" for name, group in zip(names, groups, strict=True)]
        groups = [""] * len(frame)
    line, lines = pd.factorize(pd.Series(names))
    member, members = pd.factorize(pd.Series(groups))

    height = 1.2 + len(lines) * (0.16 + 0.14 * len(members))
    ax = style.axes(ax, height=min(max(height, 2.2), 40), width=6.4 + 1.4 * any(groups))
    y = line + (member - (len(members) - 1) / 2) * min(0.7 / len(members), 0.22)
    estimate, low, high = frame[["estimate", "conf_low", "conf_high"]].to_numpy(dtype=float).T
    handles = []
    for i in range(len(members)):
        rows = member == i
        color, _, marker = style.style(i)
        ax.hlines(y[rows], low[rows], high[rows], color=color, linewidth=1.5)
        handles += ax.plot(estimate[rows], y[rows], marker, color=color, markersize=5.5)
    if any(groups):
        style.legend(ax, handles, list(members), None, **style.BESIDE)
    if zero_line:
        ax.axvline(0, **style.GUIDE)
    ax.set_yticks(np.arange(len(lines)), [style.literal(name, 36) for name in lines])
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=6)
    style.name_axes(ax, title=title)
    # Long names at the left leave the axis short.
    ax.set_xlabel(style.literal(xlabel, 60 if max(map(len, lines)) < 24 else 36))
    return ax


def caterpillars(frame: pd.DataFrame, *, xlabel: str) -> Figure:
    """A panel for each grouping and term. Of very many groups, evenly spaced ranks are drawn."""
    parts = list(frame.groupby(["grouping", "term"], sort=False))
    named = max((len(part) for _, part in parts if len(part) <= _MOST_NAMED), default=0)
    figure, axes = style.panels(len(parts), min(len(parts), 3), 3.8, max(1.2 + 0.17 * named, 3.4))
    color = style.style(0).color
    for ax, ((grouping, term), effects) in zip(axes, parts, strict=True):
        ranks = style.spaced_ranks(len(effects))
        effects, few = effects.sort_values("estimate").iloc[ranks - 1], len(effects) <= _MOST_NAMED
        lines = {"linewidth": 1.3} if few else {"linewidth": 0.6, "alpha": 0.35}
        ax.hlines(ranks, effects["conf_low"], effects["conf_high"], color=color, **lines)
        ax.plot(effects["estimate"], ranks, "o", color=color, markersize=4 if few else 1.2)
        ax.axvline(0, **style.GUIDE)
        if few:
            ax.set_yticks(
                ranks, [style.literal(name, 30) for name in effects["group"]], size="small"
            )
        style.name_axes(ax, xlabel, grouping if few else f"{grouping}, by rank", title=term)
        style.spaced_numbers(ax)
    return figure

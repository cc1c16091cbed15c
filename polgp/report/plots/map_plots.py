"""A quantity over two variables. The colour maps run from dark to light, so grey works too."""

from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.report.plots import style
from polgp.report.plots.style import Axes, Figure


def surface(
    x: Any,
    y: Any,
    mean: Array,
    sd: Array,
    *,
    xlabel: str,
    ylabel: str,
    label: str,
    points: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Figure | Axes:
    """A figure of `mean` and `sd`, each (len(y), len(x)); or, given `ax`, the mean on it."""

    def draw(panel: Axes, values: Array, name: str, colours: str) -> None:
        filled = panel.contourf(np.asarray(x), np.asarray(y), values, levels=12, cmap=colours)
        panel.contour(filled, colors="black", linewidths=0.3, linestyles="solid", alpha=0.4)
        panel.figure.colorbar(filled, ax=panel, label=style.literal(name, 45))
        if points is not None:
            shown = points.iloc[style.thinned(len(points))]
            size = style.dots(len(shown))["s"]
            panel.scatter(shown["x"], shown["y"], s=size, c="white", ec="black", linewidths=0.4)
        _finish(panel)
        style.name_axes(panel, xlabel, ylabel)

    if ax is not None:
        draw(style.axes(ax), mean, label, "viridis")
        return ax
    figure, (left, right) = style.panels(2, 2, 5.4, 4.2)
    draw(left, mean, label, "viridis")
    draw(right, sd, "Standard deviation", "magma")
    return figure


def coloured_points(ax: Axes, frame: pd.DataFrame, label: str) -> None:
    """Scattered `x` and `y`, coloured by `estimate`. Either may hold text."""
    shown = frame.iloc[style.thinned(len(frame))]
    x, y = (
        [style.literal(value) for value in column] if _is_text(column) else column
        for column in (shown["x"], shown["y"])
    )
    dots = ax.scatter(x, y, c=shown["estimate"].to_numpy(dtype=float), s=14, cmap="viridis")
    ax.figure.colorbar(dots, ax=ax, label=style.literal(label, 45))
    _finish(ax)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind in "OUb"


def _finish(ax: Axes) -> None:
    from matplotlib.ticker import AutoLocator

    for axis in (ax.xaxis, ax.yaxis):
        style.concise_dates(axis)
    if isinstance(ax.xaxis.get_major_locator(), AutoLocator):
        ax.locator_params(axis="x", nbins=5)  # longitudes are long

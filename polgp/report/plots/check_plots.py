"""Plots for checking a fit, a sampler, or one model against another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.errors import OptionError
from polgp.report.plots import style
from polgp.report.plots.style import Axes, Figure

_COLOUR = style.style(0).color
_KOLMOGOROV = 1.358  # the 95th percentile of √n times the largest gap


def pointwise(
    a: pd.Series, b: pd.Series, *, names: tuple[str, str], ax: Axes | None = None
) -> Axes:
    """Each row's elpd under `a` (across) and `b` (up). Above the diagonal, `b` predicts better."""
    if not a.index.equals(b.index):
        raise OptionError(f"{names[0]!r} and {names[1]!r} were not scored on the same rows.")
    ax = style.axes(ax, height=4.8, width=5)
    x, y = a.to_numpy(dtype=float), b.to_numpy(dtype=float)
    _scatter(ax, x, y, importance=np.abs(x - y))
    span = _diagonal(ax)
    ax.set(xlim=span, ylim=span, aspect="equal")
    for name, corner, side in [(names[1], (0.03, 0.95), "left"), (names[0], (0.97, 0.03), "right")]:
        text = style.literal(f"{name} predicts better")
        ax.text(*corner, text, ha=side, transform=ax.transAxes, fontsize="small", color="0.3")
    style.name_axes(ax, f"Pointwise elpd: {names[0]}", f"Pointwise elpd: {names[1]}")
    return ax


def diagnostics(
    *,
    fitted: Any,
    residuals: Any,
    binned: pd.DataFrame | None = None,
    pit: Any = None,
    calibration: pd.DataFrame | None = None,
    outcome: str,
) -> Figure:
    """Leave-one-out residuals against fitted values, beside LOO-PIT or a calibration curve.

    `binned` has columns `predicted`, `residual` and `limit`, and replaces the single residuals.
    """
    count = 1 + (pit is not None) + (calibration is not None)
    figure, grid = style.panels(count, count, 4.8, 4)
    if binned is None:
        residuals = np.asarray(residuals, dtype=float)
        _scatter(grid[0], np.asarray(fitted, dtype=float), residuals, importance=np.abs(residuals))
    else:
        _binned(grid[0], binned)
    grid[0].axhline(0, **style.GUIDE)
    ylabel = "Residual" if binned is None else "Mean residual in each bin"
    style.name_axes(grid[0], f"Predicted {outcome}", ylabel, "Leave-one-out residuals")
    if pit is not None:
        _pit(grid[1], np.asarray(pit, dtype=float))
    if calibration is not None:
        _calibration(grid[-1], calibration, outcome)
    return figure


def trace(draws: Mapping[str, Array]) -> Figure:
    """Each hyperparameter's (chains, draws) in order, beside each chain's density."""
    if not draws:
        raise OptionError("There are no draws to plot: every hyperparameter is fixed.")
    figure, grid = style.panels(2 * len(draws), 2, 4.8, 1.9)
    for (name, chains), path, density in zip(draws.items(), grid[::2], grid[1::2], strict=True):
        chains = np.asarray(chains, dtype=float)
        # Scale parameters often span orders of magnitude.
        logarithmic = chains.min() > 0 and chains.max() > 30 * chains.min()
        values = np.log(chains) if logarithmic else chains
        edges = np.histogram_bin_edges(values, bins=25)
        for i, chain in enumerate(chains):
            color, linestyle, _ = style.style(i)
            path.plot(chain, color=color, linestyle=linestyle, linewidth=0.5, alpha=0.8)
            density.stairs(
                np.histogram(values[i], edges, density=True)[0],
                np.exp(edges) if logarithmic else edges,
                color=color,
                linestyle=linestyle,
                label=f"chain {i + 1}",
            )
        if logarithmic:
            path.set_yscale("log")
            density.set_xscale("log")
        density.set_yticks([])
        style.name_axes(path, title=name)
        style.name_axes(density, y="Density", title=name)
    grid[-2].set_xlabel("Draw")
    grid[1].legend(fontsize="x-small", frameon=False)
    return figure


def _scatter(ax: Axes, x: Array, y: Array, importance: Array) -> None:
    """Thinned, but with the most extreme rows, which are what the reader is looking for."""
    rows = np.union1d(style.thinned(len(x)), np.argsort(importance)[-50:])
    ax.scatter(x[rows], y[rows], color=_COLOUR, **style.dots(len(rows)))


def _diagonal(ax: Axes) -> tuple[float, float]:
    """Draw y = x across all that is shown, and return its ends."""
    limits = (*ax.get_xlim(), *ax.get_ylim())
    span = min(limits), max(limits)
    ax.plot(span, span, **style.GUIDE)
    return span


def _binned(ax: Axes, bins: pd.DataFrame) -> None:
    x, limit = bins["predicted"], bins["limit"]
    ax.scatter(x, bins["residual"], color=_COLOUR, s=16, zorder=3)
    ax.fill_between(x, -limit, limit, color="0.9", label="95% of calibrated bins fall inside")
    ax.margins(y=0.2)
    ax.legend(fontsize="small", frameon=False, loc="upper right")


def _pit(ax: Axes, pit: Array) -> None:
    """The empirical distribution minus the uniform, which shows more than the two side by side."""
    pit = np.sort(pit[np.isfinite(pit)])
    grid = np.linspace(0, 1, 501)
    # Kolmogorov's band holds for the whole curve at once; a pointwise one is left too often.
    limit = _KOLMOGOROV / np.sqrt(len(pit))
    ax.axhspan(-limit, limit, color="0.9", label="95% of calibrated curves stay inside")
    ax.axhline(0, **style.GUIDE)
    ax.plot(grid, np.searchsorted(pit, grid, side="right") / len(pit) - grid, color=_COLOUR)
    ax.margins(x=0, y=0.2)
    ax.legend(fontsize="small", frameon=False, loc="upper right")
    style.name_axes(ax, "LOO-PIT", "Share of rows below, minus uniform", "Calibration")


def _calibration(ax: Axes, bins: pd.DataFrame, outcome: str) -> None:
    ax.vlines(bins["predicted"], bins["conf_low"], bins["conf_high"], color=_COLOUR)
    ax.plot(bins["predicted"], bins["observed"], "o-", color=_COLOUR, markersize=4, linewidth=0.8)
    _diagonal(ax)
    style.name_axes(ax, f"Predicted {outcome}", "Observed share", "Calibration")

"""Groups' effects in order of size: a caterpillar plot."""

import pandas as pd

from polgp.report.plots import style
from polgp.report.plots.style import Figure

_MOST_NAMED = 60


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

"""Plots from plain frames, legible in greyscale. matplotlib is imported on first use.

A *band* is a frame with columns `x`, `estimate`, `conf_low`, `conf_high` and optionally `group`.
Single plots take `ax=` and return the Axes; plots with several panels return the Figure.
"""

from polgp.report.plots.checks import diagnostics, pointwise, trace
from polgp.report.plots.curves import Panel, components, curve
from polgp.report.plots.designs import binned_curves, counterfactual, event_study, overlap
from polgp.report.plots.effects import whiskers
from polgp.report.plots.groups import caterpillars
from polgp.report.plots.maps import surface
from polgp.report.plots.scales import ideal_points, item_curve

__all__ = [
    "Panel",
    "binned_curves",
    "caterpillars",
    "components",
    "counterfactual",
    "curve",
    "diagnostics",
    "event_study",
    "ideal_points",
    "item_curve",
    "overlap",
    "pointwise",
    "surface",
    "trace",
    "whiskers",
]

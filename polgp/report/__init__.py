"""Tables and plots from plain frames. Nothing here computes a statistic."""

from polgp.report.document import Report
from polgp.report.side_by_side import ModelColumn, side_by_side
from polgp.report.tables import effects_report, fit_summary, frame_report

__all__ = ["ModelColumn", "Report", "effects_report", "fit_summary", "frame_report", "side_by_side"]

"""The summary of a scale of ideal points."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from polgp.report import cells
from polgp.report.blocks import Block, Fields, Table
from polgp.report.document import Report
from polgp.report.tables import indexed_table

# For each column that is shown: its heading and decimals.
_PEOPLE = {
    "estimate": ("estimate", 2),
    "std_error": ("std err", 2),
    "conf_low": ("[0.025", 2),
    "conf_high": ("0.975]", 2),
    "rank": ("rank", 0),
    "rank_low": ("from", 0),
    "rank_high": ("to", 0),
    "nobs": ("N", 0),
}
_ITEMS = {"p_nonmonotone": ("P(nonmonotone)", 2), "nobs": ("N", 0)}


def scale_summary(
    *,
    title: str,
    header: Sequence[tuple[str, str]],
    people: pd.DataFrame,
    items: pd.DataFrame,
    notes: Sequence[str],
) -> Report:
    """`people` are in order of rank. A rule marks where some are left out."""
    table = _table(people, "Estimates and ranks, with 95% intervals", _PEOPLE)
    skips = people["rank"].diff() > 1
    rows = tuple(replace(row, ruled=skip) for row, skip in zip(table.rows, skips, strict=True))
    blocks: list[Block] = [Fields(tuple(header)), replace(table, rows=rows)]
    if len(items):
        blocks.append(_table(items, "Items likeliest to be nonmonotone", _ITEMS))
    return Report(title, blocks, notes)


def _table(frame: pd.DataFrame, title: str, layout: dict[str, tuple[str, int]]) -> Table:
    columns = [
        (heading, [cells.fixed(value, decimals) for value in frame[name]])
        for name, (heading, decimals) in layout.items()
    ]
    return indexed_table(frame[list(layout)], title, columns)

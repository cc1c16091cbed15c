"""Reports of one set of effects, one fit, or any small frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_number

from polgp.report import cells
from polgp.report.blocks import Block, Fields, Row, Table
from polgp.report.document import Report

_OVERLAP = "As in OLS, a row counts as far as the variable varies among rows like it. "
_TESTS = "On the right are p-values: whether it has any effect, bends, or interacts."
_NOT_AMES = (
    "These coefficients describe the linear trend alone, on the link scale. "
    "They are not the average marginal effects."
)


def effects_report(
    frame: pd.DataFrame,
    *,
    title: str,
    notes: Sequence[str],
    alpha: float,
    statistic: str = "z",
    subgroups: bool = False,
) -> Report:
    """A regression table. N is a column where it varies between rows, and otherwise a note."""
    if "nobs" in frame and frame["nobs"].nunique() == 1:
        notes = [f"N = {frame['nobs'].max():.0f}{' in each subgroup' * subgroups}.", *notes]
    return Report(title, [_effects_table(frame, "", alpha, statistic)], notes)


def fit_summary(
    *,
    title: str,
    formula: str,
    header: Sequence[tuple[str, str]],
    effects: pd.DataFrame | None,
    effects_title: str,
    coefficients: pd.DataFrame | None,
    hyperparameters: pd.DataFrame,
    notes: Sequence[str],
    alpha: float,
    statistic: str = "z",
    overlap: pd.DataFrame | None = None,
    overlap_title: str = "",
) -> Report:
    """What was fitted, then `overlap`-weighted effects with their tests, the other effects,
    trend coefficients, hyperparameters and notes."""
    pairs = [("Formula", formula), *header]
    blocks: list[Block] = [
        Fields(tuple((cells.label(key).rstrip(":"), cells.label(value)) for key, value in pairs))
    ]
    if overlap is not None:
        blocks.append(_tests_table(overlap, overlap_title, alpha, statistic))
    if effects is not None and len(effects):
        blocks.append(_effects_table(effects, effects_title, alpha, statistic))
    if coefficients is not None and len(coefficients):
        blocks.append(
            _effects_table(coefficients, "Trend coefficients", alpha, statistic, _NOT_AMES)
        )
    if hyperparameters is not None and len(hyperparameters):
        blocks.append(_hyperparameter_table(hyperparameters, alpha))
    return Report(title, blocks, notes)


def frame_report(frame: pd.DataFrame, *, title: str, notes: Sequence[str] = ()) -> Report:
    """Any small frame, with its index as the row labels."""
    columns = [(cells.label(name), _plain_cells(column)) for name, column in frame.items()]
    return Report(title, [indexed_table(frame, "", columns)], notes)


def _interval_headings(alpha: float) -> tuple[str, str]:
    return f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"


def _resolved(values: pd.Series, errors: pd.Series) -> list[str]:
    return [cells.number(value, error=error) for value, error in zip(values, errors, strict=True)]


def _effects_table(
    frame: pd.DataFrame, title: str, alpha: float, statistic: str, caption: str = ""
) -> Table:
    errors = frame["std_error"]
    low, high = _interval_headings(alpha)
    columns = {
        "estimate": _resolved(frame["estimate"], errors),
        "std err": [cells.number(error) for error in errors],
        statistic: [cells.fixed(value, 2) for value in frame["statistic"]],
        f"P>|{statistic}|": [cells.p_value(value) for value in frame["p_value"]],
        low: _resolved(frame["conf_low"], errors),
        high: _resolved(frame["conf_high"], errors),
    }
    if "nobs" in frame and frame["nobs"].nunique() > 1:
        columns["N"] = [cells.fixed(value, 0) for value in frame["nobs"]]

    texts = {name: list(map(cells.label, frame[name])) for name in cells.label_columns(frame)}
    labels = {name: text for name, text in texts.items() if any(text)} or {"": [""] * len(frame)}
    stubs = tuple("" if name in ("term", "contrast") else cells.label(name) for name in labels)
    rows = map(Row, zip(*labels.values(), strict=True), zip(*columns.values(), strict=True))
    return Table(cells.label(title), stubs, tuple(columns), tuple(rows), frame.copy(), caption)


def _tests_table(frame: pd.DataFrame, title: str, alpha: float, statistic: str) -> Table:
    """Effects, with their variables' tests where the intervals would stand."""
    tests = {"p_effect": "any", "p_nonlinear": "bends", "p_interacts": "interacts"}
    table = _effects_table(frame.drop(columns=[*tests, "with"]), title, alpha, statistic)
    first = frame.where(~frame["term"].duplicated())
    rows = tuple(
        replace(row, cells=(*row.cells[:2], row.cells[3], *map(cells.p_value, p_values)))
        for row, p_values in zip(table.rows, first[list(tests)].to_numpy(), strict=True)
    )
    pairs = first.loc[first["p_interacts"] < alpha, ["term", "with"]].map(cells.label).to_numpy()
    partners = f" Strongest partners: {', '.join(map(' with '.join, pairs))}." * bool(len(pairs))
    is_treated = frame["estimand"] == "treated"
    caption = _OVERLAP * (not is_treated.all())
    if treated := ", ".join(map(cells.label, dict.fromkeys(frame["term"][is_treated]))):
        lead = "For" if is_treated.all() else "But for"
        caption += f"{lead} {treated}, the effect is the average over the treated rows. "
    columns = (*table.columns[:2], table.columns[3], *tests.values())
    return replace(
        table, columns=columns, rows=rows, values=frame.copy(), caption=caption + _TESTS + partners
    )


def _hyperparameter_table(frame: pd.DataFrame, alpha: float) -> Table:
    low, high = _interval_headings(alpha)
    layout = {
        "estimate": ("estimate", lambda value: cells.number(value, 4)),
        "sd": ("sd", cells.number),
        "conf_low": (low, cells.number),
        "conf_high": (high, cells.number),
        "r_hat": ("R-hat", lambda value: cells.fixed(value, 3)),
        "ess": ("ESS", lambda value: cells.fixed(value, 0)),
        "note": ("", cells.label),
    }
    shown = frame[[name for name in layout if name in frame and any(map(cells.label, frame[name]))]]
    columns = [(layout[name][0], list(map(layout[name][1], shown[name]))) for name in shown]
    return indexed_table(shown, "Hyperparameters", columns)


def _plain_cells(column: pd.Series) -> list[str]:
    # One decimal in the thousands, where elpds differ by less than their fourth digit.
    return [
        cells.number(float(value), 5 if 1000 <= abs(float(value)) < 1e4 else 4)
        if isinstance(value, float | np.floating)
        else cells.label(value)
        for value in column
    ]


def indexed_table(
    frame: pd.DataFrame, title: str, columns: Sequence[tuple[str, list[str]]]
) -> Table:
    """A table whose row labels are the frame's index. `columns` has each one's heading and
    formatted cells."""
    index = frame.index.to_frame(index=False)
    stubs = tuple(cells.label(name) for name in frame.index.names)
    rows = tuple(
        Row(tuple(map(cells.label, labels)), tuple(column[i] for _, column in columns))
        for i, labels in enumerate(index.itertuples(index=False))
    )
    words = frozenset(
        j for j, (_, column) in enumerate(frame.items()) if not any(map(is_number, column.dropna()))
    )
    values = pd.concat([index.set_axis(stubs, axis=1), frame.reset_index(drop=True)], axis=1)
    headings = tuple(heading for heading, _ in columns)
    return Table(title, stubs, headings, rows, values, word_columns=words)

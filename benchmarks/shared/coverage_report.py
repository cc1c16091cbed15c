"""The tables of the coverage benchmark, from its per-replication rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.processes.simulated import PROCESSES
from benchmarks.processes.truths import SLOPE
from benchmarks.shared.reporting import print_table, verdict

CELL = ["family", "n", "process", "model"]
LOWEST, HIGHEST = 0.91, 0.99
LINEAR_RMSE_RATIO = 1.2
NOTES = f"""Coverage is followed by its Monte Carlo error. Bold marks a cell more than two Monte
Carlo errors (taken at the bound) outside {LOWEST} to {HIGHEST}. The baseline is additive OLS,
logit, Poisson, ordered logit or Cox, and two-way fixed effects for the panel. RMSE ratios to it use
the samples that both models fitted. Failed fits are left out, and counted beside the figures."""


def monte_carlo_error(coverage: Any, reps: Any) -> Any:
    return np.sqrt(coverage * (1 - coverage) / reps)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """One row per cell and estimand."""
    sample = ["family", "n", "process", "estimand", "seed", "rep"]
    rows = rows.assign(loss=(rows["estimate"] - rows["truth"]) ** 2)
    baseline = rows.loc[rows["model"] == "baseline", [*sample, "loss"]]
    rows = rows.merge(baseline, on=sample, how="left", suffixes=("", "_baseline"))
    fitted = rows["failure"].isna()
    paired = fitted & rows["loss_baseline"].notna()
    rows = rows.assign(
        covered=rows["truth"].between(rows["low"], rows["high"]).astype(float).where(fitted),
        width=rows["high"] - rows["low"],
        paired_loss=rows["loss"].where(paired),
        loss_baseline=rows["loss_baseline"].where(paired),
    )
    cells = rows.groupby([*CELL, "estimand"], sort=False).agg(
        reps=("covered", "count"),
        failed=("failure", "count"),
        warned=("warning", "count"),
        coverage=("covered", "mean"),
        **{c: (c, "mean") for c in ("width", "loss", "paired_loss", "loss_baseline", "seconds")},
    )
    nearest = cells["coverage"].clip(LOWEST, HIGHEST)
    inside = (cells["coverage"] - nearest).abs() <= 2 * monte_carlo_error(nearest, cells["reps"])
    return cells.assign(
        rmse=np.sqrt(cells["loss"]),
        ratio=np.sqrt(cells["paired_loss"] / cells["loss_baseline"]),
        outside=~inside,  # so a cell without a single fit is outside too
    ).reset_index()


def marked(text: str, outside: bool) -> str:
    return f"**{text}**" if outside else text


def range_text(cells: pd.DataFrame) -> str:
    return f"{cells['coverage'].min():.3f} to {cells['coverage'].max():.3f}"


def coverage_text(cell: Any) -> str:
    text = f"{cell.coverage:.3f} ±{monte_carlo_error(cell.coverage, cell.reps):.3f}"
    return marked(text, cell.outside)


def accuracy_text(cell: Any) -> str:
    ratio = "" if cell.model == "baseline" or np.isnan(cell.ratio) else f" ({cell.ratio:.2f})"
    return f"{cell.width:#.3g} / {cell.rmse:#.3g}{ratio}"


def by_estimand(cells: pd.DataFrame, text: Callable[[Any], str], counts: bool) -> list[dict]:
    table = []
    for (process, model), group in cells.groupby(["process", "model"], sort=False):
        row = {"process": f"{process} ({PROCESSES[process].role})", "model": model}
        if counts:
            first = group.iloc[0]
            row |= {"fits": first.reps, "failed": first.failed, "warned": first.warned}
            row["s per fit"] = f"{first.seconds:.2f}"
        table.append(row | {c.estimand: text(c) if c.reps else "none" for c in group.itertuples()})
    return table


def totals(cells: pd.DataFrame) -> list[dict]:
    table = []
    for (model, role), group in cells.groupby(
        ["model", cells["process"].map(lambda name: PROCESSES[name].role)]
    ):
        fits = group[group["estimand"] == SLOPE]
        table.append(
            {
                "model": model,
                "processes": role,
                "coverage": range_text(group),
                "cells outside": f"{group['outside'].sum()} of {len(group)}",
                "failed fits": fits["failed"].sum(),
                "fits that warned": fits["warned"].sum(),
            }
        )
    return table


def coverage_ranges(cells: pd.DataFrame) -> list[dict]:
    """A row per process: each model's least and greatest coverage over estimands and sizes."""
    table = []
    for process, group in cells.groupby("process", sort=False):
        row = {"process": process}
        for model, own in group.groupby("model", sort=False):
            row[model] = marked(range_text(own), own["outside"].any())
        slopes = group[(group["model"] == "polgp") & (group["estimand"] == SLOPE)]
        slopes = slopes.dropna(subset="ratio")  # there is none without the baseline
        table.append(
            row | {f"RMSE ratio, n = {c.n:,}": f"{c.ratio:.2f}" for c in slopes.itertuples()}
        )
    return table


def linear_costs(cells: pd.DataFrame) -> list[dict]:
    return [
        {name: getattr(cell, name) for name in CELL}
        | {"ratio": f"{cell.ratio:.3f}", "result": verdict(cell.ratio <= LINEAR_RMSE_RATIO)}
        for cell in cells[cells["estimand"] == SLOPE].dropna(subset="ratio").itertuples()
        if cell.model.startswith("polgp") and PROCESSES[cell.process].linear
    ]


def messages(rows: pd.DataFrame) -> list[dict]:
    """Count failures and warnings, taking messages that differ only in numbers as one."""
    fits = rows[rows["estimand"] == SLOPE].melt("model", ["failure", "warning"], "kind", "text")
    fits = fits.dropna()
    pattern = fits["text"].astype(str).str.replace(r"\d[\d.,e+-]*", "", regex=True)
    return [
        {"model": model, "kind": kind, "fits": len(texts), "example": texts.iloc[0][:300]}
        for (model, kind, _), texts in fits.groupby(["model", "kind", pattern])["text"]
    ]


def report(rows: pd.DataFrame) -> None:
    cells = summarise(rows)
    print(NOTES)
    for (family, n), group in cells.groupby(["family", "n"], sort=False):
        title = f"{family}, n = {n:,}"
        print_table(f"Coverage: {title}", by_estimand(group, coverage_text, counts=True))
        print_table(
            f"Width / RMSE (ratio to the baseline's): {title}",
            by_estimand(group, accuracy_text, counts=False),
        )
    for family, group in cells.groupby("family", sort=False):
        print_table(f"Coverage over estimands and sizes: {family}", coverage_ranges(group))
    print_table(
        f"Linear truths: the slope's RMSE is at most {LINEAR_RMSE_RATIO:.2f} of the baseline's",
        linear_costs(cells),
    )
    print_table("All cells", totals(cells))
    print_table("Failures and warnings", messages(rows))

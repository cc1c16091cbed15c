"""Coverage, width and power of the default's 95% intervals, for every estimand and target.

    python -m benchmarks estimands --seed 1
    python -m benchmarks estimands --processes counted parabola --reps 400
    python -m benchmarks estimands --report

Each sample is asked for effects overall, by subgroup and at two values of a control. A cell is a
process, a family, one of those effects, an estimand and a target. The baseline is additive OLS or a
GLM, and is scored on the sample's equal-weighted effects.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from benchmarks.processes.questions import STUDIED, answers, fit, sample, scored
from benchmarks.processes.truths import DIFFERENCE, SLOPE, SLOPE_D0, SLOPE_D1
from benchmarks.shared.coverage_report import marked, monte_carlo_error, range_text
from benchmarks.shared.interval_models import baseline
from benchmarks.shared.options import add_saving
from benchmarks.shared.reporting import print_table

CELL = ["process", "family", "model", "question", "estimand", "target", "row"]
LOWEST, HIGHEST = 0.92, 0.98
PLACES = {
    SLOPE: ("overall", 0),
    DIFFERENCE: ("overall", 1),
    SLOPE_D0: ("by", 0),
    SLOPE_D1: ("by", 1),
}


def replicate(name: str, family: str, n: int, seed: int, rep: int) -> pd.DataFrame:
    process, data = sample(name, family, n, seed, rep)
    own = answers(fit(process, data, family), process, data, family, ["sample", "population"])
    names = ["question", "row", "estimate", "conf_low", "conf_high"]
    rows = [(*PLACES[key], *found) for key, found in baseline(process, data, family).items()]
    asked = own.query("estimand == 'equal' and target == 'sample'").drop(columns=names[2:])
    linear = pd.DataFrame(rows, columns=names).merge(asked)
    both = pd.concat([own.assign(model="polgp"), linear.assign(model="baseline")])
    return both.assign(process=name, family=family, rep=rep)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each of polgp's cells, with the baseline's figures for the same effect."""
    groups = scored(rows, CELL).groupby(CELL, sort=False)
    cells = groups.agg(
        reps=("covers", "size"),
        coverage=("covers", "mean"),
        width=("width", "median"),
        power=("rejects", "mean"),
    ).reset_index()
    nearest = cells["coverage"].clip(LOWEST, HIGHEST)
    gap = (cells["coverage"] - nearest) / monte_carlo_error(nearest, cells["reps"])
    cells = cells.assign(under=gap < -2, over=gap > 2)
    effect, is_linear = ["process", "family", "question", "row"], cells["model"] == "baseline"
    linear = cells.loc[is_linear, [*effect, "coverage", "width", "power"]]
    return cells[~is_linear].merge(linear, on=effect, how="left", suffixes=("", "_linear"))


def figures(cells: pd.DataFrame) -> dict[str, str]:
    outside, beside = (cells["under"] | cells["over"]).sum(), cells.dropna(subset="width_linear")
    found = {
        "coverage": marked(range_text(cells), outside),
        "mean": f"{cells['coverage'].mean():.3f}",
        "cells outside": f"{outside} of {len(cells)}",
        "power": f"{cells['power'].mean():.2f}",
    }
    if beside.empty:
        return found
    return found | {
        "width over baseline's": f"{(beside['width'] / beside['width_linear']).median():.2f}",
        "baseline's coverage": f"{beside['coverage_linear'].mean():.2f}",
        "baseline's power": f"{beside['power_linear'].mean():.2f}",
    }


def report(rows: pd.DataFrame) -> None:
    cells = summarise(rows)
    for keys in (["process", "family"], ["question", "estimand", "target"]):
        groups = cells.groupby(keys, sort=False)
        table = [dict(zip(keys, key, strict=True)) | figures(own) for key, own in groups]
        print_table(f"By {' and '.join(keys)}", table)
    outside = cells.loc[cells["under"] | cells["over"], [*CELL, "reps", "coverage"]]
    print_table(
        f"More than two Monte Carlo errors outside {LOWEST} to {HIGHEST}",
        outside.round(3).to_dict("records"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--processes", nargs="+", choices=STUDIED, default=list(STUDIED))
    add("--rows", type=int, default=500, help="planted processes have their own number")
    add("--reps", type=int, default=100)
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=2)
    add_saving(parser)
    options = parser.parse_args()
    folder = options.out / "estimands"
    folder.mkdir(parents=True, exist_ok=True)
    cells = [(name, family) for name in options.processes for family in STUDIED[name].families]
    with parallel_config("loky", inner_max_num_threads=1):
        for name, family in [] if options.report else cells:
            start, call = time.perf_counter(), (name, family, options.rows, options.seed)
            runs = (delayed(replicate)(*call, rep) for rep in np.arange(options.reps))
            pd.concat(Parallel(options.jobs)(runs)).to_csv(folder / f"{name}.{family}.csv")
            print(name, family, f"{time.perf_counter() - start:.0f} s", file=sys.stderr)
    paths = [folder / f"{name}.{family}.csv" for name, family in cells]
    report(pd.concat((pd.read_csv(path) for path in paths if path.exists()), ignore_index=True))

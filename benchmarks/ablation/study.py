"""What each of the default estimator's adjustments is worth, by the interval score.

    python -m benchmarks ablation --seed 1
    python -m benchmarks ablation --role tune --variants "no stretch at the short end"

Each variant takes one adjustment away, and answers the same questions of the same samples. A ratio
over 1 says that intervals are then worse: wider, or further off when they miss.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from benchmarks.processes.planted import PLANTED
from benchmarks.processes.questions import STRAINS, STUDIED, answers, fit, sample, scored
from benchmarks.shared.reporting import RESULTS, print_table
from polgp.settings import SETTINGS

PRIOR = SETTINGS.undersmoothing
DEFAULT = "the default"
OF_EFFECTS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "main effects as learned": {"undersmoothing": replace(PRIOR, main_effects=1.0)},
    "no limit for rough curves": {"undersmoothing": replace(PRIOR, narrowing=np.inf)},
    "interactions as learned": {"undersmoothing": replace(PRIOR, interactions=1.0)},
    "no fixed variance for pairs": {"undersmoothing": replace(PRIOR, pair_sd=0.0)},
}
OF_FITS: dict[str, dict[str, Any]] = {
    "no stretch at the short end": {"edge_share": 0.0},
    "one warp for all tails": {"warp_widths": (1.0, 1.0)},
    "no jump at a heap": {"heap_times": np.inf},
}
VARIANTS = OF_EFFECTS | OF_FITS
CELL = ["process", "question", "estimand", "row"]


@contextmanager
def changed(settings: dict[str, Any]) -> Iterator[None]:
    """The settings are frozen, and each module holds the one object."""
    before = dict(vars(SETTINGS))
    vars(SETTINGS).update(settings)
    try:
        yield
    finally:
        vars(SETTINGS).update(before)


def replicate(name: str, variants: list[str], seed: int, rep: int) -> pd.DataFrame:
    family, frames = STUDIED[name].families[0], []
    process, data = sample(name, family, 500, seed, rep)
    default = fit(process, data, family)
    for variant in variants:
        with changed(VARIANTS[variant]):
            own = fit(process, data, family) if variant in OF_FITS else default
            frames.append(answers(own, process, data, family, ["sample"]).assign(variant=variant))
    return pd.concat(frames).assign(process=name, rep=rep)


def report(rows: pd.DataFrame) -> None:
    groups = scored(rows, [*CELL, "variant"]).groupby(["variant", *CELL], sort=False)
    cells, table = groups[["score", "width", "covers"]].mean().sort_index(), []
    for variant in rows["variant"].unique():
        own = cells.loc[variant]
        ratios = np.log(own[["score", "width"]] / cells.loc[DEFAULT][["score", "width"]])
        by_estimand = np.exp(ratios["score"].groupby("estimand").mean())
        by_process = np.exp(ratios["score"].groupby("process").mean())
        table.append(
            {"variant": variant}
            | {f"score, {name}": f"{ratio:.3f}" for name, ratio in by_estimand.items()}
            | {
                "best process": f"{by_process.min():.2f}",
                "worst process": f"{by_process.max():.2f}",
                "width": f"{np.exp(ratios['width'].mean()):.2f}",
                "coverage": f"{own['covers'].mean():.3f}",
            }
        )
    print_table(f"Over the default's: {rows['process'].nunique()} processes", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--role", choices=["tune", "confirm"], default="confirm")
    add("--processes", nargs="+", choices=STUDIED)
    add("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    add("--reps", type=int, default=30)
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=2)
    options = parser.parse_args()
    hard = [
        *PLANTED,
        *STRAINS,
        "wiggly",
        "moderate_interaction",
        "strong_interaction",
        "confounding",
    ]
    names = options.processes or [name for name in hard if STUDIED[name].role == options.role]
    variants = list(dict.fromkeys([DEFAULT, *options.variants]))
    with parallel_config("loky", inner_max_num_threads=1):
        runs = (
            delayed(replicate)(name, variants, options.seed, rep)
            for name in names
            for rep in range(options.reps)
        )
        rows = pd.concat(Parallel(options.jobs)(runs), ignore_index=True)
    RESULTS.mkdir(exist_ok=True)
    rows.to_csv(RESULTS / "ablation.csv", index=False)
    report(rows)

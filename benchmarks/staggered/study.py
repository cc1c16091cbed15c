"""Measure `gp`'s effect of a staggered treatment, beside `did`'s on the same samples.

    python -m benchmarks staggered
    python -m benchmarks staggered --processes counts --reps 50

The truth is the average effect in the sample's treated rows. `did` is run with kernel="none", which
assumes what `gp` does: trends that are parallel.
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import polgp
from benchmarks.processes.designs import count_panel, long_form, panel, serial, unequal, wandering
from benchmarks.shared.reporting import print_table, verdict

LEAST_COVERAGE = 0.92
Drawn = tuple[pd.DataFrame, float]


def cohorts(rng: Generator) -> Drawn:
    """Adoption at 3, 7, 11 or never, and an effect that grows by 0.4 a period."""
    start = np.array([3, 7, 11, np.inf])[np.arange(50) % 4]
    untreated = rng.normal(size=(50, 1)) + rng.normal(size=16) + serial(rng, (50, 16))
    return long_form(untreated, 0.4 * (np.arange(16) - start[:, None] + 1).clip(0), start)


def with_control(rng: Generator) -> Drawn:
    """It bends, and rises with the effect. A fifth of the rows are missing."""
    data = panel(serial, rng, growth=0.0)[0]
    since = data.groupby("unit")["d"].cumsum()
    x = rng.normal(size=len(data)) + 0.1 * since
    data = data.assign(x1=x, y=data.y + 0.3 * since + 0.5 * x + 0.2 * x**2)
    data = data[(rng.random(len(data)) < 0.8) | (data.time == 0)]
    return data, 1 + 0.3 * since[data.index][data.d == 1].mean()


def repealed(rng: Generator) -> Drawn:
    """Half of the laws end after four periods, and half of their effect stays."""
    data = panel(serial, rng, growth=0.0)[0]
    since = data.groupby("unit")["d"].cumsum()
    over = (data.unit % 2 == 0) & (since > 4)
    data = data.assign(d=data.d * ~over, y=data.y + np.where(over, 0.1, 0.3 * since))
    return data, 1 + 0.3 * since[data.d == 1].mean()


def doses(rng: Generator) -> Drawn:
    """The truth is per unit of the dose."""
    data = panel(serial, rng, growth=0.0)[0]
    dose = data.d * rng.uniform(0.5, 2, 50)[data.unit]
    effect = 0.3 * dose * data.groupby("unit")["d"].cumsum()
    return data.assign(d=dose, y=data.y - data.d + effect), effect.sum() / dose.sum()


def binary(rng: Generator, people: int = 1, shape: tuple[int, int] = (200, 8)) -> Drawn:
    """With several `people` in each unit and period, these are repeated cross-sections."""
    units, periods = shape
    start = np.where(np.arange(units) % 3, rng.integers(3, periods, units), np.inf)
    index = 0.7 * rng.normal(size=(units, 1)) + 0.1 * np.arange(periods) - 0.8
    index = index + 0.2 * (people > 1) * serial(rng, shape)
    effect = expit(index + 0.3 * (np.arange(periods) - start[:, None] + 1)) - expit(index)
    data, truth = long_form(expit(index), effect, start)
    data = data.loc[data.index.repeat(people)].reset_index(drop=True)
    return data.assign(y=rng.binomial(1, data.y)), truth


class Process(NamedTuple):
    draw: Callable[[Generator], Drawn]
    family: str = "gaussian"
    has_did: bool = True


PROCESSES = {
    "three large cohorts": Process(cohorts),
    "25 adopters in 8 cohorts, random walks": Process(partial(panel, wandering)),
    "12 adopters, most alone in a cohort": Process(
        partial(panel, serial, shape=(30, 20), treated=12, starts=(2, 19))
    ),
    "4 adopters, unequal sizes": Process(partial(panel, unequal, treated=4, starts=(3, 14))),
    "unbalanced, curved control": Process(with_control),
    "repeals": Process(repealed),
    "doses": Process(doses, has_did=False),
    "counts": Process(partial(count_panel, ratio=0.5), "poisson"),
    "binary, 8 periods": Process(binary, "binomial"),
    "binary, repeated cross-sections": Process(
        partial(binary, people=15, shape=(24, 8)), "binomial", has_did=False
    ),
}


def replicate(name: str, seed: int, rep: int) -> dict[str, float]:
    draw, family, has_did = PROCESSES[name]
    data, truth = draw(np.random.default_rng([seed, zlib.crc32(name.encode()), rep]))
    controls, found = "x1" if "x1" in data else "1", {}
    fit = polgp.gp(f"y ~ d + {controls} | unit + time", data, family, progress=False)
    results = {"gp": fit.ame("d")}
    if has_did:
        asked = {"treatment": "d", "panel": ("unit", "time"), "family": family, "kernel": "none"}
        results["did"] = polgp.did(f"y ~ {controls}", data, **asked)
    for tool, result in results.items():
        row = result.to_frame().iloc[0]
        found[f"{tool} error"] = row.estimate - truth
        found[f"{tool} covers"] = float(row.conf_low <= truth <= row.conf_high)
        found[f"{tool} width"] = row.conf_high - row.conf_low
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--processes", nargs="+", default=[""], help="the starts of their names")
    parser.add_argument("--reps", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    given, table, least = parser.parse_args(), [], 1.0
    for name in (name for name in PROCESSES if name.startswith(tuple(given.processes))):
        with warnings.catch_warnings(action="ignore", category=polgp.PolgpWarning):
            runs = pd.DataFrame(replicate(name, given.seed, rep) for rep in range(given.reps))
        runs = runs.reindex(columns=list({*runs, "did covers", "did width"}))
        least = min(least, runs["gp covers"].mean())
        table.append(
            {
                "process": name,
                "bias over sd": f"{runs['gp error'].mean() / runs['gp error'].std():.2f}",
                "coverage": f"{runs['gp covers'].mean():.3f}",
                "did's": f"{runs['did covers'].mean():.3f}",
                "width": f"{runs['gp width'].median():.2f}",
                "did's width": f"{runs['did width'].median():.2f}",
            }
        )
    print_table("A staggered treatment", table)
    print(f"\nThe least coverage is {least:.3f}: {verdict(least >= LEAST_COVERAGE)}.")

"""Measure the bias of a logit with absorbed effects, as the panel gets shorter.

    python benchmarks/short_panels.py

Each panel has about 2,400 rows. A unit's effect is standard normal, and x depends on it. The true
coefficient is 1. Units whose outcome never varies are dropped, so the average marginal effect is
compared with the truth in the rows kept; and, times the share kept, with the truth in all rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from reporting import print_table
from scipy.special import expit

from polgp import PolgpWarning, gp

ROWS = 2_400


def replicate(rng: np.random.Generator, periods: int, kernel: str) -> dict[str, float]:
    unit = np.arange(ROWS) // periods
    level = rng.normal(size=ROWS)[unit]
    x = rng.normal(size=ROWS) + 0.5 * level
    chance = expit(x + level)
    data = pd.DataFrame({"y": rng.binomial(1, chance), "x": x, "unit": unit})
    with warnings.catch_warnings(action="ignore", category=PolgpWarning):
        fit = gp("y ~ x | unit", data, "binomial", kernel=kernel, progress=False)
    linear = gp("y ~ x | unit", data, kernel="none", progress=False)
    effect, kept = fit.ame().to_frame().iloc[0], data.index.isin(fit.fittedvalues.index)
    slopes = chance * (1 - chance)
    return {
        "rows kept": kept.mean(),
        "bias of the coefficient": fit.params["x"] - 1,
        "of the AME": effect["estimate"] / slopes[kept].mean() - 1,
        "AME's coverage": effect["conf_low"] < slopes[kept].mean() < effect["conf_high"],
        "bias of AME × share kept": effect["estimate"] * kept.mean() / slopes.mean() - 1,
        "of the linear model": linear.params["x"] / slopes.mean() - 1,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--periods", nargs="+", type=int, default=[2, 4, 8, 16, 40])
    parser.add_argument("--kernel", default="none")
    parser.add_argument("--reps", type=int, default=100)
    options, table = parser.parse_args(), []
    for periods in options.periods:
        rng = np.random.default_rng(periods)
        runs = pd.DataFrame(replicate(rng, periods, options.kernel) for _ in range(options.reps))
        table.append({"periods": periods} | runs.mean().map("{:.0%}".format).to_dict())
    print_table(f"A logit with unit effects, kernel={options.kernel!r}", table)


if __name__ == "__main__":
    main()

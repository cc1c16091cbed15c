"""The overlap-weighted effect under curved confounding, beside OLS that is told the true terms.

    python -m benchmarks confounding [--reps 200] [--seed 0]

The effect of x is 0.5 in every row. The oracle has the terms of both E[y | z] and E[x | z].
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from joblib import Parallel, delayed, parallel_config

from benchmarks.shared.reporting import print_table
from polgp import gp

ROWS, EFFECT = 800, 0.5
CASES = {  # the terms of x's mean, and of y's
    "the same parabola": (["I(z**2 - 1)"], ["I(z**2 - 1)", "w"]),
    "other curves": (["np.sin(2 * z)", "w"], ["np.tanh(3 * z)", "np.cos(w)"]),
    "a product": (["I(z * w)"], ["I(z * w)", "z"]),
    "a skewed control": (["np.log(s)"], ["np.log(s)", "np.sqrt(s)"]),
    "x is a count": (["np.cos(2 * z)"], ["np.cos(2 * z)", "I(w**2 / 2)"]),
}


def replicate(case: str, seed: int, rep: int) -> list[dict[str, object]]:
    rng = np.random.default_rng([seed, list(CASES).index(case), rep])
    z, w, log_s, u, e = rng.normal(size=(5, ROWS))
    data = pd.DataFrame({"z": z, "w": w, "s": np.exp(log_s)})
    of_x, of_y = (
        smf.ols(f"z ~ 0 + {' + '.join(terms)}", data).exog.sum(axis=1) for terms in CASES[case]
    )
    data["x"] = rng.poisson(2 + of_x) if "count" in case else 0.7 * of_x + u
    data["y"] = EFFECT * data["x"] + of_y + e
    with warnings.catch_warnings(action="ignore"):
        fit = gp("y ~ x + z + w + s", data, progress=False).ame("x", estimand="overlap")
    true_terms = " + ".join(term for terms in CASES[case] for term in terms)
    fits = {
        "polgp": fit,
        "oracle": smf.ols(f"y ~ x + {true_terms}", data).fit(),
        "OLS": smf.ols("y ~ x + z + w + s", data).fit(),
    }
    return [
        {"model": name, "loss": (own.params["x"] - EFFECT) ** 2, "covers": low < EFFECT < high}
        for name, own in fits.items()
        for low, high in [own.conf_int().loc["x"]]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options, table = parser.parse_args(), []
    with parallel_config("loky", inner_max_num_threads=1):
        for case in CASES:
            runs = (delayed(replicate)(case, options.seed, rep) for rep in range(options.reps))
            rows = [row for own in Parallel(options.jobs)(runs) for row in own]
            means = pd.DataFrame(rows).groupby("model").mean()
            ratio = np.sqrt(means["loss"] / means.loc["oracle", "loss"])
            figures = {m: f"{ratio[m]:.2f}, {means.loc[m, 'covers']:.3f}" for m in ("polgp", "OLS")}
            table.append({"confounding": case} | figures)
    print_table(f"RMSE over the oracle's, and coverage, in {options.reps} samples", table)

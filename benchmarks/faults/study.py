"""Check that the GP neither fits noise nor smooths away what is there.

    python -m benchmarks faults
    python -m benchmarks faults --studies traps placebo --set kernel=se

traps: inputs on which a flexible model can chase noise, beside OLS or the GLM.
placebo: how often laws dealt to states at random seem to have an effect, beside kernel="none".
wiggly: the error of predictions against a curved truth, beside kernel="se".
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from joblib import Parallel, delayed, parallel_config
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from benchmarks.faults.cases import SURFACES, TRAPS, Surface, Trap, placebo_laws
from benchmarks.shared.options import parser_with_settings, variant
from benchmarks.shared.reporting import print_table, verdict, warning_texts
from polgp import gp

Settings = dict[str, Any]
Trial = Callable[[Generator], dict[str, float]]

HIGHEST_REJECTION_RATE = 0.08
PLACEBO_FORMULAS = {
    "l_homicide ~ d + C(sid) + C(year)": "dummies",
    "l_homicide ~ d | sid + year": "absorbed",
}
NOISE_SD = 0.5
TEST_ROWS = 2_000


def replicate(trial: Trial, reps: int, jobs: int) -> pd.DataFrame:
    """A row for each seed, with the kinds of warning that it raised."""

    def once(seed: int) -> dict[str, Any]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            row = trial(np.random.default_rng(seed))
        return row | {"warnings": {text.split(":")[0] for text in warning_texts(caught)}}

    return pd.DataFrame(Parallel(jobs)(delayed(once)(seed) for seed in range(reps)))


def warning_counts(rows: pd.DataFrame) -> str:
    counts = Counter(kind for kinds in rows["warnings"] for kind in kinds)
    return ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "none"


def root_mean_square(errors: pd.Series) -> float:
    return np.sqrt(np.mean(errors.to_numpy() ** 2))


def trap_effect(trap: Trap, settings: Settings, rng: Generator) -> dict[str, float]:
    fit = gp(trap.formula, trap.draw(rng), trap.family, groups=trap.groups, **settings)
    return dict(fit.ame(trap.variable).to_frame().iloc[0][["estimate", "conf_low", "conf_high"]])


def linear_effect(trap: Trap, rng: Generator) -> dict[str, float]:
    data = trap.draw(rng)
    if trap.family == "poisson":
        fit = smf.poisson(trap.formula, data).fit(disp=False, cov_type="HC0")
        estimate, *_, low, high = fit.get_margeff().summary_frame().loc[trap.variable]
    else:
        clusters = {"cov_kwds": {"groups": data[trap.groups]}} if trap.groups else {}
        model = smf.ols(trap.formula, data)
        fit = model.fit(cov_type="cluster" if clusters else "HC1", use_t=True, **clusters)
        estimate, (low, high) = fit.params[trap.variable], fit.conf_int().loc[trap.variable]
    return {"estimate": estimate, "conf_low": low, "conf_high": high}


def traps(options: argparse.Namespace, label: str, settings: Settings) -> None:
    table, reps = [], options.reps or 20
    for name, trap in TRAPS.items():
        trials = {
            label: partial(trap_effect, trap, settings),
            "OLS or GLM": partial(linear_effect, trap),
        }
        for model, trial in trials.items():
            rows = replicate(trial, reps, options.jobs)
            errors = rows["estimate"] - trap.truth
            covered = (rows["conf_low"] <= trap.truth) & (trap.truth <= rows["conf_high"])
            table.append(
                {
                    "input": name,
                    "model": model,
                    "truth": trap.truth,
                    "mean estimate": f"{rows['estimate'].mean():.3f}",
                    "RMSE": f"{root_mean_square(errors):.3f}",
                    "worst error": f"{errors.abs().max():.3f}",
                    "coverage": f"{covered.mean():.2f}",
                    "warnings": warning_counts(rows),
                }
            )
    print_table(f"Inputs that invite overfitting, over {reps} seeds", table)


def placebo_effect(formula: str, settings: Settings, rng: Generator) -> dict[str, float]:
    data = placebo_laws(rng)
    fit = gp(formula, data, groups="sid", **settings)
    effect = fit.ame("d", newdata=data[data["d"] == 1]).to_frame().iloc[0]
    return dict(effect[["estimate", "std_error", "p_value"]])


def placebo(options: argparse.Namespace, label: str, settings: Settings) -> None:
    table, reps = [], options.reps or 300
    models = {label: settings, "polgp kernel=none": {"kernel": "none"}}
    for formula, (model, own) in product(PLACEBO_FORMULAS, models.items()):
        rows = replicate(partial(placebo_effect, formula, own), reps, options.jobs)
        rate = 1 - np.mean(rows["p_value"] >= 0.05)  # so a missing p-value counts against it
        table.append(
            {
                "effects": PLACEBO_FORMULAS[formula],
                "model": model,
                "rejected at 5%": f"{rate:.3f}",
                f"at most {HIGHEST_REJECTION_RATE}": verdict(rate <= HIGHEST_REJECTION_RATE),
                "RMSE": f"{root_mean_square(rows['estimate']):.4f}",
                "mean standard error": f"{rows['std_error'].mean():.4f}",
                "warnings": warning_counts(rows),
            }
        )
    print_table(f"Placebo laws, over {reps} deals", table)


def prediction_error(
    surface: Surface, n: int, settings: Settings, rng: Generator
) -> dict[str, float]:
    train, test = surface.inputs(rng, n), surface.inputs(rng, TEST_ROWS)
    y = surface.f(train) + rng.normal(0, NOISE_SD, n)
    fit = gp("y ~ " + " + ".join(train), train.assign(y=y), **settings)
    return {"rmse": root_mean_square(fit.predict(test) - surface.f(test))}


def wiggly(options: argparse.Namespace, label: str, settings: Settings) -> None:
    table, reps = [], options.reps or 5
    for name, surface in SURFACES.items():
        for n in options.sizes:
            ours, reference = (
                replicate(partial(prediction_error, surface, n, own), reps, options.jobs)
                for own in (settings, {"kernel": "se", "progress": False})
            )
            rmse, reference_rmse = (root_mean_square(rows["rmse"]) for rows in (ours, reference))
            table.append(
                {
                    "truth": name,
                    "rows": f"{n:,}",
                    label: f"{rmse:.3f}",
                    'kernel="se"': f"{reference_rmse:.3f}",
                    "ratio": f"{rmse / reference_rmse:.2f}",
                    "warnings": warning_counts(ours),
                }
            )
    print_table(f"RMSE against the truth on new rows (noise sd {NOISE_SD}, {reps} seeds)", table)


STUDIES = {"traps": traps, "placebo": placebo, "wiggly": wiggly}


def main() -> None:
    parser = parser_with_settings(__doc__)
    add = parser.add_argument
    add("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    add("--reps", type=int, help="default: 20 for traps, 300 for placebo and 5 for wiggly")
    add("--sizes", nargs="+", type=int, default=[200, 1_000, 5_000], help="rows, for wiggly")
    add("--jobs", type=int, default=2)
    options = parser.parse_args()
    settings = dict(options.set)
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        for name in options.studies:
            STUDIES[name](options, variant(settings), {"progress": False} | settings)

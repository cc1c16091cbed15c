"""Measure bias and coverage in short panels: binary, ordered and lagged outcomes, and rare events.

    python -m benchmarks short_panels

A unit's effect has a standard deviation of 1, and x depends on it. The outcome has run for 30
periods before the first that is seen. Truths are averages over all the rows that have their lags.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.shared.reporting import print_table
from polgp import PolgpWarning, gp

BURN_IN = 30
MEANS = {"gaussian": lambda f: f, "logit": expit, "probit": ndtr, "ordinal": expit}
CALLS = {"logit": {"family": "binomial"}, "probit": {"family": "binomial", "link": "probit"}}


@dataclass(frozen=True)
class Process:
    outcome: str
    periods: int  # that are seen, the first among them
    lag: float = 0.0
    units: int = 150
    level: float = 0.0
    hard: bool = False  # skewed effects, a persistent x, period effects, and units that leave
    gaps: float = 0.0  # the share of rows that are missing at random

    @property
    def is_count(self) -> bool:
        return self.outcome not in MEANS

    def mean(self, f: np.ndarray) -> np.ndarray:
        return MEANS.get(self.outcome, np.exp)(f)

    def carried(self, y: np.ndarray) -> np.ndarray:
        return self.lag * (np.log1p(y) if self.is_count else y)

    def observe(self, rng: np.random.Generator, f: np.ndarray) -> np.ndarray:
        if self.outcome == "gaussian":
            return f + rng.normal(size=len(f))
        if self.outcome == "ordinal":  # the top category's chance is expit(f)
            return np.digitize(f + rng.logistic(size=len(f)), [-1.5, 0])
        if self.is_count:
            mixing = rng.gamma(2, 0.5, len(f)) if self.outcome == "negbinomial" else 1
            return rng.poisson(np.exp(f) * mixing)
        return rng.binomial(1, self.mean(f))

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        """With each row's true effects of x and of the lag."""
        n, slope, rows = self.units, 0.3 if self.is_count else 1.0, []
        effect = (rng.gamma(2, size=n) - 2) / np.sqrt(2) if self.hard else rng.normal(size=n)
        last = rng.integers(3, self.periods + 1, n) if self.hard else np.full(n, self.periods)
        y, own, memory = np.zeros(n), np.zeros(n), 0.6 * self.hard
        for t in range(-BURN_IN, self.periods):
            own = memory * own + np.sqrt(1 - memory**2) * rng.normal(size=n)
            x = own + 0.5 * effect
            rest = self.level + slope * x + effect * (0.6 if self.is_count and self.lag else 1)
            rest += 0.4 * np.sin(2 * t) * self.hard
            f = rest + self.carried(y)
            rate = (self.mean(f + 1e-5) - self.mean(f - 1e-5)) / 2e-5
            of_lag = self.lag * rate
            if self.outcome in CALLS:
                of_lag = self.mean(rest + self.lag) - self.mean(rest)
            y = self.observe(rng, f)
            columns = {"id": range(n), "t": t, "y": y, "x": x, "of x": slope * rate}
            seen = (t >= 0) & (t < last) & (rng.random(n) >= self.gaps)
            rows += [pd.DataFrame(columns | {"of lag(y)": of_lag})[seen]] if t >= 0 else []
        return pd.concat(rows, ignore_index=True)


PROCESSES = {
    "logit, 2": Process("logit", 2, units=400),
    "logit, 4": Process("logit", 4),
    "logit, 10, hard": Process("logit", 10, hard=True),
    "logit, 4, rare, hard": Process("logit", 4, units=400, level=-3.5, hard=True),
    "probit, 3, hard": Process("probit", 3, hard=True),
    "ordered, 4": Process("ordinal", 4),
    "lag 0.5, 3": Process("gaussian", 3, 0.5),
    "lag 0.5, 6": Process("gaussian", 6, 0.5),
    "lag 0.8, 3": Process("gaussian", 3, 0.8),
    "lag 0.8, 5, hard": Process("gaussian", 5, 0.8, hard=True),
    "lag 0.8, 10, hard": Process("gaussian", 10, 0.8, hard=True),
    "lag 0.5, 8, gaps": Process("gaussian", 8, 0.5, gaps=0.15),
    "logit with lag, 3": Process("logit", 3, 1.0, units=300, level=-0.5),
    "logit with lag, 6, hard": Process("logit", 6, 1.0, level=-0.5, hard=True),
    "probit with lag, 10": Process("probit", 10, 0.6, level=-0.5),
    "Poisson, 4, rare": Process("poisson", 4, units=400, level=-2.0),
    "negative binomial, 4, rare": Process("negbinomial", 4, units=400, level=-2.0),
    "Poisson with lag, 5": Process("poisson", 5, 0.4),
}


def replicate(process: Process, rng: np.random.Generator, kernel: str) -> pd.DataFrame:
    data = process.draw(rng)
    lag = "log1p(lag(y)) + " if process.is_count else "lag(y) + "
    effects = " + C(id)" if process.outcome == "ordinal" else " | id" + " + t" * process.hard
    formula = f"y ~ {lag * bool(process.lag)}x{effects}"
    call = CALLS.get(process.outcome, {"family": process.outcome})
    names = ["x"] + ["lag(y)"] * bool(process.lag and not process.is_count)
    with warnings.catch_warnings(action="ignore", category=PolgpWarning):
        fit = gp(formula, data, panel=("id", "t"), kernel=kernel, progress=False, **call)
        found = fit.ame(names).to_frame().groupby("term").last()
    rows = data.loc[fit.fittedvalues.index] if process.lag else data
    return found.assign(truth=[rows[f"of {name}"].mean() for name in found.index])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=list(PROCESSES), choices=list(PROCESSES))
    parser.add_argument("--kernel", default="auto")
    parser.add_argument("--reps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options, table = parser.parse_args(), []
    for name in options.only:
        rng = np.random.default_rng([options.seed, list(PROCESSES).index(name)])
        runs = [replicate(PROCESSES[name], rng, options.kernel) for _ in range(options.reps)]
        for term, own in pd.concat(runs).groupby("term"):
            error = own["estimate"] - own["truth"]
            figures = {
                "truth": own["truth"].mean(),
                "bias": error.mean(),
                "spread": error.std(),
                "standard error": own["std_error"].mean(),
            }
            covered = own["truth"].between(own["conf_low"], own["conf_high"]).mean()
            shown = {key: f"{value:.3f}" for key, value in figures.items()}
            table.append({"process": name, "effect": term} | shown | {"coverage": f"{covered:.2f}"})
    print_table(f"Short panels, kernel={options.kernel!r}", table)

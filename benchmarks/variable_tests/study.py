"""How often fit.tests() rejects at 5%, where its nulls are true and where they are not.

    python -m benchmarks variable_tests [--reps 400] [--seed 0]

x is straight and additive, w has no effect, and z bends and interacts with d.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.special import expit

from benchmarks.processes.truths import within_clusters
from benchmarks.shared.reporting import print_table
from polgp import gp

ROWS, CLUSTERS = 500, 40
CASES = {
    "equal noise": {},
    "unequal noise": {},
    "skewed and discrete predictors": {},
    "40 clusters": {"groups": "g"},
    "random intercepts": {"extra": " + (1 | g)"},
    "absorbed effects": {"extra": " | g", "groups": "g"},
    "binary outcome": {"family": "binomial"},
    "overdispersed counts": {"family": "poisson"},
}
NULLS = {
    "effect": [("w", "p_effect")],
    "nonlinear": [("x", "p_nonlinear"), ("w", "p_nonlinear")],
    "interacts": [("x", "p_interacts"), ("w", "p_interacts")],
    "power: bend": [("z", "p_nonlinear")],
    "power: interaction": [("z", "p_interacts")],
}


def replicate(case: str, seed: int, rep: int) -> dict[str, float]:
    rng, options = np.random.default_rng([seed, list(CASES).index(case), rep]), dict(CASES[case])
    g, shared = np.arange(ROWS) % CLUSTERS, 0.4 * bool({"groups", "extra"} & set(options))
    x, z, w, d, e = (within_clusters(rng, g, shared) for _ in range(5))
    x, w, d = x + 0.4 * z, w + 0.3 * (z**2 - 1), (d > 0.3 * z).astype(int)
    if case.startswith("skewed"):
        x, w = np.exp(0.7 * x), rng.poisson(np.exp(0.4 * w.clip(max=3))) * 1.0
    f = 0.3 * x + 0.35 * np.cos(1.5 * z) + 0.3 * d + 0.3 * z * d
    y = f + e * (np.sqrt(0.2 + 0.4 * x**2 + 0.4 * w**2) if case == "unequal noise" else 1)
    if options.get("family") == "binomial":
        y = 1 * (rng.random(ROWS) < expit(1.5 * f - 0.5))
    elif options.get("family") == "poisson":
        y = rng.poisson(np.exp(f) * rng.gamma(2, 0.5, ROWS))
    data = pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "d": d, "g": g})
    with warnings.catch_warnings(action="ignore"):
        formula = "y ~ x + z + w + d" + options.pop("extra", "")
        tests = gp(formula, data, progress=False, **options).tests()
    return {name: np.mean([tests.loc[at] < 0.05 for at in own]) for name, own in NULLS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--reps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options, rows = parser.parse_args(), []
    with parallel_config("loky", inner_max_num_threads=1):
        for case in options.cases:
            runs = (delayed(replicate)(case, options.seed, rep) for rep in range(options.reps))
            rates = pd.DataFrame(Parallel(options.jobs)(runs)).mean()
            rows.append({"case": case} | {name: f"{rate:.3f}" for name, rate in rates.items()})
    print_table(f"Rejections at 5%, in {options.reps} samples of {ROWS} rows", rows)

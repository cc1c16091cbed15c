"""Check that a change to the code leaves the numbers of many kinds of fit as they were.

    python benchmarks/recorded.py before.json            # before the change
    python benchmarks/recorded.py before.json --compare  # after it

The comparison prints each fit's largest shift of an estimate, in standard errors, and its largest
relative change of a standard error.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from polgp import gp

SE, SAMPLED = {"kernel": "se"}, {"method": "mcmc", "draws": 100, "chains": 2}
FITS = {
    "default": ("y ~ x + z + party", {}),
    "linear": ("y ~ x + z + party", {"kernel": "none", "cov_type": "robust"}),
    "exact": ("y ~ x + z", SE | {"approx": "exact"}),
    "low rank": ("y ~ x + z", SE | {"approx": "lowrank"}),
    "hsgp": ("y ~ gp(x) + z", {"approx": "hsgp"}),
    "rough": ("y ~ gp(x, z, kernel='matern32')", {}),
    "clusters": ("y ~ x + z", {"groups": "unit", "weights": "w"}),
    "exact clusters": ("y ~ x + z", SE | {"groups": "unit", "approx": "exact"}),
    "intercepts": ("y ~ x + z + (1 | unit)", {}),
    "crossed": ("y ~ x + (1 | unit) + (1 | party)", {"kernel": "none"}),
    "curves by unit": ("y ~ z + gp(x, by=unit) + (1 | unit)", {}),
    "logit": ("vote ~ x + z + party", {"family": "binomial"}),
    "mixed logit": ("vote ~ x + (1 | unit)", {"family": "binomial", "kernel": "none"}),
    "ep": ("vote ~ x + z", SE | {"family": "binomial", "latent": "ep"}),
    "vi": ("vote ~ x + z", {"family": "binomial", "latent": "vi"}),
    "poisson": ("count ~ x + z", {"family": "poisson"}),
    "negative binomial": ("count ~ x + z", {"family": "negbinomial"}),
    "ordinal": ("grade ~ x + z", {"family": "ordinal"}),
    "student": ("y ~ x + z", {"family": "student_t"}),
    "student, se": ("y ~ x + z", SE | {"family": "student_t"}),
    "noise": ("y ~ x + z", {"noise": "~ gp(z)"}),
    "noise, se": ("y ~ gp(x) + z", {"noise": "~ gp(z)"}),
    "monotone": ("y ~ x + z", {"monotone": {"x": "increasing"}}),
    "monotone logit": ("vote ~ gp(x)", {"family": "binomial", "monotone": {"x": "increasing"}}),
    "integrate": ("y ~ gp(x) + z", {"method": "integrate"}),
    "mcmc": ("y ~ gp(x) + z", SAMPLED),
    "mcmc logit": ("vote ~ x", SAMPLED | {"family": "binomial"}),
}


def simulated(n: int = 420) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, z, unit = *rng.normal(size=(2, n)), np.arange(n) % 30
    f = np.tanh(2 * x) + 0.3 * z + 0.2 * x * z + 0.4 * rng.normal(size=30)[unit]
    y = f + 0.5 * np.exp(0.3 * z) * rng.standard_t(6, n)
    outcomes = {
        "y": y,
        "vote": rng.binomial(1, expit(f)),
        "count": rng.poisson(np.exp(f / 2)),
        "grade": np.digitize(y, [-1, 0, 1]),
    }
    others = {"party": rng.choice(list("abcd"), n), "w": rng.uniform(1, 3, n)}
    return pd.DataFrame({"x": x, "z": z, "unit": unit} | outcomes | others)


def numbers(formula: str, options: dict, data: pd.DataFrame) -> list[list[float]]:
    """Estimates, and their standard errors."""
    with warnings.catch_warnings(action="ignore"):
        fit = gp(formula, data, progress=False, **options)
        effects, loo = fit.ame(), fit.loo()
        predictions = fit.get_prediction(data[:5], scale="link").summary_frame()
    return [
        [*effects.params, *fit.params, *predictions["mean"], loo.elpd],
        [*effects.bse, *fit.bse, *predictions["mean_se"], loo.se],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    options, data, found = parser.parse_args(), simulated(), {}
    before = json.loads(options.file.read_text()) if options.compare else {}
    for name in options.fits:
        start = time.process_time()
        found[name] = estimates, errors = numbers(*FITS[name], data)
        line = f"{name:20}{time.process_time() - start:6.2f} s"
        if options.compare:
            old, old_errors = np.array(before[name])
            shift, ratio = (estimates - old) / old_errors, errors / old_errors - 1
            line += f"  shift {np.abs(shift).max():.1e}  errors {np.abs(ratio).max():.1e}"
        print(line)
    if not options.compare:
        options.file.write_text(json.dumps(found))


if __name__ == "__main__":
    main()

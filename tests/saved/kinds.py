"""One small model of every kind, for the tests of validation and storage."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from inside import brief_sampling
from scipy import stats

from polgp import PolgpWarning, gp


def simulated(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, n))
    unit = np.arange(n) % 6
    f = np.sin(1.5 * x) + 0.4 * z + rng.normal(0, 0.4, 6)[unit]
    latent = f + rng.logistic(size=n)
    wins = rng.binomial(8, 1 / (1 + np.exp(-f)))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "unit": np.array(list("abcdef"))[unit],
            "year": 2000 + np.arange(n) // 6,
            "party": rng.permutation(np.resize(["left", "centre", "right"], n)),
            "w": rng.uniform(0.5, 2, n),
            "y": f + rng.normal(0, 0.4, n),
            "heavy": f + 0.3 * rng.standard_t(2.5, n),
            "fanned": f + rng.normal(0, np.exp(0.6 * x - 1)),
            "vote": np.where(latent > 0, "yes", "no"),
            "grade": np.digitize(latent, [-1, 0, 1]),
            "events": rng.poisson(np.exp(0.5 + f)),
            "wins": wins,
            "losses": 8 - wins,
        }
    )


_SAMPLED = {"method": "mcmc", "draws": 20, "chains": 2}
KINDS = {
    "gaussian": ("y ~ x + party", {}),
    "linear": ("y ~ scale(x) + bs(z, df=4) + I(z > median(z))", {"kernel": "none"}),
    "zero mean": ("y ~ x", {"mean": "zero", "method": "ml", "kernel": "matern32"}),
    "low rank": ("y ~ x + z", {"approx": "lowrank", "rank": 12, "kernel": "matern52"}),
    "hsgp": ("y ~ gp(x) + z", {"approx": "hsgp", "rank": 20}),
    "periodic": ("y ~ gp(x, kernel='periodic', period=4) + (1 | unit)", {"rank": 16}),
    "panel": ("y ~ gp(x):gp(z) + gp(year, by=unit, kernel='exponential')", {"groups": "unit"}),
    "random slopes": ("y ~ x + (x + party | unit) + (1 | unit:party)", {}),
    "mixed logit": ("vote ~ x + (x || unit)", {"family": "binomial", "kernel": "none"}),
    "vecchia": ("y ~ gp(x, z, kernel='matern32') + (1 | unit)", {"approx": "vecchia", "rank": 8}),
    "absorbed": ("y ~ x + z | unit + year", {"groups": "unit"}),
    "absorbed counts": ("events ~ x | unit + party", {"family": "poisson", "kernel": "none"}),
    "sphere": ("y ~ gp(x, z, distance='sphere')", {}),
    "weighted": ("y ~ x + z", {"weights": "w", "kernel": "se", "ard": False}),
    "priors": (
        "y ~ x",
        {
            "kernel": "se",
            "priors": {"sigma_f": stats.lognorm(0.5, scale=2)},
            "hyperparameters": {"lengthscale[x]": 1.0},
            "beta_prior": (pd.Series({"x": 1.0, "Intercept": 0.0}), np.eye(2)),
        },
    ),
    "logit": ("vote ~ x + z", {"family": "binomial"}),
    "ep": ("vote ~ x", {"family": "binomial", "link": "probit", "latent": "ep"}),
    "vi": ("vote ~ x", {"family": "binomial", "latent": "vi"}),
    "trials": ("cbind(wins, losses) ~ x", {"family": "binomial"}),
    "poisson": ("events ~ x + z + offset(log(w))", {"family": "poisson"}),
    "amounts": ("exp(y) ~ x + z", {"family": "poisson"}),
    "fractional": ("wins / 8 ~ x + z", {"family": "fractional"}),
    "negbinomial": ("events ~ x", {"family": "negbinomial"}),
    "student_t": ("heavy ~ x", {"family": "student_t"}),
    "ordinal": ("grade ~ x", {"family": "ordinal"}),
    "multinomial": ("party ~ x + z", {"family": "multinomial"}),
    "free widths": ("grade ~ x", {"family": "ordinal", "parallel": False}),
    "zeros": ("events ~ x", {"family": "negbinomial", "zero": "~ z"}),
    "curve": ("y ~ a + b * z", {"parameters": {"a": "~ gp(x) + (1 | unit)", "b": "~ 1"}}),
    "durations": ("Surv(exp(y), wins > 1) ~ x + party", {}),
    "noise": ("fanned ~ x + z", {"noise": "~ gp(x)"}),
    "monotone": ("y ~ gp(z) + x", {"monotone": {"z": "increasing"}}),
    "integrate": ("y ~ x", {"method": "integrate"}),
    "mcmc": ("y ~ x", _SAMPLED),
    "latent mcmc": ("events ~ x", {"family": "poisson", **_SAMPLED}),
}


def quiet_fit(formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=PolgpWarning):
        return gp(formula, data, progress=False, **options)


@cache
def fit_of(kind):
    formula, options = KINDS[kind]
    with brief_sampling():
        return quiet_fit(formula, simulated(), **options)

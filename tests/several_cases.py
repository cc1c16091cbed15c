"""Simulated data and one call for each kind of model with several latent functions."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from polgp import PolgpWarning, gp


def simulated(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z, d, g = (
        rng.normal(size=n),
        rng.uniform(0, 2, n),
        rng.integers(2, size=n),
        np.arange(n) % 20,
    )
    level = rng.normal(0, 0.3, 20)[g]
    chances = softmax(np.column_stack([0 * x, 0.8 * x + level, 0.6 * z + 0.5 * d - 0.7]), axis=1)
    counts = rng.multinomial(6, chances)
    latent, width = 0.7 * x + level + rng.logistic(size=n), np.exp(0.2 + 0.6 * d)
    rate = np.exp(1 + 0.4 * x + level)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "d": d,
            "g": g,
            "w": rng.uniform(0.5, 2, n),
            "f": rng.integers(1, 4, n),
            "vote": np.array(["con", "lab", "lib"])[rng.multinomial(1, chances).argmax(axis=1)],
            "grade": (latent > -width / 2).astype(int) + (latent > width / 2),
            "events": rng.poisson(rate) * (rng.random(n) > expit(z - 1.5)),
            "bursts": rng.negative_binomial(3, 3 / (3 + rate)) * (rng.random(n) > expit(z - 1.5)),
            "y": (3 + level) * np.exp(-np.exp(0.4 * np.tanh(x)) * z) + rng.normal(0, 0.2, n),
            **dict(zip(["con", "lab", "lib"], counts.T, strict=True)),
        }
    )


CALLS = {
    "multinomial": ("vote ~ x + z + d", {"family": "multinomial"}),
    "counts": ("cbind(con, lab, lib) ~ x + z + d", {"family": "multinomial"}),
    "ordinal": ("grade ~ x + z + d", {"family": "ordinal", "parallel": False}),
    "zip": ("events ~ x + d", {"family": "poisson", "zero": "~ z"}),
    "zinb": ("bursts ~ x + d", {"family": "negbinomial", "zero": "~ z"}),
    "curve": (
        "y ~ a * exp(-exp(k) * z)",
        {"parameters": {"a": "~ d", "k": "~ x"}, "start": {"a": 1}},
    ),
}


def fit(kind, data=None, formula=None, **options):
    own, given = CALLS[kind]
    with warnings.catch_warnings(action="ignore", category=PolgpWarning):
        data = simulated() if data is None else data
        return gp(formula or own, data, progress=False, **given | options)

"""Inputs that tempt a GP to fit noise, and truths that tempt it to smooth too much."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.shared.real_data import complete_rows


@dataclass(frozen=True)
class Trap:
    draw: Callable[[Generator], pd.DataFrame]
    formula: str
    variable: str
    truth: float  # its average marginal effect
    family: str = "gaussian"
    groups: str | None = None


def cluster_level_predictor(rng: Generator) -> pd.DataFrame:
    state = np.repeat(np.arange(40), 20)
    gdp, x = rng.normal(size=40)[state], rng.normal(size=800)
    y = 0.5 * gdp + 0.3 * x + 0.7 * rng.normal(size=40)[state] + rng.normal(size=800)
    return pd.DataFrame({"state": state, "gdp": gdp, "x": x, "y": y})


def one_billionaire(rng: Generator) -> pd.DataFrame:
    income = rng.lognormal(10.5, 0.7, 500)
    treated = rng.binomial(1, expit(2 * (np.log(income) - 10.5)))
    y = np.log(income) + 0.5 * rng.normal(size=500)
    income[0] = 1e9
    return pd.DataFrame({"income": income, "treated": treated, "y": y})


def repeated_rows(rng: Generator) -> pd.DataFrame:
    x, z, noise = rng.normal(size=(3, 300))
    data = pd.DataFrame({"x": x, "z": z, "y": 0.5 * x + noise})
    return pd.concat([data, data.head(30)], ignore_index=True)


def overdispersed_counts(rng: Generator) -> pd.DataFrame:
    x, z = rng.normal(size=(2, 400))
    y = rng.negative_binomial(1, 1 / (1 + np.exp(2 + 0.3 * x)))
    return pd.DataFrame({"x": x, "z": z, "y": y})


TRAPS = {
    "constant within clusters": Trap(
        cluster_level_predictor, "y ~ gdp + x", "gdp", 0.5, groups="state"
    ),
    "one billionaire": Trap(one_billionaire, "y ~ income + treated", "treated", 0.0),
    "a tenth of the rows twice": Trap(repeated_rows, "y ~ x + z", "x", 0.5),
    "overdispersed counts": Trap(overdispersed_counts, "y ~ x + z", "z", 0.0, "poisson"),
}


def placebo_laws(rng: Generator) -> pd.DataFrame:
    """The castle-doctrine panel, with its laws dealt to the states at random. All begin in 2007."""
    data = complete_rows("causaldata/castle", ["l_homicide", "sid", "year", "post"])
    adopted = data.groupby("sid")["post"].max()
    dealt = pd.Series(rng.permutation(adopted.to_numpy()), adopted.index)
    return data.assign(d=((data["year"] >= 2007) * data["sid"].map(dealt)).astype(int))


@dataclass(frozen=True)
class Surface:
    f: Callable[[pd.DataFrame], pd.Series]
    predictors: int = 1
    normal: bool = False  # standard normal predictors, or else uniform from -2 to 2

    def inputs(self, rng: Generator, n: int) -> pd.DataFrame:
        shape = (n, self.predictors)
        X = rng.normal(size=shape) if self.normal else rng.uniform(-2, 2, shape)
        return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(self.predictors)])


SURFACES = {
    "sin(2x), uniform": Surface(lambda v: np.sin(2 * v.x1)),
    "sin(2x), normal": Surface(lambda v: np.sin(2 * v.x1), normal=True),
    "sin(8x), uniform": Surface(lambda v: np.sin(8 * v.x1)),
    "sin(8x), normal": Surface(lambda v: np.sin(8 * v.x1), normal=True),
    "sin(2x) among five, normal": Surface(lambda v: np.sin(2 * v.x1) + v.x2 / 2, 5, normal=True),
    "sin(8x) among five, uniform": Surface(lambda v: np.sin(8 * v.x1) + v.x2 / 2, 5),
    "a narrow bump": Surface(lambda v: 2 * np.exp(-(((v.x1 - 0.5) / 0.2) ** 2))),
    "sin(2x) cos(2z)": Surface(lambda v: np.sin(2 * v.x1) * np.cos(2 * v.x2), 2),
    "a ripple in two dimensions": Surface(lambda v: np.cos(3 * np.hypot(v.x1, v.x2)), 2),
}

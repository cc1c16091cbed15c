"""A data-generating process, and its samples' true average marginal effects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, logit, ndtr

Columns = dict[str, np.ndarray]

SLOPE, SLOPE_D0, SLOPE_D1, DIFFERENCE = "slope", "slope, d=0", "slope, d=1", "difference"
ESTIMANDS = (SLOPE, SLOPE_D0, SLOPE_D1, DIFFERENCE)
CUTPOINTS = (-1.5, 0.0, 1.2)
TOP_CATEGORY = len(CUTPOINTS)  # an ordinal outcome's effects are on this category's probability
RESPONSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # from f to the effects' scale
    "gaussian": lambda f: f,
    "binomial": expit,
    "fractional": expit,
    "poisson": np.exp,
    "negbinomial": np.exp,
    "ordinal": lambda f: expit(f - CUTPOINTS[-1]),
}


def correlated(rng: Generator, n: int) -> Columns:
    z = rng.normal(size=n)
    return {"x": 0.3 * z + rng.normal(0, 0.95, n), "z": z, "d": rng.binomial(1, 0.5, n)}


def independent(rng: Generator, v: SimpleNamespace) -> np.ndarray:
    return rng.normal(size=len(v.x))


def within_clusters(rng: Generator, group: np.ndarray, correlation: float) -> np.ndarray:
    """Standard normal draws, with the given correlation between the rows of a cluster."""
    shared, own = rng.normal(size=group.max() + 1)[group], rng.normal(size=len(group))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def average_effects(mean: Callable[[Columns], np.ndarray], columns: Columns) -> dict[str, float]:
    """The estimands of a regression function, weighted by the column `weight` if there is one."""
    x, step = columns["x"], 1e-5
    weight = columns.get("weight", np.ones(len(x)))
    slopes = (mean(columns | {"x": x + step}) - mean(columns | {"x": x - step})) / (2 * step)
    effects = {SLOPE: np.average(slopes, weights=weight)}
    if "d" in columns:
        effects[SLOPE_D0] = np.average(slopes, weights=weight * (columns["d"] == 0))
        effects[SLOPE_D1] = np.average(slopes, weights=weight * (columns["d"] == 1))
        without, with_d = (mean(columns | {"d": np.full(len(x), d)}) for d in (0, 1))
        effects[DIFFERENCE] = np.average(with_d - without, weights=weight)
    return effects


@dataclass(frozen=True)
class Process:
    role: str
    f: Callable[[SimpleNamespace], np.ndarray]  # on the link's scale
    predictors: Callable[[Generator, int], Columns] = correlated
    errors: Callable[[Generator, SimpleNamespace], np.ndarray] = independent
    formula: str = "y ~ x + z + d"
    controls: tuple[str, ...] = ("z", "d")  # of the baseline
    groups: str | None = None
    weights: str | None = None
    families: tuple[str, ...] = ("gaussian", "binomial")
    estimands: tuple[str, ...] = ESTIMANDS
    size: int | None = None  # the only number of rows at which it runs
    overdispersion: float = 0.0  # a count's variance is mean + overdispersion * mean²
    linear: bool = False  # the baseline has the right mean
    robust: bool = False  # the baseline takes robust errors
    call: dict[str, Any] = field(default_factory=dict)  # further arguments of gp()
    is_panel: bool = False
    absorbed: tuple[str, ...] = ()  # fixed effects, which the baseline takes as dummies
    asked: dict[str, float] = field(default_factory=dict)  # of a duration: a time or a horizon

    def outcome(self, f: np.ndarray, errors: np.ndarray, family: str) -> np.ndarray:
        if family == "gaussian":
            return f + errors
        # A Gaussian copula: each row keeps its distribution however the errors are correlated.
        quantile = ndtr(errors)
        if family == "binomial":
            return (quantile < expit(f)).astype(int)
        if family == "ordinal":
            return np.digitize(f + logit(quantile), CUTPOINTS)
        if not self.overdispersion:
            return stats.poisson.ppf(quantile, np.exp(f)).astype(int)
        shape = 1 / self.overdispersion
        return stats.nbinom.ppf(quantile, shape, shape / (shape + np.exp(f))).astype(int)

    def draw(self, rng: Generator, n: int, family: str) -> tuple[pd.DataFrame, dict[str, float]]:
        """Return a sample and its true AMEs on the response scale."""
        columns = self.predictors(rng, n)
        v = SimpleNamespace(**columns)
        y = self.outcome(self.f(v), self.errors(rng, v), family)
        truths = average_effects(lambda c: RESPONSES[family](self.f(SimpleNamespace(**c))), columns)
        return pd.DataFrame(columns | {"y": y}), {name: truths[name] for name in self.estimands}

"""The coverage benchmark's shares, amounts and durations."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, log_ndtr, ndtr

from benchmarks.processes.truths import (
    Columns,
    Process,
    average_effects,
    correlated,
    within_clusters,
)

Function = Callable[[SimpleNamespace], np.ndarray]
CLUSTERS = 40


class Shares(Process):
    """Beta-binomial, out of few enough trials that many shares are exactly 0 or 1."""

    def outcome(self, f: np.ndarray, errors: np.ndarray, family: str) -> np.ndarray:
        return stats.betabinom.ppf(ndtr(errors), 12, 5 * expit(f), 5 * expit(-f)) / 12


class Amounts(Process):
    """A fifth are zero. The rest are gamma, with a variance that grows faster than Poisson's."""

    def outcome(self, f: np.ndarray, errors: np.ndarray, family: str) -> np.ndarray:
        shape = 2 * np.exp(f / 2)
        quantile = np.maximum(ndtr(errors) - 0.2, 0) / 0.8
        return stats.gamma.ppf(quantile, shape) / shape * np.exp(f) / 0.8


class Flows(Process):
    """Log-normal, as trade is often taken to be."""

    def outcome(self, f: np.ndarray, errors: np.ndarray, family: str) -> np.ndarray:
        return np.exp(f + 0.6 * errors - 0.6**2 / 2)


@dataclass(frozen=True)
class Durations(Process):
    """The cumulative hazard is exp(f) × t^shape / 2. About a third are censored."""

    formula: str = "Surv(y, event) ~ x + z + d"
    families: tuple[str, ...] = ("duration",)
    shape: Function = lambda v: np.full(len(v.x), 1.5)
    period: float = 0.0  # times are rounded up to whole ones, which ties them

    def survival(self, columns: Columns, times: np.ndarray) -> np.ndarray:
        v = SimpleNamespace(**columns)
        return np.exp(-np.exp(self.f(v)) * times[:, None] ** self.shape(v) / 2)

    def response(self, columns: Columns) -> np.ndarray:
        if "time" in self.asked:
            return self.survival(columns, np.array([self.asked["time"]]))[0]
        step = self.period or self.asked["horizon"] / 200
        times = np.arange(0 if self.period else step / 2, self.asked["horizon"], step)
        return step * self.survival(columns, times).sum(axis=0)

    def draw(self, rng: Generator, n: int, family: str) -> tuple[pd.DataFrame, dict[str, float]]:
        columns = self.predictors(rng, n)
        v = SimpleNamespace(**columns)
        ends = (-2 * log_ndtr(self.errors(rng, v)) / np.exp(self.f(v))) ** (1 / self.shape(v))
        # Censoring depends on a predictor, so that no marginal estimator would do.
        limits = np.minimum(rng.exponential(5 * np.exp(0.3 * v.z)), 3.0)
        if self.period:
            ends, limits = (np.ceil(own / self.period) * self.period for own in (ends, limits))
        outcome = {"y": np.minimum(ends, limits), "event": ends <= limits}
        return pd.DataFrame(columns | outcome), average_effects(self.response, columns)


def in_clusters(rng: Generator, n: int) -> Columns:
    group = np.arange(n) % CLUSTERS
    return correlated(rng, n) | {"x": within_clusters(rng, group, 0.5), "group": group}


def line(v: SimpleNamespace) -> np.ndarray:
    return 0.5 * v.x + 0.4 * v.z + 0.5 * v.d


def curve(v: SimpleNamespace) -> np.ndarray:
    bends = 0.3 * v.x + 0.6 * np.sin(2 * v.x) + 0.5 * np.cos(1.5 * v.z)
    return bends + 0.4 * v.d + 0.4 * v.x * (v.d - 0.5)


def crossing(v: SimpleNamespace) -> np.ndarray:
    return np.exp(0.7 * v.d + 0.25 * np.tanh(v.x))


SHARE: dict[str, Any] = {"families": ("fractional",), "robust": True}
AMOUNT: dict[str, Any] = {"families": ("poisson",), "robust": True}
MEAN, EARLY = {"horizon": 2.0}, {"time": 0.5}
OUTCOMES = {
    "linear_shares": Shares("confirm", line, linear=True, **SHARE),
    "curved_shares": Shares("confirm", curve, **SHARE),
    "linear_amounts": Amounts("tune", line, linear=True, **AMOUNT),
    "curved_amounts": Amounts("tune", curve, **AMOUNT),
    "linear_flows": Flows("confirm", line, linear=True, **AMOUNT),
    "curved_flows": Flows(
        "confirm", lambda v: np.tanh(1.5 * v.x) + 0.3 * v.x * v.d + 0.4 * np.abs(v.z), **AMOUNT
    ),
    "linear_durations": Durations("confirm", line, asked=MEAN, linear=True),
    "curved_durations": Durations("confirm", curve, asked=MEAN),
    "crossing_hazards": Durations("confirm", line, asked=EARLY, shape=crossing),
    "tied_durations": Durations("confirm", curve, asked=MEAN, shape=crossing, period=0.25),
    "clustered_durations": Durations(
        "confirm",
        line,
        predictors=in_clusters,
        errors=lambda rng, v: within_clusters(rng, v.group, 0.4),
        groups="group",
        asked={"time": 1.0},
        linear=True,
    ),
}

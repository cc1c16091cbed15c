"""The coverage benchmark's outcomes with several latent functions."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.processes.truths import TOP_CATEGORY, Columns, Process, average_effects, correlated


class Joint(Process):
    """`f` gives the latent functions, one a row."""

    def mean(self, v: SimpleNamespace) -> np.ndarray:
        raise NotImplementedError

    def sample(self, rng: Generator, v: SimpleNamespace) -> np.ndarray:
        raise NotImplementedError

    def draw(self, rng: Generator, n: int, family: str) -> tuple[pd.DataFrame, dict[str, float]]:
        columns: Columns = self.predictors(rng, n)
        truths = average_effects(lambda own: self.mean(SimpleNamespace(**own)), columns)
        return pd.DataFrame(columns | {"y": self.sample(rng, SimpleNamespace(**columns))}), truths


class Choices(Joint):
    """Three categories. Effects are on the middle one, which is numbered as the benchmark asks."""

    def chances(self, v: SimpleNamespace) -> np.ndarray:
        return softmax(self.f(v), axis=0)

    def mean(self, v: SimpleNamespace) -> np.ndarray:
        return self.chances(v)[1]

    def sample(self, rng: Generator, v: SimpleNamespace) -> np.ndarray:
        return rng.multinomial(1, self.chances(v).T).argmax(axis=1) + TOP_CATEGORY - 1


class Thresholds(Choices):
    """`f` gives a latent variable's location and scale, so its lines need not be parallel."""

    def chances(self, v: SimpleNamespace) -> np.ndarray:
        location, scale = self.f(v)
        below = expit((np.array([[-0.6], [1.0]]) - location) / scale)
        return np.diff(below, axis=0, prepend=0, append=1)


class Zeros(Joint):
    def mean(self, v: SimpleNamespace) -> np.ndarray:
        rate, odds = self.f(v)
        return np.exp(rate) * expit(-odds)

    def sample(self, rng: Generator, v: SimpleNamespace) -> np.ndarray:
        rate, odds = self.f(v)
        rate, excess = np.exp(rate), self.overdispersion
        rate = rng.gamma(1 / excess, rate * excess) if excess else rate
        return rng.poisson(rate) * (rng.random(len(rate)) > expit(odds))


class Decay(Joint):
    """A level that decays over `t` at a rate; the functions are their logarithms."""

    def mean(self, v: SimpleNamespace) -> np.ndarray:
        level, rate = np.exp(self.f(v))
        return level * np.exp(-rate * v.t)

    def sample(self, rng: Generator, v: SimpleNamespace) -> np.ndarray:
        return self.mean(v) + rng.normal(0, 0.5, len(v.t))


def with_times(rng: Generator, n: int) -> Columns:
    return correlated(rng, n) | {"t": rng.uniform(0, 3, n)}


def straight(v: SimpleNamespace) -> np.ndarray:
    return 0.4 * v.x + 0.3 * v.z + 0.4 * v.d


def bent(v: SimpleNamespace) -> np.ndarray:
    return straight(v) + 0.5 * np.sin(2 * v.x) + 0.3 * v.x * (v.d - 0.5) - 0.3 * np.cos(1.5 * v.z)


def both(name: str, kind: type[Joint], f: Callable[..., Any], **given: Any) -> dict[str, Process]:
    """With a linear truth and with a nonlinear one, where `f` takes the one or the other."""
    return {
        f"{name}_{label}": kind(
            "confirm", lambda v, own=own: np.array(f(v, own(v))), linear=own is straight, **given
        )
        for label, own in {"linear": straight, "curved": bent}.items()
    }


def _zeros(v: SimpleNamespace, f: np.ndarray) -> list[np.ndarray]:
    return [0.8 + f, -1 + 0.7 * v.z - 0.3 * v.x]


_ZERO = {"zero": "~ x + z"}
_CURVE = {"parameters": {"a": "~ x + z + d", "k": "~ x + d"}, "start": {"a": 1}}
JOINT = {
    **both(
        "choices",
        Choices,
        lambda v, f: [0.5 * v.z, f, 0.3 - 0.4 * v.x],
        families=("multinomial",),
    ),
    **both(
        "thresholds",
        Thresholds,
        lambda v, f: [f, np.exp(f - straight(v))],
        families=("ordinal",),
        call={"parallel": False},
    ),
    **both("zeros", Zeros, _zeros, families=("poisson",), call=_ZERO),
    **both("bursts", Zeros, _zeros, families=("negbinomial",), overdispersion=0.5, call=_ZERO),
    **both(
        "decay",
        Decay,
        lambda v, f: [1 + 0.5 * f, -0.5 + 0.2 * v.x - 0.3 * v.d],
        predictors=with_times,
        formula="y ~ exp(a - exp(k) * t)",
        families=("gaussian",),
        call=_CURVE,
    ),
}

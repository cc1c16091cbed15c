"""The processes of the coverage benchmark: those on simulated predictors, and the planted ones.

Each has a continuous `x`, whose slope is wanted, a continuous control `z` and a binary `d`.
Choose defaults on the "tune" processes alone, and then run the "confirm" ones.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.processes.outcomes import OUTCOMES
from benchmarks.processes.planted import PLANTED
from benchmarks.processes.several_functions import JOINT
from benchmarks.processes.truths import (
    SLOPE,
    SLOPE_D0,
    SLOPE_D1,
    Columns,
    Process,
    correlated,
    independent,
    within_clusters,
)

CLUSTERS = 40
NULLS = tuple(f"w{j}" for j in range(1, 8))


def confounded(rng: Generator, n: int) -> Columns:
    z = rng.uniform(-1.7, 1.7, n)
    bend = z**2 - 1
    return {"x": 0.7 * bend + rng.normal(0, 0.8, n), "z": z, "d": rng.binomial(1, expit(bend / 2))}


def seven_point(rng: Generator, n: int) -> Columns:
    columns = correlated(rng, n)
    return columns | {"x": np.clip(np.round(4 + 1.7 * columns["x"]), 1, 7)}


def with_nulls(rng: Generator, n: int) -> Columns:
    columns = correlated(rng, n)
    return columns | {name: 0.3 * columns["z"] + rng.normal(0, 0.95, n) for name in NULLS}


def clustered(rng: Generator, n: int) -> Columns:
    group = np.arange(n) % CLUSTERS
    x, z, propensity = (within_clusters(rng, group, 0.5) for _ in range(3))
    return {"x": x, "z": z, "d": (propensity > 0).astype(int), "group": group}


def serial(rng: Generator, unit: np.ndarray) -> np.ndarray:
    """A stationary AR(1) series for each unit, with variance 1 and lag-one correlation 0.8."""
    series = rng.normal(size=(unit.max() + 1, np.sum(unit == 0)))
    for year in range(1, series.shape[1]):
        series[:, year] = 0.8 * series[:, year - 1] + 0.6 * series[:, year]
    return series.ravel()


def panel(rng: Generator, n: int) -> Columns:
    years = 10 if n < 1_000 else 20
    unit, year = np.divmod(np.arange(n - n % years), years)
    return {"x": serial(rng, unit) + 0.05 * year, "unit": unit, "year": year}


def panel_errors(rng: Generator, v: SimpleNamespace) -> np.ndarray:
    """A unit's level (independent of x), its AR(1) series, and white noise."""
    level = rng.normal(size=v.unit.max() + 1)[v.unit]
    return level + serial(rng, v.unit) + rng.normal(0, 0.3, len(v.unit))


def with_own_effects(rng: Generator, n: int) -> Columns:
    """Each group's intercept and slope in x, which correlate by a half, ride along as columns."""
    columns = clustered(rng, n)
    level, own = rng.normal(size=(2, CLUSTERS))[:, columns["group"]]
    return columns | {"level": 0.7 * level, "tilt": 0.4 * (0.5 * level + 0.87 * own)}


def with_fixed_effects(rng: Generator, n: int, years: int = 5) -> Columns:
    """The units' and years' effects ride along as `level`. Every predictor depends on them."""
    unit, year = np.divmod(np.arange(n - n % years), years)
    level = rng.normal(0, 0.6, unit.max() + 1)[unit] + 0.3 * np.sin(year)
    x, z, propensity = (0.8 * serial(rng, unit) + level for _ in range(3))
    d = (propensity > 0).astype(int)
    return {"x": x, "z": z, "d": d, "unit": unit, "year": year, "level": level}


def linear(v: SimpleNamespace) -> np.ndarray:
    return 0.5 * v.x + 0.5 * v.z + 0.5 * v.d


def curved_panel(v: SimpleNamespace) -> np.ndarray:
    curves = 0.3 * v.x + 0.5 * np.sin(2 * v.x) + 0.5 * np.cos(1.5 * v.z)
    return curves + 0.3 * v.d + 0.3 * v.x * (v.d - 0.5) + v.level


def absorbed_panel(role: str, f: Callable[[SimpleNamespace], np.ndarray], **rest: Any) -> Process:
    """By default five years, with errors that persist within units and are clustered by them."""
    usual = {
        "predictors": with_fixed_effects,
        "errors": lambda rng, v: serial(rng, v.unit),
        "groups": "unit",
        "families": ("gaussian", "poisson"),
    }
    formula = "y ~ x + z + d | unit + year"
    return Process(role, f, formula=formula, absorbed=("unit", "year"), **(usual | rest))


SIMULATED = {
    "linear": Process("tune", linear, linear=True),
    "weak": Process("tune", lambda v: 0.1 * v.x + v.z + 0.1 * v.d, linear=True),
    "wiggly": Process("tune", lambda v: np.sin(2 * v.x) + linear(v)),
    "moderate_interaction": Process("tune", lambda v: linear(v) + 0.3 * v.x * (v.d - 0.5)),
    "unequal_noise": Process(
        "tune",
        linear,
        errors=lambda rng, v: rng.normal(0, np.sqrt(0.2 + 0.8 * v.x**2)),
        families=("gaussian",),
        linear=True,
    ),
    "clusters": Process(
        "tune",
        linear,
        predictors=clustered,
        errors=lambda rng, v: within_clusters(rng, v.group, 0.4),
        groups="group",
        linear=True,
    ),
    "strong_interaction": Process(
        "confirm", lambda v: linear(v) + v.x * (v.d - 0.5) + 0.6 * v.x * v.z
    ),
    "confounding": Process("confirm", lambda v: linear(v) + v.z**2 - 1, predictors=confounded),
    "seven_point": Process(
        "confirm",
        lambda v: np.tanh((v.x - 4) / 2) + 0.5 * v.z + 0.5 * v.d,
        predictors=seven_point,
    ),
    "mostly_null": Process(
        "confirm",
        lambda v: 0.4 * v.x + np.sin(1.5 * v.z) + 0.4 * v.d,
        predictors=with_nulls,
        formula="y ~ x + z + d + " + " + ".join(NULLS),
        controls=("z", "d", *NULLS),
    ),
    "weak_additive": Process(
        "confirm",
        lambda v: 0.1 * v.x + np.sin(1.5 * v.z),
        formula="y ~ gp(x) + gp(z)",
        controls=("z",),
        estimands=(SLOPE, SLOPE_D0, SLOPE_D1),
    ),
    "random_slopes": Process(
        "confirm",
        lambda v: linear(v) + v.level + v.tilt * v.x,
        predictors=with_own_effects,
        formula="y ~ x + z + d + (x | group)",
    ),
    "curved_random_slopes": Process(
        "confirm",
        lambda v: linear(v) + np.sin(2 * v.x) + 0.4 * (v.z**2 - 1) + v.level + v.tilt * v.x,
        predictors=with_own_effects,
        formula="y ~ x + z + d + (x | group)",
    ),
    "panel": Process(
        "confirm",
        lambda v: 0.5 * v.x + 0.5 * np.sin(v.year),
        predictors=panel,
        errors=panel_errors,
        formula='y ~ x + C(year) + (1 | unit) + gp(year, by=unit, kernel="exponential")',
        families=("gaussian",),
        estimands=(SLOPE,),
        is_panel=True,
        linear=True,
    ),
    "absorbed_linear": absorbed_panel("tune", lambda v: 0.6 * linear(v) + v.level, linear=True),
    "absorbed_curved": absorbed_panel("tune", curved_panel),
    "absorbed_independent": absorbed_panel(
        "confirm", curved_panel, errors=independent, groups=None
    ),
    "absorbed_long": absorbed_panel(
        "confirm",
        lambda v: np.tanh(1.5 * v.x) + 0.4 * v.d + 0.25 * v.x * np.tanh(v.z) - 0.5 * v.level,
        predictors=partial(with_fixed_effects, years=25),
        errors=independent,
        groups=None,
        families=("gaussian", "poisson", "binomial"),
    ),
}
PROCESSES = SIMULATED | OUTCOMES | PLANTED | JOINT

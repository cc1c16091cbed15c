"""The questions of the studies of estimands, their true answers, and processes that strain them."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.processes.planted import PLANTED, Population
from benchmarks.processes.simulated import SIMULATED, linear
from benchmarks.processes.truths import RESPONSES, TOP_CATEGORY, Columns, Process, correlated
from polgp import Effects, GPResults, gp


def with_x(draw: Callable[[Generator, Columns], np.ndarray]) -> Callable[..., Columns]:
    def predictors(rng: Generator, n: int) -> Columns:
        columns = correlated(rng, n)
        return columns | {"x": draw(rng, columns)}

    return predictors


def heaped(share: float) -> Callable[..., Columns]:
    return with_x(
        lambda rng, c: rng.uniform(0.01, 4, len(c["z"])) * (rng.random(len(c["z"])) > share)
    )


def moderate_product(v: SimpleNamespace) -> np.ndarray:
    """Under three standard errors in 500 rows, where a learned prior shrinks it most."""
    return linear(v) + 0.12 * v.x * v.z


STRAINS = {
    "log_normal": Process(
        "tune",
        lambda v: np.log(v.x) + 0.5 * v.z + 0.5 * v.d,
        predictors=with_x(lambda rng, c: np.exp(0.7 * c["x"])),
    ),
    "parabola": Process("tune", lambda v: 0.5 * v.x**2 + v.z),
    "moderator_left_out": Process(
        "tune", lambda v: 0.5 * v.z + v.x * v.d + 0.5 * v.d, formula="y ~ x + z"
    ),
    "faint_curve": Process("tune", lambda v: linear(v) + 0.12 * np.sin(2 * v.x) + 0.08 * v.x * v.z),
    "heap_with_a_jump": Process(
        "confirm", lambda v: (v.x > 1e-3) + 0.2 * v.x + 0.5 * v.z - 1, predictors=heaped(0.3)
    ),
    "counted": Process(
        "confirm",
        lambda v: np.sqrt(1 + v.x) - 1.5 + 0.5 * v.z + 0.3 * v.d * v.z,
        predictors=with_x(lambda rng, c: rng.poisson(np.exp(0.3 + 0.4 * np.tanh(c["z"]))) * 1.0),
    ),
    "moderate_product": Process("confirm", moderate_product),
    "moderate_product_among_nulls": replace(SIMULATED["mostly_null"], f=moderate_product),
    "null_on_average": Process("confirm", lambda v: 1.5 * v.d * v.x, families=("gaussian",)),
}
STUDIED = {
    name: process
    for name, process in (SIMULATED | STRAINS | PLANTED).items()
    if not process.is_panel
}


def sample(name: str, family: str, n: int, seed: int, rep: int) -> tuple[Process, pd.DataFrame]:
    process = STUDIED[name]
    if isinstance(process.predictors, Population):  # so that the source is the population
        process = replace(process, predictors=replace(process.predictors, replacing=True))
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {family}".encode()), n, rep])
    return process, process.draw(rng, process.size or n, family)[0]


def fit(process: Process, data: pd.DataFrame, family: str, **options: Any) -> GPResults:
    design = {"groups": process.groups, "weights": process.weights, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        return gp(process.formula, data, family, **(design | process.call | options))


def questions(process: Process, data: pd.DataFrame, family: str) -> Iterator[tuple[str, dict]]:
    """Arguments of `ame`, by the kind of question."""
    top = {"outcome": TOP_CATEGORY} if family == "ordinal" else {}
    both = ["x", "d"] if "d" in process.formula.split() else ["x"]
    yield "overall", {"variables": both} | top
    yield "by", {"variables": "x", "by": "d"} | top
    # Fixed values, so that every sample asks about the same place.
    ends = np.quantile(process.predictors(np.random.default_rng(0), len(data))["z"], [0.15, 0.85])
    yield "at", {"variables": "x", "at": {"z": list(ends)}} | top


def true_effects(effects: Effects, process: Process, data: pd.DataFrame, family: str) -> np.ndarray:
    """The same averages of the true function, with the same weights on the same rows."""
    estimand, found = getattr(effects.source, "source", effects.source), []
    selection = estimand.weighting.selection
    columns = {name: own.to_numpy() for name, own in data.loc[selection.index].items()}

    def mean(moved: Columns) -> np.ndarray:
        return RESPONSES[family](process.f(SimpleNamespace(**(columns | moved))))

    for population, cells, tilt in estimand.averages.blocks:
        kind = population.kind_of
        weights = selection.population.weights * (1 if tilt is None else tilt.factors[kind])
        for cell in cells:
            moved = {
                name: value(population.frame)[kind]
                if callable(value)
                else np.full(len(kind), value)
                for name, value in cell.settings
            }
            own = mean(moved)
            if cell.variable and not cell.value:
                x = columns[cell.variable]
                own = (mean(moved | {"x": x + 1e-6}) - mean(moved | {"x": x - 1e-6})) / 2e-6
            averages = np.bincount(selection.population.group, weights * own)
            found.append(averages.repeat(estimand.averages.responses))
    return estimand.matrix @ np.concatenate(found)


def answers(
    fitted: GPResults, process: Process, data: pd.DataFrame, family: str, targets: list[str]
) -> pd.DataFrame:
    """A row for each question, estimand, target and effect, with the sample's true value."""
    frames = []
    for question, arguments in questions(process, data, family):
        for estimand in ("equal", "overlap"):
            for target in targets:
                with warnings.catch_warnings(action="ignore"):
                    effects = fitted.ame(**arguments, estimand=estimand, target=target)
                frame = effects.to_frame().assign(
                    truth=true_effects(effects, process, data, family)
                )
                frame = frame[~frame["contrast"].str.startswith("jump")]
                numbers = frame[["term", "estimate", "conf_low", "conf_high", "truth"]]
                labels = {"question": question, "estimand": estimand, "target": target}
                frames.append(numbers.assign(**labels, row=range(len(frame))))
    return pd.concat(frames, ignore_index=True)


def scored(results: pd.DataFrame, cell: list[str]) -> pd.DataFrame:
    """With whether each interval covers, its width, and its interval score (Gneiting and Raftery
    2007). The population's true value is the mean of its samples'."""
    population = results.groupby(cell)["truth"].transform("mean")
    truth = results["truth"].where(results["target"] == "sample", population)
    low, high = results["conf_low"], results["conf_high"]
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return results.assign(
        covers=miss == 0,
        width=high - low,
        score=high - low + 40 * miss,
        rejects=low * high > 0,
        squared_error=(results["estimate"] - truth) ** 2,
    )

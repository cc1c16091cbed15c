"""The tools of the field benchmark, and the deviance that scores them all."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.genmod import families

from benchmarks.shared.regressions import SEED, Case

# The predicted means of each split's test rows, and the seconds of each timed fit on all rows.
Result = tuple[list[np.ndarray], list[float]]
Tool = Callable[[Case, int], Result]  # takes the number of timed fits

FEWEST_SMOOTH_VALUES = 4
LARGEST_BASIS = 10  # mgcv's default
OBJECTIVES = {
    "gaussian": "regression",
    "binomial": "binary",
    "poisson": "poisson",
    "negbinomial": "poisson",  # LightGBM has no negative binomial
}


def glm_family(case: Case, data: pd.DataFrame) -> families.Family:
    """The case's family; a negative binomial one has the dispersion that the GLM finds."""
    if case.family == "negbinomial":
        fit = smf.negativebinomial(case.formula, data).fit(disp=False, maxiter=1_000)
        return families.NegativeBinomial(alpha=fit.params["alpha"])
    return getattr(families, case.family.capitalize())()


def held_out_deviance(case: Case, predictions: list[np.ndarray]) -> float:
    """The mean over all test rows, under one dispersion whatever the tool."""
    y = np.concatenate([test["y"] for _, test in case.splits()])
    return glm_family(case, case.load()).deviance(y, np.concatenate(predictions)) / len(y)


def run_polgp(case: Case, repeats: int, **settings: Any) -> Result:
    from polgp import gp

    def fit(data: pd.DataFrame) -> Any:
        return gp(case.formula, data, case.family, **({"progress": False} | settings))

    def seconds(data: pd.DataFrame) -> float:
        start = time.perf_counter()
        fit(data).ame().to_frame()
        return time.perf_counter() - start

    predictions = [fit(train).predict(test).to_numpy() for train, test in case.splits()]
    times = [seconds(case.load()) for _ in range(repeats + 1 if repeats else 0)]
    return predictions, times[1:]  # the first call only warms up


def run_linear(case: Case, repeats: int) -> Result:
    return [
        smf.glm(case.formula, train, family=glm_family(case, train)).fit().predict(test).to_numpy()
        for train, test in case.splits()
    ], []


def additive_terms(data: pd.DataFrame) -> str:
    terms = []
    for name, column in data.drop(columns="y").items():
        distinct = column.nunique()
        smooth = pd.api.types.is_numeric_dtype(column) and distinct >= FEWEST_SMOOTH_VALUES
        terms.append(f"s({name}, k = {min(distinct, LARGEST_BASIS)})" if smooth else name)
    return " + ".join(terms)


def run_mgcv(case: Case, repeats: int) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def bam(train: pd.DataFrame, test: pd.DataFrame, timed_fits: int) -> None:
            train.to_csv(folder / "train.csv", index=False)
            test.to_csv(folder / "test.csv", index=False)
            script = Path(__file__).resolve().with_name("job.R")
            job = subprocess.run(
                ["Rscript", script, folder, case.family, additive_terms(train), str(timed_fits)],
                capture_output=True,
                text=True,
            )
            if job.returncode:
                raise RuntimeError(job.stderr)
            if job.stderr:
                warnings.warn(job.stderr, stacklevel=1)

        predictions = []
        for train, test in case.splits():
            bam(train, test, 0)
            predictions.append(np.loadtxt(folder / "prediction.txt"))
        if not repeats:
            return predictions, []
        data = case.load()
        bam(data, data.head(), repeats)
        return predictions, np.loadtxt(folder / "seconds.txt", ndmin=1).tolist()


def run_lightgbm(case: Case, repeats: int) -> Result:
    import lightgbm

    # Small trees and slow learning, since survey data are noisy and few.
    parameters = {
        "objective": OBJECTIVES[case.family],
        "learning_rate": 0.03,
        "num_leaves": 8,
        "feature_fraction": 0.8,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "seed": SEED,
        "num_threads": 1,
        "verbosity": -1,
    }

    def inputs(data: pd.DataFrame) -> pd.DataFrame:
        factors = data.select_dtypes(exclude="number")
        return data.drop(columns="y").astype(dict.fromkeys(factors, "category"))

    def predict(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        X, y = inputs(train), train["y"]
        inner = np.random.default_rng(SEED).permutation(len(train)) % 5 > 0
        trial = lightgbm.train(
            parameters,
            lightgbm.Dataset(X[inner], y[inner]),
            num_boost_round=5_000,
            valid_sets=[lightgbm.Dataset(X[~inner], y[~inner])],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        # Refit, so that it learns from as many rows as the other tools.
        model = lightgbm.train(parameters, lightgbm.Dataset(X, y), trial.best_iteration)
        return model.predict(inputs(test))

    return [predict(train, test) for train, test in case.splits()], []


TOOLS: dict[str, Tool] = {
    "linear": run_linear,
    "mgcv": run_mgcv,
    "lightgbm": run_lightgbm,
    "polgp": run_polgp,
}

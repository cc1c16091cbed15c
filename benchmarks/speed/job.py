"""One timed job in a fresh interpreter: `job.py FOLDER FAMILY TOOL`.

Reads train.csv and test.csv in FOLDER. Writes `started` as the clock starts, timing.csv as it
stops, and then prediction.csv. job.R does the same for mgcv.
"""

import importlib
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

# The predictive mean of y and, for the Gaussian family, its variance.
Predictor = Callable[[pd.DataFrame], dict[str, np.ndarray]]


def standardiser(train: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Dummy-code and standardise the predictors, as the array interfaces expect."""
    coded = pd.get_dummies(train.drop(columns="y"), drop_first=True, dtype=float)
    centre, scale = coded.mean(), coded.std()

    def inputs(data: pd.DataFrame) -> np.ndarray:
        columns = pd.get_dummies(data, dtype=float).reindex(columns=coded.columns, fill_value=0)
        return ((columns - centre) / scale).to_numpy()

    return inputs


def fit_polgp(train: pd.DataFrame, family: str, **settings: str) -> tuple[Predictor, str]:
    from polgp import gp

    formula = "y ~ " + " + ".join(train.columns.drop("y"))
    fit = gp(formula, data=train, family=family, progress=False, **settings)
    fit.ame().to_frame()

    def predict(test: pd.DataFrame) -> dict[str, np.ndarray]:
        if family == "binomial":
            return {"mean": fit.predict(test).to_numpy()}
        frame = fit.get_prediction(test).summary_frame()
        variance = frame["mean_se"] ** 2 + fit.hyperparameters["sigma_y"] ** 2
        return {"mean": frame["mean"].to_numpy(), "variance": variance.to_numpy()}

    return predict, fit.approximation


def fit_sklearn(train: pd.DataFrame, family: str) -> tuple[Predictor, str]:
    from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    inputs = standardiser(train)
    X = inputs(train)
    kernel = ConstantKernel() * RBF(np.ones(X.shape[1]))
    if family == "binomial":
        model = GaussianProcessClassifier(kernel)
    else:
        model = GaussianProcessRegressor(kernel + WhiteKernel(), normalize_y=True)
    model.fit(X, train["y"])

    def predict(test: pd.DataFrame) -> dict[str, np.ndarray]:
        if family == "binomial":
            return {"mean": model.predict_proba(inputs(test))[:, 1]}
        mean, sd = model.predict(inputs(test), return_std=True)
        return {"mean": mean, "variance": sd**2}

    return predict, "exact, ARD RBF"


def fit_gpboost(train: pd.DataFrame, family: str) -> tuple[Predictor, str]:
    from gpboost import GPModel

    inputs = standardiser(train)
    X = inputs(train)
    if family == "gaussian":
        # Given duplicate rows, GPBoost swaps Gaussian FITC for a tapered approximation.
        X = X + np.random.default_rng(0).normal(scale=1e-4, size=X.shape)
    model = GPModel(
        gp_coords=X,
        cov_function="gaussian_ard",
        gp_approx="fitc",
        num_ind_points=200,
        likelihood="bernoulli_logit" if family == "binomial" else "gaussian",
    )
    model.fit(y=train["y"].to_numpy(float), X=np.insert(X, 0, 1, axis=1))

    def predict(test: pd.DataFrame) -> dict[str, np.ndarray]:
        Z = inputs(test)
        found = model.predict(
            gp_coords_pred=Z,
            X_pred=np.insert(Z, 0, 1, axis=1),
            predict_response=True,
            predict_var=True,
        )
        return {"mean": found["mu"], "variance": found["var"]}

    return predict, "FITC (200), ARD Gaussian, linear trend"


TOOLS = {
    "polgp": ("polgp", fit_polgp),
    "polgp_se": ("polgp", partial(fit_polgp, kernel="se")),
    "sklearn": ("sklearn.gaussian_process", fit_sklearn),
    "gpboost": ("gpboost", fit_gpboost),
}


def main(folder: Path, family: str, tool: str) -> None:
    library, fit = TOOLS[tool]
    importlib.import_module(library)
    loaded_at = time.time()
    train = pd.read_csv(folder / "train.csv")

    (folder / "started").touch()
    start = time.perf_counter()
    predict, model = fit(train, family)
    seconds = time.perf_counter() - start

    # Unlike getrusage's figure, VmHWM does not inherit the parent's peak.
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    timing = {"loaded_at": loaded_at, "seconds": seconds, "peak_kib": peak_kib, "model": model}
    pd.DataFrame([timing]).to_csv(folder / "timing.csv", index=False)
    prediction = predict(pd.read_csv(folder / "test.csv"))
    pd.DataFrame(prediction).to_csv(folder / "prediction.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

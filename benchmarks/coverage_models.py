"""The models of the coverage benchmark. Each gives an estimate and a 95% interval by estimand."""

from typing import Any

import numpy as np
import pandas as pd
from processes import DIFFERENCE, SLOPE, SLOPE_D0, SLOPE_D1, Process
from scipy import stats
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.regression.linear_model import OLS

Intervals = dict[str, tuple[float, float, float]]  # estimate, low, high

PAPER = {"mean": "zero", "method": "ml", "cov_type": "posterior", "groups": None}


def gaussian_process(
    process: Process, data: pd.DataFrame, family: str, settings: dict[str, Any]
) -> Intervals:
    from polgp import gp

    fit = gp(process.formula, data=data, family=family, **({"groups": process.groups} | settings))
    if process.is_panel:
        return {SLOPE: (fit.params["x"], *fit.conf_int().loc["x"])}

    columns = ["estimate", "conf_low", "conf_high"]
    variables = ["x", "d"] if DIFFERENCE in process.estimands else ["x"]
    overall = fit.ame(variables).to_frame().set_index("term")[columns]
    subgroups = fit.ame("x", by="d").to_frame().set_index("d")[columns]
    intervals = {SLOPE: overall.loc["x"], SLOPE_D0: subgroups.loc[0], SLOPE_D1: subgroups.loc[1]}
    if DIFFERENCE in process.estimands:
        intervals[DIFFERENCE] = overall.loc["d"]
    return {name: tuple(row) for name, row in intervals.items()}


def two_way_fixed_effects(data: pd.DataFrame) -> Intervals:
    """The within estimator of a balanced panel, with errors clustered by unit."""
    both = data[["y", "x"]]
    for effect in ("unit", "year"):
        both = both - both.groupby(data[effect]).transform("mean")
    fit = OLS(both["y"].to_numpy(), both["x"].to_numpy()).fit(
        cov_type="cluster", cov_kwds={"groups": data["unit"].to_numpy()}, use_t=True
    )
    return {SLOPE: (fit.params[0], *fit.conf_int()[0])}


def logit_slopes(X: np.ndarray, beta: np.ndarray, d: np.ndarray) -> dict[str, tuple]:
    """The average slopes in the first column of X, each with its gradient in beta."""
    p = expit(X @ beta)
    density = p * (1 - p)
    gradients = beta[0] * (density * (1 - 2 * p))[:, None] * X
    gradients[:, 0] += density
    return {
        name: (beta[0] * density[rows].mean(), gradients[rows].mean(axis=0))
        for name, rows in {SLOPE: slice(None), SLOPE_D0: d == 0, SLOPE_D1: d == 1}.items()
    }


def logit_difference(X: np.ndarray, beta: np.ndarray, column: int) -> tuple[float, np.ndarray]:
    """The average effect of moving a column from 0 to 1, and its gradient in beta."""
    X0, X1 = X.copy(), X.copy()
    X0[:, column], X1[:, column] = 0, 1
    p0, p1 = expit(X0 @ beta), expit(X1 @ beta)
    return np.mean(p1 - p0), (p1 * (1 - p1) @ X1 - p0 * (1 - p0) @ X0) / len(X)


def baseline(process: Process, data: pd.DataFrame, family: str) -> Intervals:
    """Additive OLS or logit, with classical errors, or clustered ones where there are clusters."""
    if process.is_panel:
        return two_way_fixed_effects(data)
    names = ["x", *process.controls]
    X, y = np.column_stack([data[names], np.ones(len(data))]), data["y"].to_numpy()
    errors, df = {}, (len(X) - X.shape[1] if family == "gaussian" else np.inf)
    if process.groups:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": data[process.groups].to_numpy()}}
        df = data[process.groups].nunique() - 1

    if family == "gaussian":
        fit = OLS(y, X).fit(**errors)
        coefficients = dict(
            zip(names, zip(fit.params, np.eye(X.shape[1]), strict=True), strict=False)
        )
        effects = {e: coefficients["d" if e == DIFFERENCE else "x"] for e in process.estimands}
    else:
        fit = Logit(y, X).fit(disp=False, **errors)
        effects = logit_slopes(X, fit.params, data["d"].to_numpy())
        if DIFFERENCE in process.estimands:
            effects[DIFFERENCE] = logit_difference(X, fit.params, names.index("d"))

    critical, covariance = stats.t.ppf(0.975, df), fit.cov_params()
    intervals = {}
    for name, (estimate, gradient) in effects.items():
        margin = critical * np.sqrt(gradient @ covariance @ gradient)
        intervals[name] = (estimate, estimate - margin, estimate + margin)
    return intervals

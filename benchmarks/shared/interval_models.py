"""The models of the coverage benchmark. Each gives an estimate and a 95% interval by estimand."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from statsmodels.genmod.families import Binomial, Poisson
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS, WLS
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import SpecificationWarning

from benchmarks.processes.truths import (
    DIFFERENCE,
    RESPONSES,
    SLOPE,
    SLOPE_D0,
    SLOPE_D1,
    TOP_CATEGORY,
    Columns,
    Process,
    average_effects,
)

Intervals = dict[str, tuple[float, float, float]]  # estimate, low, high
Mean = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the design and the parameters

PAPER = {"kernel": "se", "mean": "zero", "method": "ml", "cov_type": "posterior", "groups": None}


def gaussian_process(
    process: Process, data: pd.DataFrame, family: str, settings: dict[str, Any]
) -> Intervals:
    from polgp import gp

    design = {"groups": process.groups, "weights": process.weights}
    fit = gp(process.formula, data=data, family=family, **(design | process.call | settings))
    if process.is_panel:
        return {SLOPE: (fit.params["x"], *fit.conf_int().loc["x"])}

    def table(effects: Any, index: str) -> pd.DataFrame:
        frame = effects.to_frame()
        frame = frame[~frame["contrast"].str.startswith("jump")]
        if family in ("ordinal", "multinomial"):
            frame = frame[frame["outcome"] == TOP_CATEGORY]
        return frame.set_index(index)[["estimate", "conf_low", "conf_high"]]

    variables = ["x", "d"] if DIFFERENCE in process.estimands else ["x"]
    asked = {"estimand": "equal", "target": "sample"} | process.asked
    overall = table(fit.ame(variables, **asked), "term")
    subgroups = table(fit.ame("x", by="d", **asked), "d")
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


def fit_additive(
    process: Process, data: pd.DataFrame, X: np.ndarray, family: str
) -> tuple[Any, Mean]:
    """Fit on the design X, which has no constant, with the errors that the process calls for."""
    y = data["y"].to_numpy()
    if family == "ordinal":
        model = OrderedModel(y, X, distr="logit")

        def top_probability(X: np.ndarray, params: np.ndarray) -> np.ndarray:
            last_cutpoint = model.transform_threshold_params(params)[-2]
            return expit(X @ params[: X.shape[1]] - last_cutpoint)

        return model.fit(method="bfgs", maxiter=1_000, disp=False), top_probability

    errors: dict[str, Any] = {}
    if process.groups:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": data[process.groups].to_numpy()}}
    elif process.robust or process.weights:
        errors = {"cov_type": "HC3" if family == "gaussian" else "HC0"}
    weights = data[process.weights].to_numpy() if process.weights else np.ones(len(y))
    with_constant = np.insert(X, 0, 1, axis=1)
    if family == "gaussian":
        model = WLS(y, with_constant, weights)
    else:
        likelihood = Binomial() if family in ("binomial", "fractional") else Poisson()
        model = GLM(y, with_constant, likelihood, var_weights=weights)
    # statsmodels doubts a sandwich with var_weights, but it is the right one for sampling weights.
    with warnings.catch_warnings(action="ignore", category=SpecificationWarning):
        fit = model.fit(**errors)
    return fit, lambda X, params: RESPONSES[family](params[0] + X @ params[1:])


def baseline(process: Process, data: pd.DataFrame, family: str) -> Intervals:
    """Additive OLS, logit, Poisson or ordered logit, with intervals by the delta method."""
    if process.is_panel:
        return two_way_fixed_effects(data)
    # The tests hold these linear models to their peers, which have no such effects.
    if family in ("duration", "multinomial") or process.call:
        return gaussian_process(process, data, family, {"kernel": "none"})
    design = data[["x", *process.controls]].join(data[list(process.absorbed)].astype("category"))
    design = pd.get_dummies(design, drop_first=True).astype(float)
    # Standardised, so that one step suits every parameter in the numerical derivatives.
    centre, scale = design.mean(), design.std()
    X = ((design - centre) / scale).to_numpy()
    fit, mean = fit_additive(process, data, X, family)
    columns = {name: data[name].to_numpy() for name in ("x", "d", "weight") if name in data}

    def design_at(changed: Columns) -> np.ndarray:
        moved = X.copy()
        for name in {"x", "d"} & {*design}:
            moved[:, design.columns.get_loc(name)] = (changed[name] - centre[name]) / scale[name]
        return moved

    def effects(params: np.ndarray) -> np.ndarray:
        found = average_effects(lambda changed: mean(design_at(changed), params), columns)
        return np.array([found[name] for name in process.estimands])

    df = fit.df_resid if family == "gaussian" else np.inf
    if process.groups:
        df = data[process.groups].nunique() - 1
    jacobian = approx_fprime(fit.params, effects, epsilon=1e-3, centered=True)
    margins = stats.t.ppf(0.975, df) * np.sqrt(np.diag(jacobian @ fit.cov_params() @ jacobian.T))
    return {
        name: (estimate, estimate - margin, estimate + margin)
        for name, estimate, margin in zip(
            process.estimands, effects(fit.params), margins, strict=True
        )
    }

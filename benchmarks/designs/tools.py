"""polgp and its peers on one simulated study. Each gives an estimate and a 95% confidence set."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.optimize import nnls

import polgp
from benchmarks.processes.designs import Process

Answer = tuple[float, list[tuple[float, float]]]


def named(data: pd.DataFrame, letter: str) -> list[str]:
    return [name for name in data if name.startswith(letter)]


def with_polgp(process: Process, data: pd.DataFrame) -> Answer:
    arguments: dict[str, Any] = {
        "ate": {"treatment": "d"},
        "rd": {"running": "score", "cutoff": 0},
        "did": {"treatment": "d", "panel": ("unit", "time")},
        "iv": {"treatment": "d", "instrument": named(data, "z")},
    }[process.design]
    formula = "y ~ " + (" + ".join(named(data, "x")) or "1")
    result = getattr(polgp, process.design)(formula, data, **(arguments | process.arguments))
    headline = result.to_frame().head(1)
    return headline.estimate.iloc[0], headline[["conf_low", "conf_high"]].to_numpy().tolist()


def double_ml(process: Process, data: pd.DataFrame) -> Answer:
    """Five folds of boosted trees, slow and shallow enough not to overfit a thousand rows."""
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    settings = {"n_estimators": 100, "learning_rate": 0.05, "num_leaves": 8}
    settings |= {"n_jobs": 1, "verbose": -1}
    data = pd.get_dummies(data, drop_first=True, dtype=float)
    numbers, classes = LGBMRegressor(**settings), LGBMClassifier(**settings)
    prepared = doubleml.DoubleMLData(
        data,
        "y",
        "d",
        named(data, "x"),
        z_cols=named(data, "z") or None,
        cluster_cols=process.arguments.get("groups"),
    )
    np.random.seed(0)  # noqa: NPY002 - DoubleML deals its folds from the global state
    estimand = process.arguments.get("estimand", "ate")
    if process.design == "iv":
        model = doubleml.DoubleMLPLIV(prepared, numbers, numbers, numbers)
    elif estimand == "overlap":  # which is what the partially linear model estimates
        model = doubleml.DoubleMLPLR(prepared, numbers, classes)
    else:
        outcome = classes if "family" in process.arguments else numbers
        score = {"ate": "ATE", "att": "ATTE"}[estimand]
        model = doubleml.DoubleMLIRM(prepared, outcome, classes, score=score)
    return model.fit().coef[0], model.confint().to_numpy().tolist()


def local_linear(process: Process, data: pd.DataFrame) -> Answer:
    """The conventional estimate with the robust interval, as rdrobust's authors advise."""
    from rdrobust import rdrobust

    fit = rdrobust(
        data.y,
        data.score,
        fuzzy=data.get("d"),
        covs=data[named(data, "x")] if named(data, "x") else None,
        cluster=data.get("group"),
    )
    return fit.coef.iloc[0, 0], [tuple(fit.ci.iloc[2])]


def two_stage(process: Process, data: pd.DataFrame) -> Answer:
    import pyfixest

    data = data[data.unit.isin(data.unit[data.d == 0])]  # it cannot take the always treated
    fixed = [name for name in named(data, "x") if data.groupby("unit")[name].nunique().max() == 1]
    later = sorted(set(data.time[data.d == 0]))[1:]
    by_period = {f"{name}_{t}": data[name] * (data.time == t) for name in fixed for t in later}
    data = data.drop(columns=fixed).assign(**by_period)
    terms = " + ".join(named(data, "x")) or "0"
    # Absorbed, a unit with one untreated row would be dropped from the first stage alone.
    has_singletons = (data[data.d == 0].unit.value_counts() == 1).any()
    fit = pyfixest.did2s(
        data.assign(d=data.d.astype(float)),
        "y",
        f"~ {terms} + C(unit) | time" if has_singletons else f"~ {terms} | unit + time",
        "~ d",
        "d",
        process.arguments.get("groups", "unit"),
    )
    return fit.coef().iloc[0], fit.confint().to_numpy().tolist()


def synthetic_control(process: Process, data: pd.DataFrame) -> Answer:
    """Positive weights that sum to one, fitted to every earlier outcome. It has no interval."""
    wide = data.pivot(index="time", columns="unit", values="y")
    after = data[data.d == 1]
    own, before = wide.pop(after.unit.iloc[0]), wide.index < after.time.min()
    heavy = 1e4 * own.std()  # the weight of the row that makes them sum to one
    donors = np.vstack([wide[before], np.full(wide.shape[1], heavy)])
    weights = nnls(donors, np.append(own[before], heavy), maxiter=10_000)[0]
    return (own - wide @ weights)[~before].mean(), []


def segmented_regression(process: Process, data: pd.DataFrame) -> Answer:
    """A line before and a line after, with Newey and West's errors."""
    data = data.assign(since=data.d * (data.time - data.time[data.d == 1].mean()))
    fit = smf.ols("y ~ time + d + since", data).fit(cov_type="HAC", cov_kwds={"maxlags": 4})
    return fit.params["d"], [tuple(fit.conf_int().loc["d"])]


PEERS: dict[str, Callable[[Process, pd.DataFrame], Answer]] = {
    "DoubleML": double_ml,
    "rdrobust": local_linear,
    "did2s": two_stage,
    "synthetic control": synthetic_control,
    "segmented regression": segmented_regression,
}


def peer_of(process: Process) -> str:
    usual = {"ate": "DoubleML", "rd": "rdrobust", "did": "did2s", "iv": "DoubleML"}
    return process.peer or usual[process.design]

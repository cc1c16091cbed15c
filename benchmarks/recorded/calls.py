"""A wide grid of calls, through public names alone, and what is asked of each result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import polgp

SE, NONE = {"kernel": "se"}, {"kernel": "none"}
SAMPLED = {"method": "mcmc", "draws": 30, "chains": 2}
LOGIT, COUNT, ORDERED = {"family": "binomial"}, {"family": "poisson"}, {"family": "ordinal"}
UNORDERED, PANEL = {"family": "multinomial"}, {"panel": ("unit", "period")}
RISING = {"monotone": {"x": "increasing"}}
REPLICATES = {"weights": "w", "replicates": ["w0", "w1", "w2", "w3"], "replicate_scale": 0.25}
CURVE = {"parameters": {"a": "~ x", "k": "~ 1"}}
FITS = {
    "default": ("y ~ x + z + party", {}),
    "discrete and heaped": ("y ~ school + amount + d", {}),
    "tied columns": ("y ~ x + square + d", {}),
    "transforms": ("y ~ log(w) + poly(x, 2) + d * party + I(z > 0)", {}),
    "linear": ("y ~ x + z + party", NONE | {"cov_type": "robust"}),
    "collinear": ("y ~ x + z + I(x + z) + d", NONE),
    "exact": ("y ~ x + z", SE | {"approx": "exact"}),
    "paper": ("y ~ x + d", SE | {"method": "ml", "mean": "zero", "cov_type": "posterior"}),
    "low rank": ("y ~ x + z", SE | {"approx": "lowrank"}),
    "hsgp": ("y ~ gp(x) + z", {"approx": "hsgp"}),
    "rough": ("y ~ gp(x, z, kernel='matern32')", {}),
    "vecchia": ("y ~ gp(x, z, kernel='matern32')", {"approx": "vecchia", "rank": 10}),
    "seasonal": ("y ~ gp(x, kernel='periodic', period=3) + gp(x):gp(z)", {}),
    "clusters": ("y ~ x + z", {"groups": "unit", "weights": "w"}),
    "two-way clusters": ("y ~ x + d", {"groups": ["unit", "period"]}),
    "one treated cluster": ("y ~ x + first", {"groups": "unit"}),
    "exact clusters": ("y ~ x + z", SE | {"groups": "unit", "approx": "exact"}),
    "frequencies": ("y ~ x + d", {"weights": "copies", "weight_type": "frequency"}),
    "precisions": ("y ~ x + d", {"weights": "w", "weight_type": "precision"}),
    "strata": ("y ~ x + d", {"weights": "w", "strata": "half", "groups": "unit"}),
    "replicates": ("vote ~ x + d", LOGIT | NONE | REPLICATES),
    "subset and gaps": ("y ~ gappy + d", {"subset": "z < 1.5"}),
    "intercepts": ("y ~ x + z + (1 | unit)", {}),
    "slopes": ("y ~ x + (x | unit)", {}),
    "crossed": ("y ~ x + (1 | unit) + (1 | party)", NONE),
    "curves by group": ("y ~ z + gp(x, by=party) + (1 | unit)", {}),
    "absorbed": ("y ~ x + d | unit + period", PANEL),
    "absorbed linear": ("y ~ x + d | unit[period]", NONE | {"groups": "unit"}),
    "absorbed counts": ("count ~ x + d | unit", COUNT),
    "absorbed logit": ("vote ~ x + d | unit", LOGIT | PANEL),
    "absorbed textbook logit": ("vote ~ x + d | unit", LOGIT | NONE),
    "lagged outcome": ("y ~ lag(y) + x | unit", PANEL),
    "one adoption": ("y ~ x + half:late | unit + period", PANEL),
    "staggered": ("y ~ x + law | unit + period", PANEL),
    "event study": ("y ~ x + i(period, half, ref=3) | unit + period", PANEL),
    "logit": ("vote ~ x + z + party", LOGIT),
    "textbook probit": ("vote ~ x * d", LOGIT | NONE | {"link": "probit"}),
    "separated": ("rare ~ x + half", LOGIT | NONE),
    "trials": ("cbind(count, copies) ~ x + d", LOGIT),
    "mixed logit": ("vote ~ x + (1 | unit)", LOGIT | NONE),
    "ep": ("vote ~ x + z", SE | LOGIT | {"latent": "ep"}),
    "vi": ("vote ~ x + z", LOGIT | {"latent": "vi"}),
    "poisson": ("count ~ x + z + offset(log(w))", COUNT),
    "amounts": ("amount ~ x + d", COUNT),
    "negative binomial": ("count ~ x + z", {"family": "negbinomial"}),
    "shares": ("share ~ x + d", {"family": "fractional"}),
    "ordinal": ("grade ~ x + z", ORDERED),
    "student": ("y ~ x + z", {"family": "student_t"}),
    "student, se": ("y ~ x + z", SE | {"family": "student_t"}),
    "duration": ("Surv(time, ended) ~ x + d", {}),
    "cox": ("Surv(time, ended) ~ x + d", NONE | {"groups": "unit"}),
    "spells": ("Surv(period, period + 1, rare) ~ x + d", PANEL),
    "multinomial": ("grade ~ x + d", UNORDERED),
    "textbook multinomial": ("grade ~ x + d", UNORDERED | NONE),
    "clustered multinomial": ("grade ~ x", UNORDERED | {"groups": "unit"}),
    "integrated multinomial": ("party ~ x", UNORDERED | SE | {"method": "integrate"}),
    "free thresholds": ("grade ~ x + d", ORDERED | {"parallel": False}),
    "zeros": ("count ~ x + d", COUNT | {"zero": "~ z"}),
    "own curve": ("y ~ a + exp(k * w)", CURVE),
    "monotone curve": ("y ~ a + exp(k * w)", CURVE | {"monotone": {"a.x": "increasing"}}),
    "noise": ("y ~ x + z", {"noise": "~ z"}),
    "noise, se": ("y ~ gp(x) + z", {"noise": "~ gp(z)"}),
    "monotone": ("y ~ x + z", RISING),
    "monotone logit": ("vote ~ gp(x)", LOGIT | RISING),
    "integrate": ("y ~ gp(x) + z", {"method": "integrate"}),
    "mcmc": ("y ~ gp(x) + z", SAMPLED),
    "mcmc logit": ("vote ~ x", SAMPLED | LOGIT),
}
DID = {"treatment": "law", **PANEL}
DESIGNS = {
    "ate": (polgp.ate, "y ~ x + z", {"treatment": "d"}),
    "att by": (polgp.ate, "vote ~ x", {"treatment": "d", "estimand": "att", "by": "half"} | LOGIT),
    "ate linear": (polgp.ate, "y ~ x", {"treatment": "d", "groups": "unit"} | NONE),
    "rd": (polgp.rd, "y ~ z", {"running": "x", "cutoff": 0}),
    "rd fuzzy": (polgp.rd, "y ~ 1", {"running": "x", "cutoff": 0, "treatment": "taken"}),
    "did": (polgp.did, "y ~ x", DID),
    "did linear": (polgp.did, "y ~ x", DID | NONE),
    "did counts": (polgp.did, "count ~ 1", DID | COUNT),
    "iv": (polgp.iv, "y ~ z", {"treatment": "taken", "instrument": "x"}),
    "iv factor": (polgp.iv, "y ~ z | period", {"treatment": "d", "instrument": "party"}),
}
# Costly questions are put to these fits alone.
CLOSELY = ("default", "exact", "absorbed", "logit", "duration", "multinomial", "intercepts")
# Each question to these takes a pass for every value of the hyperparameters.
BRIEFLY = ("integrate", "integrated multinomial", "mcmc", "mcmc logit")

Question = Callable[[Any], Any]
OF_EVERY_FIT: dict[str, Question] = {
    "summary": lambda fit: str(fit.summary()),
    "methods": lambda fit: fit.methods(),
    "hyperparameters": lambda fit: fit.hyperparameters,
    "coefficients": lambda fit: fit.coefficients(),
    "ame": lambda fit: fit.ame(),
    "margins by": lambda fit: fit.margins(by="half"),
    "predictions": lambda fit: fit.get_prediction(simulated()[:12]).summary_frame(),
    "loo": lambda fit: fit.loo().pointwise,
    "llf": lambda fit: pd.Series([fit.llf, fit.nobs]),
}
OF_SOME_FITS: dict[str, Question] = {
    "ame by": lambda fit: fit.ame("x", by="party"),
    "ame at": lambda fit: fit.ame("x", at={"x": [0, 6]}, target="sample"),
    "ame link": lambda fit: fit.ame(scale="link", estimand="overlap"),
    "ame shift": lambda fit: fit.ame("x", values="+sd", newdata=simulated()[:40]),
    "slopes": lambda fit: fit.slopes("x"),
    "residuals": lambda fit: fit.resid,
    "draws": lambda fit: fit.sample(simulated()[:3], 2),
    "components": lambda fit: fit.components(simulated()[:3]),
    "versus_linear": lambda fit: fit.versus_linear(),
    "cv": lambda fit: fit.cv(2).pointwise,
    "table": lambda fit: str(polgp.table({"GP": fit})),
    "pool": lambda fit: polgp.pool([fit, fit]),
}
OF_DESIGNS: dict[str, Question] = {
    "effects": lambda result: result,
    "summary": lambda result: str(result.summary()),
    "methods": lambda result: result.methods(),
}


def simulated(n: int = 240) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, z, unit, period = *rng.normal(size=(2, n)), np.arange(n) % 30, np.arange(n) // 30
    d, law = rng.binomial(1, expit(z)), period >= np.array([3, 5, n])[unit % 3]
    f = np.tanh(2 * x) + 0.3 * z + 0.2 * x * z + 0.3 * d + 0.4 * rng.normal(size=30)[unit]
    y = f + 0.5 * np.exp(0.3 * z) * rng.standard_t(6, n)
    w = rng.uniform(1, 3, n)
    columns = {
        **{"x": x, "z": z, "unit": unit, "period": period, "d": d, "law": law, "y": y, "w": w},
        "vote": rng.binomial(1, expit(f)),
        "rare": (unit < 15) * rng.binomial(1, 0.3, n),
        "count": rng.poisson(np.exp(f / 2)),
        "amount": np.maximum(y + rng.normal(size=n), 0),
        "share": expit(y),
        "grade": np.digitize(y, [-0.4, 0.7]),
        "time": rng.exponential(np.exp(-f / 2)),
        "ended": rng.random(n) < 0.8,
        "party": rng.choice(list("abc"), n),
        "school": np.round(np.clip(12 + 2 * x + rng.normal(size=n), 8, 16)),
        "square": x**2,
        "gappy": np.where(rng.random(n) < 0.1, np.nan, x),
        "taken": rng.binomial(1, np.where(x > 0, 0.9, 0.1)),
        "copies": rng.integers(1, 4, n),
        **{"half": unit < 15, "first": unit == 0, "late": period >= 4},
        **{f"w{r}": w * rng.uniform(0.5, 1.5, n) for r in range(4)},
    }
    return pd.DataFrame(columns)

"""Writes this folder's simulated panel and pyfixest's results: python references.py"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest
from scipy.special import expit

HERE = Path(__file__).parent
ERRORS = {"iid": "iid", "robust": "hetero"} | {
    by: {"CRV1": by} for by in ("unit", "state", "firm", "unit+year")
}
USUAL = ("iid", "robust", "unit")
CASES = [  # family, formula, weights, errors
    ("gaussian", "y ~ x + d | unit", "", USUAL),
    ("gaussian", "y ~ x + d | unit + year", "", tuple(ERRORS)),
    ("gaussian", "y ~ x + d | unit + year", "w", USUAL),
    # Here fixest's iid errors count 29 redundant levels, so `test_against_dummies.py` has those.
    ("gaussian", "y ~ x + d | unit + state^year", "", ("robust", "unit", "state")),
    ("gaussian", "y ~ x + d | unit + firm", "", USUAL),
    ("gaussian", "y ~ x + d | unit + firm + year", "", USUAL),
    ("gaussian", "y ~ x + trait + d | unit + year", "", USUAL),
    ("gaussian", "y ~ x * d + C(year) | unit", "", USUAL),
    ("poisson", "events ~ x + d | unit + year", "", (*USUAL, "state", "firm")),
    ("poisson", "events ~ x + d | unit + year", "w", ("robust", "unit")),
    ("binomial", "vote ~ x + d | unit + year", "", (*USUAL, "state")),
]


def simulated() -> pd.DataFrame:
    """Unbalanced, with singletons, and with two halves that share no firm."""
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(1_200), 8)
    n, level = len(unit), rng.normal(size=150)[unit]
    x = rng.normal(size=n) + 0.5 * level
    d = rng.binomial(1, expit(level + 0.3 * (year - 4)))
    f = 0.5 * x + 0.4 * d + level + 0.3 * np.sin(year)
    columns = {
        "unit": unit,
        "year": 2000 + year,
        "state": unit // 5,
        "firm": rng.integers(0, 20, n) + 20 * (unit >= 75),
        "trait": rng.normal(size=150)[unit],
        "w": rng.uniform(0.3, 3, n),
        "x": x,
        "d": d,
        "y": f + rng.normal(size=n) * (0.5 + np.abs(x) / 2),
        "events": rng.poisson(np.exp(0.7 * f - 1)),
        "vote": rng.binomial(1, expit(f)),
    }
    kept = (rng.random(n) < 0.8) & ((unit % 25 > 0) | (year == 3))
    return pd.DataFrame(columns)[kept].round(3)


def results(data: pd.DataFrame, family: str, formula: str, weights: str, errors: str) -> dict:
    options = {"vcov": ERRORS[errors]} | ({"weights": weights} if weights else {})
    if family == "binomial":
        # fixest drops the units that are always 1; pyfixest counts them, though they add nothing.
        data = data[data.groupby("unit")["vote"].transform("min") == 0]
        fit = pyfixest.feglm(formula, data, family="logit", **options)
    else:
        fit = (pyfixest.feols if family == "gaussian" else pyfixest.fepois)(
            formula, data, **options
        )
    case = {"family": family, "formula": formula, "weights": weights, "errors": errors}
    found = {"x": fit.coef()["x"], "d": fit.coef()["d"], "se_x": fit.se()["x"]}
    return case | found | {"se_d": fit.se()["d"], "rows": fit._N}


if __name__ == "__main__":
    simulated().to_csv(HERE / "panel.csv", index=False)
    panel = pd.read_csv(HERE / "panel.csv")
    rows = [results(panel, *case, errors) for *case, kinds in CASES for errors in kinds]
    pd.DataFrame(rows).to_csv(HERE / "references.csv", index=False, float_format="%.7g")

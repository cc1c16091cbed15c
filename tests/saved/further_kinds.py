"""What `kinds.py` lacks: surveys, lags, transforms, subsets and the designs' other forms.

`python -m saved.further_kinds FOLDER` in tests/ writes samples. Those in `release1/` were written
so by release 0.1.0, and are never written again.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from saved.kinds import simulated

import polgp


def table():
    data = simulated()
    levels = ["left", "far left", "centre", "right"]
    replicates = {f"r{j}": data.w * 1.2 * (data.index % 6 != j) for j in range(6)}
    return data.assign(
        side=pd.Categorical(data.party, levels, ordered=True),
        date=pd.date_range("2020-03-01", periods=60, freq="5D", tz="Asia/Tokyo"),
        law=data.unit.isin(["a", "b", "c"]) & (data.year > 2005),
        dose=data.z + (data.x > 0) + data.w,
        stratum=data.unit > "c",
        size=20,
        start=data.year - 2000,
        stop=data.year - 1999,
        **replicates,
    )


def votes():
    rng = np.random.default_rng(0)
    yea = rng.logistic(size=(12, 8)) < 2 * np.outer(np.linspace(-1, 1, 12), np.resize([1, -1], 8))
    wide = pd.DataFrame(np.where(yea, "yea", "nay"), [f"member {i}" for i in range(12)])
    wide.iloc[3] = None
    long = wide.rename_axis("member").reset_index().melt("member", var_name="bill")
    return long.assign(party=np.where(long.member < "member 5", "D", "R"))


def linear(formula, **options):
    return lambda data: polgp.gp(formula, data, kernel="none", **options)


PANEL = {"panel": ("unit", "year")}
FITS = {
    "strata": linear("y ~ x", weights="w", groups="unit", strata="stratum", fpc="size"),
    "replicates": linear(
        "y ~ x", weights="w", replicates=[f"r{j}" for j in range(6)], replicate_scale=5 / 6
    ),
    "frequencies": linear("y ~ x", weights="wins", weight_type="frequency"),
    "precisions": linear("y ~ x", weights="w", weight_type="precision", subset="party != 'left'"),
    "lags": linear("diff(y) ~ lag(log(w)) + lead(z) + C(date.dt.quarter)", **PANEL),
    "bases": linear("scale(y) ~ poly(x, 2) + cr(z, df=3, constraints='center') + ns(w, 2)"),
    "r_functions": linear(
        "y ~ cut(z, quantile(z), include.lowest=TRUE) + as.numeric(side) + round(w, 1)"
        " + I(year %in% 2001:2004 & !law) + I(date >= as.Date('2020-06-01')) + I(x %% 1)"
    ),
    "python": linear("y ~ np.log(w) + I((x - x.mean())**2 / x.std()) + I(side > 'far left')"),
    "contrasts": linear("y ~ C(unit, contr.sum) + relevel(side, ref=3) * x + I(2 * x)"),
    "dot": lambda data: linear("y ~ . - unit")(data[["y", "x", "unit", "party"]]),
    "undocumented": linear("y ~ np.interp(x, [-2, 0, 2], [0, 1, 5])"),
    "spells": linear("Surv(start, stop, wins > 4) ~ x", **PANEL),
    "ate_by": lambda data: polgp.ate("y ~ x", data, treatment="vote", by="stratum", kernel="none"),
    "rd_fuzzy": lambda data: polgp.rd(
        "y ~ log(w)", data, running="x", cutoff=0, treatment="dose", kernel="none"
    ),
    "did_subset": lambda data: polgp.did(
        "y ~ lag(x) + z", data, treatment="law", subset="unit != 'f'", **PANEL
    ),
    "iv_absorbed": lambda data: polgp.iv(
        "y ~ x | unit", data, treatment="dose", instrument=["z", "w"], kernel="none"
    ),
    "irt_long": lambda _: polgp.irt(
        votes(), person="member", item="bill", response="value", draws=20, chains=2
    ),
}


def numbers(result):
    """Those that follow from the posterior alone."""
    if hasattr(result, "ideal_points"):
        return result.ideal_points.estimate.tolist()
    if isinstance(result, polgp.Effects):
        return [*result.params, *result.bse]
    return [*result.params, *np.ravel(result.predict())[:5].tolist(), float(result.llf)]


def write_samples(folder):
    folder.mkdir()
    expected = {}
    for name, fit in FITS.items():
        with warnings.catch_warnings(action="ignore", category=polgp.PolgpWarning):
            result = fit(table())
            expected[name] = numbers(result)
        result.save(folder / f"{name}.polgp")
    (folder / "numbers.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))

"""What flexibility costs: the default's standard errors over the linear model's, on real data.

    python -m benchmarks precision [tune] [confirm] [fresh]

Each regression is fitted twice, the second time with kernel="none". A finding is lost if the linear
model has |z| > 2.58, and polgp has no effect of that sign at the 5% level.
"""

import sys
import warnings

import pandas as pd

from benchmarks.shared.regressions import CASES, FRESH, Case
from benchmarks.shared.reporting import print_table
from polgp import gp

ESTIMANDS = ("overlap", "auto", "equal")


def effects_of(name: str, case: Case) -> pd.DataFrame:
    data, frames = case.load(), []
    with warnings.catch_warnings(action="ignore"):
        fit = gp(case.formula, data, case.family, progress=False)
        linear = gp(case.formula, data, case.family, kernel="none", progress=False).ame()
        for estimand in ESTIMANDS:
            effects = fit.ame(estimand=estimand)
            own = effects.to_frame().set_axis(effects.params.index).loc[linear.params.index]
            clear = linear.tvalues.abs() > 2.58
            found = (own["p_value"] < 0.05) & (own["estimate"] * linear.params > 0)
            ratio = own["std_error"] / linear.bse
            columns = {"case": name, "role": case.role, "asked": estimand, "ratio": ratio}
            frames.append(own.assign(**columns, clear=clear, lost=clear & ~found))
    return pd.concat(frames)


def row(name: str, effects: pd.DataFrame) -> dict[str, object]:
    ratios, lost, clear = effects["ratio"], effects["lost"].sum(), effects["clear"].sum()
    return {
        "effects": name,
        "number": len(effects),
        "median": f"{ratios.median():.2f}",
        "middle half": f"{ratios.quantile(0.25):.2f} to {ratios.quantile(0.75):.2f}",
        "most": f"{ratios.max():.1f}",
        "findings lost": f"{lost} of {clear} ({lost / max(clear, 1):.1%})",
    }


def report(title: str, effects: pd.DataFrame) -> None:
    rows = [row(f'estimand="{name}"', effects[effects["asked"] == name]) for name in ESTIMANDS]
    discrete = effects[(effects["asked"] == "auto") & (effects["estimand"] == "overlap")]
    slopes = effects[(effects["asked"] == "auto") & (effects["contrast"] == "dy/dx")]
    rows += [row("discrete numbers, by default", discrete), row("other slopes, by default", slopes)]
    print_table(f"{title}: {effects['case'].nunique()} regressions", rows)


def main() -> None:
    roles = sys.argv[1:] or ["tune", "confirm", "fresh"]
    every = pd.concat(effects_of(*own) for own in (CASES | FRESH).items() if own[1].role in roles)
    for role, own in [*every.groupby("role", sort=False), ("all", every)]:
        report(role, own)
    lost = every[every["lost"] & (every["asked"] != "equal")].round(2)
    print_table(
        "Lost", lost[["case", "asked", "term", "contrast", "statistic", "ratio"]].to_dict("records")
    )

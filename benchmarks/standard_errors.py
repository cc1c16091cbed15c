"""What flexibility costs: the default's standard errors over the linear model's, on real data.

    python benchmarks/standard_errors.py

Each case of the field benchmark is fitted twice, the second time with kernel="none". A slope that
polgp warns is not identified is counted apart.
"""

import warnings

import pandas as pd
from field_cases import CASES, Case
from reporting import print_table, warning_texts

from polgp import gp

QUANTILES = {"least": 0, "first quartile": 0.25, "median": 0.5, "third quartile": 0.75, "most": 1}


def ratios(case: Case) -> pd.DataFrame:
    data = case.load()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        own, linear = (
            gp(case.formula, data, case.family, kernel=kernel, progress=False)
            .ame()
            .to_frame()
            .set_index(["term", "contrast"])["std_error"]
            for kernel in ("auto", "none")
        )
    warned = " ".join(warning_texts(caught))

    def kind(term: str, contrast: str) -> str:
        if contrast != "dy/dx":
            return "differences"
        return "slopes that warn" if f"slope of {term} is not identified" in warned else "slopes"

    return pd.DataFrame({"ratio": own / linear[own.index], "kind": [kind(*i) for i in own.index]})


if __name__ == "__main__":
    effects = pd.concat(ratios(case) for case in CASES.values())
    table = [
        {"effects": kind, "number": len(own)}
        | {name: f"{own.quantile(share):.2f}" for name, share in QUANTILES.items()}
        for kind, own in effects.groupby("kind")["ratio"]
    ]
    print_table(f"Standard errors over the linear model's, in {len(CASES)} regressions", table)

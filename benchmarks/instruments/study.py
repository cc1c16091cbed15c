"""Measure `iv`'s coverage under the default kernel, with 1 to 50 instruments in 300 rows.

    python -m benchmarks instruments

Two controls bend and interact in every instrument, the treatment and the outcome. Weak instruments
have a first-stage F of about 3, and strong ones about 50. All cells of a sample share their
instruments, so each instrument's fit on the controls is made once.
"""

import argparse
import importlib
import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import polgp
from benchmarks.shared.reporting import print_table, verdict

ROWS, EFFECT, LEAST_COVERAGE = 300, 0.5, 0.92
COUNTS, STRENGTHS = (1, 5, 20, 50), {"weak": 2, "strong": 50}
MODULE = importlib.import_module("polgp.causal.iv.iv")


def replicate(seed: int, rep: int, counts: Sequence[int]) -> list[dict[str, Any]]:
    rng, names = np.random.default_rng([seed, rep]), [f"z{j}" for j in range(max(COUNTS))]
    (a, b, u, v), own = rng.normal(size=(4, ROWS)), rng.normal(size=(ROWS, len(names)))
    confounding = 0.5 * a + 0.5 * a**2 + np.sin(2 * b) + 0.5 * a * b
    data = pd.DataFrame(0.5 * confounding[:, None] + own, columns=names).assign(a=a, b=b)
    known, found, fit = {}, [], MODULE._net_of_controls

    def once(study: Any, name: str, values: np.ndarray, undersmoothed: bool) -> Any:
        if name not in known or name not in names:
            known[name] = fit(study, name, values, undersmoothed)
        return known[name]

    for count, (word, strength) in product(counts, STRENGTHS.items()):
        d = np.sqrt(strength / ROWS) * own[:, :count].sum(axis=1) + 0.5 * confounding
        d += 0.6 * u + 0.8 * v
        drawn = data.assign(d=d, y=EFFECT * d + confounding + u * np.exp(0.2 * b))
        # The warnings' own search takes a fifth of the time.
        with patch.multiple(MODULE, _net_of_controls=once, _doubts=lambda *_: []):
            result = polgp.iv("y ~ a + b", drawn, treatment="d", instrument=names[:count])
        row = result.to_frame().iloc[0]
        found.append(
            {
                "instruments": count,
                "strength": word,
                "coverage": row.conf_low <= EFFECT <= row.conf_high,
                "bias": row.estimate - EFFECT,
                "width": row.conf_high - row.conf_low,
            }
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reps", type=int, default=40)
    parser.add_argument("--counts", type=int, nargs="+", default=COUNTS, choices=COUNTS)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=polgp.PolgpWarning):
        samples = (replicate(given.seed, rep, given.counts) for rep in range(given.reps))
        runs = pd.DataFrame(row for rows in samples for row in rows)
    cells = runs.groupby(["instruments", "strength"], sort=False)
    table = cells.agg({"coverage": "mean", "bias": "median", "width": "median"}).round(3)
    print_table("Many and weak instruments", table.reset_index().astype(str).to_dict("records"))
    least = table["coverage"].min()
    print(f"\nThe least coverage is {least:.3f}: {verdict(least >= LEAST_COVERAGE)}.")

"""The research designs on real data, and how often their checks raise a false alarm.

    python -m benchmarks design_checks
    python -m benchmarks design_checks --studies real

real: each example's estimate, and its time beside a default fit of the same data.
alarms: how often the sorting and pre-trend tests, and placebo treatments, reject at 5%.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import polgp
from benchmarks.processes.designs import PROCESSES
from benchmarks.shared.reporting import hardware, print_table
from polgp.datasets import load


def examples() -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    """Each design's call, and the default regression that a user would otherwise fit."""
    nsw, senate, castle, texas = map(load, ("nsw", "senate_races", "castle", "texas"))
    men, card = pd.concat([nsw[nsw.treat == 1], load("cps")]), load("card").drop(columns="nearc2")
    texas["d"] = (texas.state == "Texas") & (texas.year >= 1993)
    at_once = castle.assign(post=castle.groupby("sid").post.transform("max") * (castle.year > 2006))
    wages = "lwage ~ . + I(exper**2)"
    return {
        "NSW and CPS": (
            partial(polgp.ate, "re78 ~ .", men, treatment="treat", estimand="att"),
            partial(polgp.gp, "re78 ~ .", men),
        ),
        "Senate": (
            partial(polgp.rd, "vote ~ 1", senate, running="margin", cutoff=0),
            partial(polgp.gp, "vote ~ margin", senate),
        ),
        "castle": (
            partial(polgp.did, "l_homicide ~ 1", castle, treatment="post", panel=("sid", "year")),
            partial(polgp.gp, "l_homicide ~ post + C(sid) + C(year)", at_once),
        ),
        "Texas": (
            partial(polgp.did, "bmprison ~ 1", texas, treatment="d", panel=("state", "year")),
            partial(polgp.gp, "bmprison ~ d + C(state) + C(year)", texas),
        ),
        "Card": (
            partial(polgp.iv, wages, card, treatment="educ", instrument="nearc4"),
            partial(polgp.gp, f"{wages} - nearc4", card),
        ),
    }


def seconds(call: Callable[[], Any]) -> float:
    """The median of five runs' CPU time."""
    times = []
    for _ in range(5):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return float(np.median(times))


def real() -> None:
    rows = []
    for name, (design, default) in examples().items():
        found, own = design().to_frame().iloc[0], seconds(design)
        summarised = seconds(lambda fit=default: fit().summary())
        rows.append(
            {
                "data": name,
                "estimate": f"{found.estimate:.4g} ({found.std_error:.3g})",
                "seconds": f"{own:.2f}",
                "over a default fit": f"{own / seconds(default):.1f}",
                "over that with its summary": f"{own / summarised:.1f}",
            }
        )
    print_table(f"Real data ({hardware()})", rows)


def alarms(reps: int = 100) -> None:
    def simulated(name: str, test: Callable[[pd.DataFrame], pd.Series]) -> list[float]:
        samples = (PROCESSES[name].draw(np.random.default_rng([2, rep]))[0] for rep in range(reps))
        return [test(data).p_value for data in samples]

    def sorting(data: pd.DataFrame) -> pd.Series:
        return polgp.rd("y ~ 1", data, running="score", cutoff=0).sorting_test()

    def pretrend(data: pd.DataFrame) -> pd.Series:
        return polgp.did("y ~ 1", data, treatment="d", panel=("unit", "time")).pretrend_test()

    found = {
        f"{test.__name__}, {name}": simulated(name, test)
        for test, names in {
            sorting: ("rd_lee", "rd_long_tails", "rd_discrete"),
            pretrend: ("did_serial", "did_few_treated", "did_single_wandering"),
        }.items()
        for name in names
    }
    for name in ("castle", "Texas"):
        found[f"placebo states, {name}"] = (
            examples()[name][0]().placebos().query("kind == 'unit'").p_value
        )
    rows = [
        {"check": name, "tests": len(p), "rejected": f"{np.mean(np.less(p, 0.05)):.2f}"}
        for name, p in found.items()
    ]
    print_table("False alarms", rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    studies = {"real": real, "alarms": alarms}
    parser.add_argument("--studies", nargs="+", choices=studies, default=list(studies))
    warnings.simplefilter("ignore", polgp.PolgpWarning)
    for study in parser.parse_args().studies:
        studies[study]()

"""Measure the research designs' coverage and error, beside the tools that they would replace.

    python -m benchmarks designs
    python -m benchmarks designs --processes rd did_xu --tools polgp --reps 50
    python -m benchmarks designs --report

Each process and tool is saved as it finishes. With one seed, both tools see the same samples.
"""

import argparse
import time
import warnings
import zlib
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import polgp
from benchmarks.designs.tools import PEERS, peer_of, with_polgp
from benchmarks.processes.designs import PROCESSES
from benchmarks.shared.options import add_saving
from benchmarks.shared.reporting import print_table, verdict

COVERAGE, WORST_RATIO = (0.91, 0.99), 1.25


def replicate(name: str, tool: str, seed: int, rep: int) -> dict[str, Any]:
    process = PROCESSES[name]
    data, truth = process.draw(np.random.default_rng([seed, zlib.crc32(name.encode()), rep]))
    estimator, start = (
        with_polgp if tool == "polgp" else PEERS[peer_of(process)],
        time.process_time(),
    )
    with warnings.catch_warnings(record=True) as caught, threadpool_limits(1):
        warnings.simplefilter("always")
        estimate, intervals = estimator(process, data)
    has_interval = bool(intervals)
    return {
        "rep": rep,
        "error": estimate - truth,
        "covered": float(any(a <= truth <= b for a, b in intervals)) if has_interval else np.nan,
        "width": sum(high - low for low, high in intervals) if has_interval else np.nan,
        # Gneiting and Raftery's interval score: the width, and 2/α times any miss.
        "score": min(
            (b - a + 40 * max(a - truth, truth - b, 0) for a, b in intervals), default=np.nan
        ),
        "warned": any(issubclass(own.category, polgp.PolgpWarning) for own in caught),
        "seconds": time.process_time() - start,
    }


def typical_error(design: str, errors: pd.Series) -> float:
    """Two-stage least squares with one instrument has no mean, so it gets the median."""
    return errors.abs().median() if design == "iv" else np.sqrt((errors**2).mean())


def report(folder: Path, names: list[str]) -> None:
    for design in ("ate", "rd", "did", "iv"):
        rows, ratios, coverages = [], [], []
        for name in (name for name in names if PROCESSES[name].design == design):
            paths = [folder / f"{name} {tool}.csv" for tool in ("polgp", "peer")]
            if not all(path.exists() for path in paths):
                continue
            own, peer = map(pd.read_csv, paths)
            own, peer = own[own.rep.isin(peer.rep)], peer[peer.rep.isin(own.rep)]
            error = typical_error(design, own.error)
            ratios.append(error / typical_error(design, peer.error))
            coverages.append(own.covered.mean())
            rows.append(
                {
                    "process": name + " †" * (PROCESSES[name].role == "confirm"),
                    "samples": len(own),
                    "coverage": f"{coverages[-1]:.3f}",
                    "peer's": f"{peer.covered.mean():.3f}",
                    "bias": f"{own.error.median():.3f}",
                    "error": f"{error:.3f}",
                    "over peer's": f"{ratios[-1]:.2f}",
                    "width over peer's": f"{own.width.median() / peer.width.median():.2f}",
                    "interval score over peer's": f"{own.score.mean() / peer.score.mean():.2f}",
                    "warned": f"{own.warned.mean():.2f}",
                    "seconds": f"{own.seconds.median():.2f}",
                }
            )
        print_table(design, rows)
        if rows:
            low, high, mean = min(coverages), max(coverages), np.exp(np.log(ratios).mean())
            print(
                f"\nCoverage {low:.3f} to {high:.3f}: "
                f"{verdict(COVERAGE[0] <= low and high <= COVERAGE[1])}. Error over the peer's, "
                f"geometric mean {mean:.2f} and worst {max(ratios):.2f}: "
                f"{verdict(mean < 1 and max(ratios) <= WORST_RATIO)}."
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--processes", nargs="+", default=[""], help="the starts of their names")
    parser.add_argument("--roles", nargs="+", default=["tune", "confirm"])
    parser.add_argument("--tools", nargs="+", default=["polgp", "peer"])
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    add_saving(parser)
    given = parser.parse_args()
    names = [
        name
        for name, process in PROCESSES.items()
        if name.startswith(tuple(given.processes)) and process.role in given.roles
    ]
    folder = given.out / f"designs {given.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, tool in () if given.report else product(names, given.tools):
        jobs = (delayed(replicate)(name, tool, given.seed, rep) for rep in range(given.reps))
        pd.DataFrame(Parallel(given.jobs)(jobs)).to_csv(folder / f"{name} {tool}.csv", index=False)
    report(folder, names)

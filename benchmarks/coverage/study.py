"""Measure how often 95% intervals hold the sample's true average marginal effect.

    python -m benchmarks coverage
    python -m benchmarks coverage --processes tune --sizes 200 --set interactions=0.3
    python -m benchmarks coverage --processes planted --models polgp baseline
    python -m benchmarks coverage --report

A cell is a process, a family, a size and a model. Each is saved as it finishes and replaces only
its own earlier rows. With one seed, all models see the same samples. Planted processes run at
their own size, whatever --sizes says.
"""

import argparse
import itertools
import sys
import time
import warnings
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from benchmarks.processes.outcomes import OUTCOMES
from benchmarks.processes.several_functions import JOINT
from benchmarks.processes.simulated import PLANTED, PROCESSES, SIMULATED
from benchmarks.processes.truths import RESPONSES
from benchmarks.shared.coverage_report import report
from benchmarks.shared.interval_models import PAPER, baseline, gaussian_process
from benchmarks.shared.options import add_saving, parser_with_settings, variant
from benchmarks.shared.reporting import warning_texts

MODELS = ("polgp", "baseline", "paper")
FAMILIES = (*RESPONSES, "duration", "multinomial")
SELECTIONS = {
    "simulated": list(SIMULATED),
    "outcomes": list(OUTCOMES),
    "joint": list(JOINT),
    "planted": list(PLANTED),
} | {
    f"{prefix}{role}": [name for name, process in among.items() if process.role == role]
    for prefix, among in {"": PROCESSES, "planted-": PLANTED}.items()
    for role in ("tune", "confirm")
}


def replicate(
    name: str, family: str, n: int, seed: int, rep: int, settings: dict[str, Any] | None
) -> list[dict[str, Any]]:
    """One row per estimand, from gp() with these settings or, given None, from the baseline."""
    process = PROCESSES[name]
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {family}".encode()), n, rep])
    data, truths = process.draw(rng, n, family)

    start, failure = time.perf_counter(), ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if settings is None:
                intervals = baseline(process, data, family)
            else:
                intervals = gaussian_process(process, data, family, settings)
            if not np.isfinite(list(intervals.values())).all():
                raise FloatingPointError("an estimate or an interval is not finite")
        except Exception as error:  # counted and shown in the report
            failure = f"{type(error).__name__}: {error}"
            intervals = dict.fromkeys(truths, (np.nan,) * 3)
    shared = {
        "seed": seed,
        "rep": rep,
        "seconds": time.perf_counter() - start,
        "failure": failure,
        "warning": "; ".join(warning_texts(caught)),
    }
    return [
        {"estimand": estimand, "truth": truth}
        | dict(zip(("estimate", "low", "high"), intervals[estimand], strict=True))
        | shared
        for estimand, truth in truths.items()
    ]


def parse_options() -> argparse.Namespace:
    parser = parser_with_settings(__doc__)
    add = parser.add_argument
    add("--processes", nargs="+", choices=[*PROCESSES, *SELECTIONS], default=list(PROCESSES))
    add("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    add("--sizes", nargs="+", type=int, default=[200, 1_000])
    add("--models", nargs="+", choices=MODELS, default=MODELS, help="baseline is OLS or a GLM")
    add("--reps", type=int, help="default: 250, or 100 from 1,000 rows up")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=2)
    add_saving(parser)
    options = parser.parse_args()
    chosen = {name for word in options.processes for name in SELECTIONS.get(word, [word])}
    options.processes = [name for name in PROCESSES if name in chosen]
    return options


def samples(options: argparse.Namespace) -> list[tuple[str, str, int]]:
    """Each chosen process with each of its families and sizes."""
    return [
        (name, family, n)
        for name in options.processes
        for family in PROCESSES[name].families
        if family in options.families
        for n in ([PROCESSES[name].size] if PROCESSES[name].size else options.sizes)
    ]


def run(options: argparse.Namespace, folder: Path) -> None:
    settings = {"polgp": dict(options.set), "baseline": None, "paper": PAPER}
    for (name, family, n), model in itertools.product(samples(options), options.models):
        # The paper's model has no coefficient, which is what the panel estimates.
        process = PROCESSES[name]
        if model == "paper" and (
            name in PLANTED | OUTCOMES | JOINT or process.is_panel or process.absorbed
        ):
            continue
        start = time.perf_counter()
        replications = Parallel(options.jobs)(
            delayed(replicate)(name, family, n, options.seed, rep, settings[model])
            for rep in range(options.reps or (250 if n < 1_000 else 100))
        )
        label = variant(settings["polgp"]) if model == "polgp" else model
        rows = pd.DataFrame(itertools.chain.from_iterable(replications))
        rows = rows.assign(process=name, family=family, n=n, model=label)
        rows.to_csv(folder / f"{name}.{family}.{n}.{quote(label, safe='=')}.csv", index=False)
        print(name, family, n, label, f"{time.perf_counter() - start:.1f} s", file=sys.stderr)


def main() -> None:
    options = parse_options()
    folder = options.out / "coverage"
    folder.mkdir(parents=True, exist_ok=True)
    if not options.report:
        with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
            run(options, folder)

    saved = [
        pd.read_csv(path, dtype={"failure": object, "warning": object})
        for name, family, n in samples(options)
        for path in sorted(folder.glob(f"{name}.{family}.{n}.*.csv"))
    ]
    if not saved:
        sys.exit(f"{folder} holds no results for these cells.")
    report(pd.concat(saved, ignore_index=True))

"""Time polgp beside scikit-learn, GPBoost and mgcv, and score each on held-out rows (Linux).

    python -m benchmarks speed
    python -m benchmarks speed --cases wells cps --tools polgp

Jobs run one at a time, each in a fresh process. A run replaces only its own rows of the results.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.shared.reporting import RESULTS, hardware
from benchmarks.speed.cases import CASES, TOOLS, Case
from benchmarks.speed.report import report

HERE = Path(__file__).resolve().parent
THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def command(case: Case, tool: str, folder: Path) -> list[str | Path]:
    if tool == "mgcv":
        model = [case.mgcv_function, case.mgcv_terms]
        return ["Rscript", HERE / "job.R", folder, case.family, *model]
    return [sys.executable, HERE / "job.py", folder, case.family, tool]


def finishes(process: subprocess.Popen, folder: Path, timeout: float) -> bool:
    """Wait for the process; the limit applies to the timed part alone."""
    started, stopped = folder / "started", folder / "timing.csv"
    while process.poll() is None:
        running = started.exists() and not stopped.exists()
        if running and time.time() - started.stat().st_mtime > timeout:
            return False
        time.sleep(0.1)
    return True


def log_scores(y: np.ndarray, prediction: pd.DataFrame, family: str) -> np.ndarray:
    if family == "binomial":
        return stats.bernoulli.logpmf(y, prediction["mean"])
    return stats.norm.logpdf(y, prediction["mean"], np.sqrt(prediction["variance"]))


def run_job(
    case: Case, tool: str, train: pd.DataFrame, test: pd.DataFrame, timeout: float
) -> dict[str, Any]:
    record = {"rows": len(train), "hardware": hardware(), "load": os.getloadavg()[0]}
    environment = {key: value for key, value in os.environ.items() if key not in THREAD_LIMITS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        with (folder / "log").open("w") as log:
            launched_at = time.time()
            process = subprocess.Popen(
                command(case, tool, folder), env=environment, stdout=log, stderr=log
            )
            try:
                in_time = finishes(process, folder, timeout)
            finally:
                process.kill()
                process.wait()
        record["messages"] = (folder / "log").read_text().strip()
        if not in_time:
            return record | {"status": "timeout", "seconds": timeout}
        if process.returncode:
            return record | {"status": "failed"}
        timing = pd.read_csv(folder / "timing.csv").to_dict("records")[0]
        prediction = pd.read_csv(folder / "prediction.csv")
    return record | {
        "status": "done",
        "seconds": timing["seconds"],
        "with_loading": timing["seconds"] + timing["loaded_at"] - launched_at,
        "peak_gib": timing["peak_kib"] / 2**20,
        "model": timing["model"],
        "scores": log_scores(test["y"].to_numpy(), prediction, case.family).tolist(),
    }


def measure(case: Case, tool: str, timeout: float) -> dict[str, Any]:
    train, test = case.split()
    if not case.time_all_rows:
        return run_job(case, tool, train, test, timeout)
    timed = run_job(case, tool, pd.concat([train, test]), test, timeout)
    if timed["status"] == "done":
        timed["scores"] = run_job(case, tool, train, test, timeout).get("scores")
    return timed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--timeout", type=float, default=600, help="seconds allowed to each job")
    parser.add_argument("--out", type=Path, default=RESULTS, help="results folder")
    parser.add_argument("--report", action="store_true", help="only print the saved results")
    options = parser.parse_args()

    folder = options.out / "speed"
    folder.mkdir(parents=True, exist_ok=True)
    jobs = [(name, t) for name in options.cases for t in options.tools if t in CASES[name].tools]
    for name, tool in [] if options.report else jobs:
        record = measure(CASES[name], tool, options.timeout)
        (folder / f"{name}.{tool}.json").write_text(json.dumps(record))
        print(name, tool, record["status"], record.get("seconds", ""), file=sys.stderr)
        if record["messages"]:
            print(record["messages"], file=sys.stderr)
    report(folder)

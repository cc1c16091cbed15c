"""lme4's InstEval, fitted by polgp and by lmer, one after the other.

    python -m benchmarks multilevel

Its 73,421 ratings cross 2,972 students with 1,128 lecturers. A run gives the coefficients and their
errors; loading the library and the data is not timed. It needs R with lme4. Both tools run on the
threads that OPENBLAS_NUM_THREADS allows.
"""

import argparse
import io
import subprocess
import time

import numpy as np
import pandas as pd

from benchmarks.shared.real_data import complete_rows
from benchmarks.shared.reporting import hardware, print_table, verdict
from polgp import gp

FORMULAS = (
    "y ~ service + (1 | s) + (1 | d) + (1 | dept)",
    "y ~ service + studage + lectage + (service | s) + (1 | d)",
)
LMER = """
suppressMessages(library(lme4))
data <- read.csv(file("stdin"))
invisible(lmer(Reaction ~ Days + (Days | Subject), sleepstudy))
took <- system.time({
  fit <- lmer(as.formula(commandArgs(TRUE)), data)
  found <- coef(summary(fit))
})
write.csv(data.frame(
  estimate = found[, 1], error = found[, 2],
  seconds = took[["elapsed"]], cpu = took[["user.self"]] + took[["sys.self"]]
))
"""


def by_lmer(formula: str, data: pd.DataFrame) -> pd.DataFrame:
    command = ["Rscript", "-e", LMER, formula]
    run = subprocess.run(
        command, input=data.to_csv(index=False), stdout=subprocess.PIPE, text=True, check=True
    )
    return pd.read_csv(io.StringIO(run.stdout))


def by_polgp(formula: str, data: pd.DataFrame, kernel: str) -> pd.DataFrame:
    wall, cpu = time.perf_counter(), time.process_time()
    fit = gp(formula, data, kernel=kernel, cov_type="posterior", progress=False)
    found = pd.DataFrame({"estimate": fit.params.to_numpy(), "error": fit.bse.to_numpy()})
    return found.assign(seconds=time.perf_counter() - wall, cpu=time.process_time() - cpu)


def timing(tool: str, found: pd.DataFrame) -> dict[str, str]:
    return {"tool": tool, "seconds": f"{found.seconds[0]:.2f}", "CPU": f"{found.cpu[0]:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", nargs="+", default=FORMULAS)
    columns = ["y", "service", "studage", "lectage", "s", "d", "dept"]
    formulas, data = parser.parse_args().formulas, complete_rows("lme4/InstEval", columns)
    print(hardware())
    for formula in formulas:
        theirs = by_lmer(formula, data)
        rows = [timing("lmer", theirs)]
        for kernel in ("none", "auto"):
            ours = by_polgp(formula, data, kernel)
            row = timing(f"polgp, kernel={kernel!r}", ours)
            row["no longer"] = verdict(ours.seconds[0] <= theirs.seconds[0])
            if kernel == "none":
                gaps = np.abs(ours - theirs).div(theirs.error, axis=0).max()
                row |= {f"gap in {own} (SE)": f"{gaps[own]:.3f}" for own in ("estimate", "error")}
                row["within a tenth"] = verdict(max(gaps.estimate, gaps.error) <= 0.1)
            rows.append(row)
        print_table(formula, rows)

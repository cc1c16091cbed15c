"""Calibration, accuracy and speed of `irt`. `senate` needs R with pscl.

python -m benchmarks ideal_points calibration chambers stretch ends senate sizes
"""

import argparse
import io
import resource
import subprocess
import time
import warnings

import numpy as np
import pandas as pd

import polgp
from benchmarks.ideal_points.calibration import calibration
from benchmarks.ideal_points.chambers import chamber
from benchmarks.shared.reporting import hardware, print_table

KINDS = {
    "monotone": {},
    "monotone, two parties": {"parties": True},
    "20% parabolas": {"bent": 0.2},
    "30% parabolas, two parties": {"bent": 0.3, "parties": True},
    "50% tents": {"bent": 0.5, "shape": "tent"},
    "20% revolts, two parties": {"bent": 0.2, "shape": "revolt", "parties": True},
}
NEARLY_CLOSED = {
    "80% revolts": {"bent": 0.8, "shape": "revolt"},
    "95% tents": {"bent": 0.95, "shape": "tent"},
    "95% parabolas": {"bent": 0.95},
    "100% revolts": {"bent": 1.0, "shape": "revolt"},
}
FIRST_SEED = 1000  # the defaults were chosen on lower seeds
ENDS = 5  # members on each side who count as extremists
PSCL = """
data(s109, package = "pscl")
set.seed(1)
seconds <- system.time(capture.output(fit <- pscl::ideal(s109)))[["elapsed"]]
write.csv(data.frame(estimate = fit$xbar[, 1], seconds = seconds))
"""


def judged(seed: int, options: dict) -> dict[str, float]:
    votes, fresh, theta, chances = chamber(seed, **options)
    settings = {"anchor": theta.argmax(), "chains": 2, "progress": False}
    fit = polgp.irt(votes, draws=250, **settings)
    logistic = polgp.irt(votes, kernel="none", draws=80, **settings)
    curves = chances[theta.argsort()]
    rise = (curves - np.minimum.accumulate(curves)).max(axis=0)
    fall = (np.maximum.accumulate(curves) - curves).max(axis=0)
    bent = pd.Series(np.minimum(rise, fall) > 0.1, votes.columns)[fit.items.index]
    flagged, points = fit.items["p_nonmonotone"] > 0.5, fit.ideal_points

    def at_ends(ranks: pd.Series) -> float:
        ranks = ranks.to_numpy()[theta.argsort()]
        return np.mean([ranks[:ENDS] <= 2 * ENDS, ranks[-ENDS:] > len(ranks) - 2 * ENDS])

    return {
        "coverage": np.mean((points["conf_low"] < theta) & (theta < points["conf_high"])),
        "extremists at the ends": at_ends(points["rank"]),
        "the same, logistic": at_ends(logistic.ideal_points["rank"]),
        "bent items found": flagged[bent].mean(),
        "others flagged": flagged[~bent].mean(),
        "held-out loss / logistic": fit.score(fresh) / logistic.score(fresh),
        "R-hat": points["r_hat"].max(),
    }


def chambers(reps: int) -> None:
    rows = []
    for number, (name, options) in enumerate(KINDS.items()):
        seeds = FIRST_SEED * (number + 1) + np.arange(reps)
        found = pd.DataFrame([judged(seed, options) for seed in seeds])
        means = found.drop(columns="R-hat").mean().map("{:.3f}".format).replace("nan", "")
        extremes = {
            "coverage's error": found["coverage"].sem(),
            "worst loss": found["held-out loss / logistic"].max(),
            "worst R-hat": found["R-hat"].max(),
        }
        rows.append({"chamber": name, **means, **{k: f"{v:.3f}" for k, v in extremes.items()}})
    print_table(f"Means of {reps} chambers of 100 members and 200 roll calls", rows)


def stretch(reps: int) -> None:
    rows = []
    for number, (name, options) in enumerate(KINDS.items()):
        if "bent" not in options:
            continue
        found = []
        for seed in FIRST_SEED * (number + 1) + np.arange(reps):
            votes, _, theta, _ = chamber(seed, **options)
            fit = polgp.irt(votes, anchor=theta.argmax(), draws=160, chains=1, progress=False)
            both = [fit.draws, fit._scaling.draws.pooled]  # the second as under stretch=False
            low, high = np.quantile(both, [0.025, 0.975], axis=1)
            found.append(np.mean([(low < theta) & (theta < high), high - low], axis=2).T.ravel())
        names = "coverage", "width", "coverage, unstretched", "width, unstretched"
        means = map("{:.3f}".format, np.mean(found, axis=0))
        rows.append({"chamber": name, **dict(zip(names, means, strict=True))})
    print_table(f"Means of {reps} chambers of 100 members and 200 roll calls", rows)


def misplaced(seed: int, options: dict) -> dict[str, bool]:
    """Whether anyone beyond ±1 has an interval wholly on the other side of the centre."""
    votes, _, theta, _ = chamber(seed, 60, 80, **options)
    fit = polgp.irt(votes, draws=40, chains=2, progress=False)
    points = fit.ideal_points
    theta = theta * np.sign(np.sign(theta) @ np.sign(points["estimate"]))
    crossed = (theta > 1) & (points["conf_high"] < 0) | (theta < -1) & (points["conf_low"] > 0)
    wrong, warned = crossed.any(), "ends of the scale" in " ".join(str(fit).split())
    return {"someone at the wrong end": wrong, "warned": warned, "wrong, unwarned": wrong > warned}


def ends(reps: int) -> None:
    rows = []
    for name, options in NEARLY_CLOSED.items():
        found = pd.DataFrame([misplaced(2 * FIRST_SEED + rep, options) for rep in range(reps)])
        rows.append({"chamber": name, **found.sum().astype(str)})
    print_table(f"Counts among {reps} chambers of 60 members and 80 roll calls", rows)


def timed(votes: pd.DataFrame, **options: object) -> tuple[pd.DataFrame, dict[str, object]]:
    began = time.perf_counter()
    fit = polgp.irt(votes, progress=False, **options)
    points, items = fit.ideal_points, fit.items
    seconds = time.perf_counter() - began
    return points, {
        "people × items": f"{len(points):,} × {len(items):,}",
        "seconds": f"{seconds:.1f}",
        "ms per answer": f"{1000 * seconds / fit.nobs:.2f}",
        "highest R-hat": f"{points['r_hat'].max():.3f}",
        "lowest ESS": f"{points['ess'].min():.0f}",
        "peak MiB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def senate(reps: int) -> None:
    votes = polgp.datasets.load("senate").set_index("member").drop(columns="party")
    peer = pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", "-e", PSCL])), index_col=0)
    rows = [{"call": "pscl::ideal", "seconds": f"{peer['seconds'].max():.1f}"}]
    for seed in range(reps):
        points, row = timed(votes, codes="voteview", seed=seed)
        agreement = abs(points["estimate"].corr(peer["estimate"], "spearman"))
        rows.append({"call": f"irt, seed {seed}", **row, "rank correlation": f"{agreement:.4f}"})
    print_table("The 109th Senate", rows)


def sizes(draws: int) -> None:
    shapes = [(100, 550), (220, 750), (435, 1500)]
    votes = (chamber(FIRST_SEED, *shape, 0.1, parties=True).votes for shape in shapes)
    rows = [timed(own, draws=draws)[1] for own in votes]
    print_table(f"Two parties and 10% parabolas, with {draws} draws in each chain", rows)


STUDIES = {
    study.__name__: (study, reps)
    for study, reps in [
        (calibration, 240),
        (chambers, 8),
        (stretch, 3),
        (ends, 5),
        (senate, 5),
        (sizes, 320),
    ]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--reps", type=int, help="data sets; seeds for senate; draws for sizes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", polgp.PolgpWarning)  # R-hat is reported instead
    print(hardware())
    for name in arguments.studies:
        study, reps = STUDIES[name]
        study(arguments.reps or reps)

"""Measure how often default intervals hold a population's means and effects.

    python -m benchmarks surveys

Stratified cluster samples are drawn again and again from one simulated population. Strata are
sampled at different rates, and within a cluster one group of people is oversampled.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

from polgp import gp

CLUSTERS, PEOPLE = 4_000, 40
DESIGNS = {"20 strata of 2": (20, 2), "6 strata of 10": (6, 10)}  # primary units drawn in each
RATES = np.array([0.3, 0.7])  # of a drawn cluster's people, by minority


def population(n_strata: int, family: str) -> pd.DataFrame:
    """With each person's true slope in x, and true difference between the values of d."""
    rng, n = np.random.default_rng(0), CLUSTERS * PEOPLE
    sizes = np.linspace(1, 3, n_strata)
    cluster = np.repeat(np.arange(CLUSTERS), PEOPLE)
    stratum = rng.choice(n_strata, CLUSTERS, p=sizes / sizes.sum())[cluster]
    x = stratum / n_strata + 0.5 * rng.normal(size=CLUSTERS)[cluster] + rng.normal(size=n)
    d, minority = rng.binomial(1, expit(0.5 * x)), rng.binomial(1, 0.25, n)
    unseen = 0.4 * rng.normal(size=CLUSTERS)[cluster]

    def mean(x: np.ndarray, d: np.ndarray | int) -> np.ndarray:
        f = 0.6 * np.sin(x) + 0.3 * x + d * (0.3 + 0.2 * x) + 0.5 * minority - 0.6 + unseen
        return f if family == "gaussian" else expit(f)

    y = mean(x, d) + rng.normal(size=n) if family == "gaussian" else rng.binomial(1, mean(x, d))
    people = {"stratum": stratum, "cluster": cluster, "x": x, "d": d, "minority": minority, "y": y}
    slope = (mean(x + 1e-4, d) - mean(x - 1e-4, d)) / 2e-4
    return pd.DataFrame(people | {"slope": slope, "difference": mean(x, 1) - mean(x, 0)})


def draw(people: pd.DataFrame, units: int, seed: int) -> pd.DataFrame:
    rng, clusters = np.random.default_rng(seed), people[::PEOPLE].groupby("stratum")
    sample = people[people.cluster.isin(clusters.sample(units, random_state=rng).cluster)]
    rate = RATES[sample.minority]
    weight = clusters.size()[sample.stratum].to_numpy() / units / rate
    return sample.assign(weight=weight)[rng.random(len(sample)) < rate]


def truths(people: pd.DataFrame) -> pd.Series:
    by_group = people.groupby("minority")
    return pd.Series(
        {
            "mean": people.y.mean(),
            "majority's mean": by_group.y.mean()[0],
            "minority's mean": by_group.y.mean()[1],
            "slope": people.slope.mean(),
            "difference": people.difference.mean(),
            "majority's slope": by_group.slope.mean()[0],
            "minority's slope": by_group.slope.mean()[1],
        }
    )


def intervals(sample: pd.DataFrame, family: str) -> np.ndarray:
    """In the order of `truths`."""
    with warnings.catch_warnings(action="ignore"):
        design = {"weights": "weight", "strata": "stratum", "groups": "cluster"}
        fit = gp("y ~ x + d + minority", sample, family, **design)
        means = [fit.margins(), fit.margins(by="minority")]
        effects = [fit.ame(["x", "d"]), fit.ame("x", by="minority")]
    return np.vstack([result.conf_int() for result in means + effects])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reps", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=2)
    options, coverage = parser.parse_args(), {}
    for name, (n_strata, units) in DESIGNS.items():
        for family in ("gaussian", "binomial"):
            people = population(n_strata, family)
            samples = (draw(people, units, seed) for seed in range(options.reps))
            found = Parallel(options.jobs)(delayed(intervals)(own, family) for own in samples)
            truth, (low, high) = truths(people), np.moveaxis(found, -1, 0)
            covered = (low <= truth.to_numpy()) & (truth.to_numpy() <= high)
            coverage[name, family] = pd.Series(covered.mean(axis=0), truth.index)
    print(pd.DataFrame(coverage).round(3).to_string())

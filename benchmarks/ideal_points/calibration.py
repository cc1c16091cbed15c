"""Simulation-based calibration of `irt` (Talts and others 2018): data from the prior, then the
whole sampler. If it is right, the truth's rank among the draws is uniform."""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import chisquare

from benchmarks.shared.reporting import print_table, verdict
from polgp.irt.item_model import Basis, Model
from polgp.irt.likelihood import Likelihood
from polgp.irt.scaling import Sampling, sample_posterior

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from irt.prior import draw_answers, draw_state

PEOPLE, SIZES = 12, np.array([2, 2, 2, 2, 2, 2, 3, 4])
RANKS, THINNING, BINS = 39, 4, 8


def quantities(theta, weights, log_gaps, slopes, log_likelihood):
    """None depends on the scale's direction. The last axes are as in one draw."""
    return {
        "distance of one person from the centre": np.abs(theta[..., 0]),
        "distance between two people": np.abs(theta[..., 1] - theta[..., 2]),
        "range of the people": np.ptp(theta, axis=-1),
        "an intercept": weights[..., 0, 0],
        "a slope, times a person's place": slopes[..., 1] * theta[..., 3],
        "an item's first bend": weights[..., 2, 2],
        "size of all bends": (weights[..., 2:] ** 2).sum(axis=(-1, -2)),
        "a gap between cutpoints": log_gaps[..., -1],
        "log likelihood": log_likelihood,
    }


def ranks(seed: int) -> dict[str, int]:
    rng, basis = np.random.default_rng(seed), Basis.of_kernel("se")
    truth = draw_state(rng, PEOPLE, SIZES, basis)
    answers = draw_answers(rng, truth, SIZES, basis)
    draws = sample_posterior(answers, SIZES, Sampling("se", RANKS * THINNING, 1, 1, seed, False))
    spread = truth.theta.std()
    true = quantities(
        (truth.theta - truth.theta.mean()) / spread,
        truth.weights,
        truth.log_gaps,
        truth.weights[:, 1] * spread,
        Model(Likelihood(answers, SIZES), basis).log_likelihoods(truth).sum(),
    )
    drawn = quantities(
        draws.pooled, draws.weights, draws.log_gaps, draws.trends()[1], draws.log_likelihood[0]
    )
    return {name: int((drawn[name][::THINNING] < true[name]).sum()) for name in true}


def calibration(reps: int) -> None:
    found, rows = [ranks(seed) for seed in range(reps)], []
    for name in found[0]:
        counts = np.bincount([own[name] * BINS // (RANKS + 1) for own in found], minlength=BINS)
        p = chisquare(counts).pvalue
        outcome = {"p": f"{p:.3f}", "uniform": verdict(p > 0.05 / len(found[0]))}
        rows.append({"quantity": name, "ranks, in eighths": " ".join(map(str, counts))} | outcome)
    print_table(f"Ranks of the truth in {reps} data sets", rows)

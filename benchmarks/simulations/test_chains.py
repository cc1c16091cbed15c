"""MCMC is calibrated, and mixes with its default settings."""

import inside
import numpy as np
import pandas as pd
import pytest
from inference.sampling.test_sampling import PRIORS, kernel
from scipy import stats
from scipy.special import expit

from polgp import datasets, gp
from polgp.inference.sampling.mcmc import chain_diagnostics

pytestmark = pytest.mark.filterwarnings("ignore::polgp.ConvergenceWarning")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_simulation_based_calibration(family, monkeypatch):
    """Where the prior made the data, the truth's rank among the draws is uniform."""
    inside.override(monkeypatch, importance_points=16, importance_rounds=1, warmup=20)
    rng, x, ranks = np.random.default_rng(0), np.linspace(-2, 2, 12), []
    fixed = {"sigma_y": 0.5} if family == "gaussian" else {}
    formula = "y ~ x" if fixed else "cbind(y, 6 - y) ~ x"
    options = {"priors": PRIORS, "beta_prior": (0, 0.25), "hyperparameters": fixed, "chains": 1}
    for seed in range(30):
        truth = [prior.rvs(random_state=rng) for prior in PRIORS.values()]
        K = kernel(x, x, *truth) + 0.25 * (1 + np.outer(x, x))
        f = rng.multivariate_normal(0 * x, K, method="eigh")
        y = rng.normal(f, 0.5) if fixed else rng.binomial(6, expit(f))
        data = pd.DataFrame({"x": x, "y": y})
        fit = gp(formula, data, family, kernel="se", method="mcmc", draws=50, seed=seed, **options)
        draws = inside.hyperparameter_draws(fit)[1][:, :2]
        shares = [*(draws < truth).mean(axis=0)]
        if not fixed:  # the log likelihood at the draws of f is sensitive to all of f
            at_truth = stats.binom(6, expit(f)).logpmf(y).sum()
            shares.append(np.mean(inside.posterior(fit).chains[..., -1] < at_truth))
        ranks.append(shares)
    assert np.min(stats.kstest(ranks, "uniform").pvalue) > 0.01


def test_default_chains_mix_between_signal_and_noise():
    """Fourteen rows leave a second mode, in which the whole curve is noise."""
    fit = gp("accel ~ times", datasets.load("mcycle")[::10], method="mcmc")
    chains = inside.posterior(fit).chains
    moving = np.ptp(chains, axis=(0, 1)) > 0  # the smoothness is held
    assert fit.converged and (~moving).sum() == 1
    assert chain_diagnostics(chains[..., moving])[1].min() > 400

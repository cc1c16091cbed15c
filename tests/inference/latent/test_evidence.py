"""Marginal likelihoods against scikit-learn and brute-force integration."""

import numpy as np
import pytest
from inside import approximate, build_layout, build_model, dense_covariance
from models import simulate
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from polgp import gp

DATA = simulate()
SMOOTHNESS = {"se": np.inf, "matern52": 2.5, "matern32": 1.5, "exponential": 0.5}
FIXED = {"sigma_f": 1.3, "lengthscale[x]": 0.8, "lengthscale[z]": 2.1}


def reference_kernel(kernel):
    return ConstantKernel(1.3**2) * Matern([0.8, 2.1], nu=SMOOTHNESS[kernel])


@pytest.mark.parametrize("kernel", SMOOTHNESS)
def test_regression_matches_scikit_learn(kernel):
    fixed = FIXED | {"sigma_y": 0.6}
    fit = gp("gaussian ~ x + z", DATA, mean="zero", kernel=kernel, hyperparameters=fixed)
    reference = GaussianProcessRegressor(reference_kernel(kernel), alpha=0.36, optimizer=None)
    reference.fit(DATA[["x", "z"]], DATA.gaussian)
    assert fit.llf == pytest.approx(reference.log_marginal_likelihood_value_)
    new = simulate(8, seed=1)
    frame = fit.get_prediction(new).summary_frame()
    assert_allclose(frame[["mean", "mean_se"]].T, reference.predict(new[["x", "z"]], True))


@pytest.mark.parametrize("kernel", SMOOTHNESS)
def test_classification_matches_scikit_learn(kernel):
    options = {"mean": "zero", "kernel": kernel, "hyperparameters": FIXED}
    fit = gp("binomial ~ x + z", DATA, "binomial", **options)
    reference = GaussianProcessClassifier(reference_kernel(kernel), optimizer=None)
    reference.fit(DATA[["x", "z"]], DATA.binomial)
    assert fit.llf == pytest.approx(reference.log_marginal_likelihood_value_)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbinomial", "ordinal"])
def test_ep_is_close_to_the_integral_and_vi_bounds_it(family):
    data, fits = DATA[10:16], {}
    for latent in ("ep", "vi"):
        model = build_model(f"{family} ~ x", data, family, mean="zero", latent=latent)
        fits[latent] = approximate(model, build_layout(model))
    theta, rows = model.space.start, model.rows[model.row_of]
    K = dense_covariance(model, theta, rows, rows)
    f = qmc.MultivariateNormalQMC(np.zeros(len(K)), K, seed=0).random(2**17)
    heights = model.family_at(theta).log_density(model.outcomes, f).sum(axis=1)
    evidence = logsumexp(heights) - np.log(len(f))
    assert fits["ep"].evidence == pytest.approx(evidence, abs=0.02)
    assert evidence - 0.1 < fits["vi"].evidence < evidence + 0.02
    for fit in fits.values():
        mean = np.exp(heights - logsumexp(heights)) @ f
        assert_allclose(fit.conditional.fitted, mean, atol=0.02)

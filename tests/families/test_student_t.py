"""Heavy-tailed errors against a Gibbs sampler, and together with the other features."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp

FIXED = {"sigma_f": 1.0, "lengthscale[x]": 1.5, "sigma_y": 0.3, "df": 4.0}


@cache
def gibbs():
    """The data, and the posterior mean and sd of f. A t is a normal with a gamma precision."""
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 60)
    y = np.sin(x) + 0.3 * rng.standard_t(4, 60)
    y[[10, 35]] += [4, -5]
    values, vectors = np.linalg.eigh(np.exp(-0.5 * (x[:, None] - x) ** 2 / 1.5**2))
    root, f, draws = (vectors * np.sqrt(values.clip(0)))[:, -14:], np.zeros(60), []
    for _ in range(8_000):
        precision = rng.gamma(2.5, 2 / (4 * 0.3**2 + (y - f) ** 2))
        factor = np.linalg.cholesky(root.T * precision @ root + np.eye(14))
        pull = np.linalg.solve(factor, root.T @ (precision * y))
        draws.append(f := root @ np.linalg.solve(factor.T, pull + rng.normal(size=14)))
    return pd.DataFrame({"x": x, "y": y}), np.mean(draws[200:], 0), np.std(draws[200:], 0)


@pytest.mark.parametrize(("method", "shift", "ratio"), [("map", 0.3, 0.3), ("mcmc", 0.2, 0.12)])
def test_posterior_against_gibbs(method, shift, ratio):
    data, mean, sd = gibbs()
    fit = gp(
        "y ~ x", data, "student_t", kernel="se", mean="zero", hyperparameters=FIXED, method=method
    )
    frame = fit.get_prediction().summary_frame()
    assert_allclose((frame["mean"] - mean) / sd, 0, atol=shift)
    assert_allclose(frame["mean_se"], sd, rtol=ratio)
    assert np.mean(frame["mean_se"] / sd) == pytest.approx(1, abs=ratio / 3)


def clustered(rng, n_units=60):
    unit = np.repeat(np.arange(n_units), 8)
    x = rng.normal(size=n_units)[unit] + 0.5 * rng.normal(size=len(unit))
    errors = rng.normal(size=n_units)[unit] + 0.7 * rng.standard_t(3, len(unit))
    return pd.DataFrame({"x": x, "unit": unit, "errors": errors})


def test_clusters_of_copies_have_the_errors_of_one_copy():
    data = clustered(np.random.default_rng(0)).eval("y = x + errors").rename_axis("row")
    options = {"family": "student_t", "kernel": "none"}
    once = gp("y ~ x", data, cov_type="robust", **options)
    copies = gp("y ~ x", pd.concat([data] * 3).reset_index(), groups="row", **options)
    assert_allclose(copies.bse, once.bse, rtol=0.02)
    assert gp("y ~ x", data, groups="unit", **options).bse["x"] > 1.5 * once.bse["x"]


@pytest.mark.filterwarnings("error")
def test_with_unequal_noise_a_constraint_and_clusters_at_once():
    data = clustered(np.random.default_rng(1)).eval("y = tanh(2 * x) + 0.4 * exp(x / 2) * errors")
    options = {"noise": "~ x", "monotone": {"x": "increasing"}}
    fit = gp("y ~ x", data, "student_t", groups="unit", **options)
    grid = pd.DataFrame({"x": np.linspace(data.x.min(), data.x.max(), 200)})
    frame, effect = fit.get_prediction(grid).summary_frame(), fit.ame()
    assert np.diff(frame["mean"]).min() > 0
    width = frame["obs_ci_upper"] - frame["obs_ci_lower"]
    assert width.iloc[-20] > 3 * width.iloc[20]
    truth = np.mean(2 / np.cosh(2 * data.x) ** 2)
    assert abs(effect.params.item() - truth) < 2.5 * effect.bse.item()
    assert effect.bse.item() > 1.2 * gp("y ~ x", data, "student_t", **options).ame().bse.item()

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from polgp import gp
from polgp.errors import OptionError

GRID = pd.DataFrame({"x": np.linspace(-2.7, 2.7, 19)})


def true_sigma(x):
    return 0.4 * np.exp(np.sin(1.5 * x))


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, n)
    return pd.DataFrame({"x": x, "y": np.cos(x) + true_sigma(x) * rng.normal(size=n)})


def log_sigma(fit, data):
    outcomes = fit._fitted.outcomes(data, np.zeros(len(data)))
    return outcomes.log_sigma, np.sqrt(outcomes.log_sigma_variance)


def test_recovers_the_noise():
    fit = gp("y ~ x", simulate(800), noise="~ gp(x)")
    mean, sd = log_sigma(fit, GRID)
    assert fit.converged
    assert sd.max() < 0.15
    assert np.abs((mean - np.log(true_sigma(GRID.x))) / sd).max() < 3


def test_intervals_cover_where_the_noise_is_low_and_where_it_is_high():
    truth, covered = stats.norm(np.cos(GRID.x), true_sigma(GRID.x)), []
    for seed in range(12):  # one sample's coverage is off by about 0.015 through its own luck
        fit = gp("y ~ x", simulate(300, seed), noise="~ gp(x)")
        frame = fit.get_prediction(GRID).summary_frame()
        covered.append(truth.cdf(frame["obs_ci_upper"]) - truth.cdf(frame["obs_ci_lower"]))
    by_level = pd.Series(np.mean(covered, axis=0)).groupby(true_sigma(GRID.x) > 0.4).mean()
    assert_allclose(by_level, 0.95, atol=0.02)


def test_groups_get_their_own_standard_deviations_and_weighted_means():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(["calm", "wild"], 200)})
    data["y"] = np.repeat([0.5, 3.0], 200) * rng.normal(size=400)
    fit = gp("y ~ g", data, kernel="none", noise="~ g")
    groups = data.groupby("g").y
    assert_allclose(np.exp(log_sigma(fit, data.iloc[[0, -1]])[0]), groups.std(), rtol=0.02)
    assert_allclose(fit.bse.iloc[1], np.hypot(*groups.sem()), rtol=0.02)


def test_the_uncertainty_of_the_noise_reaches_the_intervals():
    fit, row = gp("y ~ x", simulate(30), noise="~ gp(x)"), pd.DataFrame({"x": [3.0]})
    (mean,), (sd,) = log_sigma(fit, row)
    frame, rng = fit.get_prediction(row).summary_frame(alpha=0.02).iloc[0], np.random.default_rng(0)
    sigmas = np.exp(rng.normal(mean, sd, 400_000))
    draws = rng.normal(0, np.hypot(frame["mean_se"], sigmas))
    reach = frame["obs_ci_upper"] - frame["mean"]
    assert reach == pytest.approx(np.quantile(np.abs(draws), 0.98), rel=0.02)
    assert reach > 1.1 * stats.norm.ppf(0.99) * np.hypot(frame["mean_se"], np.exp(mean))


def test_noise_hyperparameters_can_be_fixed_or_given_priors():
    data = simulate(150)
    flat = {"noise.sigma_f": 1e-3, "noise.lengthscale[x]": 2.0}
    fit = gp("y ~ x", data, noise="~ gp(x)", hyperparameters=flat)
    assert fit.hyperparameters[list(flat)].to_dict() == flat
    assert_allclose(np.diff(log_sigma(fit, GRID)[0], 2), 0, atol=1e-4)  # only the trend is left
    assert str(fit.summary()).count("fixed") == 2
    narrow = {"noise.lengthscale[x]": stats.lognorm(0.01, scale=5)}
    fit = gp("y ~ x", data, noise="~ gp(x)", priors=narrow)
    assert fit.hyperparameters["noise.lengthscale[x]"] == pytest.approx(5, rel=0.02)


def test_a_misspelt_noise_hyperparameter_is_named_in_full():
    with pytest.raises(OptionError, match=r"noise\.sigma_g.*noise\.sigma_f"):
        gp("y ~ x", simulate(40), noise="~ gp(x)", hyperparameters={"noise.sigma_g": 1})


def test_units_and_row_order_do_not_matter():
    data = simulate(100)
    fit = gp("y ~ x", data, noise="~ gp(x)")
    other = gp("y ~ x", data[::-1].assign(y=1e4 * data.y), noise="~ gp(x)")
    frames = [own.get_prediction(GRID).summary_frame() for own in (fit, other)]
    assert_allclose(frames[0], frames[1] / 1e4, atol=2e-3)


def test_integration_keeps_the_noise_model():
    fit = gp("y ~ x", simulate(100), noise="~ gp(x)", method="integrate")
    frame = fit.get_prediction(pd.DataFrame({"x": [-1.0, 1.0]})).summary_frame()
    low, high = frame["obs_ci_upper"] - frame["obs_ci_lower"]
    assert high > 3 * low

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inside import log_sigma
from numpy.testing import assert_allclose
from scipy import optimize, stats

from polgp import gp
from polgp.errors import OptionError

GRID = pd.DataFrame({"x": np.linspace(-2.7, 2.7, 19)})


def true_sigma(x):
    return 0.4 * np.exp(np.sin(1.5 * x))


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, n)
    return pd.DataFrame({"x": x, "y": np.cos(x) + true_sigma(x) * rng.normal(size=n)})


def test_recovers_the_noise():
    fit = gp("y ~ x", simulate(800), noise="~ gp(x)")
    mean, sd = log_sigma(fit, GRID)
    assert fit.converged
    assert sd.max() < 0.15
    assert np.abs((mean - np.log(true_sigma(GRID.x))) / sd).max() < 3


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


def test_is_the_joint_mode_of_a_dense_model():
    """With f integrated out exactly, over log σ and the hyperparameters of f at once."""
    data = simulate(70, seed=1)
    x, y, noise = data.x.to_numpy(), data.y.to_numpy(), {"sigma_f": 0.8, "lengthscale[x]": 1.2}
    fixed = {f"noise.{name}": value for name, value in noise.items()}
    fit = gp("y ~ gp(x)", data, noise="~ gp(x)", method="ml", hyperparameters=fixed)

    def kernel(sigma, length, level, slope):
        z = (x - x.mean()) / x.std()
        wave = np.exp(-0.5 * (x[:, None] - x) ** 2 / length**2)
        return sigma**2 * wave + level**2 + slope**2 * np.outer(z, z)

    values, vectors = np.linalg.eigh(kernel(*noise.values(), 10, 2.5))
    root = (vectors * np.sqrt(values.clip(0)))[:, -16:]

    def parts(point):
        K = kernel(*np.exp(point[:2]), 100 * y.std(), 100 * y.std())
        g = root @ point[2:]
        return K, K + np.diag(np.exp(2 * g)), g

    def loss(point):
        C = parts(point)[1]
        return (y @ np.linalg.solve(C, y) + np.linalg.slogdet(C)[1] + point[2:] @ point[2:]) / 2

    best = optimize.minimize(loss, np.zeros(18), jac="3-point").x
    K, C, g = parts(best)
    mean, sd = log_sigma(fit, data)
    assert np.abs((mean - g) / sd).max() < 0.1
    assert_allclose(fit.hyperparameters[list(noise)], np.exp(best[:2]), rtol=0.03)
    frame = fit.get_prediction().summary_frame()
    assert_allclose((frame["mean"] - K @ np.linalg.solve(C, y)) / frame["mean_se"], 0, atol=0.05)
    assert_allclose(frame["mean_se"] ** 2, np.diag(K - K @ np.linalg.solve(C, K)), rtol=0.05)


def test_heavy_tails_keep_outliers_out_of_the_noise():
    data = simulate(250)
    data.loc[:4, "y"] += 15
    errors = {}
    for family in ("gaussian", "student_t"):
        mean = log_sigma(gp("y ~ x", data, family, noise="~ gp(x)"), GRID)[0]
        errors[family] = np.std(mean - np.log(true_sigma(GRID.x)))  # a t's σ is not its sd
    assert errors["student_t"] < 0.2 and errors["gaussian"] > 3 * errors["student_t"]


def test_frequencies_are_repeated_rows():
    data = simulate(120).round(1).assign(count=np.arange(120) % 3 + 1)
    options = {
        "kernel": "none",
        "noise": "~ bs(x, df=4)",
        "hyperparameters": {"noise.sigma_f": 0.1},
    }
    counted = gp("y ~ x", data, weights="count", weight_type="frequency", **options)
    repeated = gp("y ~ x", data.loc[data.index.repeat(data["count"])], **options)
    assert_allclose((counted.params - repeated.params) / repeated.bse, 0, atol=0.1)
    assert_allclose(counted.bse, repeated.bse, rtol=0.03)


def test_clustered_errors_are_those_of_weighted_least_squares():
    rng, unit = np.random.default_rng(0), np.arange(2_000) // 10
    x = rng.normal(size=200)[unit] + 0.5 * rng.normal(size=2_000)
    y = x + np.exp(0.4 * x) * (rng.normal(size=200)[unit] + rng.normal(size=2_000))
    data = pd.DataFrame({"x": x, "y": y, "unit": unit})
    fit = gp("y ~ x", data, kernel="none", noise="~ x", groups="unit")
    weighted = smf.wls("y ~ x", data, weights=np.exp(-2 * log_sigma(fit, data)[0]))
    reference = weighted.fit(cov_type="cluster", cov_kwds={"groups": unit})
    assert_allclose(fit.params, reference.params, atol=1e-4)
    assert_allclose(fit.bse, reference.bse, rtol=0.08)  # CR2 is the more cautious
    assert (fit.bse > 1.5 * weighted.fit().bse).all()


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_an_outcome_without_noise_over_half_its_range(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    data = pd.DataFrame({"x": x, "y": np.where(x < 0, 0, x + rng.normal(size=150))})
    fit = gp("y ~ x", data, family, noise="~ gp(x)")
    quiet, loud = np.exp(log_sigma(fit, pd.DataFrame({"x": [-1.0, 1.0]}))[0])
    assert quiet < 0.05 and 0.4 < loud < 2

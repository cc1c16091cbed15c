"""MCMC and integration against quadrature, and against each other."""

import inside
import numpy as np
import pandas as pd
import pytest
from models import simulate
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_expit, softmax

from polgp import datasets, gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ConvergenceWarning")

PRIORS = {"sigma_f": stats.lognorm(0.6, scale=1.2), "lengthscale[x]": stats.lognorm(0.6)}
EXACT, LOW_RANK = {"approx": "exact"}, {"approx": "lowrank", "rank": 12}
QUICK = {"kernel": "se", "mean": "zero", "priors": PRIORS, "chains": 1}


def kernel(x, z, sigma, lengthscale):
    return sigma**2 * np.exp(-0.5 * np.subtract.outer(x, z) ** 2 / lengthscale**2)


def grid(count):
    """Hyperparameters that are evenly spaced in the logarithm, and their log prior mass."""
    t = np.stack(np.meshgrid(*[np.linspace(-4, 4, count)] * 2)).reshape(2, -1).T
    return np.exp(0.6 * t) * [1.2, 1.0], -0.5 * (t**2).sum(axis=1)


def moments(weights, values, variances=0.0):
    mean = weights @ values
    return mean, np.sqrt(weights @ ((values - mean) ** 2 + variances))


def assert_close(found, expected):
    """Means within a sixth of a standard deviation, and those within an eighth of themselves."""
    assert np.abs((found[0] - expected[0]) / expected[1]).max() < 1 / 6
    assert_allclose(found[1], expected[1], rtol=1 / 8)


def check(fit, at, log_hyperparameters, predictions, scale="link"):
    weights, values = inside.hyperparameter_draws(fit)
    assert_close(moments(weights, np.log(values[:, :2])), log_hyperparameters)
    frame = fit.get_prediction(pd.DataFrame({"x": at}), scale=scale).summary_frame()
    assert_close((frame["mean"], frame["mean_se"]), predictions)


@pytest.mark.parametrize(
    ("method", "representation"), [("mcmc", EXACT), ("integrate", LOW_RANK)], ids=str
)
def test_gaussian_matches_quadrature(method, representation):
    data, at = simulate(12), np.array([-1.5, 0.2, 2.5])
    x, y, (points, heights) = data.x.to_numpy(), data.gaussian.to_numpy(), grid(25)
    means, variances = np.empty((2, len(points), len(at)))
    for i, point in enumerate(points):
        total, cross = kernel(x, x, *point) + 0.25 * np.eye(len(x)), kernel(at, x, *point)
        gain = np.linalg.solve(total, cross.T).T
        heights[i] -= (y @ np.linalg.solve(total, y) + np.linalg.slogdet(total)[1]) / 2
        means[i], variances[i] = gain @ y, point[0] ** 2 - (gain * cross).sum(axis=1)
    options = QUICK | representation | {"hyperparameters": {"sigma_y": 0.5}}
    fit, weights = gp("gaussian ~ x", data, method=method, **options), softmax(heights)
    check(fit, at, moments(weights, np.log(points)), moments(weights, means, variances))


@pytest.mark.parametrize(
    ("method", "representation"),
    [
        ({"method": "mcmc"}, EXACT),
        ({"method": "mcmc"}, LOW_RANK),
        ({"method": "integrate", "latent": "ep"}, EXACT),
    ],
    ids=str,
)
def test_binomial_matches_quadrature(method, representation):
    """Three distinct rows, two of them separated, so that the posterior of f is skewed."""
    at, yes, no = np.array([-1.0, 0.3, 1.0]), np.array([0, 4, 8]), np.array([8, 3, 0])
    data = pd.DataFrame({"x": np.repeat([*at, *at], [*yes, *no])})
    data["y"] = np.repeat([1, 0], [yes.sum(), no.sum()])
    points, log_prior = grid(15)
    noise = stats.norm.ppf(stats.qmc.Sobol(3, seed=0).random(2048))
    roots = np.linalg.cholesky([kernel(at, at, *point) + 1e-10 * np.eye(3) for point in points])
    f = noise @ roots.mT
    weights = softmax(log_expit(f) @ yes + log_expit(-f) @ no + log_prior[:, None])
    fit = gp("y ~ x", data, "binomial", **QUICK, **method, **representation)
    # EP matches the moments of f. A few hundred draws measure only a bounded quantity this well.
    scale, values = ("link", f) if "latent" in method else ("response", expit(f))
    predictions = moments(weights.ravel(), values.reshape(-1, 3))
    check(fit, at, moments(weights.sum(axis=1), np.log(points)), predictions, scale)


def test_ep_and_vi_effects_agree_with_mcmc():
    data, fixed = simulate(80), {"sigma_f": 1.2, "lengthscale[x]": 0.8, "lengthscale[z]": 2.0}

    def effects(**options):
        found = gp(
            "binomial ~ x + z", data, "binomial", kernel="se", hyperparameters=fixed, **options
        ).ame()
        return found.params, found.bse

    sampled = effects(method="mcmc", chains=1, draws=1200)
    for latent in ("ep", "vi"):
        assert_close(effects(latent=latent), sampled)


def test_chains_do_not_depend_on_the_workers():
    one, two = (
        gp("gaussian ~ x", simulate(25), method="mcmc", draws=200, chains=2, n_jobs=n)
        for n in (1, 2)
    )
    one, two = (fit.to_arviz().posterior.to_dataset() for fit in (one, two))
    assert one.equals(two) and not np.array_equal(*one["sigma_y"].to_numpy())


@pytest.mark.parametrize("method", ["mcmc", "integrate"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("gaussian ~ z + gp(x, by=g) + (1 | g)", "gaussian"),
        ("ordinal ~ z + (1 | g)", "ordinal"),
        ("negbinomial ~ z + gp(x) + offset(log(exposure))", "negbinomial"),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_other_models_stay_near_their_mode(formula, family, method):
    data, options = simulate(80), {"cov_type": "posterior", "draws": 100, "chains": 1}
    fit, mode = (gp(formula, data, family, method=m, **options) for m in (method, "map"))
    effects, usual = fit.ame("z", scale="link"), mode.ame("z", scale="link")
    assert np.all(np.abs(effects.params - usual.params) < 0.5 * usual.bse)
    assert_allclose(effects.bse, usual.bse, rtol=0.25)


@pytest.mark.usefixtures("brief_sampling")
def test_the_default_kernel_s_smoothness_is_held():
    fit = gp("accel ~ times", datasets.load("mcycle")[::10], method="mcmc", draws=20, chains=1)
    assert (np.ptp(inside.posterior(fit).chains, axis=(0, 1)) == 0).sum() == 1

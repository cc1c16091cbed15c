"""MCMC and integration against quadrature, and against the prior that made the data."""

import inside
import numpy as np
import pandas as pd
import pytest
from models import simulate
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_expit, softmax

from polgp import datasets, gp
from polgp.inference.sampling.mcmc import chain_diagnostics

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ConvergenceWarning")

PRIORS = {"sigma_f": stats.lognorm(0.6, scale=1.2), "lengthscale[x]": stats.lognorm(0.6)}
REPRESENTATIONS = pytest.mark.parametrize(
    "representation", [{"approx": "exact"}, {"approx": "lowrank", "rank": 12}], ids=str
)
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


@REPRESENTATIONS
@pytest.mark.parametrize("method", ["mcmc", "integrate"])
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


@REPRESENTATIONS
@pytest.mark.parametrize(
    "method", [{"method": "mcmc"}, {"method": "integrate", "latent": "ep"}], ids=str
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
        fit = gp(formula, data, family, method="mcmc", draws=50, seed=seed, **options)
        draws = inside.hyperparameter_draws(fit)[1][:, :2]
        shares = [*(draws < truth).mean(axis=0)]
        if not fixed:  # the log likelihood at the draws of f is sensitive to all of f
            at_truth = stats.binom(6, expit(f)).logpmf(y).sum()
            shares.append(np.mean(inside.posterior(fit).chains[..., -1] < at_truth))
        ranks.append(shares)
    assert np.min(stats.kstest(ranks, "uniform").pvalue) > 0.01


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
def test_other_models_stay_near_their_mode(formula, family, method):
    data, options = simulate(80), {"cov_type": "posterior", "draws": 150, "chains": 1}
    fit, mode = (gp(formula, data, family, method=m, **options) for m in (method, "map"))
    effects, usual = fit.ame("z", scale="link"), mode.ame("z", scale="link")
    assert np.all(np.abs(effects.params - usual.params) < 0.5 * usual.bse)
    assert_allclose(effects.bse, usual.bse, rtol=0.25)


def test_default_chains_mix_between_signal_and_noise():
    """Fourteen rows leave a second mode, in which the whole curve is noise."""
    fit = gp("accel ~ times", datasets.load("mcycle")[::10], method="mcmc")
    chains = inside.posterior(fit).chains
    moving = np.ptp(chains, axis=(0, 1)) > 0  # the smoothness is held
    assert fit.converged and (~moving).sum() == 1
    assert chain_diagnostics(chains[..., moving])[1].min() > 400

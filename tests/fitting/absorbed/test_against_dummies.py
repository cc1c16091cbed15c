"""Absorbed effects against the same effects as dummies, and against dense formulas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.linalg import orth
from statsmodels.api import OLS

from polgp import gp

PANEL = pd.read_csv(Path(__file__).parent / "panel.csv").query("unit % 25 > 0")
SMALL = PANEL.query("unit < 30")
POSTERIOR = {"cov_type": "posterior"}


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize(
    ("effects", "dummies"),
    [
        ("unit + state^year", "C(unit) + C(state):C(year)"),  # 30 sets that no row links
        ("unit + firm", "C(unit) + C(firm)"),
        ("unit + state", "C(unit)"),
    ],
)
def test_redundant_levels_cost_no_degrees_of_freedom(effects, dummies):
    fit = gp(f"y ~ x + d | {effects}", PANEL, kernel="none", **POSTERIOR)
    # On a singular design, statsmodels' answer depends on how the zero singular values round.
    independent = orth(smf.ols(f"y ~ {dummies}", PANEL).exog, 1e-10)
    ols = OLS(PANEL.y, PANEL[["x", "d"]].join(pd.DataFrame(independent, PANEL.index))).fit()
    assert_allclose(fit.params[["x", "d"]], ols.params[["x", "d"]], rtol=1e-4)
    assert_allclose(fit.bse[["x", "d"]], ols.bse[["x", "d"]], rtol=2e-3)
    assert_allclose(fit.fittedvalues, ols.fittedvalues[fit.fittedvalues.index], atol=1e-4)


@pytest.mark.parametrize("options", [{"approx": "exact"}, {"approx": "hsgp", "rank": 60}])
def test_a_smooth_beside_them_is_universal_kriging(options):
    fixed = {"sigma_f": 0.7, "lengthscale[x]": 1.2, "sigma_y": 0.8}
    fit = gp("y ~ gp(x) + d | unit + year", SMALL, hyperparameters=fixed, **POSTERIOR, **options)
    new = SMALL.assign(x=0.5 * SMALL.x + 0.3, d=1 - SMALL.d)

    def trend(data):
        units, years = pd.get_dummies(data.unit), pd.get_dummies(data.year, drop_first=True)
        return np.column_stack([data.x, data.d, units, years]).astype(float)

    def kernel(a, b):
        return 0.7**2 * np.exp(-0.5 * np.subtract.outer(a.x.values, b.x.values) ** 2 / 1.2**2)

    H, k = trend(SMALL), kernel(new, SMALL)
    A = np.linalg.inv(kernel(SMALL, SMALL) + 0.8**2 * np.eye(len(H)))
    of_beta, R = np.linalg.inv(H.T @ A @ H), trend(new) - k @ A @ H
    mean = (k + R @ of_beta @ H.T) @ A @ SMALL.y
    covariance = kernel(new, new) - k @ A @ k.T + R @ of_beta @ R.T
    found = fit.get_prediction(new).summary_frame()
    assert_allclose(found["mean"], mean, atol=2e-3)
    assert_allclose(found["mean_se"], np.sqrt(covariance.diagonal()), rtol=2e-3)
    average = fit.margins(newdata=new)
    assert_allclose(average.params, mean.mean(), atol=1e-3)
    assert_allclose(average.bse, np.sqrt(covariance.mean()), rtol=2e-3)


@pytest.mark.parametrize(
    "terms",
    [
        "gp(x, kernel='matern32') + d",
        "x + d + (1 | firm)",
        "x + d + gp(year, by=unit, kernel='exponential')",
    ],
)
def test_other_terms_have_the_posterior_that_they_have_beside_dummies(terms):
    options = POSTERIOR | ({} if "gp" in terms else {"kernel": "none"})
    dummies = gp(f"y ~ {terms} + C(unit) + C(year)", SMALL, method="ml", **options)
    fixed = dummies.hyperparameters.to_dict()
    fit = gp(f"y ~ {terms} | unit + year", SMALL, hyperparameters=fixed, **options)
    ours, theirs = fit.ame(["x", "d"]), dummies.ame(["x", "d"])
    assert_allclose(ours.params, theirs.params, rtol=2e-3)
    assert_allclose(ours.bse, theirs.bse, rtol=2e-3)
    assert_allclose(fit.fittedvalues, dummies.fittedvalues, atol=2e-3)
    learned = gp(f"y ~ {terms} | unit + year", SMALL, method="ml", **options)
    assert_allclose(learned.hyperparameters["sigma_y"], fixed["sigma_y"], rtol=0.02)


def curved(units, family, seed=0):
    """Five years, and an x that depends on its unit's effect."""
    rng, unit = np.random.default_rng(seed), np.arange(5 * units) // 5
    level = rng.normal(size=units)[unit]
    x = rng.normal(size=len(unit)) + level
    f = np.sin(2 * x) + level / 2 + 3
    y = f + rng.normal(0, 0.5, len(f)) if family == "gaussian" else rng.poisson(np.exp(f))
    return pd.DataFrame({"y": y, "x": x, "id": unit})


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbinomial"])
def test_the_default_kernel_finds_the_curve_in_x_itself(family):
    """Taking the groups' means out of x first would blur it away."""
    fit = gp("y ~ x | id", curved(300, family), family)
    grid = np.linspace(-2, 2, 9)
    found = fit.margins(at={"x": grid}, scale="link").params.to_numpy()
    assert_allclose(found - found.mean(), np.sin(2 * grid), atol=0.12)


def test_a_factor_with_1200_levels_takes_the_same_route():
    data = curved(1_200, "gaussian")
    written, barred = gp("y ~ x + C(id)", data), gp("y ~ x | id", data)
    pd.testing.assert_frame_equal(written.ame().to_frame(), barred.ame().to_frame())
    assert "id has over 1,000 levels, so it is absorbed" in str(written.summary())
    within = data[["y", "x"]] - data.groupby("id").transform("mean")
    slope = within.x @ within.y / (within.x @ within.x)
    assert gp("y ~ x + C(id)", data, kernel="none").params["x"] == pytest.approx(slope, rel=1e-4)

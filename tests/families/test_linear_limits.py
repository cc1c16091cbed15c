"""With no kernel and a flat prior, each family is a model that statsmodels fits too."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from models import simulate
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

from polgp import gp

DATA = simulate(1500)
FLAT = {"kernel": "none", "beta_prior": (0, 1e6), "method": "ml", "cov_type": "posterior"}
PROBIT = sm.families.Binomial(sm.families.links.Probit())
EXPOSURE = "x + z + offset(log(exposure))"


@pytest.mark.parametrize(
    ("ours", "theirs", "family"),
    [
        (f"poisson ~ {EXPOSURE}", "poisson", sm.families.Poisson()),
        (f"negbinomial ~ {EXPOSURE}", "negbinomial", sm.families.NegativeBinomial(alpha=0.7)),
        ("cbind(yes, no) ~ x + z", "yes + no", sm.families.Binomial()),
        ("cbind(yes, no) ~ x + z", "yes + no", PROBIT),
        ("binomial ~ x + z", "binomial", PROBIT),
    ],
)
def test_generalised_linear_models(ours, theirs, family):
    offset = np.log(DATA.exposure) if "offset" in ours else None
    glm = smf.glm(f"{theirs} ~ x + z", DATA, family=copy(family), offset=offset)
    reference, fit = glm.fit(method="newton"), gp(ours, DATA, family, **FLAT)
    assert_allclose([fit.params, fit.bse], [reference.params, reference.bse], rtol=1e-4)
    # The marginal likelihood is Laplace's integral of statsmodels' likelihood.
    volume = np.linalg.slogdet(reference.cov_params() / 1e6)[1] / 2
    assert fit.llf == pytest.approx(reference.llf + volume, abs=1e-3)
    slope = family.link.inverse_deriv(family.link(reference.mu)).mean()
    assert_allclose(fit.ame().params, slope * reference.params[1:], rtol=5e-3)


def test_negative_binomial_dispersion():
    fit = gp(f"negbinomial ~ {EXPOSURE}", DATA, "negbinomial", **FLAT)
    model = smf.negativebinomial("negbinomial ~ x + z", DATA, exposure=DATA.exposure)
    reference = model.fit(disp=0)
    assert fit.hyperparameters["dispersion"] == pytest.approx(reference.params["alpha"], rel=0.01)
    assert_allclose([fit.params, fit.bse], [reference.params[:3], reference.bse[:3]], rtol=0.01)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal(link):
    fit = gp("ordinal ~ x + z", DATA, "ordinal", link=link, **FLAT)
    X = DATA[["x", "z"]].to_numpy()
    model = OrderedModel(DATA.ordinal.to_numpy(), X, distr=link)
    reference = model.fit(method="bfgs", disp=0, gtol=1e-8)
    assert_allclose(fit.params[["x", "z"]], reference.params[:2], rtol=3e-3)
    assert_allclose(fit.bse[["x", "z"]], reference.bse[:2], rtol=5e-3)
    assert fit.bse["Intercept"] == pytest.approx(reference.bse[2], rel=0.01)
    cuts = fit.hyperparameters.filter(like="cutpoint") - fit.params["Intercept"]
    assert_allclose(cuts, model.transform_threshold_params(reference.params)[1:-1], atol=5e-3)

    def effects(params):
        up, down = (model.predict(params, X + np.array([0, s])) for s in (1e-3, -1e-3))
        return (up - down).mean(axis=0) / 2e-3

    slopes = sm.tools.numdiff.approx_fprime(reference.params, effects, 1e-4, centered=True)
    errors = np.sqrt(np.diag(slopes @ reference.cov_params() @ slopes.T))
    found = fit.ame("z")
    assert np.abs((found.params - effects(reference.params)) / errors).max() < 0.1
    assert_allclose(found.bse, errors, rtol=0.02)


@pytest.mark.parametrize(("levels", "approx"), [(8, "exact"), (8, "lowrank"), (100, "lowrank")])
def test_random_intercepts_are_restricted_maximum_likelihood(levels, approx):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, levels, 300)
    data = DATA[:300].assign(g=codes, y=DATA.gaussian[:300] + rng.normal(size=levels)[codes])
    fit = gp("y ~ x + z + (1 | g)", data, approx=approx, **FLAT)
    reference = smf.mixedlm("y ~ x + z", data, groups=data.g).fit(gtol=1e-9)
    expected = np.sqrt([reference.cov_re.iloc[0, 0], reference.scale])
    assert_allclose(fit.hyperparameters, expected, rtol=5e-3)
    assert_allclose(fit.params, reference.fe_params, atol=1e-3)
    assert_allclose(fit.bse, reference.bse_fe, rtol=0.01)
    assert_allclose(fit.fittedvalues, reference.fittedvalues, atol=2e-3)


def test_student_t_recovers_its_parameters():
    noise = 0.4 * np.random.default_rng(0).standard_t(3, len(DATA))
    fit = gp("y ~ x", DATA.assign(y=1 + 2 * DATA.x + noise), "student_t", **FLAT)
    assert_allclose(fit.hyperparameters[["sigma_y", "df"]], [0.4, 3], rtol=0.15)
    assert np.all(np.abs(fit.params - [1, 2]) < 3 * fit.bse)
    assert fit.bse["x"] == pytest.approx(0.4 * np.sqrt(6 / 4 / len(DATA)) / DATA.x.std(), rel=0.1)


@pytest.mark.parametrize("size", [8, 300, 1e5])
def test_student_t_ignores_outliers(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 150)
    y = np.sin(2 * x) + rng.normal(0, 0.2, 150)
    y[:12] += size * rng.uniform(1, 2, 12)
    fit = gp("y ~ x", pd.DataFrame({"x": x, "y": y}), "student_t")
    assert fit.converged
    assert np.sqrt(np.mean((fit.fittedvalues - np.sin(2 * x)) ** 2)) < 0.1

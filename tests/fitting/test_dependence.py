"""Clusters, copies, overdispersion and unequal noise do not turn into roughness."""

import inside
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inside import build_model
from numpy.testing import assert_allclose
from scipy.special import expit

from polgp import ApproximationWarning, gp
from polgp.inference.search.pilot_model import distinct_observations

pytestmark = pytest.mark.filterwarnings("error", "ignore:The chains have not mixed")
KERNELS = pytest.mark.parametrize("kernel", ["auto", "se", "matern32"])


def assert_sound(fit, name, truth, linear, freedom=25):
    """Covers the truth, with an error near that of the linear model."""
    effect, line = fit.ame(name), linear.ame(name)
    assert abs(effect.params.item() - truth) < 3 * effect.bse.item() < 6 * line.bse.item()
    assert inside.mode(fit).solver.freedom < freedom


def states(seed):
    r, state = np.random.default_rng(seed), np.repeat(range(40), 20)
    data = pd.DataFrame({"st": state, "gdp": r.normal(size=40)[state], "x": r.normal(size=800)})
    errors = 0.7 * r.normal(size=40)[state] + r.normal(size=800)
    return data.assign(y=0.5 * data.gdp + 0.3 * data.x + errors, year=np.arange(800) % 20)


@KERNELS
@pytest.mark.parametrize("seed", [5, 9])
def test_a_predictor_that_is_constant_within_clusters(kernel, seed):
    fits = (gp("y ~ gdp + x", states(seed), groups="st", kernel=k) for k in (kernel, "none"))
    assert_sound(next(fits), "gdp", 0.5, next(fits))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ gp(gdp) + x", {}),
        ("y ~ gdp + x", {"groups": ["year", "st"]}),
        ("y ~ gdp + x + (1 | year)", {}),
        ("y ~ gdp + x", {"method": "integrate"}),
        ("I(y > 0) ~ gdp + x", {"family": "binomial"}),
        ("I(y > 0) ~ gdp + x", {"family": "binomial", "method": "mcmc", "draws": 25, "chains": 2}),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_clusters_have_their_place_in_every_kind_of_fit(formula, options):
    data, options = states(5).query("year < 10"), {"groups": "st"} | options
    line = formula.replace("gp(gdp)", "gdp")
    linear = gp(line, data, kernel="none", **options | {"method": "map"})
    truth = linear.ame("gdp").params.item()
    assert_sound(gp(formula, data, **options), "gdp", truth, linear, freedom=40)


def test_folds_are_refitted_with_their_clusters():
    fits = [gp("y ~ gdp + x", states(5), groups="st", kernel=k) for k in ("auto", "none")]
    ours, linear = (fit.cv(k=4, groups="st").elpd for fit in fits)
    assert ours > linear - 15


def test_clusters_that_were_not_named_are_the_suspected_cause():
    with pytest.warns(ApproximationWarning, match="each value of gdp.*groups="):
        gp("y ~ gdp + x", states(5), kernel="se")


def test_the_default_kernel_finds_clusters_that_were_not_named():
    found, named = (gp("y ~ gdp + x", states(5), **own).ame() for own in ({}, {"groups": "st"}))
    assert_allclose([found.params, found.bse], [named.params, named.bse], rtol=0.05)


def test_a_placebo_law_beside_fixed_effects_keeps_the_clustered_error():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(330), 11)
    errors, adopted = rng.normal(size=(30, 11)).cumsum(axis=1).ravel(), rng.choice([5, 5, 99], 30)
    data = pd.DataFrame({"unit": unit, "year": year, "d": year >= adopted[unit], "y": errors})
    formula = "y ~ d + C(unit) + C(year)"
    fit, linear = (gp(formula, data, groups="unit", kernel=own) for own in ("auto", "none"))
    assert fit.ame("d", newdata=data[data.d]).bse.item() > 0.8 * linear.ame("d").bse.item()
    assert "unit lies within the clusters" in " ".join(str(fit.summary()).split())


def test_one_billionaire():
    r = np.random.default_rng(0)
    data = pd.DataFrame({"inc": r.lognormal(10.5, 0.7, 500)})
    data["t"] = r.binomial(1, expit(2 * (np.log(data.inc) - 10.5)))
    data["y"] = np.log(data.inc) + 0.5 * r.normal(size=500)
    data.loc[0, "inc"] = 1e9
    effect = gp("y ~ inc + t", data).ame("t")
    assert abs(effect.params.item()) < 2 * effect.bse.item()
    without = gp("y ~ inc + t", data[1:]).ame("t")
    assert effect.bse.item() == pytest.approx(without.bse.item(), rel=0.05)
    with pytest.warns(ApproximationWarning, match="extreme values set the scale of inc"):
        gp("y ~ inc + t", data, kernel="se")


def independent(n=300):
    r = np.random.default_rng(0)
    data = pd.DataFrame({"x": r.normal(size=n), "z": r.normal(size=n)})
    return data.assign(y=0.5 * data.x + r.normal(size=n)), r


@KERNELS
@pytest.mark.parametrize("copied", ["a tenth", "bootstrap", "rounded", "binary"])
def test_copies_of_rows(kernel, copied):
    data, r = independent()
    data = data.assign(y={"rounded": data.y.round(), "binary": data.y > 0}.get(copied, data.y))
    rows = r.integers(0, 300, 300) if copied == "bootstrap" else [*range(300), *range(30)]
    if copied == "binary":
        rows = np.repeat(range(150), 3)
    family = "binomial" if copied == "binary" else "gaussian"
    fit, linear = (gp("y ~ x + z", data.iloc[rows], family, kernel=k) for k in (kernel, "none"))
    assert_sound(fit, "x", linear.ame("x").params.item(), linear, freedom=35)
    assert fit.nobs == len(rows) and "Exact copies" in str(fit.summary())


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("values", [3, 12, 40])
def test_rows_that_agree_by_chance_are_not_copies(family, values):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, values, (3_000, 2)), columns=["x", "z"])
    latent = 6 * (data.x / values - 0.5) + rng.logistic(size=3_000)
    data["y"] = latent > 0 if family == "binomial" else latent.round().clip(0)
    assert len(distinct_observations(build_model("y ~ x + z", data, family))) == 3_000


def overdispersed():
    data, r = independent(400)
    data["k"] = r.negative_binomial(1, 1 / (1 + np.exp(2 + 0.3 * data.x)))
    data["yes"] = r.binomial(60, expit(0.3 * data.x + r.normal(size=400)))
    return data.assign(no=60 - data.yes, huge=1000 * data.k + r.integers(0, 1000, 400))


@KERNELS
@pytest.mark.parametrize(
    ("outcome", "family"), [("k", "poisson"), ("huge", "poisson"), ("cbind(yes, no)", "binomial")]
)
def test_overdispersed_counts(kernel, outcome, family):
    formula = f"{outcome} ~ x + z"
    fit, linear = (gp(formula, overdispersed(), family, kernel=k) for k in (kernel, "none"))
    assert fit.cov_type == linear.cov_type == "robust"
    assert_sound(fit, "z", 0, linear)


def test_overdispersion_is_pearsons_and_is_not_found_in_poisson_counts():
    data = overdispersed()
    glm = smf.poisson("k ~ x + z", data).fit(disp=False)
    pearson = ((data.k - glm.predict()) ** 2 / glm.predict()).sum() / glm.df_resid
    fit = gp("k ~ x + z", data, "poisson")
    assert fit.hyperparameters["overdispersion"] == pytest.approx(pearson, rel=0.15)
    # The evidence is the Poisson model's own, so that it can be set beside another family's.
    assert fit.llf == pytest.approx(glm.llf, abs=40)
    data["k"] = np.random.default_rng(0).poisson(np.exp(2 + np.sin(2 * data.x)))
    for kernel in ("auto", "se"):
        assert "overdispersion" not in gp("k ~ x", data, "poisson", kernel=kernel).hyperparameters


def test_a_small_table_of_counts_keeps_posterior_errors_and_says_so():
    table = pd.DataFrame({"dose": range(8), "dead": [1, 2, 5, 7, 12, 15, 18, 19]})
    fit = gp("cbind(dead, 20 - dead) ~ dose", table, "binomial", kernel="none")
    assert fit.cov_type == "posterior"
    assert "too few for robust errors" in " ".join(str(fit.summary()).split())


def test_the_noisiest_rows_do_not_pass_for_fine_structure():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.lognormal(0, 0.6, 4_000), "z": rng.normal(size=4_000)})
    truth = data.x + 0.3 * data.z**2
    fit = gp("y ~ x + z", data.assign(y=truth + data.x**2 * rng.standard_t(4, 4_000)))
    assert (fit.predict() - truth).std() < 0.3
    assert_allclose(fit.hyperparameters["sigma_y"], fit.resid.std(), rtol=0.02)


@pytest.mark.parametrize(
    ("kernel", "jitter", "message"),
    [
        ("auto", 1e-7, "share an error.*groups="),  # they count as tied
        ("auto", 1e-4, "interpolates.*near copies"),
        ("se", 1e-7, "interpolates.*near copies"),
    ],
)
def test_near_copies_warn(kernel, jitter, message):
    data, r = independent(25)
    near = pd.concat([data + jitter * r.normal(size=data.shape) for _ in range(4)])
    with pytest.warns(ApproximationWarning, match=message):
        gp("y ~ x + z", near, kernel=kernel)


@pytest.mark.parametrize(
    ("family", "formula", "remedy"),
    [
        ("poisson", "y ~ x", "Use family='negbinomial', or kernel='none'"),
        ("binomial", "cbind(y, 200 - y) ~ x", "Use kernel='none'"),
    ],
)
def test_interpolated_counts_are_offered_only_a_family_that_takes_them(family, formula, remedy):
    counts = np.random.default_rng(0).integers(20, 180, 30)
    data = pd.DataFrame({"x": np.linspace(0, 1, 30), "y": counts})
    with pytest.warns(ApproximationWarning, match=f"interpolates.*overdispersed. {remedy}"):
        gp(formula, data, family, kernel="se", hyperparameters={"lengthscale[x]": 0.01})

"""Treatments in panels: default clusters, treat:post, i(), unit slopes and staggered laws."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import polgp
from polgp import gp
from polgp.errors import DataError, FormulaError

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # in pyfixest
PANEL = ("id", "year")


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    d = pd.DataFrame([(i, t) for i in range(24) for t in range(2006, 2014)], columns=list(PANEL))
    d = d.assign(treat=(d.id < 12) * 1, post=(d.year >= 2010) * 1, x=rng.normal(size=len(d)))
    walk = rng.normal(0, 0.4, (24, 8)).cumsum(axis=1).ravel()
    d = d.assign(both=d.treat * d.post, dose=d.treat * (1 + d.id % 5))
    d = d.assign(y=2 * d.both + d.x + rng.normal(size=24)[d.id] + walk)
    d = d.assign(arm=np.where(d.treat, "yes", "no"), flag=d.post == 1)
    return d.assign(k=rng.poisson(np.exp(2 + 0.5 * d.both))).sample(frac=0.95, random_state=0)


def feols(formula, d):
    return pytest.importorskip("pyfixest").feols(formula, d, vcov={"CRV1": "id"})


def test_a_panel_with_unit_effects_is_clustered_by_unit(d):
    fit = gp("y ~ x + both | id + year", d, kernel="none", panel=PANEL)
    assert_allclose(fit.bse, feols("y ~ x + both | id + year", d).se()[["x", "both"]], rtol=0.01)
    assert "by id (24)" in str(fit.summary())
    for right in ("x + C(id)", "x + (1 | id)"):
        own, named = (gp(f"y ~ {right}", d, **o) for o in ({"panel": PANEL}, {"groups": "id"}))
        assert_allclose(own.ame("x").bse, named.ame("x").bse)


@pytest.mark.parametrize(
    ("right", "options"), [("x | year", {}), ("x | id", {"cov_type": "robust"})]
)
def test_other_panels_keep_their_errors(d, right, options):
    assert gp(f"y ~ {right}", d, kernel="none", panel=PANEL, **options).cov_type == "robust"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("right", "name"),
    [
        ("treat:post + x | id + year", "treat:post"),
        ("treat * flag + x | id + year", "treat:flag"),
        ("arm * post + x | id + year", "arm[T.yes]:post"),
        ("I(treat * post) + x | id + year", "I(treat * post)"),
        ("treat:I(year >= 2010) + x | id + year", "treat:I(year >= 2010)"),
        ("both + treat + post + x | id + year", "both"),
        ("treat:post + x + C(id) + C(year)", "treat:post"),
        ("both + arm + post + x + C(id) + C(year)", "both"),
    ],
)
def test_a_product_beside_two_way_effects_is_the_treatment(d, right, name):
    ols = smf.ols("y ~ both + x + C(id) + C(year)", d).fit()
    effects = gp(f"y ~ {right}", d, kernel="none").ame(None if "|" in right else [name, "x"])
    found = effects.to_frame().set_index("term").estimate
    assert_allclose(found[[name, "x"]], ols.params[["both", "x"]], rtol=1e-3)
    assert len(found) == 2


@pytest.mark.filterwarnings("ignore:Not identified")
def test_the_default_kernel_and_tables_give_the_whole_effect(d):
    fit, reference = gp("y ~ treat:post | id + year", d, groups="id"), feols("y~both|id+year", d)
    assert_allclose(fit.ame().params, reference.coef(), rtol=0.01)
    assert_allclose(fit.ame().bse, reference.se(), rtol=0.05)
    dummies = gp("y ~ treat:post + C(id) + C(year)", d, groups="id").ame("treat:post")
    assert_allclose([dummies.params, dummies.bse], [reference.coef(), reference.se()], rtol=0.05)
    assert f"{reference.coef().iloc[0]:.2f}" in str(polgp.table({"GP": fit}, digits=2))
    assert_allclose(fit.ame("post", by="treat").differences().params, fit.ame().params, rtol=1e-3)


def test_a_dose_and_a_count(d):
    ols = smf.ols("y ~ dose:post + C(id) + C(year)", d).fit()
    fit = gp("y ~ dose:post | id + year", d, kernel="none")
    assert_allclose(fit.ame().params, ols.params["dose:post"], rtol=1e-3)
    glm = smf.poisson("k ~ both + C(id) + C(year)", d).fit(disp=False)
    effect = (glm.predict(d.assign(both=1)) - glm.predict(d.assign(both=0))).mean()
    fit = gp("k ~ treat * post | id + year", d, "poisson", kernel="none")
    assert_allclose(fit.ame().params, effect, rtol=1e-3)


def test_other_interactions_keep_their_variables(d):
    for right, terms in [("treat * post", {"treat", "post"}), ("x * post | id", {"x", "post"})]:
        assert set(gp(f"y ~ {right}", d, kernel="none").ame().to_frame().term) == terms


@pytest.mark.filterwarnings("error::polgp.errors.PolgpWarning")
@pytest.mark.parametrize(
    "right",
    [
        "i(year, treat, ref=2009) + x | id + year",
        "i(year, dose, ref=2009) + x | id + year",
        "i(year, ref=2008) + x | id",
        "i(year) + x | id",
    ],
)
def test_event_study_terms_are_pyfixests(d, right):
    reference = feols(f"y ~ {right}", d)
    effects = gp(f"y ~ {right}", d, kernel="none", groups="id").ame()
    found = effects.to_frame().set_index("term")
    assert set(found.index) == set(reference.coef().index)
    assert_allclose(found.estimate, reference.coef()[found.index], atol=1e-3)
    # The few units with the largest doses carry its effects, whose errors may then be raised.
    ratio = found.std_error / reference.se()[found.index]
    raised = found.index.str.contains("dose") & (ratio > 1.01)
    assert all(term in effects.error_notes[0] for term in found.index[raised])
    assert_allclose(ratio[~raised], 1, rtol=0.01)


def test_event_study_terms_under_the_default_kernel(d):
    reference = feols("y ~ i(year, treat, ref=2009) + x | id + year", d)
    fit = gp("y ~ i(year, treat, ref=2009) + x | id + year", d, groups="id")
    found = fit.ame().to_frame().set_index("term").estimate
    assert_allclose((found - reference.coef()) / reference.se(), 0, atol=0.5)
    fit = gp("y ~ i(year, treat, ref=c(2006, 2009)) | id + year", d)
    assert [name[6:10] for name in fit.params.index] == [
        *map(str, (2007, 2008, *range(2010, 2014)))
    ]


@pytest.mark.filterwarnings("ignore:(?s).*multicollinearity")
@pytest.mark.parametrize("more", ["", " + year"])
def test_unit_slopes_are_pyfixests(d, more):
    reference = feols(f"y ~ both + x + i(id, year) | id{more}", d.assign(year=d.year - 2010))
    found = gp(f"y ~ both + x | id[year]{more}", d, kernel="none", groups="id").ame()
    assert_allclose(found.params, reference.coef()[["both", "x"]], rtol=1e-3)
    assert_allclose(found.bse, reference.se()[["both", "x"]], rtol=0.01)


def test_unit_slopes_in_calendar_years_for_counts(d):
    glm = smf.poisson("k ~ x + C(id) * I(year - 2010)", d).fit(disp=False)
    fit = gp("k ~ x | id[year]", d, "poisson", kernel="none")
    assert_allclose(fit.params["x"], glm.params["x"], atol=0.01 * glm.bse["x"])


def test_a_treatment_by_period_is_that_of_its_own_column(d):
    own, written = (gp(f"y ~ {right} + x | id + year", d) for right in ("both", "treat * post"))
    assert_allclose(written.ame("treat:post", by="year").params, own.ame("both", by="year").params)


@pytest.mark.parametrize(
    "right", ["treat:post + . | id[year] + year", "i(year, arm == 'yes', ref=2009) + x | id + year"]
)
def test_they_save_predict_and_refit(d, right, tmp_path):
    d = d[["y", "x", "id", "year", *(["treat", "post"] if "post" in right else ["arm"])]]
    fit = gp(f"y ~ {right}", d, kernel="none")
    fit.save(tmp_path / "fit.polgp")
    loaded = polgp.load(tmp_path / "fit.polgp")
    assert_allclose(loaded.ame().params, fit.ame().params)
    assert_allclose(loaded.predict(d.tail(5)), fit.predict().tail(5))
    assert_allclose(loaded.cv(k=5).rmse, loaded.cv(k=5, refit=False).rmse, rtol=1e-3)


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("i(year, treat, ref=1999)", DataError, "reference 1999"),
        ("i(year, arm)", DataError, "arm == "),
        ("i(year, keep=2010)", FormulaError, "malformed"),
        ("i(year):x", FormulaError, "stand alone"),
        ("x | id[arm]", FormulaError, "one number"),
        ("x | id^year[x]", FormulaError, "follow one column"),
        ("x | id[[year]]", FormulaError, "follow one column"),
    ],
)
def test_refusals(d, right, error, message):
    with pytest.raises(error, match=message):
        gp(f"y ~ {right}", d)

"""Aliased columns and saturated tables, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import polgp
from polgp import gp
from polgp.errors import ExtrapolationWarning, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ExtrapolationWarning")
TWO_WAY = "y ~ treated * post + x + C(unit) + C(year)"


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    d = pd.DataFrame([(u, t) for u in range(16) for t in range(8)], columns=["unit", "year"])
    d = d.assign(treated=(d.unit < 6) * 1, post=(d.year > 3) * 1, x=rng.normal(size=len(d)))
    d["size"] = rng.normal(size=16)[d.unit]
    d["y"] = 2 * d.treated * d.post + 0.5 * d.x + d["size"] + rng.normal(size=len(d))
    return d


@pytest.fixture(scope="module")
def ols(panel):
    return smf.ols("y ~ treated:post + x + C(unit) + C(year)", panel).fit(cov_type="HC3")


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"g": rng.choice(list("abc"), 300), "h": rng.choice(list("pq"), 300)})
    d = d.assign(x=rng.normal(size=300)).query("g != 'c' or h != 'q'")
    return d.assign(y=(d.g == "b") + (d.h == "q") + d.x + rng.normal(size=len(d)))


@pytest.mark.parametrize("kernel", ["none", "anova", "se", "matern32"])
def test_difference_in_differences(panel, ols, kernel):
    fit = gp(TWO_WAY, panel, kernel=kernel)
    with pytest.warns(ExtrapolationWarning, match="Not identified.*'treated', 'post'"):
        effects = fit.ame(["treated", "post", "x"]).to_frame()
    assert effects.loc[:1, "estimate":"conf_high"].isna().all(axis=None)
    assert_allclose(effects.estimate[2], ols.params["x"], atol=ols.bse["x"])
    change = fit.ame("post", by="treated").differences()
    assert_allclose(change.params, ols.params["treated:post"], atol=0.1)
    assert "C(unit)[T.15]" not in fit.params
    assert "Dropped from the trend" in str(fit.summary())


def test_what_is_identified_equals_least_squares(panel, ols, tmp_path):
    gp(TWO_WAY, panel, kernel="none").save(tmp_path / "fit.polgp")
    fit = polgp.load(tmp_path / "fit.polgp")
    names = ["x", "treated:post"]
    assert_allclose(fit.params[names], ols.params[names], rtol=1e-4)
    assert_allclose(fit.bse[names], ols.bse[names], rtol=1e-4)
    assert_allclose(fit.predict(panel), ols.fittedvalues, atol=1e-3)
    effects = fit.ame("treated", at={"post": [0, 1]})
    assert effects.sample(5).isna().all(axis=None)
    assert_allclose(effects.differences().bse, ols.bse["treated:post"], rtol=1e-4)
    assert_allclose(effects.heterogeneity().p_value, ols.pvalues["treated:post"], rtol=0.01)
    years = fit.ame("year").params
    assert_array_equal(years.isna(), np.arange(1, 8) > 3)
    assert_allclose(years[:3], ols.params.filter(like="year")[:3], atol=1e-3)
    reduced = gp("y ~ treated:post + x + C(unit) + C(year)", panel, kernel="none")
    assert_allclose(fit.cv(k=4).elpd, reduced.cv(k=4).elpd, rtol=1e-3)


def test_logicals_in_a_product(panel, ols):
    flags = panel.astype({"treated": bool, "post": bool})
    fit = gp("y ~ treated:post + x + C(unit) + C(year)", flags, kernel="none")
    assert_allclose(fit.params["treated:post"], ols.params["treated:post"], rtol=1e-4)


@pytest.mark.parametrize("right", ["size + C(unit)", "C(unit) + size", "gp(size) + C(unit)"])
def test_a_predictor_that_fixed_effects_absorb(panel, right):
    fit = gp(f"y ~ x + {right}", panel)
    assert list(fit.ame(["size", "x"]).params.isna()) == [True, False]
    assert fit.slopes("size").estimate.isna().all()
    with pytest.raises(OptionError, match="not identified"):
        fit.plot("size")


@pytest.mark.parametrize("units", [1e-9, 1e9])
def test_a_copy_in_other_units(cells, units):
    d = cells.assign(copy=units * cells.x)
    effects = gp("y ~ x + copy + h", d, kernel="none").ame().params
    assert list(effects.isna()) == [True, True, False]
    alone = gp("y ~ x + I(2 * x)", d, kernel="none").ame().params
    assert_allclose(alone, smf.ols("y ~ x", d).fit().params["x"], rtol=1e-4)


@pytest.mark.parametrize("right", ["g * h", "g:h", "interaction(g, h)"])
@pytest.mark.parametrize("kernel", ["none", "anova", "se"])
def test_an_empty_cell(cells, right, kernel):
    fit = gp(f"y ~ {right}", cells, kernel=kernel)
    means = cells.groupby(["g", "h"]).y.mean().unstack()
    assert_allclose(fit.ame("h", by="g").params, means.q - means.p, atol=1e-3)
    assert_array_equal(fit.slopes("h").estimate.isna(), cells.g == "c")
    assert_allclose(fit.margins(at={"g": list("abc"), "h": "q"}).params, means.q, atol=1e-3)
    assert fit.ame("h", by="g").heterogeneity().p_value.isna().all()
    with pytest.warns(ExtrapolationWarning, match="no estimate for 1 row"):
        found = fit.predict({"g": ["c", "a"], "h": ["q", "q"]})
    assert_allclose(found, means.q[["c", "a"]], atol=1e-3)


def test_nothing_cancels_through_a_link(panel):
    d = panel.assign(
        k=np.random.default_rng(2).poisson(np.exp(2 + 0.5 * panel.treated * panel.post))
    )
    fit = gp(TWO_WAY.replace("y ~", "k ~"), d, "poisson", kernel="none")
    glm = smf.poisson("k ~ treated:post + x + C(unit) + C(year)", d).fit(disp=False)
    on_link = fit.ame("post", by="treated", scale="link").differences().params
    assert_allclose(on_link, glm.params["treated:post"], atol=0.01)
    assert fit.ame("post", by="treated").differences().params.isna().all()
    assert_allclose(fit.ame("x").params, glm.params["x"] * d.k.mean(), atol=0.01)


def test_ordinal_outcomes_are_marked_in_every_category(cells):
    fit = gp("grade ~ g * h + x", cells.assign(grade=pd.qcut(cells.y, 3, False)), "ordinal")
    assert list(fit.ame(["h", "x"]).params.isna()) == [True] * 3 + [False] * 3


TABLE = pd.DataFrame(
    {
        "a": list("aabbcc"),
        "b": list("xyxyxy"),
        "yes": [100, 200, 300, 250, 120, 400],
        "no": [300, 250, 200, 220, 410, 90],
    }
)


@pytest.mark.parametrize("kernel", ["none", "anova"])
@pytest.mark.parametrize(("rows", "right"), [(6, "a * b"), (2, "b")])
def test_saturated_binomial_tables(kernel, rows, right):
    d = TABLE[:rows]
    margins = gp(f"cbind(yes, no) ~ {right}", d, "binomial", kernel=kernel).margins(by=["a", "b"])
    share = d.yes / (d.yes + d.no)
    assert_allclose(margins.params, share, atol=2e-3)
    assert_allclose(margins.bse, np.sqrt(share * (1 - share) / (d.yes + d.no)), rtol=0.02)


def test_a_saturated_table_of_counts_with_an_empty_cell():
    margins = gp("yes ~ a * b", TABLE[:5], "poisson", kernel="none").margins(by=["a", "b"])
    assert_allclose(margins.params, TABLE.yes[:5], rtol=0.01)
    assert_allclose(margins.bse, np.sqrt(TABLE.yes[:5]), rtol=0.02)


def test_an_empty_cell_of_the_counts_leaves_the_zeros_identified(cells):
    rng = np.random.default_rng(0)
    data = cells.assign(count=rng.poisson(3, len(cells)) * (rng.random(len(cells)) > 0.3))
    fit = gp("count ~ g * h", data, family="poisson", zero="~ h", kernel="none")
    assert fit.ame("h").params.isna().all() and fit.ame("h", scale="count").params.isna().all()
    data = data.assign(cell=data.g + data.h)
    full_rank = gp("count ~ cell", data, family="poisson", zero="~ h", kernel="none")
    expected = full_rank.ame("h", scale="zero").params.item()
    assert fit.ame("h", scale="zero").params.item() == pytest.approx(expected, abs=1e-3)
    assert_allclose(fit.slopes("h", scale="zero").estimate, expected, atol=1e-3)

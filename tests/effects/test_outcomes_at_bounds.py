"""Effects where some groups' outcomes never vary, and what is said of staggered treatments."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import polgp
from polgp import gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")


def panel(units, periods):
    unit, year = np.divmod(np.arange(units * periods), periods)
    return pd.DataFrame({"id": unit, "year": year})


@pytest.fixture(scope="module")
def counts():
    """Regions a and c have no events."""
    rng, data = np.random.default_rng(0), panel(60, 6)
    data = data.assign(x=rng.normal(size=360), region=np.array(list("abcd"))[data.id % 4])
    events = rng.poisson(np.exp(rng.normal(-1, 1.3, 60)[data.id] + 0.4 * data.x))
    data["y"] = events * data.region.isin(["b", "d"])
    return data, gp("y ~ x | id + year", data, "poisson", groups="id", kernel="none")


def test_a_subgroup_without_events_is_shown_at_its_bound(counts):
    data, fit = counts
    means, observed = fit.margins(by="region"), data.groupby("region").y.mean()
    assert means.to_frame().region.tolist() == list("abcd")
    np.testing.assert_allclose(means.params, observed, atol=1e-5)
    idle = (data.groupby("id").y.transform("sum") == 0).sum()
    assert any(f"the {idle} rows" in note for note in means.notes)
    effects = fit.ame(by="region")
    np.testing.assert_allclose(effects.params, fit.params["x"] * observed, atol=1e-5)
    gaps = effects.differences()
    np.testing.assert_allclose(gaps.params.iloc[:2], [effects.params.iloc[1], 0])
    np.testing.assert_allclose(gaps.bse.iloc[:2], [effects.bse.iloc[1], 0])
    assert effects.row_weights().notna().all().tolist() == [False, True, False, True]


def test_new_rows_that_all_lack_events(counts):
    data, fit = counts
    rows = data[data.region == "c"]
    assert fit.margins(newdata=rows).params.tolist() == [0]
    assert fit.ame(newdata=rows, by="year").params.tolist() == [0] * 6
    assert (fit.slopes(newdata=rows).estimate == 0).all()
    with pytest.raises(polgp.PolgpError, match="fit all of these rows perfectly"):
        fit.margins(newdata=rows, scale="link")


def test_slopes_have_the_rows_without_events(counts):
    data, fit = counts
    for slopes in (fit.slopes("x"), fit.slopes("x", newdata=data)):
        assert slopes.index.equals(data.index)
        np.testing.assert_allclose(slopes.estimate, fit.params["x"] * fit.predict(data), atol=1e-8)
        assert slopes.estimate.mean() == pytest.approx(fit.ame().params.iloc[0])


def test_a_binary_outcome_in_small_cohorts():
    rng, data = np.random.default_rng(1), panel(60, 5)
    start = np.array([1, 2, 3, 4, *[2] * 26, *[9] * 30])
    data["law"] = 1 * (data.year >= start[data.id])
    index = rng.normal(-1, 2, 60)[data.id]
    data["y"] = rng.binomial(1, expit(index + data.law))
    fit = gp("y ~ law | id + year", data, "binomial")
    effect = fit.ame()
    linear = gp("y ~ law | id + year", data).ame()
    assert effect.params.iloc[0] == pytest.approx(linear.params.iloc[0], abs=0.05)
    assert effect.bse.iloc[0] == pytest.approx(linear.bse.iloc[0], rel=0.4)
    with pytest.warns(polgp.PolgpWarning, match="no finite estimate"):
        assert fit.ame(scale="link").params.isna().all()


def test_a_staggered_count_by_subgroups_without_events(counts):
    data = counts[0].assign(law=lambda d: 1 * ((d.year >= 2 + d.id % 3) & (d.id % 4 < 2)))
    found = gp("y ~ law | id + year", data, "poisson").ame(by="region").to_frame()
    assert found.estimate.isna().tolist() == [False, False, True, True]
    assert found.estimate[0] == 0
    assert found.nobs[0] == data.law[data.region == "a"].sum()


@pytest.fixture(scope="module")
def laws():
    rng, data = np.random.default_rng(2), panel(30, 6)
    data["law"] = 1 * (data.year >= np.array([0, 2, 4, 9, 9])[data.id % 5])
    return data.assign(x=rng.normal(size=180), y=data.law + rng.normal(size=180))


def test_what_is_said_of_a_staggered_treatment(laws):
    fit = gp("y ~ law | id + year", laws)
    said = f"{fit.summary()} {fit.ame()} {fit.methods()}"
    for untrue in ("Overlap-weighted", "As in OLS", "population", "McCaffrey", "CR2"):
        assert untrue not in said
    fit = gp("y ~ law + x | id + year", laws)
    said = " ".join(f"{fit.summary()} {fit.methods()}".split())
    assert "But for law, the effect is the average over the treated rows" in said
    assert "Errors other than for law allow for" in said
    assert "Standard errors other than for law are clustered (CR2" in said


def test_margins_say_that_units_were_always_treated(laws):
    fit, at = gp("y ~ law | id + year", laws), {"law": [0, 1]}
    with pytest.warns(polgp.PolgpWarning, match="treated from its first year"):
        assert fit.margins(at=at).params.isna().any()
    assert fit.margins(at=at, newdata=laws[laws.id % 5 > 0]).params.notna().all()


def test_methods_say_when_an_error_is_borrowed(laws):
    for treated, borrowed in ((1, True), (15, False)):
        data = laws.assign(law=1 * ((laws.id < treated) & (laws.year > 2)))
        fit = gp("y ~ law | id + year", data, panel=("id", "year"), kernel="none")
        assert ("Conley and Taber 2011" in fit.methods()) == borrowed

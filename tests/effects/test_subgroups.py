"""A subgroup's effect or mean is its own, wherever its column stands. Against split regressions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from polgp import gp


def moderated(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 2, (n, 2)), columns=["t", "s"]).assign(x=rng.normal(size=n))
    data["f"] = data.x + data.t * data.s
    return data.assign(y=data.f + rng.normal(size=n), yes=1 * (rng.random(n) < expit(data.f)))


def states(count, seed=0):
    rng, state = np.random.default_rng(seed), np.arange(count).repeat(60)
    effects = np.linspace(-1, 1, count)
    data = pd.DataFrame({"state": [f"s{k:02}" for k in state], "t": rng.integers(0, 2, len(state))})
    data["x"] = rng.normal(size=len(state))
    y = effects[state] * data.t + data.x + rng.normal(size=count)[state]
    return data.assign(y=y + rng.normal(size=len(state))), effects


def split(data, by, name="t", outcome="y"):
    fits = [smf.ols(f"{outcome} ~ t + x", own).fit(cov_type="HC1") for _, own in data.groupby(by)]
    return np.array([(own.params[name], own.bse[name]) for own in fits]).T


@pytest.mark.parametrize("estimand", ["equal", "overlap"])
@pytest.mark.parametrize("kernel", ["auto", "se"])
@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("yes", "binomial")])
def test_a_column_outside_the_formula(outcome, family, kernel, estimand):
    data = moderated()
    effects = gp(f"{outcome} ~ t + x", data, family, kernel=kernel).ame(
        "t", by="s", estimand=estimand
    )
    estimates, errors = split(data, "s", outcome=outcome)
    assert_allclose(effects.params, estimates, atol=errors.min() / 4)
    assert_allclose(effects.bse, errors, rtol=0.1)
    assert effects.differences().bse.item() == pytest.approx(np.hypot(*errors), rel=0.1)
    assert effects.heterogeneity()["p_value"].item() < 0.01


def test_a_linear_model_keeps_to_its_formula_but_its_means_are_the_subgroups():
    data = moderated()
    fit = gp("y ~ t + x", data, kernel="none")
    assert_allclose(fit.ame("t", by="s").params, fit.params["t"])
    means = fit.margins(by="s", target="population")
    assert_allclose(means.params, data.groupby("s").y.mean())
    assert_allclose(means.bse, data.groupby("s").y.sem(), rtol=0.02)


@pytest.mark.parametrize(
    ("count", "term"), [(50, "+ state"), (51, "+ state"), (51, "| state"), (51, "+ (1 | state)")]
)
def test_many_states_wherever_they_stand(count, term):
    data = states(count)[0]
    effects = gp(f"y ~ t + x {term}", data).ame("t", by="state")
    estimates, errors = split(data, "state")
    assert np.median(abs(effects.params - estimates) / errors) < 0.3
    assert np.median(effects.bse / errors) == pytest.approx(1, abs=0.1)


def test_one_subgroup_in_twenty_is_not_shrunk_to_the_others():
    data = states(20)[0]
    data["y"] = data.x + data.t * (data.state == "s07") + np.random.default_rng(1).normal(size=1200)
    effects = gp("y ~ t + x + state", data).ame("t", by="state")
    estimates, errors = split(data, "state")
    assert effects.params.iloc[7] == pytest.approx(estimates[7], abs=errors[7] / 2)
    assert effects.bse.iloc[7] == pytest.approx(errors[7], rel=0.15)


def test_a_variable_by_itself_is_the_effect_on_the_treated_and_the_others():
    data = moderated()
    effects = gp("y ~ t + x", data).ame("t", by="t", estimand="overlap")
    assert_allclose(effects.params, 0.5, atol=3 * effects.bse.max())
    assert list(effects.to_frame().estimand) == ["equal", "equal"] and effects.bse.max() < 0.1


def test_tiny_subgroups_are_pooled_and_covered():
    data = moderated(600).assign(cell=np.arange(600) // 3)
    effects = gp("y ~ t + x", data.assign(y=data.y - data.t * data.s)).ame("x", by="cell")
    low, high = effects.conf_int().to_numpy().T
    assert np.mean((low < 1) & (high > 1)) > 0.95 and effects.params.std() < 0.2


def test_an_effect_does_not_depend_on_what_else_is_asked():
    fit = gp("y ~ t + x + s", moderated())
    together = fit.ame(by="s").to_frame().query("term == 'x'")
    assert_allclose(
        fit.ame("x", by="s").to_frame()[["estimate", "std_error"]],
        together[["estimate", "std_error"]],
        1e-6,
    )


def test_the_fit_s_own_rows_with_a_new_column_have_their_residuals():
    data = moderated()
    fit = gp("y ~ t + x", data.drop(columns="s"))
    assert_allclose(fit.ame("t", by="s", newdata=data).params, split(data, "s")[0], atol=0.025)
    assert_allclose(fit.margins(by="s", newdata=data).params, data.groupby("s").y.mean(), atol=1e-3)


def test_clusters_count_in_a_subgroup_s_error():
    data = moderated(2000).assign(g=np.arange(2000) // 25)
    data["s"] = data.g % 2
    data["y"] += data.t * np.random.default_rng(1).normal(size=80)[data.g]
    effects = gp("y ~ t + x", data, groups="g").ame("t", by="s")
    for (_, own), error in zip(data.groupby("s"), effects.bse, strict=True):
        ols = smf.ols("y ~ t + x", own).fit(cov_type="cluster", cov_kwds={"groups": own.g})
        assert error == pytest.approx(ols.bse["t"], rel=0.1)


@pytest.mark.parametrize("estimand", ["equal", "overlap"])
def test_each_period_of_a_panel_has_its_own_effect(estimand):
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(800), 8)
    data = pd.DataFrame({"unit": unit, "year": year, "x": rng.normal(size=800)})
    data["law"] = 1 * ((unit < 50) & (year > 3))
    data["y"] = data.law * (year - 3) + data.x + rng.normal(size=100)[unit] + rng.normal(size=800)
    fit = gp("y ~ law + x | unit + year", data, groups="unit")
    effects = fit.ame("law", by="year", estimand=estimand)
    ols = smf.ols("y ~ law:C(year * (year > 3)) + x + C(unit) + C(year)", data).fit()
    estimates, errors = (own.filter(like="law")[-4:].to_numpy() for own in (ols.params, ols.bse))
    assert_allclose(effects.params[4:], estimates, atol=errors.min())
    assert_allclose(effects.bse[4:], errors, rtol=0.35)


def test_the_treated_rows_of_a_subgroup_have_its_effect():
    data = moderated()
    fit, (estimates, errors) = gp("y ~ t + x", data), split(data, "s")
    for effects in (fit.ame("t", by="s", newdata=data[data.t == 1]), fit.ame("t", by=["t", "s"])):
        assert_allclose(effects.params[-2:], estimates, atol=errors.min() / 4)
        assert_allclose(effects.bse[-2:], errors, rtol=0.1)
    assert "the model's own" in " ".join(fit.ame("t", by="t").notes)


@pytest.mark.parametrize("term", ["treat:post", "treat * post"])
@pytest.mark.parametrize("by", ["year", ["treat", "year"]])
def test_a_product_s_effect_by_period(term, by):
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(640), 8)
    data = pd.DataFrame({"unit": unit, "year": year, "treat": unit % 2, "post": 1 * (year > 3)})
    data["x"], data["y"] = rng.normal(size=(2, 640))
    data["y"] += 2 * data.treat * data.post * (year - 3) + data.x + rng.normal(size=80)[unit]
    effects = gp(f"y ~ {term} + x | unit + year", data, groups="unit").ame("treat:post", by=by)
    assert_allclose(effects.params[-4:], [2, 4, 6, 8], atol=0.8)

"""A treatment that units adopt at different times, against imputation by least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import polgp
from polgp import gp
from polgp.errors import FormulaError, PolgpWarning

PANEL = ("id", "t")


def panel(starts=(2, 4, 6, 99), units=24, periods=8):
    """The effect grows by 0.8 a period, and so does x, which has a slope of 0.5 in z."""
    rng, (unit, t) = np.random.default_rng(0), np.indices((units, periods)).reshape(2, -1)
    start, (x, noise) = np.resize(starts, units)[unit], rng.normal(size=(2, len(unit)))
    effect = 0.8 * (t - start + 1).clip(0)
    y, x = np.sin(unit) + np.cos(t) + effect + 0.3 * noise, x + effect
    count = rng.poisson(np.exp(2 + 0.5 * np.sin(unit) + 0.1 * t + 0.2 * effect))
    columns = {"id": unit, "t": t, "start": start, "region": unit % 3, "effect": effect, "x": x}
    return pd.DataFrame(columns).assign(law=1 * (t >= start), y=y, z=y + 0.5 * x, count=count)


def gaps(data, outcome="y", family=None, source=None):
    source = data.t < data.start if source is None else source
    fit = smf.glm(f"{outcome} ~ C(id) + C(t)", data[source], family=family).fit()
    treated = data[data.law == 1]
    return treated[outcome] - fit.predict(treated)


@pytest.mark.parametrize(
    ("right", "options"),
    [("law | id + t", {}), ("law | t + id", {"panel": PANEL}), ("C(t) + C(id) + C(law)", {})],
)
def test_it_is_the_imputation_estimate_however_it_is_written(right, options):
    data = panel().query("t == 0 or (id + 2 * t) % 7 > 0")
    fit = gp(f"y ~ {right}", data, **options)
    row = fit.ame("law").to_frame().iloc[0]
    assert row.estimate == pytest.approx(gaps(data).mean(), abs=1e-3)
    assert (row.nobs, row.estimand, fit.cov_type) == (data.law.sum(), "treated", "cluster")
    peer = polgp.did("y ~ 1", data, treatment="law", panel=PANEL, kernel="none")
    assert row.std_error == pytest.approx(peer.bse.iloc[0], rel=0.1)


@pytest.mark.parametrize("right", ["law + x", "law + gp(x)"])
def test_the_growing_effect_stays_out_of_other_variables(right, tmp_path):
    data = panel()
    fit = gp(f"z ~ {right} | id + t", data)
    effects = fit.ame()
    assert_allclose(effects.params, [gaps(data).mean(), 0.5], atol=0.1)
    assert sm.OLS.from_formula("z ~ law + x + C(id) + C(t)", data).fit().params["x"] > 0.7
    assert list(fit.params.index) == ["law", "x"] and "imputation" in fit.methods()
    assert "treated rows" in fit.summary().as_text()
    fit.save(tmp_path / "law.polgp")
    assert_allclose(polgp.load(tmp_path / "law.polgp").ame().cov(), effects.cov(), rtol=1e-6)


def test_subgroups_and_weights_have_their_own_rows_gaps():
    data = panel().assign(w=lambda d: 1 + d.id % 5)
    data["y"] += data.law * data.region
    fit, expected = gp("y ~ law | id + t", data), gaps(data)
    for by in ("t", "start", "region"):
        found = fit.ame(by=by).to_frame().set_index(by).estimate
        assert_allclose(found, expected.groupby(data[by]).mean().reindex(found.index), atol=2e-3)
    weighted = np.average(expected, weights=data.w[expected.index])
    assert fit.ame(weights="w").params.iloc[0] == pytest.approx(weighted, abs=1e-3)


def test_rows_with_no_comparison_are_left_out_and_named():
    data = panel((0, 2, 4, 6))
    effects = gp("y ~ law | id + t", data).ame()
    expected = gaps(data.query("start > 0 and t < 6"))
    assert effects.params.iloc[0] == pytest.approx(expected.mean(), abs=1e-3)
    assert f"{data.law.sum() - len(expected)} rows, of id 0, 1" in " ".join(effects.notes)


def test_an_effect_may_linger_after_a_repeal_and_the_coding_may_be_reversed():
    data = panel().assign(law=lambda d: d.law * ((d.id % 8 > 0) | (d.t < 6)))
    found = gp("y ~ free | id + t", data.assign(free=data.law == 0)).ame()
    assert found.params.iloc[0] == pytest.approx(-gaps(data).mean(), abs=1e-3)


def test_a_dose_s_effect_is_per_unit_received():
    data = panel().assign(dose=lambda d: d.law * (1 + d.id % 5) / 2)
    data["y"] += data.effect * (data.dose - 1)
    found = gp("y ~ dose | id + t", data).ame().params.iloc[0]
    assert found == pytest.approx(gaps(data).sum() / data.dose.sum(), abs=1e-3)


def test_counts_are_imputed_in_proportion():
    data = panel()
    found = gp("count ~ law | id + t", data, "poisson").ame().params.iloc[0]
    assert found == pytest.approx(gaps(data, "count", sm.families.Poisson()).mean(), rel=0.01)


def test_two_laws_and_many_rows_in_a_period():
    data = panel().loc[lambda d: d.index.repeat(3)].reset_index(drop=True)
    second = -0.5 * (data.t - np.array([3, 5, 99])[data.region] + 1).clip(0)
    data["y"] += second + np.random.default_rng(1).normal(0, 0.3, len(data))
    found = gp("y ~ law + other | id + t", data.assign(other=second < 0)).ame()
    truth = np.array([data.effect[data.law == 1].mean(), second[second < 0].mean()])
    assert (np.abs(found.params - truth) < 2.5 * found.bse).all() and (found.bse < 0.15).all()


def test_a_cohort_of_one_unit_has_its_own_noise_in_its_error():
    data = panel((2, 4, 6, *[99] * 57), 60)
    found = gp("y ~ law | id + t", data).ame(by="start").bse.iloc[:3]
    after = np.array([6, 4, 2])
    assert_allclose(found, 0.3 * np.sqrt((1 / after + 1 / (8 - after)) * 58 / 57), rtol=0.15)


def test_a_state_that_comes_and_goes_is_an_ordinary_variable():
    data = panel().assign(member=lambda d: (d.t + d.id) % 5 < 2)
    found = gp("y ~ member | id + t", data).ame().to_frame().iloc[0]
    plain = smf.ols("y ~ member + C(id) + C(t)", data).fit().params["member[T.True]"]
    assert (found.estimate, found.estimand) == (pytest.approx(plain, abs=1e-3), "equal")


def test_without_a_kernel_it_is_two_way_fixed_effects():
    with pytest.warns(PolgpWarning, match=r"polgp\.did"):
        fit = gp("y ~ law | id + t", data := panel(), kernel="none")
    plain = smf.ols("y ~ law + C(id) + C(t)", data).fit().params["law"]
    assert fit.params["law"] == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ I(t >= start) | id + t", {}, "column of 0 and 1"),
        ("y ~ C(kind) | id + t", {}, "each kind"),
        ("region ~ law + C(id) + C(t)", {"family": "ordinal"}, "count outcome"),
    ],
)
def test_what_cannot_have_cohorts_is_refused(formula, options, message):
    with pytest.raises(FormulaError, match=message):
        gp(formula, panel().assign(kind=lambda d: d.law * (1 + d.id % 2)), **options)


def test_units_in_the_order_of_adoption_are_not_taken_for_periods():
    data = panel((99, 99, 9, 7, 5, 3), 6, 12)
    with pytest.raises(FormulaError, match="could be the time"):
        gp("y ~ law | id + t", data)
    found = gp("y ~ law | id + t", data, groups="id").ame().params.iloc[0]
    assert found == pytest.approx(gaps(data).mean(), abs=1e-3)

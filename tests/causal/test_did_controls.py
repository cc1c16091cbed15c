"""Fixed controls, forecasts that the untreated rows do not identify, and counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import polgp
from polgp import DataError, FormulaError, PolgpWarning

pytestmark = pytest.mark.filterwarnings("error::polgp.PolgpWarning")
EFFECTS = "C(unit) + C(time)"


def panel(units=40, periods=8):
    """The trait drives adoption and trends. The effect on y is 2, and on the count none."""
    rng, (unit, time) = np.random.default_rng(0), np.indices((units, periods)).reshape(2, -1)
    trait, start = rng.normal(size=units) + (np.arange(units) < units / 2), 4 + unit % 3
    d, (x, noise) = (unit < units / 2) & (time >= start), rng.normal(size=(2, len(unit)))
    y = np.sin(unit) + 0.05 * trait[unit] * time**2 + 2 * d + 0.3 * noise
    count = rng.poisson(np.exp(1.5 + 0.7 * trait[unit] + 0.2 * time))
    columns = {"unit": unit, "time": time, "trait": trait[unit], "x": x, "region": unit % 4}
    return pd.DataFrame({"y": y, "count": count, "d": 1 * d, **columns})


def did(data, formula, **call):
    return polgp.did(formula, data, **{"treatment": "d", "panel": ("unit", "time")} | call)


def gaps(data, formula, family=None):
    fit = smf.glm(formula, data[data.d == 0], family=family).fit()
    after = data[data.d == 1]
    return after[formula.split()[0]] - fit.predict(after)


@pytest.mark.parametrize("control", ["trait", "C(region)", "I(1e4 + 3 * trait)"])
@pytest.mark.filterwarnings("ignore:The design matrix is rank")
def test_a_fixed_control_has_a_coefficient_in_every_period(control):
    data, same = panel(), "trait" if "trait" in control else control
    expected = gaps(data, f"y ~ x + {EFFECTS} + {same}:C(time)").mean()
    found = did(data, f"y ~ x + {control}", kernel="none")
    assert found.params.iloc[0] == pytest.approx(expected, rel=1e-3)


def test_a_trait_that_drives_trends_and_adoption_is_allowed_for(tmp_path):
    data = panel()
    result = did(data, "y ~ trait")
    true_model = gaps(data, f"y ~ {EFFECTS} + trait:I(time**2)").mean()
    assert abs(result.params.iloc[0] - true_model) < result.bse.iloc[0] < 0.1
    assert did(data, "y ~ 1", kernel="none").params.iloc[0] > 2.5
    result.save(tmp_path / "did.polgp")
    assert polgp.load(tmp_path / "did.polgp").pretrend_test().p_value > 0.05


def test_two_periods_give_the_regression_adjusted_change_and_its_error():
    data = panel(400).query("time in (0, 7)")
    units = data.groupby("unit").agg(change=("y", lambda y: y.diff().sum()), d=("d", "max"))
    units["trait"] = data.groupby("unit").trait.first()
    treated, fit = units[units.d == 1], smf.ols("change ~ trait", units[units.d == 0])
    forecast = fit.fit(cov_type="HC2").t_test([1, treated.trait.mean()])
    left = treated.change - fit.fit().predict(treated)
    found = did(data, "y ~ trait", kernel="none")
    assert [found.params.iloc[0], found.bse.iloc[0]] == pytest.approx(
        [left.mean(), np.hypot(left.sem(), forecast.sd.item())], rel=0.01
    )


@pytest.mark.parametrize("kernel", ["none", "auto"])
def test_rows_with_no_untreated_counterpart_are_left_out_and_named(kernel):
    data = panel().assign(coast=lambda d: d.unit.isin([0, 2]))  # they adopt at 4 and at 6
    with pytest.warns(PolgpWarning, match="alike in 'coast'.*4 rows of unit 0, 2, in time 6 to 7"):
        result = did(data, "y ~ coast", kernel=kernel)
    kept = did(data[~(data.coast & (data.time >= 6))], "y ~ coast", kernel=kernel)
    assert result.nobs == kept.nobs == len(data) - 4
    assert result.params.iloc[0] == pytest.approx(kept.params.iloc[0], rel=0.01)
    assert result.counterfactual().treated.sum() == data.d.sum() - 4 and repr(result)


def test_a_level_or_a_combination_that_only_the_treated_have_is_left_out():
    data = panel()
    odd = (data.unit == 0) & (data.time == 7)
    data = data.assign(party=np.where(odd, "new", np.where(data.x > 0, "a", "b")), w=data.x + odd)
    for controls, rest in {"party": "party", "x + w": "x"}.items():
        with pytest.warns(PolgpWarning, match="1 row of unit 0, in time 7"):
            found = did(data, f"y ~ {controls}", kernel="none")
        expected = gaps(data[~odd], f"y ~ {rest} + {EFFECTS}").mean()
        assert found.params.iloc[0] == pytest.approx(expected, rel=1e-3)


def test_counts_are_imputed_by_poisson_regression(tmp_path):
    data = panel()
    data.loc[(data.unit == 1) & (data.d == 0), "count"] = 0  # so its forecast is zero
    data["count"] *= data.unit != 39
    expected = gaps(data, f"count ~ x + {EFFECTS}", sm.families.Poisson())
    result = did(data, "count ~ x", family="poisson", kernel="none")
    assert result.params.iloc[0] == pytest.approx(expected.mean(), abs=1e-3)
    result.save(tmp_path / "did.polgp")
    path = polgp.load(tmp_path / "did.polgp").counterfactual().query("treated")
    assert list(path.observed - path.estimate) == pytest.approx(list(expected), abs=0.01)


def test_the_error_of_counts_is_that_of_leaving_out_units():
    data = panel(300).query("time in (0, 7)")
    before, after = data.pivot(index="unit", columns="time", values="count").to_numpy().T
    treated = np.arange(300) < 150

    def effect(kept):
        ratio = after[kept & ~treated].sum() / before[kept & ~treated].sum()
        return np.mean((after - ratio * before)[kept & treated])

    error = np.sqrt(299) * np.std([effect(kept) for kept in ~np.eye(300, dtype=bool)])
    found = did(data, "count ~ 1", family="poisson", kernel="none")
    assert found.bse.iloc[0] == pytest.approx(error, rel=0.03)


def test_a_count_s_noise_follows_its_mean():
    rng, (unit, time) = np.random.default_rng(0), np.indices((40, 12)).reshape(2, -1)
    mean, d = np.where(unit == 0, 900, 100), (unit == 0) & (time == 11)
    data = pd.DataFrame({"y": rng.poisson(mean), "unit": unit, "time": time, "d": d})
    found = did(data, "y ~ 1", family="poisson", kernel="none")
    shares = 1 + 1 / 11 + 900 / 3900 * 12 / 11  # its own count, its level and the period's
    assert found.bse.iloc[0] == pytest.approx(np.sqrt(900 * shares), rel=0.15)


def test_proportional_trends_give_no_effect_and_are_pointed_out():
    data = panel()
    result = did(data, "count ~ 1", family="poisson")
    assert abs(result.params.iloc[0]) < 2.5 * result.bse.iloc[0] < 6 and repr(result)
    with pytest.warns(PolgpWarning, match="family='poisson'"):
        assert did(data, "count ~ 1", kernel="none").params.iloc[0] > 6
    did(data, "count ~ 1", kernel="none", family="gaussian")
    did(data.assign(count=(10 * data.y + 200).round()), "count ~ trait", kernel="none")


def test_the_untreated_counts_choose_between_levels_and_proportion():
    data = panel()
    found = did(data, "count ~ 1")
    assert found.params.equals(did(data, "count ~ 1", family="poisson").params)
    assert any("taken as proportional" in note for note in found.notes)
    mean = 10 + 20 * (data.unit < 20) + data.unit % 7 * 5 + 6 * data.time
    data["count"] = np.random.default_rng(0).poisson(mean)
    assert did(data, "count ~ 1").params.equals(did(data, "count ~ 1", family="gaussian").params)


def test_counts_that_cannot_choose_are_refused_where_it_matters():
    """The controls are alike, and nothing moves before the treatment."""
    data = panel().assign(d=lambda d: 1 * (d.unit < 20) * (d.time >= 4))
    mean = np.where(data.unit < 20, 60, 20) * np.where(data.time >= 4, 2, 1)
    with pytest.raises(DataError, match=r"cannot tell.*family='poisson'"):
        did(data.assign(count=np.random.default_rng(0).poisson(mean)), "count ~ 1")


def test_one_series_of_counts_is_forecast_by_its_growth():
    time = np.arange(40)
    count = np.random.default_rng(0).poisson(np.exp(2 + 0.08 * time))
    data = pd.DataFrame({"count": count, "time": time, "d": 1 * (time >= 32)})
    expected = gaps(data, "count ~ time", sm.families.Poisson()).mean()
    call = {"family": "poisson", "panel": (None, "time")}
    assert did(data, "count ~ 1", **call, kernel="none").params.iloc[0] == pytest.approx(
        expected, abs=0.01
    )
    found = did(data, "count ~ 1", **call)
    assert abs(found.params.iloc[0]) < 2.5 * found.bse.iloc[0] < 60


@pytest.mark.parametrize(
    ("formula", "family", "error", "message"),
    [
        ("y ~ cohort", "gaussian", DataError, "cannot forecast the treated"),
        ("y ~ (1 | region)", "gaussian", FormulaError, "fixed within units"),
        ("y ~ 1", "poisson", DataError, "negative|whole|count"),
        ("late ~ 1", "poisson", DataError, "no events before treatment"),
    ],
)
def test_what_has_no_answer_is_refused(formula, family, error, message):
    data = panel()
    data = data.assign(
        cohort=data.groupby("unit").d.transform("sum").astype(str) + " years",
        late=data["count"] * ((data.unit >= 20) | data.d),
    )
    with pytest.raises(error, match=message):
        did(data, formula, family=family)


def test_sparse_counts_warn_only_of_the_rows_left_out():
    data = panel(20).assign(count=np.random.default_rng(1).poisson(0.5, 160))
    with pytest.warns(PolgpWarning, match="have no events") as caught:
        did(data, "count ~ C(region)", family="poisson", kernel="none").event_study()
    assert len(caught) == 1

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import polgp
from polgp import ApproximationWarning, DataError, OptionError

pytestmark = pytest.mark.filterwarnings("error::polgp.PolgpWarning")


def study(n=800, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"s": rng.uniform(-1, 1, n), "x": rng.normal(size=n)})
    data["above"] = 1.0 * (data.s >= 0)
    return data.assign(y=np.tanh(5 * data.s) + 0.5 * data.above + rng.normal(0, 0.2, n))


def rd(data, formula="y ~ 1", **call):
    return polgp.rd(formula, data, **{"running": "s", "cutoff": 0} | call)


def headline(result):
    return result.to_frame().iloc[0]


def test_without_a_kernel_it_is_two_lines():
    data = study().assign(w=np.random.default_rng(1).uniform(0.5, 2, 800))
    ols = smf.ols("y ~ above * s", data).fit(cov_type="HC3")
    found = headline(rd(data, kernel="none"))
    assert [found.estimate, found.std_error] == pytest.approx(
        [ols.params["above"], ols.bse["above"]], rel=1e-3
    )
    wls = smf.wls("y ~ above * s", data, weights=data.w).fit()
    assert rd(data, kernel="none", weights="w").params.iloc[0] == pytest.approx(
        wls.params["above"], rel=1e-3
    )


def test_a_bend_at_the_cutoff_is_not_taken_for_a_jump():
    data = study(2000)
    found, lines = headline(rd(data)), headline(rd(data, kernel="none"))
    assert abs(found.estimate - 0.5) < 2.5 * found.std_error < 0.2 < lines.estimate - 0.5


def test_rows_that_share_a_running_value_and_an_error_are_clusters():
    data = study(600).loc[np.repeat(range(600), 5)].reset_index(drop=True)
    data["y"] += np.random.default_rng(1).normal(0, 0.1, 3000)
    result, once = rd(data), headline(rd(data.groupby("s", as_index=False).mean()))
    assert headline(result).estimate == pytest.approx(once.estimate, abs=0.75 * once.std_error)
    assert headline(result).std_error == pytest.approx(once.std_error, rel=0.25)
    assert "each value is a cluster" in " ".join(result.notes)
    assert "clustered" not in " ".join(rd(study().assign(s=lambda d: np.floor(50 * d.s))).notes)


@pytest.mark.parametrize("straddling", [True, False])
def test_clusters_follow_least_squares(straddling):
    rng = np.random.default_rng(2)
    data = study(3000)
    data["c"] = np.arange(3000) % 100 + (0 if straddling else 100 * data.above.astype(int))
    data["y"] = data.s + rng.normal(size=200)[data.c] + rng.normal(size=3000)
    ols = smf.ols("y ~ above * s", data).fit(cov_type="cluster", cov_kwds={"groups": data.c})
    assert rd(data, kernel="none", groups="c").bse.iloc[0] == pytest.approx(
        ols.bse["above"], rel=0.03
    )


def fuzzy(n=2000, jump=1.5):
    rng, data = np.random.default_rng(3), study(n)
    keen = rng.normal(size=n)
    data["d"] = 1 * (keen + jump * data.above > 0.7)
    return data.assign(y=2 * data.d + data.s + 0.5 * keen + rng.normal(0, 0.3, n))


def test_a_fuzzy_design_without_a_kernel_is_two_stage_least_squares():
    data = fuzzy()
    first, second = (smf.ols(f"{v} ~ above * s", data).fit().params["above"] for v in "dy")
    left = smf.ols("u ~ above * s", data.assign(u=data.y - second / first * data.d))
    result = rd(data, treatment="d", kernel="none")
    assert headline(result).estimate == pytest.approx(second / first, rel=1e-3)
    assert headline(result).std_error == pytest.approx(
        left.fit(cov_type="HC3").bse["above"] / first, rel=1e-2
    )
    assert result.first_stage().estimate == pytest.approx(first, rel=1e-3)


def test_compliance_may_be_one_sided_or_perfect():
    data = fuzzy().assign(y=lambda d: d.y - 2 * d.d * (1 - d.above), d=lambda d: d.d * d.above)
    found = headline(rd(data, treatment="d"))
    assert abs(found.estimate - 2) < 3 * found.std_error < 1
    sharp, reversed_ = rd(data), rd(data.assign(d=1 - data.above), treatment="d")
    assert reversed_.params.iloc[0] == pytest.approx(-sharp.params.iloc[0], rel=1e-3)


def test_a_treatment_that_does_not_jump_is_warned_of():
    with pytest.warns(ApproximationWarning, match="hardly jumps"):
        rd(fuzzy(jump=0), treatment="d")


def test_controls_add_precision_and_are_tried_as_outcomes():
    data = study(1500).assign(y=lambda d: d.y + np.sin(2 * d.x), moved=lambda d: d.x + 2 * d.above)
    plain, controlled = headline(rd(data)), rd(data, "y ~ x + s")
    assert (
        abs(headline(controlled).estimate - 0.5)
        < 3 * headline(controlled).std_error
        < 1.2 * plain.std_error
    )
    placebos = controlled.placebos()
    assert list(placebos.kind) == ["cutoff"] * 6 + ["control"]
    assert placebos.p_value.min() > 0.003
    assert rd(data, "y ~ moved").placebos([0.5]).set_index("placebo").p_value["moved"] < 1e-4


def test_naming_the_running_variable_changes_nothing():
    assert rd(study(), "y ~ s").params.equals(rd(study()).params)


@pytest.mark.parametrize("grid", [False, True])
def test_sorting_is_found_and_measured(grid):
    data = study(6000)
    data = data.assign(s=np.floor(20 * data.s)) if grid else data
    assert rd(data).sorting_test().p_value > 0.01
    result = rd(data[(data.s >= 0) | (np.arange(6000) % 2 == 0)])
    test = result.sorting_test()
    assert test.p_value < 0.01 and abs(test.estimate - np.log(2)) < 2.5 * test.std_error
    assert "may choose their side" in " ".join(result.summary().as_text().split())


def test_a_row_at_the_cutoff_is_above_it_even_in_single_precision():
    data = study().assign(s=lambda d: np.floor(10 * d.s) / 10 + 0.7)
    results = [rd(own, cutoff=0.7) for own in (data, data.astype({"s": "float32"}))]
    on = np.isclose(data.s, 0.7).sum()
    said = f"Above it: {data.above.sum() - on:.0f} rows. On it: {on} rows, counted above"
    assert all(said in own.notes[1] for own in results)
    assert "extrapolated" in " ".join(results[0].notes)


def test_dates_run_like_numbers():
    data = study().assign(s=lambda d: np.floor(200 * d.s))
    dated = data.assign(s=pd.Timestamp("2020-03-01") + pd.to_timedelta(data.s, "D"))
    result = rd(dated, cutoff="2020-03-01")
    assert result.params.iloc[0] == pytest.approx(rd(data).params.iloc[0])
    assert isinstance(result.placebos().placebo[0], pd.Timestamp)


def test_a_wild_score_does_not_set_the_scale():
    data = study()
    wild = pd.concat([data, data.head(1).assign(s=1e9)])
    result = rd(wild)
    assert result.params.iloc[0] == pytest.approx(rd(data).params.iloc[0])
    assert "Too far from the cutoff to bear on it: 1 row." in result.notes


@settings(max_examples=8)
@given(st.integers(0, 100), st.floats(0.01, 1e3), st.floats(-50, 50), st.floats(-5, 5))
def test_it_follows_units_and_an_added_jump(seed, unit, cutoff, added):
    data = study(300, seed)
    other = data.assign(s=cutoff - unit * data.s, y=data.y + added * data.above)
    first, second = headline(rd(data)), headline(rd(other, cutoff=cutoff))
    assert -second.estimate - added == pytest.approx(first.estimate, abs=0.02 * first.std_error)
    assert second.std_error == pytest.approx(first.std_error, rel=0.02)


@pytest.mark.parametrize(
    ("change", "call", "error", "message"),
    [
        ({}, {"cutoff": 50}, OptionError, "cutoff 50 is outside the range of 's'"),
        ({}, {"cutoff": 0.995}, DataError, "needs 10 rows"),
        ({}, {"cutoff": [0, 1]}, OptionError, "one value"),
        ({}, {"running": "above"}, DataError, "is binary"),
        ({}, {"treatment": "s"}, OptionError, "named twice"),
        ({"d": list("abcd") * 200}, {"treatment": "d"}, DataError, "4 values"),
        ({"s": lambda d: np.floor(2 * d.s)}, {}, DataError, "2 values"),
    ],
)
def test_what_does_not_fit_is_refused(change, call, error, message):
    with pytest.raises(error, match=message):
        rd(study().assign(**change), **call)


def test_the_senate_lands_beside_local_linear_regression():
    found = headline(rd(polgp.datasets.load("senate_races"), "vote ~ 1", running="margin"))
    assert abs(found.estimate - 7.41) < found.std_error < 2


def test_large_whole_numbers_keep_their_side():
    data = study().assign(s=lambda d: 20_000_000 + np.floor(20 * d.s))
    wide, narrow = (rd(data.astype({"s": kind}), cutoff=2e7) for kind in ("int64", "int32"))
    assert wide.params.equals(narrow.params)


@pytest.mark.parametrize(
    ("treated", "counted"),
    [
        (">=", "above, as treated"),
        (">", "below, as untreated"),
        ("<=", "below, as treated"),
        ("<", "above, as untreated"),
    ],
)
def test_either_side_may_be_treated_with_or_without_the_cutoff(treated, counted, tmp_path):
    data = study(1500).assign(s=lambda d: np.round(12 * d.s))
    data["side"] = 1.0 * data.eval(f"s {treated} 0")
    data["dose"] = 2 * data.side + data.x / 5
    data["y"] += 3 * data.side
    sharp = rd(data, kernel="none", treated=treated)
    ols = smf.ols("y ~ side * s", data).fit(cov_type="HC3")
    assert [sharp.params.iloc[0], sharp.bse.iloc[0]] == pytest.approx(
        [ols.params["side"], ols.bse["side"]], rel=1e-3
    )
    assert f"On it: {(data.s == 0).sum()} rows, counted {counted}." in sharp.notes[1]
    assert sharp.sorting_test().p_value > 0.01

    fuzzy = rd(data, kernel="none", treated=treated, treatment="dose")
    first = smf.ols("dose ~ side * s", data).fit().params["side"]
    assert fuzzy.first_stage().estimate == pytest.approx(first, rel=1e-3)
    assert fuzzy.params.iloc[0] == pytest.approx(ols.params["side"] / first, rel=1e-3)
    assert "over that of dose" in fuzzy.methods()

    sharp.save(tmp_path / "rd.polgp")
    upper = data[data.side == treated.startswith(">")].eval(f"fake = 1.0 * (s {treated} 6)")
    placebo = smf.ols("y ~ fake * I(s - 6)", upper).fit().params["fake"]
    found = polgp.load(tmp_path / "rd.polgp").placebos([6]).estimate.item()
    assert found == pytest.approx(placebo, rel=1e-2)


def test_an_unknown_side_is_refused():
    with pytest.raises(OptionError, match="treated"):
        rd(study(), treated="above")


def test_methods_give_the_range_of_the_rows_that_were_fitted():
    data = study(200)
    assert "all its rows" in rd(data, kernel="none").methods()
    far = pd.concat([data, data.head(3).assign(s=50.0)])
    said = f"from {-data.s.min():.3f} below the cutoff to {data.s.max():.3f} above"
    assert said in rd(far, kernel="none").methods()

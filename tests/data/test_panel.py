"""lag(), lead() and diff() against merges on unit and time."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

import polgp
from polgp import gp
from polgp.errors import PolgpError

PANEL = ("unit", "t")


@pytest.fixture
def data():
    """Shuffled, with gaps, a missing value and a useless index."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame([(f"u{u}", t) for u in range(12) for t in range(14)], columns=PANEL)
    d = d.assign(x=rng.uniform(1, 5, len(d)), party=rng.choice(list("abc"), len(d)))
    d["y"] = d.groupby("unit").x.shift().fillna(0) + rng.normal(size=len(d))
    d.loc[20, "x"] = np.nan
    d = d.sample(frac=0.9, random_state=0)
    return d.set_axis(np.zeros(len(d), dtype=int))


def earlier(data, name, periods):
    source = data[["unit", "t", name]].assign(t=data.t + periods)
    return data[["unit", "t"]].merge(source, how="left")[name].to_numpy()


def build(formula, data, panel=PANEL, **options):
    return design_of(formula, data, outcome="continuous", panel=panel, **options)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("lag(x)", lambda d: earlier(d, "x", 1)),
        ("lag(x, 2)", lambda d: earlier(d, "x", 2)),
        ("lead(x, n=3)", lambda d: earlier(d, "x", -3)),
        ("diff(x)", lambda d: d.x - earlier(d, "x", 1)),
        ("diff(x, 2)", lambda d: d.x - earlier(d, "x", 2)),
        ("diff(log(x))", lambda d: np.log(d.x / earlier(d, "x", 1))),
        ("lag(diff(x))", lambda d: earlier(d, "x", 1) - earlier(d, "x", 2)),
        ("I(x / lag(x) - 1)", lambda d: d.x / earlier(d, "x", 1) - 1),
        ("lag(x > 3)", lambda d: np.sign(earlier(d, "x", 1) - 3) / 2 + 0.5),
        ("I(lag(party) == 'a')", lambda d: earlier(d.assign(a=(d.party == "a") * 1), "a", 1)),
    ],
)
def test_values(data, term, expected):
    before, values = data.copy(), np.asarray(expected(data))
    design = build(f"y ~ {term}", data)
    pd.testing.assert_frame_equal(data, before)
    assert_array_equal(design.kept, ~np.isnan(values))
    assert_allclose(design.encoded.H[:, 1], values[design.kept])
    assert_allclose(build(f"y ~ {term}", design.data).encoded.H, design.encoded.H)
    # One period alone, so that earlier ones must come from the fit.
    late = (data.t == 9).to_numpy()
    frame, complete = design.prepare(data[late])
    assert complete[design.kept[late]].all()
    assert_allclose(design.encode(frame).H[:, 1], values[late][complete])


@pytest.mark.parametrize(
    "times",
    [
        np.arange(1960, 2016, 4),
        np.arange(14.0),
        pd.array(range(14), "Int64"),
        pd.Categorical(range(14)),
        pd.date_range("2020-01-01", periods=14, freq="MS"),
        pd.date_range("2020-01-31", periods=14, freq="ME"),
        pd.date_range("2020-01-01", periods=14, freq="QS"),
        pd.date_range("2000-01-01", periods=14, freq="YS").date,
        pd.date_range("2020-03-01", periods=14, freq="7D"),
        pd.date_range("2020-03-22", periods=14, freq="D", tz="Europe/London"),
        pd.date_range("2020-03-28 20:00", periods=14, freq="h", tz="Europe/London"),
        pd.period_range("2020Q1", periods=14, freq="Q"),
    ],
    ids=lambda times: str(times[1]),
)
def test_kinds_of_time(data, times):
    timed = data.assign(t=pd.Series(times).array.take(data.t.to_numpy()))
    design = build("y ~ lag(x, 2)", timed)
    assert_allclose(design.encoded.H, build("y ~ lag(x, 2)", data).encoded.H)
    assert_allclose(design.encode(design.prepare(timed)[0]).H, design.encoded.H)


def test_one_series(data):
    one = data[data.unit == "u3"]
    design = build("y ~ lag(y)", one, panel=(None, "t"))
    assert_allclose(design.encoded.H[:, 1], earlier(one, "y", 1)[design.kept])


def test_lags_are_taken_before_rows_are_ruled_out(data):
    even = (data.t % 2 == 0).to_numpy()
    design = build("y ~ lag(x)", data, keep=even)
    values = earlier(data, "x", 1)
    assert_array_equal(design.kept, even & ~np.isnan(values))
    assert design.n_dropped == np.count_nonzero(even & np.isnan(values))
    rebuilt = build("y ~ lag(x)", design.data)  # Its rows are two periods apart.
    assert_allclose(rebuilt.prepare(data)[0]["lag(x)"], values[~np.isnan(values)])


def test_a_first_period_is_not_a_missing_value(data):
    assert build("y ~ lag(x)", data.dropna(), missing="raise").n_dropped
    with pytest.raises(PolgpError, match="'x' in 1 row"):
        build("y ~ lag(x)", data, missing="raise")


def test_effects_equal_least_squares(data):
    fit = gp("diff(y) ~ x + lag(x) + lag(y)", data, panel=PANEL, kernel="none")
    made = data.assign(x1=earlier(data, "x", 1), y1=earlier(data, "y", 1)).reset_index()
    ols = smf.ols("I(y - y1) ~ x + x1 + y1", made).fit(cov_type="HC3")
    effects = fit.ame()
    assert list(effects.params.index) == ["x", "lag(x)", "lag(y)"]
    assert_allclose(effects.params, ols.params[1:], atol=1e-4)
    assert_allclose(effects.bse, ols.bse[1:], rtol=1e-3)
    assert "t advances by 1 unit" in str(fit.summary())


def test_saving_folds_and_forecasts(data, tmp_path):
    fit = gp("y ~ . - t - unit + lag(y) + lag(party)", data, panel=PANEL, kernel="none")
    fit.save(tmp_path / "fit.polgp")
    loaded = polgp.load(tmp_path / "fit.polgp")
    assert_allclose(loaded.predict(data), fit.predict(data))
    assert_allclose(loaded.predict(data).dropna(), fit.predict())
    made = data.assign(y1=earlier(data, "y", 1), party1=earlier(data, "party", 1))
    plain = gp("y ~ x + party + y1 + party1", made, kernel="none")
    assert_allclose(loaded.cv(k=3).elpd, plain.cv(k=3).elpd, rtol=1e-6)

    last = made[made.t == 13].dropna()
    ahead = last[["unit", "x", "party"]].assign(t=14)
    expected = plain.predict(last.assign(y1=last.y, party1=last.party))
    assert_allclose(loaded.predict(ahead), expected, atol=1e-6)
    given = {"x": last.x, "party": last.party, "lag(y)": last.y, "lag(party)": last.party}
    assert_allclose(loaded.predict(given), expected, atol=1e-6)


def test_new_values_win_over_fitted_ones(data):
    fit = gp("y ~ lag(x)", data, panel=PANEL, kernel="none")
    rise = fit.predict(data.assign(x=data.x + 1)).to_numpy() - fit.predict(data).to_numpy()
    assert_allclose(rise[~np.isnan(rise)], fit.params["lag(x)"])
    with pytest.raises(PolgpError, match="repeats from newdata"):
        fit.predict(pd.concat([data, data]))
    with pytest.raises(PolgpError, match="needs 't' in newdata"):
        fit.predict(data[["unit", "x"]])


def test_a_lag_in_the_noise(data):
    fit = gp("y ~ x", data, panel=PANEL, noise="~ lag(x, 2)", kernel="none")
    assert fit.nobs == np.isfinite(earlier(data, "x", 2) + data.x).sum()


@pytest.mark.parametrize(
    ("formula", "panel", "message"),
    [
        ("y ~ x", "unit", "unit and time"),
        ("y ~ x", ("unit", None), "unit and time"),
        ("y ~ x", ("t", "t"), "unit and time"),
        ("y ~ x", ("units", "t"), "Did you mean 'unit'"),
        ("y ~ x", ("party", "t"), "one row for each party and t"),
        ("y ~ lag(x)", (None, "t"), "one row for each t"),
        ("y ~ lag(x)", ("t", "unit"), "whole numbers, dates or periods"),
        ("y ~ lag(x)", ("unit", "y"), "whole numbers, dates or periods"),
        ("y ~ lag(x, 0)", PANEL, "whole number"),
        ("y ~ lag(x, 1:2)", PANEL, "a term for each"),
        ("y ~ lag(x, t)", PANEL, "not a fixed value"),
        ("y ~ lag()", PANEL, "malformed"),
        ("y ~ lag(x, 30)", PANEL, "missing in every row"),
        ("y ~ lag(xx)", PANEL, "Did you mean 'x'"),
        ("y ~ lag(scale(x))", PANEL, r"scale\(lag\(x\)\)"),
        ("y ~ diff(party)", PANEL, "needs numbers"),
        ("y ~ diff(log(x - 3))", PANEL, "infinite"),
    ],
)
def test_refusals(data, formula, panel, message):
    with pytest.raises(PolgpError, match=message):
        gp(formula, data, panel=panel)

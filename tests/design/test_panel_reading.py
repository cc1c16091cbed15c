"""A panel means the same however its rows are ordered, its periods labelled or its lag stored."""

import warnings

import numpy as np
import pandas as pd
import pytest

import polgp
from polgp import PolgpError, PolgpWarning, gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
LAW = "y ~ law | id + t"
MONTHS = pd.date_range("2004-09-30", periods=8, freq="ME")


@pytest.fixture(scope="module")
def dynamic():
    rng, rows = np.random.default_rng(0), []
    effect, y, slow = rng.normal(size=(3, 60))
    for t in range(-20, 7):
        x, slow = rng.normal(size=60), slow + 0.02 * rng.normal(size=60)
        before, y = y, 0.5 * y + x + effect + rng.normal(size=60)
        columns = {"id": range(60), "t": t, "x": x, "y": y, "before": before, "slow": slow}
        rows += [pd.DataFrame(columns)] * (t >= 0)
    return pd.concat(rows).sort_values(["id", "t"], ignore_index=True)


@pytest.fixture(scope="module")
def laws():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"id": np.repeat(range(30), 8), "t": np.tile(range(8), 30)})
    start = rng.choice([2, 4, 6, 99], 30)[d.id]
    d = d.assign(law=1 * (d.t >= start), ever=1 * (start < 99), x=rng.normal(size=240))
    return d.assign(y=d.law * (d.t - start + 1) + rng.normal(size=240))


def first(fit, name):
    return fit.ame(name).to_frame()[["estimate", "std_error"]].to_numpy()[0]


def warns_of_a_lag(formula, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PolgpWarning)
        gp(formula, data, kernel="none")
    return any("biased" in str(w.message) or "Nickell" in str(w.message) for w in caught)


def test_correlated_effects_do_not_depend_on_the_order_of_rows():
    d = polgp.datasets.load("fatalities").eval("rate = 1e4 * fatal / pop")
    formula, panel = "rate ~ lag(rate) + beertax | state + year", ("state", "year")
    fits = [gp(formula, rows, panel=panel) for rows in (d, d.sample(frac=1, random_state=0))]
    np.testing.assert_allclose(fits[0].params, fits[1].params, atol=1e-4)


@pytest.mark.parametrize(
    "stored", [lambda v: v.round(4), lambda v: v.round(1), lambda v: (v.mean() - v) / v.std()]
)
def test_a_rounded_or_scaled_lag_is_found(dynamic, stored):
    data = dynamic.assign(before=stored(dynamic.before))
    assert warns_of_a_lag("y ~ before + x | id", data)
    assert warns_of_a_lag("y ~ before + x | id", data.sample(frac=0.9, random_state=0).sort_index())


@pytest.mark.parametrize("formula", ["y ~ before + x + t | id", "y ~ before + x | id"])
def test_a_lag_is_found_in_reversed_rows(dynamic, formula, tmp_path):
    fit = gp(formula, dynamic[::-1])
    found = first(fit, "before")
    np.testing.assert_allclose(found, first(gp(formula, dynamic), "before"), atol=1e-3)
    assert abs(found[0] - 0.5) < 2 * found[1]
    fit.save(tmp_path / "fit.polgp")
    np.testing.assert_allclose(first(polgp.load(tmp_path / "fit.polgp"), "before"), found)


def test_a_predictor_can_order_shuffled_rows(dynamic):
    assert warns_of_a_lag("y ~ before + t | id", dynamic.sample(frac=1, random_state=0))


@pytest.mark.parametrize("step", [1, -1])
def test_leads_trends_and_slow_controls_are_no_lags(dynamic, step):
    data = dynamic.assign(lead=dynamic.groupby("id").y.shift(-1))[::step]
    assert not warns_of_a_lag("y ~ lead + slow + t | id", data)
    assert not warns_of_a_lag("y ~ lead | id", data)
    assert not warns_of_a_lag("y ~ t + slow | id", data.assign(y=data.t + 0.001 * data.y))
    assert not warns_of_a_lag("y ~ slow | id", data.assign(y=data.slow + 0.001 * data.y))


def test_a_lag_is_followed_through_gaps_in_text_dates(dynamic):
    data, formula = dynamic.sample(frac=0.9, random_state=0), "y ~ before + x | id + t"
    text = data.assign(t=MONTHS.strftime("%b %Y")[data.t])
    found = first(gp(formula, text), "before")
    np.testing.assert_allclose(found, first(gp(formula, data), "before"), atol=2e-3)


@pytest.mark.parametrize(
    "labels",
    [
        *map(MONTHS.strftime, ["%m/%d/%Y", "%m/%d/%y", "%b %Y", "%B %d, %Y", "%d%b%Y", "%m/01/%Y"]),
        pd.period_range("2000Q3", periods=8, freq="Q").strftime("Q%q %Y"),
        pd.period_range("2000Q3", periods=8, freq="Q").strftime("%YQ%q"),
        [f"wave {k}" for k in range(6, 14)],
    ],
    ids=lambda labels: labels[0],
)
def test_periods_in_text_are_put_in_the_order_of_time(laws, labels):
    fit = gp(LAW, laws.assign(t=np.array(labels)[laws.t]))
    np.testing.assert_allclose(first(fit, "law"), first(gp(LAW, laws), "law"), rtol=1e-3)


@pytest.mark.parametrize(
    "labels",
    [
        [f"{season} {year}" for year in range(2001, 2005) for season in ("Spring", "Fall")],
        [f"{month:02}/{day:02}/2005" for month in range(1, 5) for day in (3, 10)],
        [f"FY{year % 100:02}" for year in range(96, 104)],
        MONTHS.strftime("%b"),
        MONTHS.strftime("%d.%m.%y"),  # the year could come first
    ],
    ids=lambda labels: labels[0],
)
def test_an_unknown_order_is_refused_only_where_it_matters(laws, labels):
    data = laws.assign(t=np.array(labels)[laws.t], coin=1 * (laws.x > 0))
    with pytest.raises(PolgpError, match=r"labels of 't'.*which period came first"):
        gp(LAW, data)
    assert np.isfinite(gp("y ~ coin | id + t", data).params["coin"])
    assert np.isfinite(gp(LAW, data, kernel="none").params["law"])


@pytest.mark.parametrize("kernel", ["auto", "none"])
@pytest.mark.parametrize(
    "formula", ["y ~ ever:law | id + t", "y ~ C(ever):x | id", "y ~ ever:x + C(id)"]
)
def test_a_trait_that_is_only_in_an_interaction_has_no_effect(laws, formula, kernel, tmp_path):
    gp(formula, laws, kernel=kernel).save(tmp_path / "fit.polgp")
    fit, other = polgp.load(tmp_path / "fit.polgp"), "law" if "law" in formula else "x"
    assert np.isnan(first(fit, "ever")).all()
    assert np.isfinite(first(fit, other)).all()

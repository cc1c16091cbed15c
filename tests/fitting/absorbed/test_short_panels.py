"""Lagged and binary outcomes beside unit effects, and units with no events."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, softmax

import polgp
from polgp import ApproximationWarning, PolgpError, gp

PANEL = ("id", "t")


def panel(kind, units, periods, lag=0.0, level=0.0, seed=0):
    """x depends on the unit's effect, and the outcome has long been running. `f` is the truth."""
    rng = np.random.default_rng(seed)
    effect, y, rows = rng.normal(size=units), np.zeros(units), []
    for t in range(-25, periods):
        x = rng.normal(size=units) + 0.5 * effect
        before, f = y, level + lag * y + (0.3 if kind == "poisson" else 1) * x + effect
        if kind == "gaussian":
            y = f + rng.normal(size=units)
        elif kind == "poisson":
            y = rng.poisson(np.exp(f))
        else:
            y = np.digitize(f + rng.logistic(size=units), [0] if kind == "binomial" else [-1, 0])
        columns = {"id": range(units), "t": t, "y": y, "x": x, "f": f, "before": before}
        rows += [pd.DataFrame(columns)] if t >= 0 else []
    return pd.concat(rows, ignore_index=True)


def effect(fit, name, **asked):
    return fit.ame(name, **asked).to_frame().iloc[-1]


def assert_near(found, truth, widest):
    assert abs(found["estimate"] - truth) < 2.5 * found["std_error"] < 2.5 * widest


def slopes(data):
    return expit(data["f"]) * expit(-data["f"])


@pytest.fixture(scope="module")
def dynamic():
    data = panel("gaussian", 150, 6, lag=0.5)
    return data, gp("y ~ lag(y) + x | id", data, panel=PANEL)


def test_a_lag_beside_unit_effects_is_unbiased(dynamic):
    _, fit = dynamic
    assert_near(effect(fit, "lag(y)"), 0.5, 0.04)
    assert list(fit.params.index) == ["lag(y)", "x"]
    assert "correlated random effects (Mundlak 1978)" in str(fit.methods())


def test_the_textbook_keeps_its_bias_and_says_so(dynamic):
    data, _ = dynamic
    with pytest.warns(ApproximationWarning, match="Leave kernel='none' out") as caught:
        fit = gp("y ~ lag(y) + x | id", data, panel=PANEL, kernel="none")
    within = smf.ols("y ~ before + x + C(id)", data[data.t > 0]).fit().params["before"]
    assert fit.params["lag(y)"] == pytest.approx(within, abs=1e-4)
    assert within < 0.4 and len(caught) == 1


@pytest.mark.parametrize(
    "formula", ["y ~ before + x | id", "y ~ before + x + C(id)", "y ~ before + x + (1 | id)"]
)
def test_other_spellings_are_the_same_model(dynamic, formula):
    data, fit = dynamic
    found, same = effect(gp(formula, data[data.t > 0]), "before"), effect(fit, "lag(y)")
    assert found["estimate"] == pytest.approx(same["estimate"], abs=0.003)
    assert found["std_error"] == pytest.approx(same["std_error"], rel=0.05)


def test_errors_hold_the_doubt_about_the_units_variance():
    """Against generalised least squares, averaged over the ratio of the two deviations."""
    data = panel("gaussian", 150, 3, lag=0.5, seed=1)
    y, x = (data.pivot(index="id", columns="t", values=name).to_numpy() for name in "yx")
    columns = y[:, :2], x[:, 1:], 1, y[:, :1], x[:, 1:2], x[:, 2:], y[:, 1:]
    both, found = np.stack(np.broadcast_arrays(*columns), axis=-1), []
    for ratio in np.linspace(0.02, 1.4, 70) ** 2:
        inverse = np.linalg.inv(np.eye(2) + ratio**2)
        gram = np.einsum("nsj,st,ntk->jk", both, inverse, both)
        spread = np.linalg.inv(gram[:-1, :-1])
        beta = spread @ gram[:-1, -1]
        noise = (gram[-1, -1] - beta @ gram[:-1, -1]) / 294
        dets = 150 * np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(spread)[1]
        found.append(((dets - 294 * np.log(noise)) / 2, beta[0], noise * spread[0, 0]))
    heights, means, variances = np.transpose(found)
    mean = softmax(heights) @ means
    error = np.sqrt(softmax(heights) @ (variances + (means - mean) ** 2))
    own = effect(gp("y ~ lag(y) + x | id", data, panel=PANEL), "lag(y)")
    assert error > 1.2 * np.sqrt(softmax(heights) @ variances)
    assert own["estimate"] == pytest.approx(mean, abs=0.2 * error)
    assert own["std_error"] == pytest.approx(error, rel=0.12)


def test_gaps_weights_and_two_lags(tmp_path):
    data, rng = panel("gaussian", 700, 8, lag=0.5, seed=2), np.random.default_rng(0)
    data["w"] = np.exp(rng.normal(size=700))[data["id"]]
    data = data.sample(frac=0.88, random_state=0)
    fit = gp("y ~ lag(y) + lag(y, 2) + x | id + t", data, panel=PANEL, weights="w")
    found = fit.ame().to_frame().set_index("term")
    assert_near(found.loc["lag(y)"], 0.5, 0.03)
    assert_near(found.loc["lag(y, 2)"], 0.0, 0.03)
    fit.save(tmp_path / "fit.polgp")
    ahead = data[data.t == 7].assign(y=0.0).head(20)
    pd.testing.assert_series_equal(
        polgp.load(tmp_path / "fit.polgp").predict(ahead), fit.predict(ahead)
    )


@pytest.mark.parametrize(("periods", "formula"), [(2, "y ~ x | id"), (4, "y ~ x + C(id)")])
def test_a_short_logit_has_the_effect_in_all_rows(periods, formula):
    data = panel("binomial", 1_200 // periods, periods)
    fit = gp(formula, data, "binomial")
    assert_near(effect(fit, "x"), slopes(data).mean(), 0.02)
    assert fit.margins().to_frame()["estimate"][0] == pytest.approx(data["y"].mean(), abs=0.003)
    assert fit.predict(data).mean() == pytest.approx(data["y"].mean(), abs=0.003)


def test_an_ordered_outcome_with_dummies():
    data = panel("ordinal", 120, 3)
    assert_near(effect(gp("y ~ x + C(id)", data, "ordinal"), "x"), slopes(data).mean(), 0.03)


def test_state_dependence_in_a_logit():
    data = panel("binomial", 400, 5, lag=1.0, level=-0.5)
    used = data[data.t > 0]
    rest = used["f"] - used["before"]
    fit = gp("y ~ lag(y) + x | id", data, "binomial", panel=PANEL)
    assert_near(effect(fit, "lag(y)"), (expit(rest + 1) - expit(rest)).mean(), 0.045)


def test_a_rare_event_in_a_logit():
    data = panel("binomial", 300, 5, level=-4.0)
    assert_near(effect(gp("y ~ x | id", data, "binomial"), "x"), slopes(data).mean(), 0.01)


@pytest.mark.parametrize("kernel", ["none", "auto"])
def test_units_with_no_counts_are_in_the_averages(kernel, tmp_path):
    data = panel("poisson", 400, 4, level=-2.0).assign(half=lambda d: d["id"] % 2)
    fit = gp("y ~ x | id", data, "poisson", kernel=kernel, groups="id")
    assert fit.nobs < 0.6 * len(data)
    assert_near(found := effect(fit, "x"), 0.3 * np.exp(data["f"]).mean(), 0.025)
    assert found["nobs"] == len(data)
    assert effect(fit, "x", newdata=data)["estimate"] == pytest.approx(found["estimate"])
    assert fit.predict(data).mean() == pytest.approx(data["y"].mean(), rel=1e-3)
    fit.save(tmp_path / "fit.polgp", keep="half")
    means = polgp.load(tmp_path / "fit.polgp").margins(by="half").to_frame()["estimate"]
    np.testing.assert_allclose(means, data.groupby("half")["y"].mean(), rtol=1e-3)
    if kernel == "none":  # a Poisson slope is its coefficient times the mean
        assert found["estimate"] == pytest.approx(fit.params["x"] * data["y"].mean(), rel=1e-4)


def test_the_textbook_logit_counts_units_at_either_bound():
    data = panel("binomial", 200, 4).assign(w=lambda d: 1.0 + d["id"] % 3 / 7)
    with pytest.warns(ApproximationWarning, match="incidental"):
        fit = gp("y ~ x | id", data, "binomial", kernel="none", weights="w")
    chance = fit.predict(data)
    slope = fit.params["x"] * np.average(chance * (1 - chance), weights=data["w"])
    assert effect(fit, "x")["estimate"] == pytest.approx(slope, rel=1e-4)
    mean = np.average(data["y"], weights=data["w"])
    assert fit.margins().to_frame()["estimate"][0] == pytest.approx(mean, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "periods", "remedy"),
    [
        ("y ~ lag(y) + x | id", 2, "takes three periods"),
        ("y ~ lag(y) + x + (1 | id)", 2, "takes three periods"),
        ("y ~ lag(y) + x | id[t]", 6, "random slopes"),
    ],
)
def test_refusals_name_the_way_out(formula, periods, remedy):
    with pytest.raises(PolgpError, match=remedy):
        gp(formula, panel("gaussian", 40, periods, lag=0.5), panel=PANEL)


def test_a_column_that_is_only_like_the_outcome_is_no_lag():
    data = panel("poisson", 100, 6, level=-2.5)
    data["z"] = np.random.default_rng(1).poisson(np.exp(data["f"]))
    with warnings.catch_warnings(action="error"):
        gp("y ~ z | id", data, kernel="none")


def test_a_forced_choice_has_no_lag():
    """In each pair one row is chosen, so a strong predictor mirrors the other row's outcome."""
    rng = np.random.default_rng(0)
    first = rng.integers(2, size=200)
    y = np.column_stack([first, 1 - first]).ravel()
    data = {"y": y, "x": np.abs(1 - y - rng.binomial(1, 0.1, 400)), "pair": np.arange(400) // 2}
    with warnings.catch_warnings(action="error"):
        gp("y ~ x | pair", data, kernel="none")


def test_a_law_on_counts_with_units_that_have_none():
    data = panel("poisson", 150, 4, level=-1.5)
    data = data.assign(treat=data["id"] % 2, post=(data["t"] > 1) * 1)
    fit = gp("y ~ treat:post + x | id + t", data, "poisson", panel=PANEL)
    kept = data.loc[fit.fittedvalues.index]
    found, others = (effect(fit, "treat:post", estimand="overlap", newdata=d) for d in (None, kept))
    assert found["estimate"] == pytest.approx(others["estimate"] * len(kept) / len(data), rel=0.03)

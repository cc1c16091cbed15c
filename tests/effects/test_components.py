import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp
from polgp.errors import SizeError


def wide(fit, newdata=None, column="estimate"):
    return fit.components(newdata).pivot(columns="term", values=column)


def simulated_panel(units=6, periods=12):
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(units * periods), periods)
    data = pd.DataFrame({"unit": [f"u{u}" for u in unit], "t": t, "x": rng.normal(size=len(t))})
    f = np.sin(t / 2) + 0.5 * data.x + rng.normal(size=units)[unit] * np.cos(t / 4) / 2
    return data.assign(
        y=f + 0.2 * rng.normal(size=len(t)),
        size=(size := rng.uniform(1, 3, len(t))),
        events=rng.poisson(size * np.exp(f)),
        high=f + rng.logistic(size=len(t)) > 0,
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ t + x + (1 | unit)", {}),
        ("y ~ x + gp(t) + gp(t, by=unit)", {"approx": "lowrank"}),
        ("y ~ gp(t) + gp(x)", {"approx": "hsgp"}),
        ("y ~ gp(t, by=unit) + gp(x)", {"mean": "zero"}),
        ("y ~ gp(t, kernel='periodic', period=12) + gp(t):gp(unit) + x", {}),
        ("y ~ t * x + unit", {"kernel": "none"}),
        ("y ~ gp(t) + x", {"method": "integrate"}),
        ("y ~ gp(t) + gp(x)", {"monotone": {"x": "increasing"}}),
        ("high ~ gp(t) + x", {"family": "binomial", "latent": "ep"}),
        ("events ~ gp(t) + offset(log(size)) + (1 | unit)", {"family": "poisson"}),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_components_are_centred_and_add_up_to_the_prediction(formula, options):
    data = simulated_panel()
    fit = gp(formula, data, **options)
    terms = wide(fit)
    assert_allclose(terms.sum(axis=1), fit.predict(scale="link"), atol=1e-6)
    assert_allclose(
        terms.drop(columns=["Intercept", "offset"], errors="ignore").mean(), 0, atol=1e-8
    )
    new = data.iloc[::7].assign(t=data.t + 0.4, x=0.3)
    assert_allclose(wide(fit, new).sum(axis=1), fit.predict(new, scale="link"), atol=1e-6)


def test_deviations_sum_to_zero_in_an_unbalanced_panel_and_go_to_the_right_curve():
    data = simulated_panel()
    season = "gp(t, kernel='periodic', period=4)"
    fit = gp(f"y ~ {season} + gp(t) + gp(t, by=unit) + (1 | unit)", data.sample(50, random_state=0))
    terms = wide(fit, data)
    assert_allclose(terms[["gp(t, by=unit)", "(1 | unit)"]].groupby(data.t).sum(), 0, atol=1e-8)
    assert_allclose(terms[season].groupby(data.t % 4).std(), 0, atol=1e-8)


def test_a_new_group_and_an_incomplete_row():
    data = simulated_panel()
    fit = gp("y ~ gp(t) + gp(t, by=unit)", data)
    new = pd.DataFrame({"unit": ["u0", "new", "u1"], "t": [3, 3, np.nan]}, list("abc"))
    assert_allclose(wide(fit, new).sum(axis=1, skipna=False), fit.predict(new))
    errors = wide(fit, new, "std_error")["gp(t, by=unit)"]
    assert errors["b"] > 2 * errors["a"]
    with pytest.raises(SizeError, match="newdata"):
        fit.components(data.sample(20_001, replace=True))


@pytest.mark.parametrize("approx", ["exact", "lowrank"])
def test_bands_agree_with_the_dense_formula(approx):
    data = simulated_panel()
    fixed = {
        "gp(t).sigma_f": 1.0,
        "gp(t).lengthscale[t]": 3.0,
        "gp(t, by=unit).sigma_f": 0.5,
        "gp(t, by=unit).lengthscale[t]": 4.0,
        "sigma_y": 0.4,
    }
    fit = gp("y ~ gp(t) + gp(t, by=unit)", data, mean="zero", hyperparameters=fixed, approx=approx)
    t, unit, n = data.t.to_numpy(), pd.factorize(data.unit)[0], len(data)
    gaps = (t[:, None] - t) ** 2
    K = np.exp(-gaps / 18) + 0.25 * np.exp(-gaps / 32) * (unit[:, None] == unit)
    gain = K @ np.linalg.inv(K + 0.16 * np.eye(n))
    mean, covariance = gain @ data.y, K - gain @ K
    # In a balanced panel the shared curve is f's mean over units, and the rest is deviation.
    over_units = (t[:, None] == t) / 6
    maps = {"Intercept": np.full((n, n), 1 / n), "gp(t)": over_units - 1 / n}
    maps["gp(t, by=unit)"] = np.eye(n) - over_units
    estimates, errors = wide(fit), wide(fit, column="std_error")
    for term, A in maps.items():
        assert_allclose(estimates[term], A @ mean, atol=2e-3)
        assert_allclose(errors[term], np.sqrt(np.diag(A @ covariance @ A.T)), rtol=0.09)


def test_relevance_recovers_simulated_shares():
    rng, n = np.random.default_rng(0), 600
    data = pd.DataFrame(rng.uniform(-3, 3, (n, 3)), columns=["x", "z", "null"])
    data["g"] = rng.integers(0, 20, n)
    parts = {
        "gp(x)": 1.5 * np.sin(2 * data.x),
        "z": 0.4 * data.z,
        "(1 | g)": 0.7 * rng.normal(size=20)[data.g],
        "gp(null)": np.zeros(n),
        "noise": 0.6 * rng.normal(size=n),
    }
    truth = pd.DataFrame(parts).var()
    fit = gp("y ~ gp(x) + z + gp(null) + (1 | g)", data.assign(y=sum(parts.values())))
    assert_allclose(fit.relevance()[truth.index], truth / truth.sum(), atol=0.025)
    assert fit.relevance().sum() == pytest.approx(1)


def test_a_term_gets_no_credit_for_the_offset():
    data = simulated_panel().assign(known=lambda d: 10 * d["size"])
    shares = gp("y ~ gp(t) + offset(known)", data.assign(y=data.y + data.known)).relevance()
    assert shares["offset"] > 0.9 > 0.05 > shares["gp(t)"]

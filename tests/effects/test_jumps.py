"""A variable with a step has a slope and a jump, against least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from polgp import gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ExtrapolationWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 500
    d = pd.DataFrame({"x": rng.uniform(-100, 100, n), "k": rng.integers(0, 9, n)})
    d = d.assign(t=rng.integers(0, 2, n), z=rng.normal(size=n))
    d["date"] = pd.date_range("2020-01-01", periods=n)
    return d.assign(y=0.3 * d.x + 7.4 * (d.x >= 0) + rng.normal(size=n))


def effects(right, data, name, **options):
    return gp(f"y ~ {right}", data, **options).ame(name).to_frame().set_index("contrast")


def test_slope_and_jump_equal_the_coefficients(data):
    found = effects("x + I(x >= 0)", data, "x", kernel="none")
    ols = smf.ols("y ~ x + I(1 * (x >= 0))", data).fit(cov_type="HC3")
    assert list(found.index) == ["dy/dx", "jump at 0"]
    assert_allclose(found.estimate, ols.params[1:], rtol=1e-4)
    assert_allclose(found.std_error, ols.bse[1:], rtol=1e-4)


@pytest.mark.parametrize("right", ["x + I(x >= 0)", "x * C(x > 0)", "gp(x) + sign(x)"])
def test_a_jump_in_a_curve(data, right):
    curved = data.assign(y=data.y + 5 * np.sin(data.x / 30))
    found = effects(right, curved, "x")
    assert_allclose(found.estimate.iloc[1:].sum(), 7.4, atol=0.8)
    assert_allclose(found.estimate.iloc[0], 0.3 + np.cos(data.x / 30).mean() / 6, atol=0.02)


@pytest.mark.parametrize(
    ("right", "name", "jumps"),
    [
        ("x * I(x > 12.5)", "x", {"at 12.5": lambda b, d: b[2] + 12.5 * b[3]}),
        ("x + I(x * (x >= 20))", "x", {"at 20": lambda b, d: 20 * b[2]}),
        ("x + ifelse(x > 20, x - 20, 0)", "x", {}),
        ("x + I((x >= 0) & (t == 1))", "x", {"at 0": lambda b, d: b[2] * d.t.mean()}),
        (
            "x + cut(x, c(-Inf, -5, 30, Inf))",
            "x",
            {"at -5": lambda b, d: b[2], "at 30": lambda b, d: b[3] - b[2]},
        ),
        ("k + I(k == 0)", "k", {"at 0": lambda b, d: -b[2]}),
        ("k + I(k == 4)", "k", {"to 4": lambda b, d: b[2], "after 4": lambda b, d: -b[2]}),
        ("date + I(date >= as.Date('2020-06-01'))", "date", {"at 2020-06-01": lambda b, d: b[2]}),
        ("x + floor(x)", "x", {}),
        ("x + I(x > z)", "x", {}),
    ],
)
def test_where_jumps_are_and_how_large(data, right, name, jumps):
    fit = gp(f"y ~ {right}", data, kernel="none")
    found = fit.ame(name).to_frame()
    assert list(found.contrast) == ["dy/dx", *(f"jump {where}" for where in jumps)]
    expected = [size(fit.params.to_numpy(), data) for size in jumps.values()]
    assert_allclose(found.estimate[1:], expected, atol=1e-6)
    assert ("leaves out its jumps" in str(fit.ame(name))) == ("ifelse" not in right)
    assert_allclose(
        fit.slopes(name).groupby("contrast", sort=False).estimate.mean(), found.estimate
    )


def test_steps_alone_keep_the_first_difference(data):
    found = effects("I(k >= 3) + I(k >= 6)", data, "k", kernel="none")
    means = data.y.groupby(data.k // 3).mean()
    assert list(found.index) == ["8 - 0"]
    assert_allclose(found.estimate, means[2] - means[0], rtol=1e-3)


def test_a_part_of_a_model_has_the_steps_of_its_own_formula_alone(data):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1 + data.x / 200)) * (rng.random(len(data)) > 0.3)
    options = {"family": "poisson", "zero": "~ I(x >= 0)", "kernel": "none"}
    fit = gp("count ~ x", data.assign(count=counts), **options)
    assert list(fit.ame().to_frame().contrast) == ["dy/dx", "jump at 0"]
    assert list(fit.ame(scale="count").to_frame().contrast) == ["dy/dx"]
    low, high = expit(fit.params[["zero.Intercept", "zero.I(x >= 0)"]].cumsum())
    assert_allclose(fit.ame(scale="zero").params, [high - low], atol=1e-6)


@pytest.mark.parametrize(
    ("curve", "right", "contrasts"),
    [
        ("a + b * k + c * (k > 4)", "k + I(1 * (k > 4))", ["dy/dx", "jump at 4"]),
        ("a + b * k + ifelse(k >= 4, c, 0)", "k + I(1 * (k >= 4))", ["dy/dx", "jump at 4"]),
        ("a + b * k + c * floor(k / 5)", "k + I(k // 5)", ["dy/dx", "jump at 5"]),
    ],
)
def test_a_step_in_a_curve_of_one_s_own_has_a_row(data, curve, right, contrasts):
    data = data.assign(y=0.5 * data.k + 3 * (data.k > 4) + data.z)  # some rows lie on the step
    fit = gp(f"y ~ {curve}", data, kernel="none", parameters=dict.fromkeys("abc", "~ 1"))
    found, ols = fit.ame().to_frame(), smf.ols(f"y ~ {right}", data).fit(cov_type="HC3")
    assert list(found.contrast) == contrasts
    assert_allclose([found.estimate, found.std_error], [ols.params[1:], ols.bse[1:]], rtol=0.01)


def test_a_curve_that_only_bends_or_only_steps(data):
    options = {"kernel": "none", "parameters": dict.fromkeys("ab", "~ 1")}
    bent = gp("y ~ a + ifelse(x > 0, b * x, 0)", data, **options).ame()
    assert list(bent.to_frame().contrast) == ["dy/dx"]
    means = data.groupby(data.x > 0).y.mean()
    stepped = gp("y ~ a + b * (x > 0)", data, **options).ame()
    assert stepped.params.item() == pytest.approx(means[True] - means[False], rel=1e-3)

"""A heap at an end of a variable has a jump of its own, against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import polgp
from polgp import gp

pytestmark = pytest.mark.filterwarnings("error", "ignore::polgp.errors.ExtrapolationWarning")


def heaped(share=0.3, at=0.0, jump=1.0, n=1000, seed=0):
    """y rises by `jump` across the heap's edge."""
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(n) < share, at, rng.uniform(0, 4, n))
    data = pd.DataFrame({"x": x, "z": rng.normal(size=n), "t": rng.integers(0, 2, n)})
    data["f"] = jump * (x == at if at else x > 0) + 0.2 * x
    return data.assign(y=data.f + 0.5 * data.z + rng.normal(size=n))


def effects(fit, name="x", **options):
    return fit.ame(name, estimand="equal", **options).to_frame().set_index("contrast")


def assert_near(found, truth):
    assert (abs(found.estimate - truth) < 3 * found.std_error).all()


@pytest.fixture(scope="module")
def fit():
    return gp("y ~ x + z", heaped())


@pytest.mark.parametrize(
    ("share", "at", "jump"), [(0.1, 0, 1), (0.3, 0, 1), (0.15, 4, 1), (0.3, 0, 0)]
)
def test_the_slope_leaves_out_the_jump(share, at, jump):
    found = effects(gp("y ~ x", heaped(share, at, jump, n=20_000)))
    assert list(found.index) == ["dy/dx", f"jump at {at}"]
    assert (abs(found.estimate - [0.2, jump]) < np.minimum([0.05, 0.12], 3 * found.std_error)).all()


def test_the_overlap_weighted_effect_includes_the_jump(fit):
    data, found = heaped(), fit.ame("x").to_frame()
    assert list(found.contrast) == ["per unit"]
    assert_near(found, np.polyfit(data.x, data.f, 1)[0])
    assert found.std_error.item() < 1.1 * gp("y ~ x + z", data, kernel="none").ame("x").bse.item()


def test_the_coefficients_are_the_formulas(fit):
    assert list(fit.params.index) == ["Intercept", "x", "z"]


def test_predictions_and_differences_hold_the_jump(fit):
    means = fit.margins(at={"x": [0, 1e-4, 2]}).params.to_numpy()
    assert means[1] - means[0] == pytest.approx(effects(fit).estimate.iloc[1], abs=1e-3)
    assert effects(fit, values={"x": (0, 2)}).estimate.item() == pytest.approx(means[2] - means[0])
    assert_allclose(fit.predict(pd.DataFrame({"x": [0, 0.01, 4], "z": 0})), [0, 1, 1.8], atol=0.25)


def test_the_plot_and_the_main_effect_show_it(fit):
    x, y = fit.plot("x").lines[0].get_data()
    assert x[1] - x[0] < 1e-4 and y[1] - y[0] == pytest.approx(1, abs=0.3)
    parts = fit.components(split=True)
    assert np.corrcoef(parts.query("term == 'x'").estimate, heaped().f)[0, 1] > 0.98


def test_it_is_saved_and_can_be_given_back(fit, tmp_path):
    fit.save(tmp_path / "fit.polgp")
    assert_allclose(polgp.load(tmp_path / "fit.polgp").ame().params, fit.ame().params)
    again = gp("y ~ x + z", heaped(), hyperparameters=dict(fit.hyperparameters))
    assert_allclose(again.ame().params, fit.ame().params, rtol=1e-6)


def test_folds_have_it_too(fit):
    assert fit.cv(k=3).elpd > gp("y ~ x + z", heaped(), kernel="none").cv(k=3).elpd + 10


def test_naming_a_jump_asks_for_it():
    data = heaped(0.006)
    assert len(effects(gp("y ~ x", data))) == 1
    assert len(effects(gp("y ~ x", data, hyperparameters={"jump[min x]": 1}))) == 2


def test_the_jump_may_differ_by_subgroup():
    data = heaped(n=3000).assign(y=lambda d: d.y + d.t * (d.x > 0))
    assert_near(effects(gp("y ~ x + t + z", data), by="t").loc["jump at 0"], [1, 2])


def test_both_ends():
    data = heaped(0.2, n=2000).assign(x=lambda d: d.x.clip(upper=3))
    found = effects(gp("y ~ x + z", data))
    assert list(found.index) == ["dy/dx", "jump at 0", "jump at 3"]
    assert_near(found, [0.2, 1, 0.1])


@pytest.mark.parametrize(
    "right", ["log1p(x)", "I(-x)", "x + I(x**2)", "x + I(x > 0)", "x + (1 | t)"]
)
def test_one_jump_however_the_variable_enters(right):
    found = effects(gp(f"y ~ {right} + z", heaped()))
    assert list(found.index) == ["dy/dx", "jump at 0"]
    assert_near(found, [0.2, 1])


def test_dates():
    data = heaped().assign(
        x=lambda d: pd.Timestamp("2020") + pd.to_timedelta(np.ceil(50 * d.x), "D")
    )
    assert_near(effects(gp("y ~ x + z", data)).loc[["jump at 2020-01-01"]], 1)


def test_a_dummy_for_the_heap_keeps_the_jump():
    fit = gp("y ~ x + some + z", heaped().assign(some=lambda d: d.x > 0))
    assert not fit.hyperparameters.index.str.startswith("jump").any()


def test_short_scales_counts_and_constrained_curves_have_none():
    data = heaped().assign(scale=lambda d: np.ceil(2 * d.x))
    data["count"] = np.random.default_rng(0).geometric(0.25, 1000)
    fits = gp("y ~ scale + count", data), gp("y ~ x", data[:300], monotone={"x": "increasing"})
    assert not any(own.hyperparameters.index.str.startswith("jump").any() for own in fits)


def test_a_logit_and_a_zero_inflated_count():
    data, rng = heaped(n=3000), np.random.default_rng(1)
    data["yes"] = rng.random(3000) < expit(data.f - 1)
    data["k"] = rng.poisson(np.exp(data.f)) * (rng.random(3000) < 0.7)
    assert_near(effects(gp("yes ~ x + z", data, "binomial"), scale="link"), [0.2, 1])
    assert_near(effects(gp("k ~ x + z", data, "poisson", zero="~ z"), scale="link"), [0.2, 1])


def test_categories():
    data = heaped(n=2000)
    noise = np.random.default_rng(1).gumbel(size=(2000, 3))
    data["k"] = np.array(list("abc"))[(noise + np.outer(data.f - 1, [0, 0, 1])).argmax(axis=1)]
    found = effects(gp("k ~ x + z", data, "multinomial")).loc["jump at 0"]
    assert_near(found, (1 / 3 - 1 / (1 + 2 * np.e)) * np.array([-0.5, -0.5, 1]))


def test_durations():
    data = heaped()
    times = np.random.default_rng(1).exponential(np.exp(-data.f))
    data = data.assign(time=np.minimum(times, 1), event=times < 1)
    assert_near(effects(gp("Surv(time, event) ~ x + z", data), scale="link"), [0.2, 1])

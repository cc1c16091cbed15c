"""Values that differ only by rounding give the clean data's results."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

from polgp import gp

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "income": RNG.choice([2500, 7500, 15000, 35000, 75000, 125000, 200000], 500) / 3,
        "school": RNG.integers(8, 18, 500),
        "hours": RNG.uniform(0, 4, 500) * (RNG.random(500) > 0.2),
        "man": RNG.integers(0, 2, 500),
    }
)
CLEAN["y"] = np.log(CLEAN.income) + 0.1 * CLEAN.school + CLEAN.man + RNG.normal(size=500)
FORMULA = "y ~ income + school + hours + man"


def jittered(name):
    noise = np.random.default_rng(1).normal(0, 1e-9 * CLEAN[name].std(), len(CLEAN))
    return CLEAN.assign(**{name: CLEAN[name] + noise})


NOISY = {name: jittered(name) for name in ("income", "school", "hours", "man")}
NOISY["single"] = CLEAN.assign(income=CLEAN.income.mask(CLEAN.man == 1, CLEAN.income.astype("f4")))


def read(values):
    data = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 7})
    return design_of("y ~ x", data, outcome="continuous").frame["x"].to_numpy()


@pytest.fixture(scope="module")
def clean():
    return gp(FORMULA, CLEAN)


@pytest.mark.parametrize("kind", NOISY)
def test_effects_and_predictions_are_those_of_the_clean_data(clean, kind):
    fit = gp(FORMULA, NOISY[kind])
    found, right = fit.ame().to_frame(), clean.ame().to_frame()
    assert list(found.contrast) == list(right.contrast)
    assert_allclose(found[["estimate", "std_error"]], right[["estimate", "std_error"]], rtol=1e-4)
    assert_allclose(np.asarray(fit.predict(NOISY[kind])), np.asarray(clean.predict()), rtol=1e-5)


@pytest.mark.parametrize("term", ["I(school >= 12)", "C(school)"])
def test_steps_and_levels_find_their_rows(term):
    found, right = (gp(f"y ~ {term}", data, kernel="none") for data in (NOISY["school"], CLEAN))
    assert dict(found.params) == pytest.approx(dict(right.params))


@settings(max_examples=40)
@given(
    rows=st.sampled_from([10, 300, 20_000, 120_000]),
    shape=st.sampled_from([0.01, 1, 5]),
    origin=st.sampled_from([0, 2_000, 1.7e9]),
    seed=st.integers(0, 100),
)
def test_continuous_data_are_not_altered(rows, shape, origin, seed):
    values = origin + np.random.default_rng(seed).lognormal(0, shape, rows)
    assert_array_equal(read(values), values)


def test_doses_on_a_log_scale_are_not_merged():
    values = np.tile([0, 1e-12, 1e-10, 1e-8, 0.5, 1], 20)
    assert_array_equal(read(values), values)


@pytest.mark.parametrize("origin", [0, 2_000])
def test_a_wild_code_does_not_make_noise_of_the_real_values(origin):
    values = np.append(origin + np.random.default_rng(0).normal(size=200), [1e12] * 20)
    assert_array_equal(read(values), values)


def test_many_rows_are_merged_too():
    values = np.arange(150_000) % 9
    assert_array_equal(read(values + np.random.default_rng(0).normal(0, 1e-9, len(values))), values)

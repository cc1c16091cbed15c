"""Awkward data give sensible effects under the default priors, and no raw warning."""

import numpy as np
import pandas as pd
import pytest
from agreement import assert_effects_agree
from numpy.testing import assert_allclose

from polgp import ApproximationWarning, gp

pytestmark = pytest.mark.filterwarnings("error", "ignore::polgp.errors.ExtrapolationWarning")
EXACT_AND_LOW_RANK = pytest.mark.parametrize("n", [80, 600])


def linear(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "noise"])
    return data.eval("f = 2 * x - z").eval("y = f + noise"), rng


def assert_covers(fit, truth, widest, **asked):
    effects = fit.ame(**asked)
    assert_allclose((effects.params - truth) / effects.bse, 0, atol=3.5)
    assert effects.bse.max() < widest


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("method", ["map", "ml"])
def test_an_exactly_linear_outcome(n, method):
    effects = gp("f ~ x + z", linear(n)[0], method=method).ame()
    assert_allclose(effects.params, [2, -1], atol=1e-6)
    assert effects.bse.max() < 1e-4


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("method", ["map", "ml"])
def test_a_curve_without_noise(n, method):
    data = linear(n)[0].eval("y = sin(x) + x * z")
    with pytest.warns(ApproximationWarning, match="collapsed.*computed from the predictors"):
        effects = gp("y ~ x + z", data, method=method).ame(target="sample")
    errors = effects.params - [(np.cos(data.x) + data.z).mean(), data.x.mean()]
    assert (errors.abs() < np.minimum(2 * effects.bse + 1e-4, 2.5e-3)).all()


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
def test_a_huge_outlier(n, size):
    data = linear(n)[0]
    data.loc[0, "y"] = size
    assert_covers(gp("y ~ x + z", data), [2, -1], size)
    assert_covers(gp("y ~ x + z", data, "student_t"), [2, -1], 0.3)


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("family", ["poisson", "negbinomial"])
@pytest.mark.parametrize("level", [1e6, 1e10])
def test_huge_counts(n, family, level):
    data, rng = linear(n)
    data["y"] = rng.poisson(level * np.exp(data.f / 2))
    assert_covers(gp("y ~ x + z", data, family), [1, -0.5], 1e-2, scale="link")


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_heavy_tailed_predictor(n, family):
    data, rng = linear(n)
    data["x"] = rng.standard_cauchy(n)
    data["y"] = data.eval("0.5 * x - z") + rng.logistic(size=n)
    if family == "binomial":
        data["y"] = data.y > 0
    assert_covers(gp("y ~ x + z", data, family), [0.5, -1], 1, scale="link")


@EXACT_AND_LOW_RANK
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_rows_of_negligible_weight_do_not_count(n, family):
    data = linear(n)[0].assign(w=np.resize([1e150, 1e-150], n))
    data["y"] = data.eval("f / 3 + noise")
    if family == "binomial":
        data["y"] = data.y > 0
    # Every row informs the priors' scales, so the light rows' outcomes are shuffled, not dropped.
    shuffled = data.copy()
    shuffled.loc[1::2, "y"] = data.y[1::2].to_numpy()[::-1]
    fits = [gp("y ~ x + z", frame, family, weights="w") for frame in (data, shuffled)]
    assert_effects_agree(*fits, shift=0.05, ratio=0.01)
    same = gp(
        "y ~ x + z", shuffled, family, weights="w", hyperparameters=dict(fits[0].hyperparameters)
    )
    assert_effects_agree(fits[0], same, shift=0.02, ratio=0.01)


@EXACT_AND_LOW_RANK
def test_very_unequal_weights(n):
    data, rng = linear(n)
    fit = gp("y ~ x + z", data.assign(w=rng.lognormal(0, 3, n)), weights="w")
    assert_covers(fit, [2, -1], 5)


@pytest.mark.parametrize("spare", [1, 2, 4])
def test_barely_more_rows_than_coefficients(spare):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(6 + spare, 6)), columns=list("abcdey")).eval("y = y + a")
    assert_covers(gp("y ~ a + b + c + d + e", data), [1, 0, 0, 0, 0], 20)


@pytest.mark.parametrize(("groups", "n"), [(3, 3_000), (2_500, 5_000)])
def test_huge_groups_and_tiny_ones(groups, n):
    data, rng = linear(n)
    data["g"] = np.arange(n) % groups
    data["y"] += rng.normal(0, 2, groups)[data.g]
    fit = gp("y ~ x + z + (1 | g)", data)
    assert_covers(fit, [2, -1], 0.03)
    assert fit.hyperparameters["sigma_y"] == pytest.approx(1, abs=0.05)

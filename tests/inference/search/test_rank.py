"""An approximation gives the exact GP's effects, or says that it may not."""

import inside
import numpy as np
import pandas as pd
import pytest
from agreement import assert_effects_agree
from models import simulate

from polgp import gp
from polgp.errors import ApproximationWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore::polgp.errors.ExtrapolationWarning")


def waves(inputs, frequency, n=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (n, len(inputs))), columns=list(inputs))
    return data.assign(y=np.sin(frequency * data).prod(axis=1) + rng.normal(0, 0.2, n))


@pytest.mark.parametrize(
    ("family", "kernel"), [("gaussian", "se"), ("binomial", "matern52"), ("gaussian", "matern32")]
)
def test_the_default_low_rank_fit_is_faithful(family, kernel):
    data, formula = simulate(700), f"{family} ~ x + z + party"
    fit = gp(formula, data, family, kernel=kernel)
    exact = gp(formula, data, family, kernel=kernel, approx="exact")
    assert fit.approximation.startswith("low rank") and exact.approximation == "exact"
    assert_effects_agree(fit, exact)
    assert_effects_agree(fit, exact, by="party")


@pytest.mark.parametrize(
    ("family", "terms", "approx", "name"),
    [
        ("binomial", "z + gp(x)", "lowrank", "low rank"),
        ("gaussian", "gp(x, z)", "vecchia", "Vecchia"),
    ],
)
def test_the_exponential_kernel_is_approximated_faithfully(family, terms, approx, name):
    data, formula = simulate(700), f"{family} ~ party + {terms}"
    fit = gp(formula, data, family, kernel="exponential", approx=approx)
    exact = gp(formula, data, family, kernel="exponential", approx="exact")
    assert fit.approximation.startswith(name) and exact.approximation == "exact"
    assert np.abs(fit.predict() - exact.predict()).max() > 1e-4  # so not of full rank either
    assert_effects_agree(fit, exact)
    assert_effects_agree(fit, exact, by="party")


@pytest.mark.parametrize(
    ("inputs", "kernel"),
    [("a", "se"), ("ab", "se"), ("abc", "se"), ("a", "matern52"), ("ab", "matern52")],
)
def test_the_automatic_sine_basis_is_faithful(inputs, kernel):
    data, formula = waves(inputs, 2.5, 300), "y ~ " + " + ".join(inputs)
    fit = gp(formula, data, kernel=kernel, approx="hsgp")
    assert "HSGP" in fit.approximation
    assert_effects_agree(fit, gp(formula, data, kernel=kernel, approx="exact"))


def test_sines_too_few_for_a_rough_kernel_in_three_inputs_say_so():
    with pytest.warns(ApproximationWarning, match="approx='auto'"):
        gp("y ~ a + b + c", waves("abc", 2.5, 300), kernel="matern52", approx="hsgp")


def test_a_rough_surface_warns_at_the_cap(monkeypatch):
    inside.override(monkeypatch, highest_rank=128)
    with pytest.warns(ApproximationWarning, match="higher rank="):
        gp("y ~ a + b", waves("ab", 12), kernel="se", approx="lowrank")


def test_a_rough_surface_on_few_rows_is_fitted_exactly():
    assert gp("y ~ a + b", waves("ab", 16), kernel="se").approximation == "exact"


@pytest.mark.parametrize("approx", ["lowrank", "hsgp"])
@pytest.mark.parametrize("given", [1, 8, 30])
def test_a_given_rank_that_is_too_low_warns(approx, given):
    with pytest.warns(ApproximationWarning, match="higher rank="):
        gp("y ~ a + b", waves("ab", 6), kernel="se", approx=approx, rank=given)


@pytest.mark.parametrize(("approx", "given"), [("lowrank", 160), ("hsgp", 400)])
def test_a_given_rank_that_is_enough_is_kept_quietly(approx, given):
    data = waves("ab", 6)
    fit = gp("y ~ a + b", data, kernel="se", approx=approx, rank=given)
    assert f"({given})" in fit.approximation
    assert_effects_agree(fit, gp("y ~ a + b", data, kernel="se", approx="exact"))

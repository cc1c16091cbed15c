"""The search finds the mode that other optimisers find, by every route that data's size takes."""

import inside
import numpy as np
import pandas as pd
import pytest
from agreement import assert_effects_agree
from models import simulate
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from polgp import gp
from polgp.errors import ConvergenceWarning
from polgp.inference.latent.evidence import Evidence

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "negbinomial", "ordinal", "student_t"])
def test_scipy_cannot_climb_higher(family, method):
    fit = gp(f"{family} ~ x + z + (1 | g)", simulate(120), family, method=method, kernel="se")
    mode = inside.mode(fit)
    evidence, space = Evidence(mode.model, mode.layout), mode.model.space

    def depth(theta):
        found, (height, slope) = evidence(theta), space.log_prior(theta)
        return -found.evidence - height, -found.gradient() - slope

    bounds = np.column_stack([space.lower, space.upper])
    for start in (space.start, mode.theta):
        best = minimize(depth, start, jac=True, method="L-BFGS-B", bounds=bounds)
        assert depth(mode.theta)[0] < best.fun + 1e-3


@pytest.mark.parametrize(
    ("kernel", "theirs"), [("se", RBF([1, 1])), ("matern32", Matern([1, 1], nu=1.5))]
)
def test_maximum_likelihood_equals_scikit_learn(kernel, theirs):
    data = simulate(120)
    fit = gp("gaussian ~ x + z", data, mean="zero", method="ml", kernel=kernel)
    other = GaussianProcessRegressor(ConstantKernel() * theirs + WhiteKernel(), alpha=0)
    other.fit(data[["x", "z"]], data.gaussian)
    assert fit.llf == pytest.approx(other.log_marginal_likelihood_value_, abs=1e-4)
    assert_allclose(fit.hyperparameters, np.exp(other.kernel_.theta * [0.5, 1, 1, 0.5]), rtol=0.01)


@pytest.mark.parametrize("kernel", ["anova", "se"])
def test_a_search_cut_short_says_so(monkeypatch, kernel):
    inside.override(monkeypatch, most_steps=0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not gp("gaussian ~ x + z", simulate(120), kernel=kernel).converged


@pytest.mark.parametrize(("n", "cycles"), [(60, 8), (150, 25), (600, 40), (600, 80), (2000, 100)])
@pytest.mark.parametrize("kernel", ["anova", "se"])
def test_fine_structure_is_not_taken_for_noise(n, cycles, kernel):
    t = np.linspace(0, 1, n)
    truth = np.sin(2 * np.pi * cycles * t) + 2 * np.sin(4 * t)
    data = pd.DataFrame({"t": t, "y": truth + np.random.default_rng(0).normal(0, 0.2, n)})
    assert (gp("y ~ t", data, kernel=kernel).fittedvalues - truth).std() < 0.2


@pytest.mark.parametrize(
    ("family", "rank"), [("gaussian", None), ("binomial", None), ("gaussian", 96)]
)
def test_searching_on_samples_finds_the_same_effects(monkeypatch, family, rank):
    inside.override(monkeypatch, approach_rows=1_500, polish_rows=(2_500, 7_500))  # a quarter
    data, formula = simulate(10_000), f"{family} ~ x + z + party"
    sampled = gp(formula, data, family, kernel="se", rank=rank)
    assert inside.searched_rows(sampled) < len(data)
    inside.override(monkeypatch, polish_rows=(len(data), len(data)))
    whole = gp(formula, data, family, kernel="se", rank=rank)
    assert inside.searched_rows(whole) is None
    assert_effects_agree(sampled, whole)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_features_too_large_to_keep_give_the_same_fit(monkeypatch, family):
    data = simulate(600)
    kept = gp(f"{family} ~ x + z", data, family, kernel="se")
    inside.override(monkeypatch, costly_cells=0)
    remade = gp(f"{family} ~ x + z", data, family, kernel="se")
    assert not inside.mode(remade).prior.cached
    assert_effects_agree(remade, kept, shift=1e-3, ratio=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(("kernel", "held_as"), [("anova", "basis"), ("se", "low rank")])
def test_row_order_and_units_change_nothing_at_low_rank(family, kernel, held_as):
    data, formula = simulate(700), f"{family} ~ x + z + party"
    fit = gp(formula, data, family, kernel=kernel)
    other = data.sample(frac=1, random_state=0).eval("x = 1e6 * x + 3e7").eval("z = z / 1e4")
    moved = gp(formula, other.eval("gaussian = 1e5 * gaussian - 4e6"), family, kernel=kernel)
    assert moved.approximation == fit.approximation
    assert held_as in fit.approximation
    units = np.array([1e-6, 1e4, 1, 1]) * (1e5 if family == "gaussian" else 1)
    assert_allclose(moved.ame().params / units, fit.ame().params, rtol=1e-4)
    assert_allclose(moved.ame().bse / units, fit.ame().bse, rtol=1e-4)

"""The density, its gradient and the sampler, against formulas and draws that are written apart."""

import numpy as np
import pytest
from irt.prior import category_chances, draw_answers, draw_state
from scipy import stats
from scipy.special import expit

from polgp.irt import item_model as prior
from polgp.irt import sampler
from polgp.irt.hmc import Metric, Target
from polgp.irt.item_model import Basis, Model
from polgp.irt.likelihood import MISSING, Likelihood

SIZES, BASIS = np.array([2, 4, 2, 3, 2]), Basis.of_kernel("se")


def case(seed, people=15):
    rng = np.random.default_rng(seed)
    state = draw_state(rng, people, SIZES, BASIS)
    answers = draw_answers(rng, state, SIZES, BASIS)
    return state, answers, Model(Likelihood(answers, SIZES), BASIS)


def log_chances(state, answers):
    """(people, items), with 0 for no answer."""
    rows, chances = np.arange(len(answers)), category_chances(state, SIZES, BASIS)
    own = np.array([chances[j][rows, given] for j, given in enumerate(answers.T)]).T
    return np.log(np.where(answers == MISSING, 1, own))


def log_posterior(state, answers):
    amplitudes, variances = prior.GREATEST_AMPLITUDE * expit(state.bendiness), state.trend_variances
    parts = [
        log_chances(state, answers),
        stats.norm.logpdf(np.r_[state.theta, state.log_gaps]),
        stats.norm.logpdf(state.weights[:, :2], 0, np.sqrt(variances)),
        stats.norm.logpdf(state.weights[:, 2:], 0, amplitudes[:, None]),
        stats.norm.logpdf(state.bendiness, state.mean_bendiness, prior.BENDINESS_SD),
        stats.norm.logpdf(state.mean_bendiness, prior.SHARED_MEAN, prior.SHARED_SD),
        stats.invgamma.logpdf(variances, prior.TREND_SHAPE, scale=prior.TREND_SCALE),
        np.log(variances),
    ]
    return sum(np.sum(part) for part in parts)


def test_bends_are_the_kernel_less_its_straight_line():
    x = stats.norm.ppf((np.arange(600) + 0.5) / 600)
    line = np.column_stack([np.ones_like(x), x])
    residual = np.eye(len(x)) - line @ np.linalg.pinv(line)
    expected = residual @ np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * 2.0**2)) @ residual
    bends = BASIS(x)[:, 2:]
    assert np.corrcoef((bends @ bends.T).ravel(), expected.ravel())[0, 1] > 0.999
    assert (bends**2).sum(axis=1).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kernel", ["se", "matern52", "matern32"])
def test_parities_turn_a_curve_round(kernel):
    basis, x = Basis.of_kernel(kernel), np.linspace(-4, 4, 17)
    assert basis(-x) * basis.parities == pytest.approx(basis(x), abs=1e-5)


def test_density_is_the_model_s():
    state, answers, model = case(0)
    other = draw_state(np.random.default_rng(1), len(answers), SIZES, BASIS)
    expected = log_posterior(state, answers) - log_posterior(other, answers)
    assert model.log_density(state) - model.log_density(other) == pytest.approx(expected, abs=1e-3)
    assert model.log_likelihoods(state) == pytest.approx(log_chances(state, answers).sum(0), 1e-5)


def test_the_grid_holds_each_person_s_conditional():
    state, answers, model = case(2)
    grid, heights = sampler.on_grid(model, state)
    places = [30, 36, 45]
    expected = [
        log_chances(state._replace(theta=np.full(15, x)), answers).sum(axis=1) - x**2 / 2
        for x in grid[places]
    ]
    assert np.diff(heights[:, places]) == pytest.approx(np.diff(np.transpose(expected)), abs=1e-3)


def exact_gradient(likelihood, features, weights, log_gaps):
    """By central differences, in place of the sampler's rough exponentials."""
    parts = [np.array(part, float) for part in (features, weights, log_gaps)]
    slopes = [np.empty_like(part) for part in parts]
    for part, slope in zip(parts, slopes, strict=True):
        for at in np.ndindex(part.shape):
            heights = []
            for nudge in (0.005, -0.01, 0.005):
                part[at] += nudge
                heights.append(likelihood.by_item(*parts).sum())
            slope[at] = (heights[0] - heights[1]) / 0.01
    return slopes


def test_rough_gradient_is_near_the_likelihood_s():
    state, _, model = case(3)
    at = BASIS(state.theta), state.weights, state.log_gaps
    pairs = zip(model.likelihood.gradient(*at), exact_gradient(model.likelihood, *at), strict=True)
    for rough, exact in pairs:
        assert np.linalg.norm(rough - exact) < 0.03 * np.linalg.norm(exact)


def test_gradient_follows_the_log_density(monkeypatch):
    monkeypatch.setattr(Likelihood, "gradient", exact_gradient)
    state, _, model = case(3)
    between_knots = (BASIS.knots[:-1] + np.diff(BASIS.knots) / 2)[170:320:10]
    state = state._replace(theta=between_knots, bendiness=state.bendiness * 0 - 1)
    target = Target(model, Metric.about(model, state, *model.curvature(state)))
    here = target.position_of(state)
    assert target.state_at(here).weights == pytest.approx(state.weights, abs=1e-4)
    nudges = 0.01 * np.eye(len(here), dtype=np.float32)
    slopes = [
        (target.log_density(here + own) - target.log_density(here - own)) / 0.02 for own in nudges
    ]
    assert target.gradient(here) == pytest.approx(slopes, abs=0.02, rel=0.01)

"""Every likelihood of several latent functions, against finite differences and enumeration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from polgp.families import FAMILIES, LINKS, Outcomes
from polgp.families.categories import FreeOrdinal, Multinomial
from polgp.families.nonlinear import Nonlinear
from polgp.families.zeros import ZeroInflated

LOG, LOGIT = LINKS["log"], LINKS["logit"]


class Saturating:
    parameters = ("top", "half")

    def __call__(self, f):
        return f[:, 0] * f[:, 2] ** 2 / (np.exp(f[:, 1]) + f[:, 2] ** 2)


def curve(base, values=()):
    own = {"base": base, "curve": Saturating(), "centres": np.zeros(2), "spreads": np.ones(3)}
    return Nonlinear(base.link, values, **own)


# The likelihood, its latent functions, its arguments, and its outcomes.
CASES = {
    "multinomial": (Multinomial(LOGIT, categories=4), 4, 4, 4),
    "logit widths": (FreeOrdinal(LOGIT, categories=5), 4, 4, 5),
    "probit widths": (FreeOrdinal(LINKS["probit"], categories=3), 2, 2, 3),
    "zip": (ZeroInflated(LOG, base=FAMILIES["poisson"](LOG)), 2, 2, 400),
    "zinb": (ZeroInflated(LOG, (0.5,), base=FAMILIES["negbinomial"](LOG)), 2, 2, 3_000),
    "poisson curve": (curve(FAMILIES["poisson"](LOG)), 2, 3, 400),
    "binary curve": (curve(FAMILIES["binomial"](LOGIT)), 2, 3, 2),
}
every_case = pytest.mark.parametrize("name", CASES)
arguments = st.lists(st.floats(-2, 2).map(lambda v: round(v, 2)), min_size=4, max_size=4)


def differences(function, f, count, step=1e-5):
    moves = step * np.eye(f.shape[1])[:count]
    return np.stack([(function(f + m) - function(f - m)) / (2 * step) for m in moves], axis=-1)


@every_case
@settings(max_examples=10)
@given(arguments)
def test_the_density_sums_to_one_and_gives_the_score_and_information(name, point):
    family, size, width, support = CASES[name]
    outcomes, f = Outcomes(np.arange(support * 1.0)), np.tile(point[:width], (support, 1))
    chance = np.exp(family.log_density(outcomes, f))
    score, information = family.curvature(outcomes, f)
    assert chance.sum() == pytest.approx(1)
    slopes = differences(lambda own: family.log_density(outcomes, own), f, size)
    assert_allclose(score, slopes, rtol=1e-4, atol=1e-5)
    assert_allclose(information[0], score.T * chance @ score, atol=1e-7)
    response = family.quantity("response", f[:1]).value[:, 0]
    assert_allclose(response, chance if len(response) > 1 else chance @ outcomes.y)


@every_case
def test_the_cdf_at_a_draw_of_f_is_the_sum_of_the_density(name):
    family, _, width, support = CASES[name]
    y = np.arange(min(support, 8.0))
    f = np.tile(np.random.default_rng(0).normal(size=width), (len(y), 1))
    expected = np.exp(family.log_density(Outcomes(y), f)).cumsum()
    assert_allclose(family.predictive_cdf(Outcomes(y), f, family.no_variance(f)), expected, 1e-6)


@every_case
def test_each_quantity_has_true_slopes_and_bends(name):
    family, _, width, _ = CASES[name]
    f, direction = np.random.default_rng(0).normal(size=(2, 6, width))
    for scale in family.scales:
        value, slopes = family.quantity(scale, f)
        assert len(value) == family.responses_on(scale)
        assert_allclose(value, family.values_on(scale, f))
        expected = differences(lambda own, scale=scale: family.values_on(scale, own), f, width)
        assert_allclose(slopes, expected, atol=1e-6)

        def along(own, scale=scale):
            return (family.quantity(scale, own).slopes * direction).sum(axis=-1)

        bends = differences(along, f, width, 1e-3)
        assert_allclose(family.bend(scale, f, direction), bends, atol=1e-3, rtol=1e-3)


@every_case
def test_the_predictive_density_is_the_integral_over_f(name):
    family, size, width, support = CASES[name]
    y, rng = np.arange(min(support, 4.0)), np.random.default_rng(0)
    mean, variance = np.linspace(0.8, -0.4, width), np.diag(np.linspace(0.05, 0.15, size))
    draws = np.tile(mean, (100_000, 1))
    draws[:, :size] = rng.multivariate_normal(mean[:size], variance, len(draws))
    expected = [np.exp(family.log_density(Outcomes(v + 0 * draws[:, 0]), draws)).mean() for v in y]
    moments = np.tile(mean, (len(y), 1)), np.tile(variance, (len(y), 1, 1))
    assert_allclose(np.exp(family.log_predictive(Outcomes(y), *moments)), expected, atol=0.004)
    assert_allclose(family.predictive_cdf(Outcomes(y), *moments), np.cumsum(expected), atol=0.006)


def test_many_trials_have_the_multinomial_density_and_its_integral():
    family, counts = Multinomial(LOGIT, categories=3), np.array([[300.0], [80.0], [120.0]])
    outcomes = Outcomes(np.array([320.0]), np.array([500.0]), counts=counts)
    mean, variance = np.array([[0.5, -0.3, 0.0]]), 0.05 * (np.eye(3) + 0.3)[None]
    chances = np.exp(mean[0]) / np.exp(mean).sum()
    expected = stats.multinomial(500, chances).logpmf(counts[:, 0])
    assert family.log_density(outcomes, mean)[0] == pytest.approx(expected)
    draws = np.random.default_rng(0).multivariate_normal(mean[0], variance[0], 200_000)
    densities = family.log_density(outcomes[np.zeros(len(draws), int)], draws)
    integral = logsumexp(densities) - np.log(len(draws))
    assert family.log_predictive(outcomes, mean, variance)[0] == pytest.approx(integral, abs=0.03)

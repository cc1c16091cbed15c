"""Likelihoods against scipy's distributions, finite differences and fine quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, ndtr

from polgp.families import FAMILIES, LINKS, Outcomes
from polgp.families.continuous import Spread
from polgp.families.several import Several

CUTS = np.array([-np.inf, 0.0, 0.7, 2.5, np.inf])
TRIALS = np.array([1.0, 7, 40, 3000])


def family(name, link, *values):
    return FAMILIES[name](LINKS[link], values, categories=4 * (name == "ordinal"))


class Ordered:
    def __init__(self, errors, f):
        self.errors, self.f = errors, f

    def cdf(self, y):
        return self.errors.cdf(CUTS[y.astype(int) + 1] - self.f)

    def logpmf(self, y):
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(y) - self.cdf(y - 1))


CASES = {  # the family, four outcomes, and the distribution given f
    "gaussian": (
        family("gaussian", "identity", 0.7),
        [-1, 0, 0.4, 3],
        lambda f: stats.norm(f, 0.7),
    ),
    "student_t": (
        family("student_t", "identity", 0.7, 3.0),
        [-1, 0, 9, 300],
        lambda f: stats.t(3, f, 0.7),
    ),
    "cauchy": (
        family("student_t", "identity", 0.2, 1.0),
        [-1, 0, 9, 50],
        lambda f: stats.t(1, f, 0.2),
    ),
    "nearly normal": (
        family("student_t", "identity", 0.7, 200.0),
        [-1, 0, 4, 12],
        lambda f: stats.t(200, f, 0.7),
    ),
    "logit": (family("binomial", "logit"), [0, 1, 1, 0], lambda f: stats.binom(1, expit(f))),
    "probit": (family("binomial", "probit"), [0, 1, 1, 0], lambda f: stats.binom(1, ndtr(f))),
    "logit trials": (
        family("binomial", "logit"),
        [0, 7, 11, 2100],
        lambda f: stats.binom(TRIALS, expit(f)),
    ),
    "probit trials": (
        family("binomial", "probit"),
        [0, 7, 11, 2100],
        lambda f: stats.binom(TRIALS, ndtr(f)),
    ),
    "poisson": (family("poisson", "log"), [0, 1, 12, 900], lambda f: stats.poisson(np.exp(f))),
    "negbinomial": (
        family("negbinomial", "log", 0.4),
        [0, 1, 12, 900],
        lambda f: stats.nbinom(2.5, 2.5 / (2.5 + np.exp(f))),
    ),
    "overdispersed": (
        family("negbinomial", "log", 20.0),
        [0, 1, 12, 900],
        lambda f: stats.nbinom(0.05, 0.05 / (0.05 + np.exp(f))),
    ),
    "ordered logit": (
        family("ordinal", "logit", *CUTS[1:-1]),
        [0, 1, 2, 3],
        lambda f: Ordered(stats.logistic, f),
    ),
    "ordered probit": (
        family("ordinal", "probit", *CUTS[1:-1]),
        [0, 1, 2, 3],
        lambda f: Ordered(stats.norm, f),
    ),
}
F = np.array([0.3, -1.2, 1.9, 0.8])
GRID = np.linspace(-9, 9, 6001)[:, None]
LOG_SHARES = -0.5 * GRID**2 - logsumexp(-0.5 * GRID**2)
SHARES = np.exp(LOG_SHARES[:, 0])
every_family = pytest.mark.parametrize("name", CASES)


def case(name):
    likelihood, y, given = CASES[name]
    return likelihood, Outcomes(np.array(y, float), TRIALS if "trials" in name else None), given


@every_family
def test_density(name):
    likelihood, outcomes, given = case(name)
    expected = (given(F).logpmf if hasattr(given(F), "logpmf") else given(F).logpdf)(outcomes.y)
    assert_allclose(likelihood.log_density(outcomes, F), expected, rtol=1e-9)


def check_derivatives(likelihood, outcomes):
    score, precision, change = likelihood.derivatives(outcomes, F)
    up, down = (
        np.array([likelihood.log_density(outcomes, f), *likelihood.derivatives(outcomes, f)[:2]])
        for f in (F + 1e-5, F - 1e-5)
    )
    slopes = (up - down) / 2e-5
    assert_allclose([score, change], slopes[[0, 2]], rtol=1e-6, atol=1e-7)
    if likelihood.log_concave:
        assert_allclose(precision, -slopes[1], rtol=1e-6)


@every_family
def test_derivatives(name):
    check_derivatives(*case(name)[:2])


@pytest.mark.parametrize(
    ("name", "link"),
    [
        (name, link)
        for name, kind in FAMILIES.items()
        for link in kind.links
        if not issubclass(kind, Several)  # see test_several.py
    ],
)
def test_any_family_has_true_derivatives_and_a_density_that_sums_to_one(name, link):
    """A new family is tested here without being listed."""
    likelihood = family(name, link)
    support = {"continuous": np.sinh(np.linspace(-9, 9, 9_001)), "count": np.arange(3_000.0)}
    support["duration"] = support["count"]  # of events in one piece
    y = support.get(likelihood.outcome, np.arange(likelihood.categories or 2.0))
    outcomes = Outcomes(np.resize(y[y >= 0], 4))
    own = likelihood.parameters(outcomes, 1.0, True)
    typical = [p.typical for p in own]
    likelihood = likelihood.at(
        np.cumsum(typical) if own and own[-1].transform == "gap" else typical
    )
    check_derivatives(likelihood, outcomes)
    density = np.exp(likelihood.log_density(Outcomes(y), np.full(len(y), 0.3)))
    assert density @ np.gradient(y) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("errors", [stats.norm(), stats.t(3)], ids=["normal", "t"])
def test_spread_is_the_likelihood_of_log_sigma(errors):
    likelihood = Spread(LINKS["log"], tail=1 / errors.args[0] if errors.args else 0.0)
    outcomes = Outcomes(np.array([0.1, 1, 2, 30]))
    expected = errors.logpdf(np.sqrt(outcomes.y) / np.exp(F)) - F
    assert_allclose(np.diff(likelihood.log_density(outcomes, F)), np.diff(expected))
    check_derivatives(likelihood, outcomes)


def test_student_t_precision_is_the_fisher_information():
    likelihood, _, given = case("student_t")
    y = given(0.0).ppf((np.arange(20_000) + 0.5) / 20_000)
    score, precision, _ = likelihood.derivatives(Outcomes(y), 0 * y)
    assert precision[0] == pytest.approx(np.mean(score**2), rel=1e-5)


@pytest.mark.parametrize("sd", [0.05, 0.8, 3.0])
@every_family
def test_predictive_density_and_cdf(name, sd):
    likelihood, outcomes, given = case(name)
    mean = np.where(outcomes.y == 900, 6.5, F)
    f, variance = mean + sd * GRID, np.full(4, sd**2)
    density = logsumexp(likelihood.log_density(outcomes, f) + LOG_SHARES, axis=0)
    reached = density > -30  # beyond, the grid misses the peak
    found = likelihood.log_predictive(outcomes, mean, variance)
    assert_allclose(found[reached], density[reached], atol=2e-3)
    cdf = SHARES @ given(f).cdf(outcomes.y)
    assert_allclose(likelihood.predictive_cdf(outcomes, mean, variance), cdf, atol=1e-4)


@pytest.mark.parametrize("probability", [0.0005, 0.025, 0.975, 0.9995])
@every_family
def test_predictive_quantile(name, probability):
    likelihood, outcomes, given = case(name)
    mean = np.where(outcomes.y == 900, 6.5, F)
    found = likelihood.predictive_quantile(outcomes, mean, np.full(4, 0.64), probability)
    below = found - (1 if likelihood.outcome != "continuous" else 0)
    distribution, slack = given(mean + 0.8 * GRID[::2]), 0.01 * min(probability, 1 - probability)
    assert np.all(2 * SHARES[::2] @ distribution.cdf(found) > probability - slack)
    assert np.all(2 * SHARES[::2] @ distribution.cdf(below) < probability + slack)


@pytest.mark.parametrize("sd", [0.0, 0.8, 2.0])
@pytest.mark.parametrize("name", [name for name in CASES if "trials" not in name][4:])
def test_expected_response_and_its_derivatives(name, sd):
    likelihood, _, given = case(name)
    distribution, variance = given(F + sd * GRID), np.full(4, sd**2)
    if "ordered" in name:
        responses = np.exp([distribution.logpmf(np.full(4, k)) for k in range(4)])
    else:
        responses = distribution.mean()[None]
    found = likelihood.expected(F, variance)
    assert_allclose(found[0], SHARES @ responses, rtol=1e-6, atol=1e-7)
    up, down = (likelihood.expected(F + step, variance) for step in (1e-5, -1e-5))
    assert_allclose(found[1:], (up - down)[:3] / 2e-5, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_response_variance(link):
    values = link.inverse(F + 0.8 * GRID)
    expected = SHARES @ (values - SHARES @ values) ** 2
    assert_allclose(link.response_variance(F, np.full(4, 0.64)), expected, rtol=1e-4)


def test_tiny_probabilities_keep_their_digits():
    probability, slope = LINKS["logit"].expected(np.array([-40.0]), np.array([1.0]))[:2]
    assert_allclose([probability, slope], np.exp(-39.5), rtol=1e-5)


@pytest.mark.parametrize("f", [-2000.0, -200.0, -40.0, 40.0, 200.0, 2000.0])
@every_family
def test_extreme_arguments_stay_finite_and_concave(name, f):
    likelihood, outcomes, _ = case(name)
    f = np.full(4, f)
    score, precision, change = likelihood.derivatives(outcomes, f)
    assert np.isfinite([likelihood.log_density(outcomes, f), score, precision, change]).all()
    assert np.all(precision > -1e-9)
    assert np.all(likelihood.log_predictive(outcomes, f, np.ones(4)) <= 1e-4)


def test_unequal_noise_is_integrated_over():
    likelihood = FAMILIES["gaussian"](LINKS["identity"], further=("noise",))
    outcomes = Outcomes(np.array([0.0, 1, -2, 6])).given([(np.full(4, -0.3), np.full(4, 0.25))])
    variance = np.full(4, 0.1)
    given = stats.norm(F, np.sqrt(0.1 + np.exp(2 * (-0.3 + 0.5 * GRID))))
    density = np.log(SHARES @ given.pdf(outcomes.y))
    assert_allclose(likelihood.log_predictive(outcomes, F, variance), density, atol=2e-3)
    upper = likelihood.predictive_quantile(outcomes, F, variance, 0.975)
    assert_allclose(SHARES @ given.cdf(upper), 0.975, atol=1e-4)
    assert_allclose(likelihood.predictive_cdf(replace(outcomes, y=upper), F, variance), 0.975, 1e-6)


def test_unequal_heavy_tailed_noise_is_integrated_over():
    likelihood = FAMILIES["student_t"](LINKS["identity"], (4.0,), further=("noise",))
    outcomes = Outcomes(np.array([0.0, 1, -2, 6])).given([(np.full(4, -0.3), np.full(4, 0.25))])
    given, known = stats.t(4, F, np.exp(-0.3 + 0.5 * GRID)), np.full(4, 1e-12)
    density = np.log(SHARES @ given.pdf(outcomes.y))
    assert_allclose(likelihood.log_predictive(outcomes, F, known), density, atol=2e-3)
    upper = likelihood.predictive_quantile(outcomes, F, known, 0.975)
    assert_allclose(SHARES @ given.cdf(upper), 0.975, atol=1e-4)

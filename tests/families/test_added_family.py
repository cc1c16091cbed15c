"""A family of two latent functions needs no code outside its own class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import polgp
from polgp.families import FAMILIES, LatentScale
from polgp.families.several import Several, argument


class LocationScale(Several):
    name = "location_scale"
    outcome = "continuous"
    links = ("identity",)

    @classmethod
    def function_names(cls, levels):
        return "mean", "log_sd"

    def latent_scales(self, outcomes, offset):
        sd = outcomes.y.std()
        return [LatentScale(outcomes.y.mean(), sd, 10 * sd, 10 * sd), LatentScale(np.log(sd), 1.0)]

    def log_density(self, outcomes, f):
        return stats.norm.logpdf(outcomes.y, f[:, 0], np.exp(f[:, 1]))

    def curvature(self, outcomes, f):
        error, precision = outcomes.y - f[:, 0], np.exp(-2 * f[:, 1])
        information = np.zeros((len(f), 2, 2))
        information[:, 0, 0], information[:, 1, 1] = precision, 2
        return np.column_stack([error * precision, error**2 * precision - 1]), information

    def quantity(self, scale, f):
        return argument(f, 0)


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setitem(FAMILIES, LocationScale.name, LocationScale)
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + np.exp(0.5 * x) * rng.normal(size=600)})


def test_its_linear_fit_is_at_the_maximum_of_the_likelihood(data):
    def loss(b):
        return -stats.norm.logpdf(data.y, b[0] + b[1] * data.x, np.exp(b[2] + b[3] * data.x)).sum()

    fit = polgp.gp("y ~ x", data, "location_scale", kernel="none")
    assert_allclose(fit.params, optimize.minimize(loss, np.zeros(4)).x, atol=2e-3)


def test_it_is_scored_as_the_same_model_with_noise_is(data):
    added = polgp.gp("y ~ x", data, "location_scale", kernel="none").loo()
    built_in = polgp.gp("y ~ x", data, noise="~ x", kernel="none").loo()
    assert added.elpd == pytest.approx(built_in.elpd, abs=2)


def test_its_default_fit_finds_the_effect(data):
    effects = polgp.gp("y ~ x", data, "location_scale").ame()
    assert abs(effects.params.iloc[0] - 2) < 3 * effects.bse.iloc[0] < 0.3

"""Every representation, given enough features, against the dense posterior."""

import inside
import numpy as np
import pytest
from inside import approximate, build_layout, build_model, dense_covariance
from models import simulate
from numpy.testing import assert_allclose
from scipy import stats

from polgp.inference.posterior.paths import draw_paths
from polgp.kernels import Points
from polgp.solvers.exact import Exact
from polgp.terms.basis import Rows

CASES = {  # terms, representation, and rank
    "dense": ("x + z + party", "exact", None),
    "blocks": ("gp(x, by=g) + (1 | g)", "exact", None),
    "low rank": ("x + z + party", "lowrank", 60),
    "uncached": ("x + z", "lowrank", 60),
    "hsgp": ("gp(x, z)", "hsgp", 400),
    "fourier": ("gp(x, kernel='periodic', period=3)", "lowrank", 40),
    "indicators": ("z + (1 | g) + (1 | h)", [None, None, None], 60),
    "mixed": ("gp(x):gp(z) + gp(z, by=g) + (1 | h)", [None, Exact(), None], 60),
}


@pytest.fixture(params=CASES)
def approximation(request, monkeypatch):
    terms, approx, rank = CASES[request.param]
    if request.param == "uncached":
        inside.override(monkeypatch, costly_cells=0)
    model = build_model(f"gaussian ~ {terms}", simulate(), beta_prior=(0.3, 2.0))
    return approximate(model, build_layout(model, approx, rank))


def new_rows(model):
    """Values between the data's rows, then slopes at the same places."""
    own, direction = model.rows[:8], np.zeros_like(model.rows.points.x[:8])
    x = own.points.x.copy()
    column = model.kernels[0].factors[0].numeric[0]
    x[:, column], direction[:, column] = 0.9 * x[::-1, column], 1.0
    return Rows.stack([Rows(Points(x), own.H), Rows(Points(x, direction), 0 * own.H)])


def dense_posterior(model, theta, rows):
    data, y = model.rows[model.row_of], model.outcomes.y - model.prior_mean
    noise = model.family_at(theta).values[0] ** 2 * np.eye(len(y))
    total = dense_covariance(model, theta, data, data) + noise
    cross, own = (dense_covariance(model, theta, rows, other) for other in (data, rows))
    gain = np.linalg.solve(total, cross.T).T
    evidence = stats.multivariate_normal(cov=total).logpdf(y)
    return evidence, rows.H @ model.trend.mean + gain @ y, own - gain @ cross.T


def test_full_rank_is_exact(approximation):
    fit = approximation.conditional
    rows = new_rows(fit.model)
    evidence, mean, covariance = dense_posterior(fit.model, fit.theta, rows)
    assert approximation.evidence == pytest.approx(evidence, abs=1e-3)
    assert_allclose(fit.marginals(rows), [mean, covariance.diagonal()], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("from_prior", [False, True])
def test_paths_have_the_right_moments(approximation, from_prior):
    fit = approximation.conditional
    model, rows, count = fit.model, new_rows(fit.model), 10_000
    _, mean, covariance = dense_posterior(model, fit.theta, rows)
    if from_prior:
        mean, covariance = rows.H @ model.trend.mean, dense_covariance(model, fit.theta, rows, rows)
    paths = draw_paths(fit, rows, count, np.random.default_rng(0), from_prior=from_prior)
    first, draws = paths.total(rows)[:, 0], paths.total(rows)[:, 1:]
    sd = np.sqrt(covariance.diagonal())
    assert_allclose(first, mean, rtol=1e-3, atol=1e-4)
    assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 4 / np.sqrt(count)
    assert np.abs((np.cov(draws) - covariance) / np.outer(sd, sd)).max() < 5 / np.sqrt(count)


def test_paths_restore_what_a_low_rank_leaves_out():
    model = build_model("gaussian ~ x + z", simulate(), mean="zero", kernel="matern32")
    fit, rows = approximate(model, build_layout(model, "lowrank", 3)).conditional, new_rows(model)
    draws = draw_paths(fit, rows, 10_000, np.random.default_rng(0)).total(rows)[:, 1:]
    assert_allclose(draws.var(axis=1), fit.marginals(rows)[1], rtol=0.06)

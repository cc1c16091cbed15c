"""What every solver must do, against dense algebra. A new solver adds a case to `CASES`."""

from typing import NamedTuple

import inside
import numpy as np
import pytest
from inside import build_layout, build_model, dense_covariance
from models import simulate
from numpy.testing import assert_allclose

from polgp.inference.latent.conditional import Conditional, Sites
from polgp.inference.latent.projection import Projection
from polgp.inference.posterior.leftover import leftover_covariance
from polgp.inference.posterior.paths import draw_paths
from polgp.inference.posterior.sums import Adder, Sums, data_covariance, stack
from polgp.kernels import Points
from polgp.solvers.exact import Exact
from polgp.solvers.sparse import Sparse
from polgp.solvers.vecchia import Vecchia
from polgp.terms.basis import Rows

SEASON = "gp(x, kernel='periodic', period=3)"


def every_neighbour(model, theta):
    return Vecchia.choose(model.kernels_at(theta)[0], model.rows.points.x, len(model.rows))


# Terms, and how each is held so that nothing is approximated. None is as features.
CASES = {
    "features": (SEASON, [None]),
    "dense": ("x + z + party", [Exact()]),
    "blocks": ("gp(x, by=g) + (1 | g)", [Exact(), Exact()]),
    "one grouping": ("x + (1 | g)", [Sparse()]),
    "crossed": ("x + (1 | g) + (1 | h) + (1 | many)", [Sparse()] * 3),
    "nested": ("x + (1 | inner) + (1 | g)", [Sparse()] * 2),
    "slopes": ("x + (x + z | g) + (0 + party || h) + (1 | many)", [Sparse()] * 3),
    "nested slopes": ("x + (x:party | g/h) + (0 + z | g)", [Sparse()] * 3),
    "slopes in blocks": ("gp(x, by=g) + (x * z | g)", [Exact(), Exact()]),
    "slopes in one block": ("gp(x) + (z + party | g)", [Exact(), Exact()]),
    "groups and features": (f"{SEASON} + (1 | g) + (1 | many)", [None, Sparse(), Sparse()]),
    "neighbours": ("party + gp(x, z, kernel='matern32')", [every_neighbour]),
    "neighbours and features": (f"gp(z, kernel='matern32') + {SEASON}", [every_neighbour, None]),
}


class Case(NamedTuple):
    fit: Conditional
    new: Rows  # values at new rows, some of them in new groups, and then slopes
    covariance: np.ndarray  # posterior, of the data's distinct rows and then the new ones
    mean: np.ndarray


def _data():
    data, rng = simulate(), np.random.default_rng(1)
    return data.assign(
        many=rng.integers(0, 25, len(data)).astype(str),
        inner=data.g + rng.integers(0, 3, len(data)).astype(str),
    )


def _new_rows(model):
    rng, own = np.random.default_rng(2), model.rows[:12]
    x, H = rng.permuted(own.points.x, axis=0), own.H
    for kernel in model.kernels:
        if kernel.group is not None:
            x[rng.choice(12, 3, replace=False), kernel.group] = [900, 900, 901]
    direction = rng.normal(size=x.shape) * (model.rows.points.x % 1 != 0).any(axis=0)
    return Rows.stack([Rows(Points(x), H), Rows(Points(x, direction), 0 * H)])


def _dense(model, theta, sites, rows):
    """The log evidence of the sites but for a constant, and the posterior at some rows."""
    precision, z = sites.collapse(model)
    total = dense_covariance(model, theta, model.rows, model.rows) + np.diag(1 / precision)
    cross, own = (dense_covariance(model, theta, rows, other) for other in (model.rows, rows))
    gain = np.linalg.solve(total, cross.T).T
    log_det = np.linalg.slogdet(total * precision)[1]
    return z @ np.linalg.solve(total, z), log_det, gain @ z, own - gain @ cross.T


@pytest.fixture(params=[(name, streamed) for name in CASES for streamed in (False, True)], ids=str)
def case(request, monkeypatch):
    (terms, held), streamed = CASES[request.param[0]], request.param[1]
    if streamed:  # as on large data
        inside.override(monkeypatch, costly_cells=0, kept_cells=0, cache_cells=0, chunk_rows=16)
        inside.override(monkeypatch, leaf=8, panel=2, dense_share=1)
    plain = all(isinstance(own, Sparse) for own in held)
    options = {"kernel": "none"} if plain else {}
    model = build_model(f"gaussian ~ {terms}", _data(), beta_prior=(0.0, 2.0), **options)
    rng, n = np.random.default_rng(3), len(model.offset)
    theta = model.space.start + rng.uniform(0, 0.6, len(model.space.start))
    held = [own(model, theta) if callable(own) else own for own in held]
    sites = Sites(rng.uniform(0.5, 6, n), rng.normal(size=n))
    fit, new = Conditional(model, build_layout(model, held, 60), theta, sites), _new_rows(model)
    *_, mean, covariance = _dense(model, theta, sites, Rows.stack([model.rows, new]))
    return Case(fit, new, covariance, mean)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def test_solves_and_determinant(case):
    fit, n = case.fit, len(case.fit.model.rows)
    solver, solution, z = fit.solver, fit.solution, fit.sites.collapse(fit.model)[1]
    quadratic, log_det, *_ = _dense(fit.model, fit.theta, fit.sites, case.new)
    close(solver.log_det, log_det)
    close(solution.latent, case.mean[:n])
    close(solution.alpha @ z, quadratic)
    close(solution.penalty + solver.precision @ (z - solution.latent) ** 2, quadratic)
    close(solver.solve(np.eye(n)).latent, case.covariance[:n, :n] * solver.precision)


def test_variances_at_the_data(case):
    solver, n = case.fit.solver, len(case.fit.model.rows)
    close(solver.variances, case.covariance.diagonal()[:n])
    close(solver.freedom, solver.precision @ case.covariance.diagonal()[:n])
    rows = np.array([3, 40, 7, 3, 21, 22])
    root = solver.data_root(rows)
    close(root @ root.T + solver.data_covariance(rows), case.covariance[np.ix_(rows, rows)])
    deviations = solver.deviation(np.eye(solver.noise_size))
    close(deviations @ deviations.T, case.covariance[:n, :n])


@pytest.mark.parametrize("with_implicit", [False, True])
def test_gradient(case, with_implicit):
    fit, model = case.fit, case.fit.model
    other = fit.solver.solve(np.cos(np.arange(len(model.rows)))) if with_implicit else None

    def height(theta):
        quadratic, log_det, *_ = _dense(model, theta, fit.sites, case.new[:1])
        K = dense_covariance(model, theta, model.rows, model.rows)
        return -0.5 * (quadratic + log_det) + (other.alpha @ K @ fit.solution.alpha if other else 0)

    steps = 1e-5 * np.eye(len(fit.theta))[: model.parameter_edges[-1]]
    expected = [(height(fit.theta + step) - height(fit.theta - step)) / 2e-5 for step in steps]
    found = np.concatenate(fit.solver.gradient(fit.solution, other))
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_functionals_row_by_row(case):
    n, own = len(case.fit.model.rows), Projection(case.fit, case.new)
    close(own.mean, case.mean[n:])
    close(own.variance, case.covariance.diagonal()[n:])
    for shift in (1, 5, 12):
        order = np.roll(np.arange(len(case.new)), shift)
        found = own.covariance(Projection(case.fit, case.new[order]))
        close(found, case.covariance[n + np.arange(len(order)), n + order])


def test_sums_of_functionals(case):
    fit, n = case.fit, len(case.fit.model.rows)
    weights = np.random.default_rng(4).normal(size=(5, len(case.new)))
    batch = [Sums(fit, 2), Sums(fit, 3)]
    for part in (slice(0, 7), slice(7, None)):
        adder = Adder(projection := Projection(fit, case.new[part]))
        adder.add(batch[0], projection, weights[:2, part])
        adder.add(batch[1], projection, weights[2:3, part])
        adder.add(batch[1], projection, weights[3:, part], first=1)
        adder.finish()
    close(np.concatenate([sums.mean for sums in batch]), weights @ case.mean[n:])
    covariance = data_covariance(batch) + leftover_covariance(batch, [], joint=True)
    close(covariance, weights @ case.covariance[n:, n:] @ weights.T)
    influence = np.vstack([own for _, own in fit.solver.influence(*stack(batch))])
    close(influence, case.covariance[:n, n:] @ weights.T)


def test_draws(case):
    n, count = len(case.fit.model.rows), 6_000
    drawn = draw_paths(case.fit, case.new, count, np.random.default_rng(0)).total(case.new)
    covariance, sd = case.covariance[n:, n:], np.sqrt(case.covariance.diagonal()[n:]) + 1e-6
    close(drawn[:, 0], case.mean[n:])
    assert np.abs((drawn[:, 1:].mean(axis=1) - drawn[:, 0]) / sd).max() < 4 / np.sqrt(count)
    assert np.abs((np.cov(drawn[:, 1:]) - covariance) / np.outer(sd, sd)).max() < 6 / np.sqrt(count)

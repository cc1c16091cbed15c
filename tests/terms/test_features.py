"""What every way of holding a term as features must do. A new one adds a line to `CASES`."""

import importlib
import pkgutil
from types import SimpleNamespace

import numpy as np
import pytest
from inside import build_model
from models import simulate
from numpy.testing import assert_allclose

from polgp import terms
from polgp.terms.basis import Move, Rows, ScaledBasis, TermBasis
from polgp.terms.inducing import InducingRows
from polgp.terms.selection import Budget, Widening, choose
from polgp.terms.spectral import Harmonics, Sines


def inducing(rank):
    return lambda kernel, x: InducingRows.choose(kernel, x, np.ones(len(x)), rank)


CASES = {  # the term, the kernel, and how its features are chosen from it and the inputs
    "inducing rows": ("x + z + party", "matern52", inducing(15)),
    "inducing rows of a product": ("gp(x):gp(z, by=h)", "se", inducing(25)),
    "harmonics": ("gp(x, kernel='periodic', period=3)", "se", lambda k, x: Harmonics.choose(k, 40)),
    "sines": ("gp(x, z)", "se", lambda k, x: Sines.choose(k, x, 600)),
    "products": ("x + z + party", "anova", lambda k, x: choose(k, Budget(1e4, 1e-3, 80))),
    "widened products": (
        "x + z + party",
        "anova",
        lambda k, x: choose(k, Budget(1e4, 1e-3, 80), Widening(3, 3, 0.1, 5)),
    ),
}
STEP = 1e-6


@pytest.fixture(params=CASES, scope="module")
def case(request):
    written, kernel, chosen = CASES[request.param]
    model = build_model(f"gaussian ~ {written}", simulate(), kernel=kernel)
    theta = model.space.start + np.random.default_rng(0).normal(0, 0.1, len(model.space.start))
    features = chosen(model.kernels_at(theta)[0], model.rows.points.x)

    def at(theta):
        return features.basis(model.kernels_at(theta)[0])

    return SimpleNamespace(features=features, basis=at(theta), at=at, theta=theta, rows=model.rows)


def whitened(basis, rows):
    return basis.whiten(basis.raw(rows))


def first_input(rows, values, is_slope=False):
    none = np.empty(0, np.intp)
    return Move(np.array([0]), values[:, None], none, np.empty((len(rows), 0)), is_slope)


def test_every_basis_has_a_case():
    def leaves(kind):
        return {leaf for own in kind.__subclasses__() for leaf in leaves(own)} or {kind}

    for module in pkgutil.iter_modules(terms.__path__):
        importlib.import_module(f"polgp.terms.{module.name}")
    tested = set()
    for written, kernel, chosen in CASES.values():
        model = build_model(f"gaussian ~ {written}", simulate(), kernel=kernel)
        term = model.kernels_at(model.space.start)[0]
        tested.add(type(chosen(term, model.rows.points.x).basis(term)))
    assert tested == leaves(TermBasis)


def test_a_row_has_the_same_features_whatever_rows_are_beside_it(case):
    basis, rows = case.basis, case.rows
    raw = basis.raw(rows)
    assert raw.shape == (len(rows), basis.size) and np.isfinite(raw).all()
    assert_allclose(basis.raw(rows[np.array([7, 2, 2])]), raw[[7, 2, 2]], atol=1e-12)
    assert_allclose(basis.at(rows).raw, raw)
    assert case.features.describe(basis.kernel)
    if isinstance(basis, ScaledBasis):
        basis.fill(rows, filled := np.empty(raw.shape[::-1]))
        assert_allclose(filled.T, raw, atol=1e-12)


def test_pulling_back_is_the_transpose_of_whitening(case):
    identity = np.eye(case.basis.size)
    assert_allclose(case.basis.pull_back(identity), case.basis.whiten(identity).T)


def test_the_features_give_the_terms_covariance_or_say_that_they_fall_short(case):
    basis, rows = case.basis, case.rows
    features = whitened(basis, rows)
    if not callable(basis.kernel):  # it is defined by its features' variances
        variances = np.exp(basis.kernel.log_variances(basis.members))
        own = case.features
        assert_allclose(basis.scale**2, own.inflation * variances + own.floor)
        return
    left_out = basis.kernel(rows.points, rows.points) - features @ features.T
    assert np.linalg.eigvalsh(left_out).min() > -1e-3 * basis.kernel.sigma**2
    assert basis.complete == (np.abs(left_out).max() < 1e-3 * basis.kernel.sigma**2)


def test_slopes_match_finite_differences(case):
    basis, rows, x = case.basis, case.rows, case.rows.points.x[:, 0]
    speed = np.linspace(-2, 2, len(x))
    up, down = (basis.raw(first_input(rows, x + s * speed).applied_to(rows)) for s in (STEP, -STEP))
    slopes = first_input(rows, speed, True).applied_to(rows)
    assert_allclose(basis.raw(slopes), (up - down) / (2 * STEP), rtol=1e-4, atol=1e-5)
    assert_allclose(basis.raw_slopes(slopes, basis.raw(rows)), basis.raw(slopes), atol=1e-10)
    mixed = Rows.stack([rows, slopes])
    assert_allclose(basis.raw(mixed), np.vstack([basis.raw(rows), basis.raw(slopes)]), atol=1e-10)


@pytest.mark.parametrize("is_slope", [False, True])
def test_shifts_add_up_to_the_moved_rows_features(case, is_slope):
    basis, rows = case.basis, case.rows
    move = first_input(rows, rows.points.x[::-1, 0], is_slope)
    total = np.zeros((len(rows), basis.size)) if is_slope else basis.raw(rows).copy()
    for shift in basis.at(rows).shifts(move):
        total[:, shift.columns] += shift.values
    assert_allclose(total, basis.raw(move.applied_to(rows)), atol=1e-10)


def test_gradients_match_finite_differences(case):
    """Of Σ G ∘ ΦΦᵀ. Objectives see Φ only through ΦΦᵀ, and bases may rely on that."""
    basis, rows = case.basis, case.rows
    G = np.random.default_rng(0).normal(size=(len(rows), len(rows)))
    features = whitened(basis, rows)
    cotangent = (G + G.T) @ features
    found = basis.inner_gradient(features.T @ cotangent)
    if basis.moves:
        found = found + basis.row_gradient(cotangent, rows.points.x, basis.raw(rows))

    def objective(theta):
        own = whitened(case.at(theta), rows)
        return np.sum(G * (own @ own.T))

    steps = STEP * np.eye(len(case.theta))[: basis.kernel.n_parameters]
    numeric = [(objective(case.theta + s) - objective(case.theta - s)) / (2 * STEP) for s in steps]
    assert_allclose(found, numeric, rtol=1e-4, atol=1e-5)

"""The ANOVA kernel's pieces: warps, one input's functions, and their products."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from inside import build_model
from models import simulate
from numpy.testing import assert_allclose
from oracle import CORRELATIONS
from scipy.interpolate import CubicSpline

from polgp.kernels import Points
from polgp.terms import Curves, Levels
from polgp.terms.basis import Move, Rows
from polgp.terms.selection import Budget, Widening, choose
from polgp.terms.splines import Splines
from polgp.terms.warp import Warp

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 1), 1e6),
    "heaped": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.2),
    "scale": lambda rng, n: np.append([1, 2, 3], rng.integers(1, 8, n - 3)),
    "two clumps": lambda rng, n: rng.normal(size=n) + 50 * (rng.random(n) < 0.3),
}
seeded = settings(max_examples=40)


def standardised(shape, n, seed):
    x = SHAPES[shape](np.random.default_rng(seed), n)
    return (x - x.mean()) / x.std()


@seeded
@given(st.sampled_from(list(SHAPES)), st.integers(40, 2_000), st.integers(0, 99))
def test_a_warp_rises_tames_outliers_and_mirrors(shape, n, seed):
    x = standardised(shape, n, seed)
    warp, mirrored = (Warp.of(*np.unique(own, return_counts=True)) for own in (x, -x))
    assert (np.diff(warp(np.unique(x))) > 0).all()
    assert np.ptp(warp(x)) < 25 and warp(x).std() == pytest.approx(1, rel=0.15)
    assert_allclose(mirrored(-x), -warp(x), atol=1e-8)


@seeded
@given(st.sampled_from(list(SHAPES)), st.integers(40, 2_000), st.integers(0, 99))
@example("outlier", 901, 70)  # the outlier lies at the short end of the other rows' skew
def test_curves_are_centred_and_their_slopes_are_their_derivatives(shape, n, seed):
    x = standardised(shape, n, seed)
    curves = Curves.of(0, x, 64, highest_wave=60)
    count, step = len(curves.moments), 1e-6 * curves.unit
    values = curves(x, count)
    assert_allclose(values[:3].mean(axis=1), 0, atol=0.03)
    assert_allclose((values[:3] ** 2).mean(axis=1), curves.moments[:3], rtol=0.1, atol=0.03)
    numeric = (curves(x + step, count) - curves(x - step, count)) / (2 * step)
    assert_allclose(curves.slopes(x, count), numeric, atol=1e-4 * np.abs(numeric).max())


@pytest.mark.parametrize("skew", [0.01, 0.6])
@pytest.mark.parametrize("codes", [[-9_999], [1e6], [-999] * 50 + [9_999] * 50], ids=len)
@pytest.mark.parametrize("sign", [1, -1])
def test_missing_value_codes_leave_curves_room_to_bend(skew, codes, sign):
    own = np.random.default_rng(0).lognormal(0, skew, 900)
    own = sign * (own - own.mean()) / own.std()
    x = np.append(own, codes)
    x = (x - x.mean()) / x.std()
    curves = Curves.of(0, x, 64)
    assert np.histogram(x[:900], curves.knots)[0].max() < 900 / 4
    basis = np.column_stack([np.ones(900), curves(x[:900], 24).T])
    left = np.sin(2 * own) - basis @ np.linalg.lstsq(basis, np.sin(2 * own))[0]
    assert left.std() < 0.1


def test_curves_add_up_to_the_centred_matern_kernel():
    x = standardised("skewed", 300, 0)
    curves, u = Curves.of(0, x, 128), Warp.of(*np.unique(x, return_counts=True))(x)
    centring = np.eye(300) - 1 / 300
    expected = centring @ CORRELATIONS["matern52"](np.abs(u[:, None] - u) / 2) @ centring
    values, eigenvalues = curves(x, 64), 1.1925 / (1 + curves.frequencies) ** 3
    assert_allclose(values.T * eigenvalues @ values, expected, atol=2e-3)


def test_levels_add_up_to_the_centred_identity():
    codes = np.random.default_rng(0).choice(4, 50, p=[0.6, 0.2, 0.15, 0.05])
    values, centring = Levels.of(0, codes, 4)(codes, 3), np.eye(50) - 1 / 50
    assert_allclose(
        values.T @ values, 2 * centring @ (codes[:, None] == codes) @ centring, atol=1e-12
    )


@pytest.mark.parametrize("knots", [np.linspace(0, 1, 9), np.geomspace(1e-9, 1e3, 200)])
def test_splines_equal_scipys(knots):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, len(knots)))
    x = np.interp(rng.uniform(0, len(knots) - 1, 500), np.arange(len(knots)), knots)
    theirs, ours = CubicSpline(knots, values.T, bc_type="clamped"), Splines(knots, values)
    assert_allclose(ours(x, 3), theirs(x).T, atol=1e-9)
    assert_allclose(ours.slopes(x, 2), theirs(x, 1).T[:2], rtol=1e-6)
    assert_allclose(ours(knots[[0, -1]] + [-5, 5], 3), values[:, [0, -1]], atol=1e-9)


@pytest.fixture(scope="module")
def model():
    return build_model("gaussian ~ x + z + w + party", simulate(80), kernel="anova")


def test_the_chosen_products_are_the_strongest_of_all(model):
    kernel = model.anova_at(model.space.start)
    constant, owner = kernel.edges[-1], kernel.owner
    every = [
        (*functions, *[constant] * (3 - order))
        for order in (1, 2, 3)
        for functions in combinations(range(constant), order)
        if len(set(owner[list(functions)])) == order
        and not (order == 1 and owner[functions[0]] == 3)
    ]
    members = np.array(every)
    strength = np.exp(kernel.log_variances(members)) * kernel.moments[members].prod(axis=1)
    strength *= np.where(kernel.order_of(members) == 1, 10, 1)
    chosen = choose(kernel, Budget(1e4, 1e-6, 60))
    assert set(map(tuple, chosen.members)) == {every[i] for i in np.argsort(-strength)[:60]}


def test_the_variances_gradient_matches_finite_differences(model):
    theta = model.space.start + np.random.default_rng(0).normal(0, 0.5, len(model.space.start))
    kernel = model.anova_at(theta)
    members = choose(kernel, Budget(1e4, 1e-3, 100)).members
    numeric = [
        model.anova_at(theta + step).log_variances(members)
        - model.anova_at(theta - step).log_variances(members)
        for step in 1e-6 * np.eye(len(theta))[: kernel.n_parameters]
    ]
    assert_allclose(kernel.log_variance_gradient(members), np.transpose(numeric) / 2e-6, atol=1e-5)


@pytest.mark.parametrize("inputs", [[0], [3], [0, 1]])
@pytest.mark.parametrize("is_slope", [False, True])
@pytest.mark.parametrize("sums", [2, 9])
def test_a_move_changes_the_features_as_evaluating_them_afresh_would(model, inputs, is_slope, sums):
    kernel, rows, rng = model.anova_at(model.space.start), model.rows, np.random.default_rng(0)
    basis = choose(kernel, Budget(1e4, 1e-3, 100), Widening(3, 3, 0.1, 5)).basis(kernel)
    new, none = rows.points.x[::-1, inputs], np.empty(0, np.intp)
    move = Move(np.array(inputs), new, none, np.empty((len(rows), 0)), is_slope)
    expected = basis.raw(move.applied_to(rows)) - basis.raw(rows)
    if is_slope:
        step = 1e-6 * move.applied_to(rows).points.direction * (np.arange(4) < 3)
        up, down = (basis.raw(Rows(Points(rows.points.x + s), rows.H)) for s in (step, -step))
        expected = (up - down) / 2e-6
    on_features, on_rows = rng.normal(size=basis.size), rng.normal(size=(sums, len(rows)))
    times, summed = np.zeros(len(rows)), np.zeros((sums, basis.size))
    for shift in basis.at(rows).shifts(move):
        times += shift.times(on_features[shift.columns])
        summed[:, shift.columns] += shift.summed(on_rows)
    assert_allclose(times, expected @ on_features, atol=1e-5)
    assert_allclose(summed, on_rows @ expected, atol=1e-5)

"""One set of checks for every kernel: values, input derivatives and parameter gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as reference
from sklearn.metrics.pairwise import haversine_distances

from polgp.kernels import PROFILES, Circle, Kernel, PairwiseProducts, Points, Sphere, Stationary

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(9, 2)), RNG.integers(0, 3, (9, 2))])
Z = np.vstack([X[:3], X[3:] + RNG.normal(size=(6, 4)) * [1, 1, 0, 0]])  # three rows at r = 0
DX, DZ = RNG.normal(size=(2, 9, 4)) * [1, 1, 0, 0]
SCALES = np.array([0.8, 1.7])
GLOBE = Sphere(np.array([170.0, 40.0]), np.array([30.0, 15.0]), 2.0)


def smooth(profile, numeric=(0, 1), categorical=(), scales=SCALES, geometry=None):
    return Stationary(PROFILES[profile], numeric, categorical, np.array(scales), geometry)


def same(column):
    return X[:, [column]] == Z[:, column]


def rbf(column, scale):
    return reference.RBF(scale)(X[:, [column]], Z[:, [column]])


def on_globe():
    here, there = (np.radians(x[:, :2] * GLOBE.scale + GLOBE.centre)[:, ::-1] for x in (X, Z))
    rho = np.sqrt(5) * 2 * GLOBE.radius * np.sin(haversine_distances(here, there) / 2) / 0.9
    return (1 + rho + rho**2 / 3) * np.exp(-rho)


def matern(nu, scales=SCALES):
    return reference.Matern(scales, nu=nu)(X[:, :2], Z[:, :2])


PERIODIC = smooth("se", (0,), (), [0.9], Circle(2.3))
SEASON = reference.ExpSineSquared(0.9, 2.3)(X[:, :1], Z[:, :1])
CASES = {  # factors, group, and the correlation from elsewhere
    "se": ([smooth("se")], None, matern(np.inf)),
    "matern52": ([smooth("matern52")], None, matern(2.5)),
    "matern32": ([smooth("matern32")], None, matern(1.5)),
    "exponential": ([smooth("exponential")], None, matern(0.5)),
    "isotropic": ([smooth("matern52", scales=[1.2])], None, matern(2.5, 1.2)),
    "categorical": (
        [smooth("se", (0,), (2,))],
        None,
        rbf(0, 0.8) * np.exp(-0.5 * ~same(2) / 1.7**2),
    ),
    "isotropic categorical": (
        [smooth("se", (0,), (2,), [1.2])],
        None,
        rbf(0, 1.2) * np.exp(-0.5 * ~same(2) / 1.2**2),
    ),
    "periodic": ([PERIODIC], None, SEASON),
    "sphere": ([smooth("matern52", scales=[0.9], geometry=GLOBE)], None, on_globe()),
    "product": ([PERIODIC, smooth("matern52")], None, SEASON * matern(2.5)),
    "by group": ([smooth("se")], 3, matern(np.inf) * same(3)),
    "intercepts": ([], 3, 1.0 * same(3)),
}
DIFFERENTIABLE = [name for name in CASES if name != "exponential"]


def build(name):
    return Kernel(tuple(CASES[name][0]), CASES[name][1], 1.3)


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    kernel, expected = build(name), 1.3**2 * CASES[name][2]
    assert_allclose(kernel(Points(X), Points(Z)), expected, atol=1e-12)
    assert_allclose(kernel(Points(X), Points(Z), paired=True), expected.diagonal(), atol=1e-12)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_input_derivatives(name):
    kernel, step = build(name), 1e-5
    level = np.linspace(-1, 2, len(X))

    def functionals(x, direction):
        """Each with the same thing as a weighted sum of values."""
        slope = [(s / 2 / step, x + s * step * direction) for s in (1, -1)]
        return [
            (Points(x), [(1.0, x)]),
            (Points(x, direction), slope),
            (Points(x, direction, level), [*slope, (level[:, None], x)]),
        ]

    for left, left_sum in functionals(X, DX):
        for right, right_sum in functionals(Z, DZ):
            expected = sum(
                a * kernel(Points(x), Points(z)) * np.transpose(b)
                for a, x in left_sum
                for b, z in right_sum
            )
            assert_allclose(kernel(left, right), expected, rtol=2e-4, atol=5e-5)
            assert_allclose(kernel(left, right, True), kernel(left, right).diagonal(), atol=1e-12)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_parameter_gradient(name, paired):
    kernel = build(name)
    values = np.concatenate([[kernel.sigma], *(f.lengthscale for f in kernel.factors)])
    G = np.random.default_rng(1).normal(size=(9,) if paired else (9, 9))

    def total(shift):
        return (G * kernel.at(values * np.exp(shift))(Points(X), Points(Z), paired)).sum()

    expected = [(total(step) - total(-step)) / 2e-6 for step in 1e-6 * np.eye(len(values))]
    assert_allclose(kernel.gradient(G, X, Z, paired), expected, atol=1e-7)


def test_pairwise_products():
    column, level = np.array([0, 1, 2]), np.array([-1.0, -1.0, 2.0])
    centre, scale = np.array([0.1, -0.2, 0.3]), np.array([1.1, 0.9, 0.5])
    pairs = PairwiseProducts(0.2, column, level, centre, scale, np.array([0, 1]), np.array([1, 2]))
    a, b, c = ((np.column_stack([X[:, :2], X[:, 2] == 2]) - centre) / scale).T
    assert_allclose(pairs.features(Points(X)), 0.2 * np.column_stack([a * b, b * c]))
    up, down = (pairs.features(Points(X + s * DX)) for s in (1e-3, -1e-3))
    assert_allclose(pairs.features(Points(X, DX)), (up - down) / 2e-3, atol=1e-10)

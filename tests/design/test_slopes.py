"""Derivatives against calculus."""

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from polgp.errors import DataError, OptionError

WIDE = np.logspace(-6, 6, 49)
AROUND_ZERO = np.r_[np.arange(-4.0, 5), 1e-12, -1e-7, 0.3]


def build(terms, x):
    data = pd.DataFrame({"x": x, "y": np.sin(np.arange(len(x)))})
    return design_of(f"y ~ {terms}", data, outcome="continuous")


@pytest.mark.parametrize(
    ("term", "x", "expected"),
    [
        ("log(x)", WIDE, lambda x: 1 / x),
        ("log(x)", WIDE * 1e-30, lambda x: 1 / x),
        ("sqrt(x)", WIDE**2, lambda x: 0.5 / np.sqrt(x)),
        ("I(1 / x)", WIDE, lambda x: -1 / x**2),
        ("log1p(x)", np.r_[0, WIDE], lambda x: 1 / (1 + x)),
        ("log(x + 1)", np.r_[0, WIDE], lambda x: 1 / (1 + x)),
        ("log(x - 1999.99)", np.arange(2000.0, 2020), lambda x: 1 / (x - 1999.99)),
        ("log(x)", 1.7e9 + 100 * np.arange(20.0), lambda x: 1 / x),
        ("logit(x)", np.r_[1e-8, 0.2, 0.5, 1 - 1e-6], lambda x: 1 / (x * (1 - x))),
        ("exp(x)", AROUND_ZERO, np.exp),
        ("I(x**3)", np.arange(-4.0, 5), lambda x: 3 * x**2),
        ("sin(x)", np.linspace(0, 1e5, 50), np.cos),
        ("I(x * (x >= 2))", AROUND_ZERO, lambda x: 1.0 * (x >= 2)),
        ("pmax(x - 1.000001, 0)", AROUND_ZERO, lambda x: 1.0 * (x > 1)),
        ("I(x - x.mean())", AROUND_ZERO, np.ones_like),
    ],
)
def test_transforms(term, x, expected):
    design = build(term, x)
    assert not design.variables["x"].stepped
    derivative = design.derivative(design.frame, "x")
    slopes = expected(x)
    assert_allclose(derivative.H[slopes != 0, 1], slopes[slopes != 0], rtol=1e-7)
    assert_allclose(derivative.H[slopes == 0, 1], 0, atol=1e-12)
    assert_allclose(derivative.X[:, 0] * design.inputs[0].scale, derivative.H[:, 1])


def test_spline_up_to_its_bounds():
    x = np.linspace(0, 10, 41)
    design = build("bs(x, knots=[3, 5])", x)
    basis = BSpline([0, 0, 0, 0, 3, 5, 10, 10, 10, 10], np.eye(6), 3)
    assert_allclose(design.derivative(design.frame, "x").H[:, 1:], basis(x, 1)[:, 1:], atol=1e-8)
    with pytest.raises(DataError, match=r"bs\(x.* 41 rows.*bounds"):
        design.encode(design.assign(design.frame, "x", 10.5))


def test_product_rule_and_offset(data):
    formula = "y ~ z + x:party + x:log(x) + offset(log(x))"
    design = design_of(formula, data, outcome="continuous")
    derivative = design.derivative(design.frame, "x")
    H = pd.DataFrame(derivative.H, columns=design.columns)
    assert_array_equal(H[["Intercept", "z"]], 0)
    assert_allclose(H["x:log(x)"], np.log(data.x) + 1, rtol=1e-9)
    assert_array_equal(H["x:party[Lab]"], data.party == "Lab")
    assert_allclose(derivative.offset, 1 / data.x, rtol=1e-9)
    assert_allclose(derivative.X, np.tile([0, 1 / data.x.std(ddof=0), 0], (len(data), 1)))
    with pytest.raises(OptionError, match="'party' is categorical"):
        design.derivative(design.frame, "party")


@pytest.mark.parametrize("term", ["I(x >= 2)", "I(x == 2)", "C(x > 3)", "np.floor(x)", "round(x)"])
def test_step_functions(term):
    design = build(f"x + {term}", np.arange(0, 8, 0.5))
    assert design.variables["x"].stepped
    assert not design.derivative(design.frame, "x").H[:, 2].any()


@pytest.mark.parametrize("term", ["sqrt(x)", "I(1 + sqrt(x))"])
def test_infinite_slope(term):
    design = build(term, np.arange(9.0))
    with pytest.raises(DataError, match="no finite slope in 1 row"):
        design.derivative(design.frame, "x")

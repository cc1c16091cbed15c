"""Least squares on indicators, by each of its routes, against a dense pseudo-inverse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from polgp import indicators
from polgp.design.panels.absorbed_rows import useless_rows
from polgp.indicators import Indicators

ROUTES = {
    "dense": {},
    "gradients": {"MOST_DENSE_LEVELS": 0, "_MOST_BAND_CELLS": 0},
    "band": {"MOST_DENSE_LEVELS": 0, "_EASY_STEPS": 10**9, "_WIDE_BAND": 1},
    "full band": {"MOST_DENSE_LEVELS": 0, "_EASY_STEPS": 10**9, "_WIDE_BAND": 0},
}


def groupings(rng, sizes, sets, n=120):
    apart = rng.integers(0, sets, n)
    return [pd.factorize(rng.integers(0, size, n) * sets + apart)[0] for size in sizes]


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=20)
@given(st.integers(0, 999), st.lists(st.integers(1, 15), min_size=1, max_size=3), st.integers(1, 3))
def test_every_route_projects_exactly(route, seed, sizes, sets):
    rng = np.random.default_rng(seed)
    found = Indicators(groupings(rng, sizes, sets))
    Z, weights = found.matrix.toarray(), rng.uniform(0.1, 3, 120)
    inverse, values = np.linalg.pinv(Z.T * weights @ Z, 1e-10), rng.normal(size=(120, 3))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ROUTES[route].items():
            patch.setattr(indicators, name, value)
        normal, common = found.normal(weights)
        # Later solves start from the earlier, which span the second wholly and the third in part.
        for own in (values, values @ rng.normal(size=(3, 2)), values + values**2):
            right = Z.T * weights @ own
            assert_allclose(Z @ normal.solve(right / common), Z @ inverse @ right, atol=1e-6)
            quadratic = normal.quadratic(right.copy()) / common
            assert_allclose(quadratic, right.T @ inverse @ right, atol=1e-6)
    rank = np.linalg.matrix_rank(Z)
    assert found.rank == rank if len(sizes) < 3 else found.rank >= rank


@settings(max_examples=50)
@given(st.integers(0, 999), st.lists(st.integers(2, 25), min_size=1, max_size=3))
def test_useless_rows_are_those_that_repeated_filtering_drops(seed, sizes):
    rng = np.random.default_rng(seed)
    codes, y = groupings(rng, sizes, 1, 60), rng.binomial(1, 0.4, 60)
    left, before = pd.DataFrame(dict(enumerate(codes)) | {"y": y}), None
    while before != (before := len(left)):
        for column in range(len(codes)):
            left = left[left.groupby(column).y.transform("nunique") > 1]
    alone, constant = useless_rows(codes, [y == 0, y == 1])
    assert np.flatnonzero(~(alone | constant)).tolist() == left.index.tolist()

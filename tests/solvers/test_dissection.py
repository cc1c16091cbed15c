"""The sparse factor and the neighbour searches, against dense algebra and brute force."""

from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from polgp.solvers import dissection
from polgp.solvers.neighbours import coarse_to_fine, earlier_neighbours


@st.composite
def places(draw):
    """Scattered, on a coarse grid with many ties, on a line, or in tight clusters."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    x = rng.random((draw(st.integers(1, 120)), draw(st.integers(1, 3))))
    kinds = [x, np.round(4 * x), x[:, :1] + 0 * x, np.round(2 * x) + 1e-9 * x]
    return kinds[draw(st.integers(0, 3))]


@settings(max_examples=40)
@given(places(), st.integers(1, 9))
def test_neighbours_are_the_nearest_earlier_places(x, count):
    order = coarse_to_fine(x)
    assert_array_equal(np.sort(order), np.arange(len(x)))
    found, distances = earlier_neighbours(x[order], count), cdist(x[order], x[order])
    for row, own in enumerate(found):
        own = own[own >= 0]
        assert len(set(own)) == len(own) and (own < row).all()
        assert_allclose(distances[row, own], np.sort(distances[row, :row])[:count], atol=1e-12)


def test_a_dense_cluster_does_not_crowd_the_start_of_the_order():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.random((200, 2)), 0.3 + 1e-4 * rng.random((2_000, 2))])
    assert (coarse_to_fine(x)[:100] >= 200).sum() <= 4


@settings(max_examples=40)
@given(places(), st.sampled_from([0.0, 0.1, 0.4]), st.integers(1, 20))
def test_the_factor_against_a_dense_inverse(x, reach, leaf):
    rng, n = np.random.default_rng(0), len(x)
    root = rng.normal(size=(n, n)) * (cdist(x, x) <= reach)
    matrix = root.T @ root + np.eye(n)
    with patch.object(dissection, "_LEAF", leaf):
        pattern = dissection.Dissection(x, sparse.csr_array(matrix))
    slots, stored = pattern.slots(*np.indices((n, n)))
    assert stored[matrix != 0].all()
    values = np.zeros(pattern.size)
    values[slots[stored]] = matrix[stored]
    factor, inverse = dissection.Factor(pattern, values), np.linalg.inv(matrix)
    assert_allclose(factor.log_det, np.linalg.slogdet(matrix)[1])
    assert_allclose(factor.solve(np.eye(n)), inverse, atol=1e-10)
    assert_allclose(factor.inverse[slots[stored]], inverse[stored], atol=1e-10)
    left, right = (
        sparse.csr_array(rng.normal(size=(7, n)) * (rng.random((7, n)) < 0.05)) for _ in "lr"
    )
    assert_allclose(factor.products(left), left @ inverse @ left.T, atol=1e-10)
    assert_allclose(factor.products(left, right), np.diag(left @ inverse @ right.T), atol=1e-10)

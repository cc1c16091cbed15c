"""The quick passes over stacked rows, against the dense matrix of their features."""

import inside
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp
from polgp.solvers.fixed_features import MixedFeatures, fixed_features


@pytest.fixture(scope="module")
def prior():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "z": rng.normal(size=90)})
    data["y"] = rng.choice(list("abc"), 90)
    return inside.mode(gp("y ~ x + z", data, "multinomial")).prior


def features_at(prior, rows):
    return fixed_features(rows, prior.layout.fixed, list(prior.term_bases.values()), 3)


@pytest.mark.parametrize("chunk", [17, 1_024])
@pytest.mark.parametrize("columns", [(), (1,), (4,)])
def test_passes_match_the_dense_features(prior, monkeypatch, chunk, columns):
    inside.override(monkeypatch, chunk_rows=chunk, cache_cells=0)
    quick, rng = features_at(prior, prior.rows), np.random.default_rng(1)
    assert isinstance(quick, MixedFeatures)
    dense = quick.of(prior.rows)
    size, n = dense.shape
    weights, values = rng.normal(size=(size, *columns)), rng.normal(size=(n, *columns))
    precision = rng.uniform(0.1, 2, n)

    assert_allclose(np.hstack([own for _, own in quick]), dense, atol=1e-12)
    assert_allclose(np.concatenate([np.arange(n)[part] for part, _ in quick]), np.arange(n))
    assert_allclose(quick.times(weights), dense.T @ weights, atol=1e-9)
    assert_allclose(quick.transposed_times(values), dense @ values, atol=1e-9)
    common, gram, _ = quick.moments(precision)
    assert_allclose(common * gram, dense * precision @ dense.T, atol=1e-8)


def test_rows_that_are_not_whole_places_take_the_plain_passes(prior):
    assert not isinstance(features_at(prior, prior.rows[np.arange(1, 31)]), MixedFeatures)

"""Workers of any kind, and sizes that are refused before any work."""

import joblib
import numpy as np
import pandas as pd
import pytest

import polgp
from polgp.errors import SizeError
from polgp.fitting import pipeline


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_chains_are_the_same_on_any_back_end(backend):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["y", "x"])
    options = {"kernel": "none", "method": "mcmc", "draws": 100, "chains": 2}
    with joblib.parallel_config(backend=backend):
        found = polgp.gp("y ~ x", data, n_jobs=2, **options)
    pd.testing.assert_series_equal(found.params, polgp.gp("y ~ x", data, **options).params)


@pytest.mark.parametrize("kernel", ["none", "auto"])
@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("(1 | g)", r"\(1 \| g\) has 2,501 levels, the largest with 50,000"),
        ("(1 | a) + (1 | b)", r"\(1 \| [ab]\) has [23],[15]00 levels"),
    ],
)
def test_intercepts_that_cannot_fit_are_refused_first(kernel, term, message, monkeypatch):
    monkeypatch.delattr(pipeline, "search")
    rows = np.arange(60_000)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 2)), columns=["y", "x"])
    data = data.assign(g=np.minimum(rows // 4, 2_500), a=rows % 2_100, b=rows % 3_500)
    with pytest.raises(SizeError, match=message):
        polgp.gp(f"y ~ x + {term}", data, kernel=kernel)

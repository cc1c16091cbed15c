"""Workers of any kind, and sizes that are refused before any work."""

import inside
import joblib
import numpy as np
import pandas as pd
import pytest

import polgp
from polgp.errors import SizeError


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
@pytest.mark.usefixtures("brief_sampling")
def test_chains_are_the_same_on_any_back_end(backend):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["y", "x"])
    options = {"kernel": "none", "method": "mcmc", "draws": 100, "chains": 2}
    with joblib.parallel_config(backend=backend):
        found = polgp.gp("y ~ x", data, n_jobs=2, **options)
    pd.testing.assert_series_equal(found.params, polgp.gp("y ~ x", data, **options).params)


@pytest.mark.parametrize("kernel", ["none", "auto"])
def test_crossed_groups_that_cannot_fit_are_refused_first(kernel, monkeypatch):
    inside.forbid_computing(monkeypatch)
    rows = np.arange(60_000)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 2)), columns=["y", "x"])
    data = data.assign(a=rows % 11_000, b=rows % 11_001)
    with pytest.raises(SizeError, match="groups of a cross those of b with 11,000 coefficients"):
        polgp.gp("y ~ x + (1 | a) + (1 | b)", data, kernel=kernel)

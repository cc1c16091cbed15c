"""An ordinal fit keeps parallel lines only while the data bear them out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import polgp


def ratings(spread):
    """x pushes people from the middle to both ends, as far as `spread` says."""
    rng = np.random.default_rng(3)
    x, z = rng.uniform(-1, 1, (2, 800))

    def below(x):
        return expit(np.outer(np.exp(-spread * x), [-1, 1]) - 0.5 * z[:, None])

    slopes = np.diff((below(x + 1e-5) - below(x)).mean(axis=0) / 1e-5, prepend=0, append=0)
    y = (rng.random((800, 1)) > below(x)).sum(axis=1)
    return pd.DataFrame({"x": x, "z": z, "y": y}), slopes


@pytest.mark.filterwarnings("error::polgp.PolgpWarning")
def test_the_default_frees_the_thresholds_where_the_lines_are_not_parallel():
    data, truth = ratings(0.7)
    fit = polgp.gp("y ~ x + z", data, "ordinal")
    effects = fit.ame("x")
    assert (abs(effects.params - truth) < 2.5 * effects.bse).all()
    assert "rejects parallel lines" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("options", [{"parallel": True}, {"kernel": "none"}, {"latent": "ep"}])
def test_lines_that_were_asked_for_stay_and_warn(options):
    data, truth = ratings(0.7)
    with pytest.warns(polgp.ApproximationWarning, match="threshold alike"):
        fit = polgp.gp("y ~ x + z", data, "ordinal", **options)
    assert abs(fit.ame("x").params.iloc[1] - truth[1]) > 0.2


def test_parallel_lines_stay_where_they_hold():
    data, _ = ratings(0)
    fits = (polgp.gp("y ~ x + z", data, "ordinal", parallel=asked) for asked in ("auto", True))
    pd.testing.assert_series_equal(*(fit.params for fit in fits))

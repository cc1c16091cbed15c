"""Intervals for new counts under a Poisson fit, against the true distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import polgp

TRUTHS = {
    "poisson": stats.poisson,
    "in proportion": lambda mean: stats.nbinom(mean / 4, 1 / 5),
    "with the square": lambda mean: stats.nbinom(2, 2 / (2 + mean)),
}


@pytest.mark.parametrize("kernel", ["auto", "none"])
@pytest.mark.parametrize("excess", TRUTHS)
def test_limits_are_the_true_quantiles_at_small_and_large_means(excess, kernel):
    rng, truth = np.random.default_rng(0), TRUTHS[excess]
    x, new = rng.uniform(-2, 2, 2000), np.array([-1.5, 0, 1.5])
    data = pd.DataFrame({"x": x, "y": truth(np.exp(3 + x)).rvs(random_state=rng)})
    fit = polgp.gp("y ~ x", data, "poisson", kernel=kernel)
    found = fit.get_prediction(pd.DataFrame({"x": new})).summary_frame()
    for column, tail in {"obs_ci_lower": 0.025, "obs_ci_upper": 0.975}.items():
        expected = truth(np.exp(3 + new)).ppf(tail)
        assert found[column].to_numpy() == pytest.approx(expected, rel=0.12, abs=1)

"""A staggered treatment that lowers counts."""

import numpy as np
import pandas as pd
import pytest

import polgp


def test_halving_the_treated_counts_leaves_the_error_of_forecasting_them():
    """With or without an effect, the estimate errs by the same shocks to the untreated counts."""
    rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(1500), 10)
    d = 1 * (time >= np.array([4, 7, 99])[unit % 3])
    counts = rng.poisson(np.exp(4 + 0.3 * rng.normal(size=150)[unit]) * rng.gamma(8, 1 / 8, 1500))
    data = pd.DataFrame({"unit": unit, "time": time, "d": d})
    without, halved = (
        polgp.gp("y ~ d | unit + time", data.assign(y=y), "poisson").ame("d").bse.iloc[0]
        for y in (counts, rng.binomial(counts, 1 - d / 2))
    )
    assert halved == pytest.approx(without, rel=0.07)

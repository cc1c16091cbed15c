"""Each unit's own trend, written by hand in calendar years."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from polgp import gp


def test_they_are_not_shrunk_beside_absorbed_units():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(300) // 15, "year": 2000 + np.arange(300) % 15})
    drift = data.id % 3 * (data.year - 2007)
    data["x"] = 0.3 * drift + rng.normal(size=300)
    data["y"] = data.x + 0.5 * drift + rng.normal(size=300)
    formula, ols = "y ~ x + C(id):year | id", smf.ols("y ~ x + C(id) + C(id):year", data).fit()
    linear = gp(formula, data, kernel="none").params
    assert_allclose((linear - ols.params[linear.index]) / ols.bse[linear.index], 0, atol=0.01)
    calendar, centred = (
        gp(formula, own).ame("x") for own in (data, data.eval("year = year - 2007"))
    )
    assert_allclose([calendar.params, calendar.bse], [centred.params, centred.bse], rtol=1e-4)

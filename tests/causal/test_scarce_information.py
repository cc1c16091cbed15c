"""Designs whose data say little: a weak first stage, and arms that hardly overlap."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import polgp

pytestmark = pytest.mark.filterwarnings("ignore:The treatment hardly jumps")


def fuzzy(jump, seed=0, n=600):
    """The effect is 1, and the dose shares most of the outcome's error."""
    rng = np.random.default_rng(seed)
    s, (u, v), g = rng.uniform(-1, 1, n), rng.normal(size=(2, n)), np.arange(n) % 60
    u = 0.8 * u + 0.6 * rng.normal(size=60)[g]
    d = jump * (s >= 0) + 0.5 * s + 0.9 * u + 0.44 * v
    return pd.DataFrame({"y": d + s + u, "d": d, "s": s, "above": 1 * (s >= 0), "g": g})


def rd(data, **options):
    return polgp.rd("y ~ 1", data, running="s", cutoff=0, treatment="d", **options)


@pytest.mark.parametrize("groups", [None, "g"])
def test_a_weak_cutoffs_limits_are_where_the_outcome_less_the_effect_just_jumps(groups):
    data = fuzzy(0.55)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data.g}}
    result = rd(data, kernel="none", groups=groups)
    assert 2.5 < result.first_stage().statistic < 5
    for limit in result.conf_int().iloc[0]:
        model = smf.ols("left ~ above * s", data.assign(left=data.y - limit * data.d))
        fit = model.fit(**errors) if groups else model.fit(cov_type="HC3")
        assert abs(fit.tvalues["above"]) == pytest.approx(2, abs=0.07)


def test_a_cutoff_that_moves_nothing_bounds_nothing_and_is_saved_so(tmp_path):
    with pytest.warns(polgp.ApproximationWarning, match="Anderson–Rubin"):
        result = rd(fuzzy(0))
    result.save(tmp_path / "rd.polgp")
    for own in (result, polgp.load(tmp_path / "rd.polgp")):
        assert list(own.conf_int().iloc[0]) == [-np.inf, np.inf]
        assert "Anderson–Rubin" in own.methods()
    with pytest.raises(polgp.OptionError, match="first stage is weak"):
        polgp.pool([result, rd(fuzzy(0, seed=1))])


def test_an_effect_on_rows_that_mostly_lack_counterparts_is_refused():
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 1, 1000)
    d = 1 * (rng.random(1000) < 0.5 * expit(6 * x))
    data = pd.DataFrame({"x": x, "d": d, "y": x + d + rng.normal(size=1000)})
    with pytest.raises(polgp.DataError, match=r"estimand='att'.*estimand='overlap'"):
        polgp.ate("y ~ x", data, treatment="d")
    for estimand in ("att", "overlap"):
        result = polgp.ate("y ~ x", data, treatment="d", estimand=estimand)
        assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 0.6
    with pytest.raises(polgp.DataError, match=r"treated rows.*Ask for the effect among"):
        polgp.ate("y ~ x", data.assign(d=1 - d), treatment="d", estimand="att")
    with pytest.warns(polgp.ExtrapolationWarning):
        polgp.ate("y ~ x", data, treatment="d", kernel="none")

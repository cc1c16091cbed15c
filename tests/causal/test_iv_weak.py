"""Weak instruments, many instruments, and factors as instruments."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import ncx2

import polgp
from polgp import ApproximationWarning

pytestmark = pytest.mark.filterwarnings("ignore:The instruments are weak")


def cases(count, n=400, spread=0.6, seed=0):
    rng, judge = np.random.default_rng(seed), np.arange(n) % count
    u, v, x = rng.normal(size=(3, n))
    d = spread * np.linspace(-1, 1, count)[judge] + 0.9 * u + 0.4 * v
    columns = {"judge": judge, "court": judge % 3, "g": rng.integers(0, 40, n), "x": x}
    return pd.DataFrame({"y": 0.5 * d + u, "d": d, "w": rng.uniform(1, 3, n), **columns})


def iv(data, formula="y ~ 1", **call):
    return polgp.iv(formula, data, **{"treatment": "d", "instrument": "C(judge)"} | call)


@pytest.mark.parametrize("call", [{}, {"groups": "g", "weights": "w"}])
def test_several_instruments_predict_each_row_from_the_others(call):
    data = cases(6, 200)
    w, out = (data.w, data.g) if call else (np.ones(200), np.arange(200))
    columns = np.column_stack([data.y, data.d, np.eye(6)[data.judge, 1:]])
    columns = (columns - np.average(columns, axis=0, weights=w)) * np.sqrt(np.array(w))[:, None]
    y, d, Z, moved = columns[:, 0], columns[:, 1], columns[:, 2:], np.empty(200)
    for own in (np.array(out == code) for code in set(out)):
        moved[own] = Z[own] @ np.linalg.lstsq(Z[~own], d[~own])[0]
    assert iv(data, **call).params.iloc[0] == pytest.approx(moved @ y / (moved @ d), rel=1e-3)


def test_many_instruments_bias_only_two_stage_least_squares(tmp_path):
    data = cases(31, 930, spread=0.45)
    result = iv(data)
    with pytest.warns(ApproximationWarning, match="biased by so many"):
        plain = iv(data, kernel="none")
    assert plain.params.iloc[0] - 0.5 > 2 * plain.bse.iloc[0]
    assert abs(result.params.iloc[0] - 0.5) < 1.5 * result.bse.iloc[0]
    for own in (result, plain):
        low, high = own.conf_int().iloc[0]
        assert low < 0.5 < high < 0.9
    result.save(tmp_path / "iv.polgp")
    assert repr(polgp.load(tmp_path / "iv.polgp")) == repr(result)


def test_a_factor_may_be_written_in_any_way_and_nested_in_the_controls():
    data = cases(7, spread=1.5)
    first, rest = smf.ols("d ~ C(judge) + x", data).fit(), "x + C(court)"
    expected = smf.ols(f"y ~ moved + {rest}", data.assign(moved=first.fittedvalues)).fit()
    dummies = pd.get_dummies(data.judge, prefix="j").iloc[:, 3:]
    data = data.join(dummies).assign(name=[f"judge {j}" for j in data.judge])
    data["category"] = pd.Categorical(data.judge, ordered=True)
    ways = {"C(judge)": "x | court", "name": rest, "category": rest, tuple(dummies): rest}
    for instrument, controls in ways.items():
        found = iv(data, f"y ~ {controls}", instrument=instrument, kernel="none")
        assert found.params.iloc[0] == pytest.approx(expected.params["moved"], rel=1e-4)
        assert len(found.first_stage()) == 4


def test_the_threshold_is_montiel_olea_and_pflueger_s():
    one, ten = (iv(cases(k, 3000), kernel="none").first_stage().iloc[0] for k in (2, 11))
    assert one.f_threshold == pytest.approx(23.11, abs=0.01)
    # With equal variances it is the homoskedastic one.
    assert ten.f_threshold == pytest.approx(ncx2.ppf(0.95, 10, 100) / 10, rel=0.02)


def test_one_weak_instrument_gets_the_reduced_form_s_test_and_its_inversion():
    data = cases(2, spread=0.2)
    result, reduced = iv(data, kernel="none"), smf.ols("y ~ judge", data).fit(cov_type="HC3")
    assert result.pvalues.iloc[0] == pytest.approx(reduced.pvalues["judge"], rel=0.03)
    for limit in result.conf_int(0.1).iloc[0]:
        test = smf.ols("u ~ judge", data.assign(u=data.y - limit * data.d)).fit(cov_type="HC3")
        assert test.pvalues["judge"] == pytest.approx(0.1, abs=0.003)


def test_a_few_weak_instruments_never_reject_what_anderson_rubin_holds():
    result = iv(cases(4, spread=0.35), groups="g")
    (low, high), robust = result.conf_int().iloc[0], result.anderson_rubin().to_numpy()
    assert -np.inf < low <= robust.min() and robust.max() <= high < np.inf
    assert np.abs(result.conf_int(result.pvalues.iloc[0]).iloc[0]).min() < 1e-4


def test_an_irrelevant_instrument_bounds_nothing():
    plt.switch_backend("Agg")
    result = iv(cases(2, spread=0))
    assert list(result.conf_int().iloc[0]) == [-np.inf, np.inf] and "inf" in repr(result)
    result.plot().figure.canvas.draw()
    plt.close("all")

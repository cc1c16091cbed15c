"""tests() and versus_linear(), against classical tests and known truths."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from saved.kinds import KINDS, fit_of
from scipy import stats

from polgp import OptionError, gp
from polgp.effects.by_variable.variable_tests import score_test


def people(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["line", "bend", "moderated", "idle"])
    data["d"] = rng.integers(0, 2, n)
    truth = 0.5 * data.line + np.cos(2 * data.bend) + data.moderated * (data.d - 0.5)
    return data.assign(y=truth + rng.normal(size=n))


FORMULA = "y ~ line + bend + moderated + idle + d"


@pytest.fixture(scope="module")
def fit():
    return gp(FORMULA, people())


def test_each_part_is_found_where_it_is(fit):
    tests = fit.tests()
    found = {name: set(tests.index[own < 1e-3]) for name, own in tests.filter(like="p_").items()}
    assert found == {
        "p_effect": {"line", "bend", "moderated", "d"},
        "p_nonlinear": {"bend"},
        "p_interacts": {"moderated", "d"},
    }
    assert list(tests.loc[["moderated", "d"], "with"]) == ["d", "moderated"]
    assert np.isnan(tests.loc["d", "p_nonlinear"])


def test_the_summary_shows_them_beside_the_overlap_weighted_effects(fit):
    text = str(fit.summary())
    first, second = (line.split() for line in text.splitlines() if line.startswith("line "))
    assert first[1:3] == ["per", "unit"] and second[1] == "dy/dx"
    assert float(first[3]) == pytest.approx(fit.ame("line", estimand="overlap").params.item(), 0.01)
    assert float(first[7]) == pytest.approx(fit.tests().loc["line", "p_nonlinear"], abs=1e-3)


def test_a_linear_model_s_test_is_the_robust_one():
    data = people(2000).assign(y=lambda d: d.y + 0.05 * d.idle)
    ols = smf.ols(FORMULA, data).fit(cov_type="HC1")
    ours = gp(FORMULA, data, kernel="none").tests().loc["idle", "p_effect"]
    assert stats.norm.isf(ours / 2) == pytest.approx(abs(ols.tvalues["idle"]), rel=0.03)


def test_the_null_is_that_of_flipping_signs():
    rng = np.random.default_rng(0)
    parts = rng.standard_t(5, (30, 4)) * [3, 2, 1, 1]
    flipped = ((rng.choice([-1, 1], (100_000, 30)) @ parts) ** 2).sum(axis=1)
    for level in (0.2, 0.05, 0.01):
        total = np.sqrt(np.quantile(flipped, 1 - level)) * np.eye(4)[0]
        assert score_test(total, parts, np.zeros((4, 4))) == pytest.approx(level, rel=0.15)


def test_the_gaps_say_why_the_linear_model_differs():
    """x is confounded by a parabola. t's effect is largest where it hardly varies."""
    rng = np.random.default_rng(0)
    z, w, u, v, e = rng.normal(size=(5, 3000))
    data = pd.DataFrame({"z": z, "w": w, "x": z**2 / 2 + u, "t": 1 * (v < w - 1)})
    data["y"] = 0.5 * data.x + z**2 / 2 + data.t * w + e
    fit, formula = gp("y ~ x + t + z + w", data), "y ~ x + t + z + w"
    found = fit.versus_linear()
    assert_allclose(found["linear"], smf.ols(formula, data).fit().params[1:], rtol=1e-4)
    for estimand in ("overlap", "equal"):
        effects = fit.ame(estimand=estimand)
        assert_allclose(found[[estimand, f"{estimand}_se"]].T, [effects.params, effects.bse], 1e-6)
    gaps = found[["controls_gap", "weighting_gap"]]
    assert_allclose(gaps.sum(axis=1), found["equal"] - found["linear"])
    clear = (gaps / found[["controls_gap_se", "weighting_gap_se"]].to_numpy()).abs()[:2] > 3.5
    assert clear.to_numpy().tolist() == [[True, False], [False, True]]


def test_refusals_name_the_way_out():
    data = people(100)
    with pytest.raises(OptionError, match="default kernel"):
        gp("y ~ line + bend", data, kernel="se").tests()
    with pytest.raises(OptionError, match="linear already"):
        gp("y ~ line", data, kernel="none").versus_linear()


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit_answers_or_refuses(kind):
    fit = fit_of(kind)
    has_parts = re.search(r"Kernel: +anova", str(fit.summary())) and "gp(" not in str(KINDS[kind])
    for method, column in ((fit.tests, "p_effect"), (fit.versus_linear, "overlap_se")):
        try:
            values = method()[column].filter(regex="^x")
        except OptionError:
            assert not has_parts
        else:
            assert len(values) and values.gt(0).all()


def test_an_event_study_s_columns_are_tested_together():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(240), 4)
    data = pd.DataFrame({"unit": unit, "year": year, "treat": unit % 2, "x": rng.normal(size=240)})
    data["y"] = 3 * data.treat * (year > 1) + data.x + rng.normal(size=240)
    fit = gp("y ~ i(year, treat, ref=1) + x | unit + year", data, groups="unit")
    tested = fit.tests().p_effect.dropna()
    assert len(tested) == 2 and tested.index[1].count("year") == 3 and tested.max() < 0.01
    assert "whom one averages over" not in " ".join(str(fit.summary()).split())


def test_competing_events_are_compared_on_the_hazard_scale():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=300), "end": rng.choice(["war", "coup", "none"], 300)}
    )
    data["time"] = rng.exponential(np.exp(-data.x))
    fit = gp("Surv(time, end == 'war') ~ x", data)
    assert fit.versus_linear()["equal"].item() == pytest.approx(fit.ame(scale="link").params.item())
    assert "and tests" in str(fit.summary())

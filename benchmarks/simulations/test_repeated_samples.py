"""Coverage, rejection rates and bias, over repeated samples with a known truth."""

import numpy as np
import pandas as pd
import pytest
from causal.test_rd import headline, rd
from effects.test_subgroups import split, states
from families.test_student_t import clustered
from fitting.several.test_messages import parallel_lines_p_value
from fitting.test_heaps import effects, heaped
from fitting.test_noise import GRID, true_sigma
from fitting.test_noise import simulate as unequal_noise
from irt.test_recovery import both, chamber
from irt.test_recovery import covered as share_covered
from numpy.testing import assert_allclose
from saved.kinds import quiet_fit
from scipy import stats

from polgp import gp, iv


def test_student_t_s_clustered_errors_match_the_spread_of_repeated_samples():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        data = clustered(rng).eval("y = x + errors")
        fit = gp("y ~ x", data, "student_t", kernel="none", groups="unit")
        found.append([fit.params["x"], fit.bse["x"]])
    estimates, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.15)


def test_intervals_cover_where_the_noise_is_low_and_where_it_is_high():
    truth, covered = stats.norm(np.cos(GRID.x), true_sigma(GRID.x)), []
    for seed in range(12):  # one sample's coverage is off by about 0.015 through its own luck
        fit = gp("y ~ x", unequal_noise(300, seed), noise="~ gp(x)")
        frame = fit.get_prediction(GRID).summary_frame()
        covered.append(truth.cdf(frame["obs_ci_upper"]) - truth.cdf(frame["obs_ci_lower"]))
    by_level = pd.Series(np.mean(covered, axis=0)).groupby(true_sigma(GRID.x) > 0.4).mean()
    assert_allclose(by_level, 0.95, atol=0.02)


def test_placebo_laws_are_seldom_significant_beside_fixed_effects():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(330), 11)
    statistics = []
    for _ in range(40):
        errors = rng.normal(size=(30, 11)).cumsum(axis=1).ravel()
        adopted = rng.choice([5, 5, 99], 30)[unit]
        data = pd.DataFrame({"unit": unit, "year": year, "d": year >= adopted, "y": errors})
        fit = gp("y ~ d + C(unit) + C(year)", data, groups="unit")
        statistics.append(fit.ame("d", newdata=data[data.d]).tvalues.item())
    assert np.std(statistics) < 1.25


def test_a_sharp_bend_is_covered():
    def covers(seed):
        rng = np.random.default_rng(seed)
        s = rng.uniform(-1, 1, 1000)
        found = headline(
            rd(pd.DataFrame({"s": s, "y": np.tanh(10 * s) + rng.normal(0, 0.5, 1000)}))
        )
        return found.conf_low < 0 < found.conf_high

    assert np.mean([covers(seed) for seed in range(60)]) > 0.87


def test_intervals_cover_the_slope_of_a_logarithm_of_skewed_incomes():
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.lognormal(0, 0.8, 500), "z": rng.normal(size=500)})
        effect = gp("y ~ x + z", data.assign(y=np.log(data.x) + rng.normal(size=500))).ame("x")
        errors.append(((effect.params - (1 / data.x).mean()) / effect.bse).item())
    assert abs(np.mean(errors)) < 0.7 and np.mean(np.abs(errors) < 1.96) >= 0.9


def test_nulls_are_uniform_under_unequal_noise():
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, 200))
        data = pd.DataFrame({"x": x, "z": z, "y": np.sin(z) + rng.normal(0, 0.3 + np.abs(x))})
        found.append(gp("y ~ x + z", data).tests().loc["x"].iloc[:3])
    assert all(stats.kstest(own, "uniform").pvalue > 0.01 for own in np.array(found, float).T)


@pytest.mark.parametrize(
    ("share", "at", "jump"), [(0.1, 0, 1), (0.3, 0, 1), (0.15, 4, 1), (0.3, 0, 0)]
)
def test_intervals_cover_a_slope_and_a_heap_s_jump(share, at, jump):
    found = [effects(gp("y ~ x", heaped(share, at, jump, seed=seed))) for seed in range(20)]
    assert all(list(own.index) == ["dy/dx", f"jump at {at}"] for own in found)
    for row, truth, bias in ((0, 0.2, 0.05), (1, jump, 0.12)):
        own = pd.DataFrame([each.iloc[row] for each in found])
        assert own.estimate.mean() == pytest.approx(truth, abs=bias)
        assert ((own.conf_low < truth) & (truth < own.conf_high)).mean() >= 0.9


@pytest.mark.parametrize(
    ("count", "term"), [(50, "+ state"), (51, "+ state"), (51, "| state"), (51, "+ (1 | state)")]
)
def test_intervals_cover_the_effects_of_many_states(count, term):
    covered = []
    for seed in range(4):
        data, truth = states(count, seed)
        found = gp(f"y ~ t + x {term}", data).ame("t", by="state")
        low, high = found.conf_int().to_numpy().T
        covered.append((low < truth) & (truth < high))
    assert np.mean(covered) >= 0.91
    assert np.median(found.bse / split(data, "state")[1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("design", [{}, {"groups": "g"}, {"weights": "w"}])
def test_the_test_of_parallel_lines_keeps_its_size(design):
    null = [parallel_lines_p_value(design, seed, 0) for seed in range(30)]
    assert 0.33 < np.mean(null) < 0.67 and np.mean(np.less(null, 0.05)) < 0.15


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
def test_a_row_leaves_its_neighbours_noise_too():
    gaps = []
    for seed in range(4, 10):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.uniform(-3, 3, 60)})
        data["y"] = np.cos(2 * data.x) + 0.4 * np.exp(np.sin(1.5 * data.x)) * rng.normal(size=60)
        fit = quiet_fit("y ~ gp(x)", data, noise="~ gp(x)")
        gaps.append(fit.loo(refit=True).elpd - fit.cv(k=60, refit=False, progress=False).elpd)
    assert abs(np.mean(gaps)) < 0.4


@pytest.mark.filterwarnings("ignore::polgp.ConvergenceWarning")
def test_monotone_chamber_loses_nothing():
    theta, _, votes, fresh = chamber(1, bent=0)
    fit, logistic = both(votes, theta)
    assert fit.score(fresh) > 1.01 * logistic.score(fresh)
    assert fit.items.p_nonmonotone.mean() < 0.05
    assert share_covered(fit, theta) > 0.85
    assert fit.ideal_points.std_error.mean() < 1.1 * logistic.ideal_points.std_error.mean()


def test_one_instrument_is_on_average_where_it_would_be_with_the_controls_curves_known():
    gaps = []
    for seed in range(20):
        a, b, u, v, own = np.random.default_rng([3, seed]).normal(size=(5, 300))
        curve = 0.5 * a + 0.5 * a**2 + np.sin(2 * b) + 0.5 * a * b
        moved = 0.5 * own + 0.6 * u + 0.8 * v
        data = pd.DataFrame({"a": a, "b": b, "z": own + 0.5 * curve, "d": moved + 0.5 * curve})
        result = iv("y ~ a + b", data.assign(y=curve + u), treatment="d", instrument="z")
        gaps.append((result.params.iloc[0] - own @ u / (own @ moved)) / result.bse.iloc[0])
    assert abs(np.mean(gaps)) < 0.15

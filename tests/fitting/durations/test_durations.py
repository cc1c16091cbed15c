"""Durations against simulated truths, finite differences, refits, and other forms of the data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from statsmodels.duration.hazard_regression import PHReg

import polgp
from polgp import gp
from polgp.fitting.rows.clock import learn_clock
from polgp.validation.scoring.subjects import log_predictive

pytestmark = pytest.mark.filterwarnings("ignore:The leave-one-out approximation")
FORMULA, SPELLS = "Surv(t, e) ~ x + d", "Surv(start, t, e) ~ x + d"


def survival(t, x, d, crossing):
    return np.exp(-np.exp(0.5 * x + 0.5 * d * (not crossing)) * t ** (1 + 1.5 * d * crossing))


def simulated(n=150, seed=0, crossing=False):
    rng = np.random.default_rng(seed)
    x, d = rng.normal(size=n), rng.binomial(1, 0.5, n)
    rate = np.exp(0.5 * x + 0.5 * d * (not crossing))
    ends = (rng.exponential(size=n) / rate) ** (1 / (1 + 1.5 * d * crossing))
    t = np.minimum(ends, rng.uniform(0.5, 4, n))
    columns = {"id": np.arange(n), "state": np.arange(n) % 15, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(
        {"x": x, "d": d, "t": t, "e": t == ends, "k": 1 + np.arange(n) % 3} | columns
    )


DATA = simulated()


def split(data):
    """Each spell as two rows, in no order."""
    cut = data.t * np.random.default_rng(1).uniform(0.1, 0.9, len(data))
    both = pd.concat([data.assign(start=0.0, t=cut, e=False), data.assign(start=cut)])
    return both.sample(frac=1, random_state=0).reset_index(drop=True)


@cache
def fit_of(kernel="auto"):
    return gp(FORMULA, DATA, kernel=kernel)


def test_crossing_hazards_are_found():
    data, times = simulated(1200, crossing=True), [0.4, 1.6]
    fit, cox = gp(FORMULA, data), gp(FORMULA, data, kernel="none")
    truth = [np.mean(survival(t, data.x, 1, True) - survival(t, data.x, 0, True)) for t in times]
    found = fit.ame("d", time=times)
    assert truth[0] > 0.2 and truth[1] < -0.1
    assert np.abs((found.params - truth) / found.bse).max() < 2.5
    assert found.heterogeneity(over="time")["p_value"].iloc[0] < 1e-6
    assert np.ptp(cox.ame("d", time=times, scale="link").params) < 1e-9
    ranking = polgp.compare({"GP": fit, "Cox": cox})
    assert ranking.loc["Cox", "elpd_diff"] < -4 * ranking.loc["Cox", "se_diff"]


@pytest.mark.parametrize("asked", [{}, {"time": 0.6}, {"scale": "link"}])
@pytest.mark.parametrize("kernel", ["auto", "se", "none"])
def test_a_slope_is_a_small_difference(kernel, asked):
    fit, step = fit_of(kernel), 1e-4
    slope = fit.ame("x", by="d", at={"x": 0.3}, **asked)
    difference = fit.ame("x", by="d", values={"x": (0.3 - step, 0.3 + step)}, **asked)
    assert_allclose(slope.params, difference.params / (2 * step), rtol=1e-4)
    assert_allclose(slope.bse, difference.bse / (2 * step), rtol=2e-3)
    assert fit.slopes("x", **asked)["estimate"].mean() == pytest.approx(
        fit.ame("x", **asked).params.iloc[0]
    )


def test_the_restricted_mean_is_the_area_under_the_curve():
    fit, rows, horizon = fit_of(), DATA[:5], DATA.t.quantile(0.9)
    times = np.append(0, np.sort(DATA.t[DATA.e & (DATA.t < horizon)]))
    lengths = np.diff([*times, horizon])
    assert_allclose(fit.predict(rows), fit.predict(rows, time=times) @ lengths, rtol=1e-3)
    curve, mean = fit.margins(time=times), fit.margins()
    assert mean.bse.iloc[0] == pytest.approx(np.sqrt(lengths @ curve.cov() @ lengths), rel=0.01)
    assert mean.title.endswith(f"mean t up to {horizon:.7g}")


@pytest.mark.parametrize("kernel", ["se", "none"])
def test_a_rows_prediction_is_an_average_over_it_alone(kernel):
    fit, rows = fit_of(kernel), DATA[:3].assign(x=[0.5, np.nan, -1])
    found = fit.get_prediction(rows).summary_frame()
    alone = fit.margins(newdata=rows, by="id")
    assert_allclose(found[["mean", "mean_se"]].dropna().T, [alone.params, alone.bse], rtol=1e-6)
    assert found["mean"].isna().tolist() == [False, True, False]


def test_only_the_order_of_the_times_matters():
    other = gp(FORMULA, DATA.assign(t=np.exp(3 * DATA.t)).sample(frac=1, random_state=0))
    ours, theirs = fit_of().ame(time=0.5), other.ame(time=np.exp(1.5))
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-4)


@pytest.mark.parametrize("named", [{"groups": "id"}, {"panel": ("id", "start")}])
def test_splitting_a_subjects_spell_changes_nothing(named):
    errors = {"cov_type": "robust"} if "groups" in named else {}
    whole = gp(FORMULA, DATA, kernel="none", **errors)
    parts = gp(SPELLS, split(DATA), kernel="none", **named)
    assert parts.nobs == parts.ame().nobs == parts.loo().nobs == parts.cv(3).nobs == len(DATA)
    for ours, theirs in zip(*((f.ame(), f.margins(by="d")) for f in (parts, whole)), strict=True):
        assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=2e-3)
    assert_allclose(parts.loo().pointwise, whole.loo().pointwise, atol=2e-3)
    folds = (fit.cv(groups="state", k=3).pointwise for fit in (parts, whole))
    assert_allclose(*folds, atol=5e-3)


def test_late_entry_is_no_time_at_risk():
    data = simulated(3000).assign(start=np.random.default_rng(1).uniform(-0.3, 1, 3000).clip(0))
    data = data[data.t > data.start]
    found = gp(SPELLS, data, kernel="none").margins(at={"x": 0, "d": 0}, time=1)
    assert abs(found.params.iloc[0] - np.exp(-1)) < 2.5 * found.bse.iloc[0] < 0.06


def test_frequencies_are_copies():
    counted = gp(FORMULA, DATA, kernel="none", weights="k", weight_type="frequency")
    copied = gp(FORMULA, DATA.loc[DATA.index.repeat(DATA.k)], kernel="none")
    assert counted.nobs == counted.loo().nobs == copied.nobs
    ours, theirs = counted.ame(), copied.ame()
    assert ours.title == theirs.title
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=2e-3)
    assert counted.loo().elpd == pytest.approx(copied.loo().elpd, abs=0.05)


def test_survey_designs_count_subjects():
    rng = np.random.default_rng(0)
    draws = {f"r{i}": DATA.w * rng.poisson(1, len(DATA)) for i in range(100)}
    data, given = DATA.join(pd.DataFrame(draws)), {"kernel": "none", "weights": "w"}
    robust = gp(FORMULA, data, **given).ame(by="d")
    stratified = gp(FORMULA, data, **given, strata="k").ame(by="d")
    resampled = gp(FORMULA, data, **given, replicates=list(draws), replicate_scale=0.01).ame(by="d")
    assert_allclose(stratified.bse, robust.bse, rtol=0.08)
    assert_allclose(resampled.bse, robust.bse, rtol=0.25)


def test_the_joint_predictive_density():
    rng = np.random.default_rng(0)
    root, mean, y = rng.normal(0, 0.3, (3, 2)), np.array([-1.0, -0.5, -2]), np.array([0, 0, 1.0])
    f = mean + rng.normal(size=(200_000, 2)) @ root.T
    expected = logsumexp((y * f - np.exp(f)).sum(axis=1)) - np.log(len(f))
    found = log_predictive(y[None], mean[None], (root @ root.T)[None])
    assert found[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("formula", "kernel"),
    [(FORMULA, "auto"), (FORMULA, "se"), (FORMULA + " + (1 | state)", "none")],
)
def test_leaving_a_subject_out_is_a_refit_without_it(formula, kernel):
    fit = gp(formula, DATA[:50], kernel=kernel)
    exact = fit.cv(groups="id", refit=False)
    assert_allclose(fit.loo(refit=True).pointwise, exact.pointwise, atol=0.1)  # the sites move too
    assert fit.loo().p_eff == pytest.approx(exact.p_eff, rel=0.1)


def test_folds_that_are_fitted_anew_agree_with_those_that_are_not():
    fit = fit_of("none")
    assert_allclose(fit.cv(3).pointwise, fit.cv(3, refit=False).pointwise, atol=0.02)


@pytest.mark.usefixtures("brief_sampling")
def test_sampling_agrees_with_the_mode():
    mode = fit_of("none")
    sampled = gp(FORMULA, DATA, kernel="none", method="mcmc", draws=150, chains=2)
    ours, theirs = sampled.ame(), mode.ame()
    assert np.abs((ours.params - theirs.params) / theirs.bse).max() < 0.25
    assert_allclose(ours.bse, theirs.bse, rtol=0.15)
    assert sampled.loo().elpd == pytest.approx(mode.loo().elpd, abs=1.5)
    errors = (fit.get_prediction(DATA[:2], time=0.5).summary_frame() for fit in (sampled, mode))
    assert_allclose(*(own["mean_se"] for own in errors), rtol=0.15)


def test_survival_curves_are_the_margins():
    fit = fit_of()
    ax = fit.plot("t", by="d")
    assert len(ax.collections) == 2 and ax.get_legend().get_title().get_text() == "d"
    curves = [line.get_xydata() for line in ax.lines if line.get_linewidth() > 1]
    for d, curve in enumerate(curves):
        assert tuple(curve[0]) == (0, 1) and curve[-1, 0] == DATA.t[DATA.d == d].max()
        assert (np.diff(curve[:, 1]) <= 0).all()
        drawn = curve[curve[:, 0] <= 0.5][-1, 1]
        assert drawn == pytest.approx(fit.margins(by="d", time=0.5).params.iloc[d], abs=1e-6)


def test_other_plots_and_tables():
    fit = fit_of()
    assert fit.plot("x", by="d", time=1).get_ylabel() == "P(t > 1)"
    assert fit.plot_slopes("d", over="x", horizon=1).get_ylabel().endswith("mean t up to 1")
    assert "hazard" in fit.plot_diagnostics().axes[0].get_xlabel()
    assert fit.plot_components().axes[0].get_title() == "gp(x, d)"
    assert "Subjects" in str(fit.summary()) and f"{DATA.e.sum()}" in str(fit.summary())
    assert "mean t up to" in str(polgp.table({"Cox": fit_of("none"), "GP": fit}))
    other = gp(FORMULA, DATA.assign(x=DATA.x + np.sin(DATA.id)))
    assert_allclose(polgp.pool([fit, other]).params, (fit.ame().params + other.ame().params) / 2)
    assert abs(fit.resid.sum()) < 0.1
    rows = fit.loo().to_frame()
    assert rows["predicted"].sum() == pytest.approx(rows["observed"].sum(), rel=0.06)


def test_a_prior_on_the_coefficients_leaves_the_baseline_free():
    fit = gp(FORMULA, DATA, kernel="none", beta_prior=([0.2, 0.1], 1e-8))
    assert_allclose(fit.params, [0.2, 0.1], atol=1e-4)
    times = {"time": [0.2, 0.5, 1.5]}
    assert_allclose(fit.margins(**times).params, fit_of("none").margins(**times).params, atol=0.03)


@pytest.mark.parametrize(
    "outcome",
    [
        "Surv(t, e + 1)",
        "Surv(event=said, time=t)",
        "Surv(t, fate == 'fell')",
        "Surv(span, e)",
        "Surv(end - begin, e)",
    ],
)
def test_ways_to_write_the_outcome(outcome):
    span, begin = pd.to_timedelta(DATA.t, unit="D"), pd.Timestamp("2001-01-01")
    data = DATA.assign(span=span, begin=begin, end=begin + span)
    data = data.assign(said=np.where(DATA.e, "Yes", "No"), fate=np.where(DATA.e, "fell", "stood"))
    fit = gp(f"{outcome} ~ x + d", data, kernel="none")
    assert_allclose(fit.ame().params, fit_of("none").ame().params, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(t, t < 0) ~ x", {}, "no events"),
        ("Surv(t - 1, e) ~ x", {}, "negative in"),
        ("Surv(e, t) ~ x", {}, "1 and 2|time comes first"),
        ("Surv(t, k) ~ x", {}, "k == 3"),
        ("Surv(t, t, e) ~ x", {}, "must be later"),
        ("Surv(day, e) ~ x", {}, "Subtract the date"),
        ("Surv(t, e, type='left') ~ x", {}, "on the right"),
        ("Surv(t, e) ~ x + t", {}, "right-hand side"),
        ("Surv(t, e) ~ x | state", {}, "absorbed"),
        ("Surv(0 * t, t, e) ~ x", {"panel": ("state", "id")}, "names the subjects"),
        (FORMULA, {"family": "poisson"}, "Leave family= out"),
        (FORMULA, {"noise": "~ x"}, "noise="),
        (FORMULA, {"zero": "~ x"}, "zero="),
        (FORMULA + " + cluster(state)", {}, "groups="),
        (FORMULA, {"mean": "zero"}, "mean="),
        (FORMULA, {"monotone": {"x": "increasing"}}, "monotone="),
    ],
)
def test_bad_models(formula, options, message):
    with pytest.raises(polgp.PolgpError, match=message):
        gp(formula, DATA.assign(day=pd.Timestamp("2001-01-01")), **options)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"time": 99}, "times that the data cover"),
        ({"time": "soon"}, "must be a number"),
        ({"time": []}, "1 to 500"),
        ({"horizon": 0}, "horizon must be"),
        ({"time": 1, "horizon": 1}, "one of them"),
        ({"at": {"t": 1}}, "time="),
    ],
)
def test_bad_questions(asked, message):
    with pytest.raises(polgp.PolgpError, match=message):
        fit_of().ame(**asked)


def test_time_is_for_durations_alone():
    with pytest.raises(polgp.PolgpError, match="for durations"):
        gp("t ~ x", DATA, kernel="none").predict(time=1)


def test_a_level_without_events_is_named():
    with pytest.warns(polgp.PolgpWarning, match="no events where d is 1"):
        fit = gp(FORMULA, DATA.assign(e=DATA.e & (DATA.d == 0)))
    assert fit.ame("d").params.iloc[0] > 0


def test_a_handful_of_events_is_doubted():
    with pytest.warns(polgp.PolgpWarning, match="rests on 4 events"):
        gp("Surv(t, id < 4) ~ x", DATA, kernel="none")


def test_a_mean_that_cannot_vary_is_refused_and_survival_is_not():
    fit = gp(FORMULA, DATA.assign(t=1), kernel="none")
    with pytest.raises(polgp.PolgpError, match="same for all"):
        fit.ame()
    assert "time=" in str(fit.summary())
    assert fit.margins(time=1).params.iloc[0] == pytest.approx(1 - DATA.e.mean(), abs=0.02)


def test_a_band_stays_near_a_survival_of_nearly_zero():
    far = pd.DataFrame({"x": [6.0], "d": 1})
    band = fit_of("none").get_prediction(far, time=1.5).summary_frame().iloc[0]
    assert band["mean_ci_lower"] < band["mean"] < band["mean_ci_upper"] < 0.01


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9), st.booleans()), max_size=60))
def test_the_pieces_expect_as_many_events_as_there_are_in_each_interval(spells):
    start, length, events = np.array([(0, 3, True), *spells], dtype=float).T
    times, ones = np.array([start, start + length]), np.ones(len(start))
    clock = learn_clock(times, events, ones[:, None], 0 * ones, ones, ones, 1.0, False)[0]
    pieces = clock.pieces(times, events)
    assert_allclose(np.bincount(pieces.row, pieces.event), events)
    assert_allclose(*(np.bincount(pieces.interval, own) for own in pieces[2:]), atol=1e-6)


@pytest.mark.parametrize(
    "outcome", ["Surv(t, e, type='right')", "Surv(0 * t, t, e, type='counting')"]
)
def test_the_type_may_be_stated(outcome):
    assert_allclose(gp(f"{outcome} ~ x + d", DATA, kernel="none").params, fit_of("none").params)


def test_the_event_s_coding_is_that_of_the_whole_column():
    with pytest.raises(polgp.DataError, match="no events"):  # and not 1 for an event
        gp("Surv(t, status) ~ x", DATA.assign(status=DATA.e + 1), subset="status == 1")
    causes = DATA.assign(status=DATA.e * (1 + DATA.d))
    for data, subset in ((causes, "status > 0"), (causes.assign(x=DATA.x.where(DATA.e)), None)):
        with pytest.raises(polgp.DataError, match="holds 0, 1"):
            gp("Surv(t, status) ~ x", data, subset=subset)


def test_one_cause_among_several_has_a_hazard_but_no_survival_curve(tmp_path):
    data = DATA.assign(cause=np.where(DATA.e, np.where(DATA.k == 1, "vote", "war"), "none"))
    gp("Surv(t, cause == 'war') ~ x + d", data, kernel="none").save(tmp_path / "fit.polgp")
    fit = polgp.load(tmp_path / "fit.polgp")
    cox = PHReg(data.t, data[["x", "d"]], data.cause == "war", ties="efron").fit()
    assert_allclose(fit.ame(scale="link").params, cox.params, atol=0.01)
    for call in (fit.ame, fit.predict, lambda: fit.margins(time=1), lambda: fit.plot("t")):
        with pytest.raises(polgp.DataError, match=r"'none', 'vote'.*competing"):
            call()
    for text in (fit.summary(), polgp.table({"Cox": fit}), fit.methods()):
        assert "log relative hazard" in " ".join(str(text).split())
    any_cause = gp("Surv(t, cause != 'none') ~ x + d", data, kernel="none")
    assert_allclose(any_cause.ame().params, fit_of("none").ame().params)


def test_frequencies_of_spells_are_copies():
    spells, options = split(DATA), {"kernel": "none", "weights": "k", "weight_type": "frequency"}
    copies = spells.reset_index(drop=True).loc[lambda d: d.index.repeat(d.k)]
    apart = copies.assign(id=10 * copies.id + copies.groupby(level=0).cumcount())
    for rows, subjects in ((copies, {"groups": "id"}), (apart, {"panel": ("id", "start")})):
        ours = gp(SPELLS, spells, **options, **subjects)
        theirs = gp(SPELLS, rows, kernel="none", **subjects)
        assert ours.nobs == theirs.nobs
        ours, theirs = ours.ame(), theirs.ame()
        assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=2e-3)
    with pytest.raises(polgp.DataError, match="differ between the rows of one 'id'"):
        gp(SPELLS, spells.assign(k=1 + (spells.start > 0)), **options, panel=("id", "start"))


def test_frequencies_are_copies_under_a_kernel():
    data = DATA.assign(k=lambda own: own.k + 3 * (own.x > 0.5))
    counted = gp(FORMULA, data, weights="k", weight_type="frequency").ame()
    copied = gp(FORMULA, data.loc[data.index.repeat(data.k)]).ame()
    assert_allclose(counted.params / copied.bse, copied.tvalues, atol=1e-3)
    assert_allclose(counted.bse, copied.bse, rtol=1e-3)

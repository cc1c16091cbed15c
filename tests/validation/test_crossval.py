import numpy as np
import pandas as pd
import pytest
from saved.kinds import KINDS, fit_of, quiet_fit, simulated
from scipy import stats

from polgp import DataError, OptionError, PolgpWarning, SizeError

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")


def by_hand(formula, train, test, **options):
    fit = quiet_fit(formula, train, **options)
    frame = fit.get_prediction(test).summary_frame()
    sd = np.hypot(frame["mean_se"], fit.hyperparameters["sigma_y"])
    return stats.norm.logpdf(test.y, frame["mean"], sd)


def notes(result):
    return " ".join(result.notes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("brief_sampling")
def test_every_kind_of_model_is_scored_alike_by_every_route(kind):
    fit = fit_of(kind)
    # With groups=, loo leaves out whole clusters. Absorbed ones cannot be folds.
    folds = {"groups": "unit"} if kind == "panel" else {"k": 20}
    loo, kept, again = fit.loo(), fit.cv(**folds, refit=False), fit.cv(k=2, progress=False)
    assert np.isfinite([loo.elpd, loo.se, again.elpd]).all()
    assert np.isfinite(again.rmse) == (again.kind != "nominal")
    assert kept.elpd == pytest.approx(loo.elpd, abs=loo.se)
    assert kept.lpd == pytest.approx(loo.lpd) and loo.lpd > loo.elpd


@pytest.mark.parametrize("formula", ["y ~ x + party", "y ~ scale(x) + I(z > median(z))"])
def test_each_fold_is_the_fit_that_a_user_would_make(formula):
    data = simulated()
    rows = quiet_fit(formula, data).cv(k=3).to_frame()
    for fold in range(3):
        held = rows["fold"] == fold
        expected = by_hand(formula, data[~held], data[held])
        np.testing.assert_allclose(rows["elpd"][held], expected, atol=1e-6)


@pytest.mark.parametrize(
    "scheme", [{"k": 3}, {"groups": "unit"}, {"time": "year", "horizon": 2, "start": 2007}]
)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ gp(x) + (1 | unit)", {}),
        ("y ~ gp(x) + gp(year, by=unit)", {"rank": 60}),
        ("vote ~ gp(x) + (1 | unit)", {"family": "binomial"}),
        ("vote ~ x", {"family": "binomial", "latent": "ep"}),
    ],
)
def test_keeping_the_hyperparameters_equals_refits_that_fix_them(formula, options, scheme):
    data, options = (
        simulated(),
        {"kernel": "se"} | options | {"interactions": 0, "beta_prior": (0, 4.0)},
    )
    fixed = quiet_fit(formula, data, **options).hyperparameters
    fit = quiet_fit(formula, data, **options, hyperparameters=fixed)
    kept, again = fit.cv(**scheme, refit=False), fit.cv(**scheme, progress=False)
    np.testing.assert_allclose(kept.pointwise, again.pointwise, atol=2e-3)


def test_folds_are_seeded_stratified_and_even():
    fit, data = fit_of("logit"), simulated()
    folds = fit.cv(refit=False).to_frame()["fold"]
    counts = pd.crosstab(folds, data.vote)
    assert len(counts) == 10 and (counts.max() - counts.min() <= 1).all()
    assert set(counts.sum(axis=1)) == {6}
    assert folds.equals(fit.cv(refit=False).to_frame()["fold"])
    assert not folds.equals(fit.cv(refit=False, seed=1).to_frame()["fold"])


@pytest.mark.parametrize("scheme", [{"k": 4}, {"k": 3, "groups": "unit"}, {"time": "year"}])
def test_scores_do_not_depend_on_row_order_units_or_added_columns(scheme):
    data = simulated().assign(x=lambda d: d.x.round())
    order = np.random.default_rng(1).permutation(60)
    other = data.iloc[order].reset_index(drop=True).assign(x=lambda d: d.x * 7, more=np.arange(60))
    first, second = (quiet_fit("y ~ x + z", d, kernel="none").cv(**scheme) for d in (data, other))
    np.testing.assert_allclose(first.pointwise.iloc[order], second.pointwise, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ gp(x) + gp(year, by=unit)", {}),
        ("y ~ x + I(lag > mean(lag)) + bs(lag, df=4, extrapolation='extend')", {"kernel": "none"}),
        ("y ~ x", {"noise": "~ C(lag > mean(lag))"}),
    ],
)
def test_a_future_outcome_changes_no_earlier_score(formula, options):
    def scores(data):
        data = data.assign(lag=data.groupby("unit").y.shift())
        return quiet_fit(formula, data, **options).cv(time="year", start=2006).pointwise

    data = simulated()
    before = scores(data)
    after = scores(data.assign(y=data.y + 5 * (data.year == 2008)))
    year = data.year[before.index]
    assert before[year < 2006].isna().all() and before[year >= 2006].notna().all()
    pd.testing.assert_series_equal(before[year < 2008], after[year < 2008], check_exact=True)
    assert (before != after)[year >= 2008].all()


def test_the_horizon_keeps_the_periods_between_out_of_training():
    data = simulated()
    result = quiet_fit("y ~ x + year", data).cv(time="year", horizon=3, start=2009)
    expected = by_hand("y ~ x + year", data[data.year <= 2006], data[data.year == 2009])
    np.testing.assert_allclose(result.pointwise.dropna(), expected, atol=1e-6)
    assert "Scored, 6 rows: 'year' lies beyond" in notes(result)


@pytest.mark.parametrize(
    ("convert", "start"),
    [
        (lambda year: year, 2004.5),
        (lambda year: pd.to_datetime(year.astype(str)), "2005-01-01"),
        (lambda year: pd.to_datetime(year.astype(str)).dt.tz_localize("Asia/Tokyo"), "2005"),
        (lambda year: pd.to_datetime(year.astype(str)).dt.to_period("Y"), pd.Period("2005")),
        (lambda year: pd.Categorical(year, np.roll(np.arange(2000, 2010), 3)), 2005),
        (lambda year: pd.Categorical.from_codes(year - 2000, list("zyxwvutsrq"), True), "u"),
    ],
)
def test_periods_of_any_kind_start_in_the_middle(convert, start):
    data = simulated()
    fit = quiet_fit("y ~ x", data.assign(when=convert(data.year)), kernel="none")
    for given in (None, start):
        folds = fit.cv(time="when", start=given, refit=False).to_frame()["fold"]
        assert list(folds) == list(np.maximum(data.year - 2005, -1))


def test_new_groups_are_predicted_from_the_prior():
    data, formula = simulated(), "y ~ gp(x) + (1 | unit)"
    result = quiet_fit(formula, data).cv(groups="unit")
    held = data.unit == "c"
    expected = by_hand(formula, data[~held], data[held])
    np.testing.assert_allclose(result.pointwise[held], expected, atol=1e-6)
    assert "Scored, 60 rows: 'unit' is a new group" in notes(result)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("term", ["party", "C(ifelse(party == 'green', 'new', party))"])
def test_a_level_that_training_lacks_is_left_unscored(term, refit):
    data = simulated()
    data.loc[[0, 6], "party"] = "green"
    with pytest.warns(PolgpWarning, match="Not scored, 2 rows.*party") as caught:
        result = quiet_fit(f"y ~ x + {term}", data).cv(groups="unit", refit=refit)
    assert len(caught) == 1
    assert list(data.index[result.pointwise.isna()]) == [0, 6] and result.nobs == 58
    assert result.elpd == pytest.approx(result.pointwise.sum())


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [("y ~ gp(x)", {"approx": "hsgp"}, "box"), ("y ~ bs(x, df=4)", {"kernel": "none"}, "spline")],
)
def test_rows_that_a_fold_cannot_predict_are_left_unscored(formula, options, reason):
    data = simulated().assign(x=lambda d: d.x.clip(-1.5, 1.5))
    data.loc[57, "x"] = 500.0
    result = quiet_fit(formula, data, **options).cv(time="year", start=2009)
    assert list(result.pointwise[54:].isna()) == [False] * 3 + [True] + [False] * 2
    assert reason in notes(result)


def test_outcomes_that_training_lacks_are_left_unscored():
    data = simulated()
    data.loc[59, "grade"] = 4
    result = quiet_fit("grade ~ x", data, family="ordinal").cv(time="year", start=2009)
    assert result.nobs == 5 and np.isnan(result.pointwise[59])
    data.loc[data.year < 2003, "vote"] = "no"
    result = quiet_fit("vote ~ x", data, family="binomial", kernel="none").cv(
        time="year", start=2002
    )
    assert result.pointwise[data.year <= 2003].isna().all() and "constant" in notes(result)


def test_a_fold_that_cannot_be_fitted_is_reported():
    data = simulated()
    data.loc[[0, 6], "party"] = "green"
    fit = quiet_fit("y ~ party", data, kernel="none", beta_prior=(np.zeros(4), 1.0))
    result = fit.cv(groups="unit")
    assert result.nobs == 50 and "cannot be fitted" in notes(result)


def test_the_folds_doubts_make_one_warning():
    fit = quiet_fit("y ~ x", simulated(), method="mcmc", draws=20, chains=2, kernel="none")
    with pytest.warns(PolgpWarning, match="of 3 folds: The chains have not mixed") as caught:
        fit.cv(k=3)
    assert len(caught) == 1


def test_an_outcome_that_is_defined_from_every_row_is_reported():
    assert "defined from every row" in notes(quiet_fit("scale(y) ~ x", simulated()).cv(k=2))
    assert "defined from every row" not in notes(quiet_fit("exp(y) ~ x", simulated()).cv(k=2))


def test_threads_give_the_serial_scores():
    serial, parallel = (fit_of("logit").cv(refit=False, n_jobs=n).pointwise for n in (1, 2))
    np.testing.assert_allclose(parallel, serial, rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 1}, OptionError, "k must"),
        ({"k": 61}, OptionError, "from 2 to 60"),
        ({"k": "unit"}, OptionError, "k must"),
        ({"k": 7, "groups": "unit"}, OptionError, "6 groups"),
        ({"groups": "uni"}, DataError, "Did you mean 'unit'"),
        ({"groups": ["unit"]}, OptionError, "name of a column"),
        ({"groups": "gaps"}, DataError, "missing in 1 row"),
        ({"groups": "same"}, DataError, "one value"),
        ({"groups": "party"}, DataError, r"No row can be scored.*\(1 \| party\)"),
        ({"time": "unit"}, DataError, "order is not known"),
        ({"time": "year", "k": 5}, OptionError, "Leave out k"),
        ({"time": "year", "start": 2000}, OptionError, "between 2001 and 2009"),
        ({"time": "year", "start": 2010}, OptionError, "between 2001 and 2009"),
        ({"time": "year", "start": "2005"}, OptionError, "such as 2005"),
        ({"time": "year", "horizon": 10}, OptionError, "10 periods"),
        ({"time": "year", "horizon": 0}, OptionError, "horizon"),
        ({"horizon": 2}, OptionError, "need time="),
        ({"refit": "no"}, OptionError, "refit"),
        ({"n_jobs": 0}, OptionError, "n_jobs"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    data = simulated().assign(gaps=lambda d: d.year.where(d.index > 0), same=1)
    with pytest.raises(error, match=message):
        quiet_fit("y ~ x + party", data, kernel="none").cv(**arguments)


def test_too_many_refits_are_refused():
    with pytest.raises(SizeError, match="refit=False"):
        quiet_fit("y ~ x", simulated(1_200), kernel="none").cv(k=1_200)

"""Survey designs against R's survey, and clusters against clubSandwich: see references.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import polgp
from polgp import DataError, OptionError, gp

pytestmark = pytest.mark.filterwarnings("error", "ignore:One primary unit alone")
FOLDER = Path(__file__).parent
R = pd.read_csv(FOLDER / "references.csv", skipinitialspace=True)
STRAT, CLUS, TWO = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("strat", "clus", "two"))
STRAT = STRAT.eval("rate = 1 / pw").eval("some = pw * (mobility < 25)")
NHANES = pd.read_csv(FOLDER / "nhanes.csv.gz")
SCHOOLS = "api00 ~ ell + meals + stype"


def jackknife(data, unit, stratum):
    """One replicate without each unit, whose stratum's others make up for it."""
    sizes, columns, scales = unit.groupby(stratum).transform("nunique"), {}, []
    for label, rows in unit.groupby(unit).groups.items():
        n, others = sizes[rows[0]], stratum == stratum[rows[0]]
        columns[f"rep{label}"] = data.pw * np.where(others, (unit != label) * n / (n - 1), 1)
        scales.append((n - 1) / n * (1 - n / data.fpc[rows[0]] * (stratum.nunique() > 1)))
    options = {"weights": "pw", "replicates": list(columns), "replicate_scale": scales}
    return pd.concat([data, pd.DataFrame(columns)], axis=1), options


STRATIFIED = {"weights": "pw", "strata": "stype", "fpc": "fpc"}
CLUSTERED = {"weights": "pw", "groups": "dnum", "fpc": "fpc"}
NESTED = {"weights": "WTMEC2YR", "strata": "SDMVSTRA", "groups": "SDMVPSU"}
DESIGNS = {
    "strata": (STRAT, {"weights": "pw", "strata": "stype"}),
    "strata_fpc": (STRAT, STRATIFIED),
    "strata_fractions": (STRAT, STRATIFIED | {"fpc": "rate"}),
    "strata_clusters": (STRAT, {"weights": "pw", "strata": "stype", "groups": "dnum"}),
    "zero_weights": (STRAT, STRATIFIED | {"weights": "some"}),
    "subset": (STRAT, STRATIFIED | {"subset": "meals > 40"}),
    "clusters_fpc": (CLUS, CLUSTERED),
    "clusters_subset": (CLUS, CLUSTERED | {"subset": CLUS.ell > 15}),
    "two_stages": (TWO, CLUSTERED),
    "jackknife": jackknife(CLUS, CLUS.dnum, CLUS.dnum * 0),
    "stratified_jackknife": jackknife(STRAT, STRAT.index.to_series(), STRAT.stype),
    "nhanes": (NHANES, NESTED),
    "nhanes_subset": (NHANES, NESTED | {"subset": "race == 4"}),
    "nhanes_lone": (NHANES.query("~(SDMVSTRA in [75, 80] and SDMVPSU == 2)"), NESTED),
}


def assert_as_in_r(design, quantity, estimates, errors, rtol=0.005):
    theirs = R[(R.design == design) & (R.quantity == quantity)]
    assert_allclose((estimates.to_numpy() - theirs.estimate) / theirs.se, 0, atol=0.02)
    assert_allclose(errors, theirs.se, rtol=rtol)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_linear_fit_gives_svyglm_svymean_and_svyby(design):
    data, options = DESIGNS[design]
    formula, by, family = SCHOOLS, "stype", "gaussian"
    if design.startswith("nhanes"):
        formula, by, family = "HI_CHOL ~ agecat + RIAGENDR", "agecat", "binomial"
    fit = gp(formula, data, family, kernel="none", beta_prior=(0, 1e10), **options)
    assert_as_in_r(design, "glm", fit.params, fit.bse)
    for quantity, means in {"mean": fit.margins(), "by": fit.margins(by=by)}.items():
        assert_as_in_r(design, quantity, means.params, means.bse)
    df = R.query("design == @design and quantity == 'mean'").df.item()
    if np.isfinite(df):
        means = fit.margins().to_frame().iloc[0]
        assert (means.conf_high - means.estimate) / means.std_error == pytest.approx(
            stats.t.ppf(0.975, df)
        )


@pytest.mark.parametrize(("design", "weights"), [("cr2", None), ("weighted_cr2", "pw")])
def test_clusters_get_clubsandwichs_errors_and_degrees_of_freedom(design, weights):
    fit = gp(SCHOOLS, TWO, kernel="none", groups="dnum", weights=weights, beta_prior=(0, 1e12))
    # Under these weights a few rows carry the high schools' coefficient, so its error is raised.
    raised = (fit.params.index == "stype[T.H]") & bool(weights)
    assert ("stype[T.H]" in "".join(fit.coefficients().error_notes)) == raised.any()
    theirs = R[(R.design == design) & (R.quantity == "glm")].se.to_numpy()
    assert (fit.bse > theirs)[raised].all()
    assert_as_in_r(design, "glm", fit.params, fit.bse.mask(raised, theirs), rtol=1e-4)
    critical = (fit.conf_int()[1] - fit.params) / fit.bse
    assert_allclose(critical[~raised], stats.t.ppf(0.975, R[R.design == design].df[~raised]), 1e-4)


@pytest.mark.parametrize(("clusters", "treated", "df"), [(6, 3, 4), (4, 2, 2), (10, 5, 8)])
@pytest.mark.parametrize("kernel", ["none", "auto"])
def test_equal_clusters_half_of_them_treated_give_the_t_test_of_their_means(
    clusters, treated, df, kernel
):
    cluster = np.repeat(range(clusters), 12)
    data = pd.DataFrame({"g": cluster, "d": cluster < treated})
    data["y"] = np.random.default_rng(0).normal(size=len(data))
    means = data.groupby("g").y.mean()
    test = stats.ttest_ind(means[:treated], means[treated:])
    effect = gp("y ~ d", data, groups="g", kernel=kernel).ame()
    assert test.df == df and effect.pvalues.item() == pytest.approx(test.pvalue, rel=1e-3)


@pytest.mark.parametrize("kernel", ["none", "auto", "se"])
def test_a_weighted_mean_is_the_populations_unless_the_sample_is_asked_for(kernel):
    fit = gp("api00 ~ ell + meals + mobility", CLUS, weights="pw", groups="dnum", kernel=kernel)
    mean, own = fit.margins(), fit.margins(target="sample")
    assert mean.params.item() == own.params.item() == pytest.approx(644.17, abs=0.05)
    assert mean.bse.item() == pytest.approx(23.8, rel=0.12) and own.bse.item() < 12
    assert "population" in " ".join(mean.notes) and "population" not in " ".join(own.notes)
    assert_allclose(fit.margins(newdata=CLUS).bse, own.bse)


@pytest.mark.parametrize("design", ["strata_fpc", "two_stages", "jackknife"])
def test_a_kernel_keeps_the_design_and_survives_saving_and_folds(design, tmp_path):
    data, options = DESIGNS[design]
    fit = gp(SCHOOLS, data, subset="meals >= 0", **options)
    theirs = R.query("design == @design and quantity == 'mean'")
    assert_allclose(fit.margins().bse, theirs.se, rtol=0.12)
    fit.save(tmp_path / "fit.polgp")
    assert str(polgp.load(tmp_path / "fit.polgp").summary()) == str(fit.summary())
    assert "design-based" in str(fit.summary()) and np.isfinite(fit.cv(k=2).elpd)


@pytest.mark.parametrize("options", [{}, {"cov_type": "posterior"}, {"weights": "pw"}])
def test_the_populations_average_slope_varies_with_the_rows_drawn(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2_000), "pw": 1.0})
    data["y"] = data.x**2 + 0.05 * rng.normal(size=2_000)
    fit = gp("y ~ x + I(x**2)", data, kernel="none", **options)
    expected = 2 * data.x.std() / np.sqrt(2_000)
    for rows in (None, data):
        assert fit.ame(target="population", newdata=rows).bse.item() == pytest.approx(
            expected, rel=0.01
        )
    assert fit.ame(target="sample").bse.item() < expected / 20


def test_lone_units_are_named():
    with pytest.warns(polgp.PolgpWarning, match="alone was drawn in the strata 75.*80"):
        gp("HI_CHOL ~ agecat", DESIGNS["nhanes_lone"][0], "binomial", kernel="none", **NESTED)


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        (STRAT, STRATIFIED | {"fpc": "meals"}, DataError, "varies within"),
        (STRAT.assign(fpc=20), STRATIFIED, DataError, "100 primary units were drawn"),
        (STRAT, {"strata": "stype", "fpc": "fpc"}, DataError, "need weights="),
        (STRAT.assign(h=np.where(STRAT.ell > 5, 1, np.nan)), {"strata": "h"}, DataError, "missing"),
        (STRAT, {"strata": "dnum", "groups": "dnum"}, DataError, "Every stratum has one"),
        (STRAT, {"strata": "nowhere"}, DataError, "'nowhere'"),
        (STRAT, STRATIFIED | {"cov_type": "posterior"}, OptionError, "design-based"),
        (STRAT, STRATIFIED | {"groups": ["dnum", "ell"]}, OptionError, "primary units"),
        (STRAT, STRATIFIED | {"weight_type": "precision"}, OptionError, "survey's design"),
        (STRAT, {"weights": "pw", "replicates": ["pw", "some"]}, OptionError, "replicate_scale="),
        (
            STRAT.assign(a=0.5, b=1.5),
            {"weights": "pw", "replicates": ["a", "b"], "replicate_scale": 0.5},
            DataError,
            "multiply each by the weights",
        ),
    ],
)
def test_a_design_that_cannot_be_read_is_refused(data, options, error, words):
    with pytest.raises(error, match=words):
        gp(SCHOOLS, data, **options)


def test_strata_may_be_the_combinations_of_columns():
    data = NHANES.assign(region=NHANES.SDMVSTRA // 4, town=NHANES.SDMVSTRA % 4)
    options = NESTED | {"strata": ["region", "town"], "kernel": "none"}
    found = gp("HI_CHOL ~ agecat + RIAGENDR", data, "binomial", **options).margins()
    assert_as_in_r("nhanes", "mean", found.params, found.bse)
    with pytest.raises(DataError, match=r"'town' \(in strata\) is missing"):
        gp("HI_CHOL ~ agecat", data.assign(town=data.town.where(data.race > 1)), **options)


def test_methods_say_how_replicates_were_used():
    data, options = DESIGNS["jackknife"]
    text = gp(SCHOOLS, data, kernel="none", **options).methods()
    assert "fitted again to each replicate" in text and "full sample's estimate" in text
    assert "Binder" not in text

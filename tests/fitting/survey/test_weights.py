"""Frequency and precision weights, zero weights, subsets, and trials."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from agreement import assert_effects_agree
from models import simulate
from numpy.testing import assert_allclose
from scipy import stats

import polgp
from polgp import DataError, OptionError, gp

pytestmark = pytest.mark.filterwarnings("error")
DATA = simulate(150).assign(count=np.resize([1, 4, 2, 7, 1], 150))
REPEATED = DATA.loc[DATA.index.repeat(DATA["count"])]
FLAT = {"kernel": "none", "beta_prior": (0, 1e6)}


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "ordinal"])
@pytest.mark.parametrize("options", [{}, {"groups": "g"}, {"cov_type": "robust"}], ids=str)
def test_frequencies_are_repeated_rows(family, options):
    formula, options = f"{family} ~ x + z + party", FLAT | options
    with warnings.catch_warnings(record=True) as caught:
        # Copies inflate the test of parallel lines. Both fits must say the same, as checked below.
        warnings.filterwarnings("always", "The predictors do not move every threshold")
        fit = gp(formula, DATA, family, weights="count", weight_type="frequency", **options)
        first = len(caught)
        repeated = gp(formula, REPEATED, family, **options)
    assert fit.nobs == fit.ame().nobs == len(REPEATED) and len(fit.predict()) == len(DATA)
    said = [str(warning.message) for warning in caught]
    assert fit.cov_type == repeated.cov_type and said[:first] == said[first:]
    for asked in ({}, {"by": "h"}, {"target": "population"}):
        assert_effects_agree(fit, repeated, shift=0.005, ratio=0.002, **asked)
    assert_allclose(fit.ame().conf_int(), repeated.ame().conf_int(), atol=1e-3)
    ours, theirs = fit.loo(), repeated.loo()
    assert_allclose([ours.elpd, ours.se, ours.nobs], [theirs.elpd, theirs.se, theirs.nobs], 2e-3)


@pytest.mark.parametrize("kernel", ["auto", "se"])
def test_frequencies_do_not_turn_into_roughness(kernel):
    data = DATA.drop_duplicates("x")
    fit = gp("gaussian ~ x + z", data, kernel=kernel, weights="count", weight_type="frequency")
    repeated = gp("gaussian ~ x + z", data.loc[data.index.repeat(data["count"])], kernel=kernel)
    assert_effects_agree(fit, repeated, shift=0.4, ratio=0.15)
    assert fit.hyperparameters["sigma_y"] > 0.4


def test_a_table_of_huge_frequencies():
    table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [6e7, 4e7, 5e7, 5e7]})
    effect = gp("y ~ d", table, "binomial", weights="n", weight_type="frequency").ame()
    assert_allclose([effect.params.item(), effect.bse.item()], [0.1, np.sqrt(0.49 / 1e8)], 1e-3)


def test_precisions_give_weighted_least_squares():
    options = {"weights": "w", "weight_type": "precision", "method": "ml"} | FLAT
    wls = smf.wls("gaussian ~ x + z", DATA, weights=DATA.w).fit()
    fit = gp("gaussian ~ x + z", DATA, cov_type="posterior", **options)
    assert_allclose([fit.params, fit.bse], [wls.params, wls.bse], rtol=1e-3)
    assert fit.hyperparameters["sigma_y"] ** 2 == pytest.approx(wls.scale, rel=1e-3)
    assert_allclose(gp("gaussian ~ x + z", DATA, **options).bse, wls.HC3_se, rtol=1e-3)
    assert fit.margins().params.item() == pytest.approx(
        np.average(DATA.gaussian, weights=DATA.w), abs=1e-6
    )
    new = DATA.head(5)
    ours, theirs = fit.get_prediction(new), wls.get_prediction(new, weights=new.w)
    limits = ["obs_ci_lower", "obs_ci_upper"]
    assert_allclose(ours.summary_frame()[limits], theirs.summary_frame()[limits], atol=0.03)
    assert fit.get_prediction(new.drop(columns="w")).summary_frame()[limits].isna().all(axis=None)
    left_out = (
        smf.wls("gaussian ~ x + z", DATA[1:], weights=DATA.w[1:]).fit().get_prediction(new[:1])
    )
    sd = np.sqrt(wls.scale * (1 / DATA.w[0] + left_out.var_pred_mean / left_out.var_resid))
    score = stats.norm.logpdf(DATA.gaussian[0], left_out.predicted_mean, sd)
    assert fit.loo().pointwise[0] == pytest.approx(score.item(), abs=0.01)


@pytest.mark.parametrize("kernel", ["auto", "se"])
def test_precisions_let_a_kernel_find_the_curve_whatever_their_scale(kernel):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(-2, 2, 300), "n": rng.choice([1.0, 400.0], 300)})
    data["y"] = np.sin(2 * data.x) + 2 * rng.normal(size=300) / np.sqrt(data.n)
    fit, scaled = (
        gp("y ~ x", data.assign(n=data.n * k), weights="n", weight_type="precision", kernel=kernel)
        for k in (1, 1e6)
    )
    assert (fit.predict() - np.sin(2 * data.x)).std() < 0.04
    assert fit.hyperparameters["sigma_y"] == pytest.approx(2, rel=0.1)
    assert_effects_agree(fit, scaled, shift=0.02, ratio=0.01)


@pytest.mark.parametrize("weight_type", ["sampling", "frequency", "precision"])
def test_rows_of_weight_zero_are_left_out_and_counted(weight_type):
    data = DATA.assign(count=DATA["count"] * (DATA.z < 1))
    options = {"weights": "count", "weight_type": weight_type}
    fit, dropped = (gp("gaussian ~ x", d, **options) for d in (data, data[data.z < 1]))
    assert_effects_agree(fit, dropped, shift=1e-9, ratio=1e-9)
    assert f"weight of zero: {(data.z >= 1).sum()} rows" in str(fit.summary())
    assert_allclose(fit.ame(newdata=data, weights="count").params, fit.ame(weights="count").params)


def test_a_subset_is_an_expression_or_a_mask():
    least, data = -0.5, DATA.assign(h=DATA.h.where(DATA.x < 1.5)).set_axis(DATA.index[::-1] * 3)
    mask = (data.z > least) & data.h.isin(list("ijk"))
    expected = gp("gaussian ~ x + z", data[mask])
    nullable = mask.astype("boolean").where(mask)
    for subset in ("z > @least and h in ['i', 'j', 'k']", mask, mask[::-1], list(mask), nullable):
        pd.testing.assert_series_equal(
            gp("gaussian ~ x + z", data, subset=subset).predict(), expected.predict()
        )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"subset": "zz > 1"}, OptionError, "cannot be evaluated.*zz"),
        ({"subset": "z + 1"}, OptionError, "must be a condition"),
        ({"subset": [0, 1, 2]}, OptionError, "150 rows"),
        ({"subset": "z > 99"}, DataError, "leaves no row"),
        ({"weights": "w", "weight_type": "frequency"}, DataError, "not whole"),
        ({"weight_type": "frequency"}, OptionError, "needs weights="),
        (
            {"weights": "w", "weight_type": "precision", "family": "poisson"},
            OptionError,
            "gaussian",
        ),
    ],
)
def test_bad_weights_and_subsets_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        gp("poisson ~ x", DATA, **options)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_binomial_counts_average_over_trials(link):
    table = pd.DataFrame({"d": [0, 1] * 3, "g": list("aabbcc"), "yes": [100, 200, 8, 2, 9, 1]})
    table["no"] = [400, 300, 2, 8, 1, 9]
    trials = pd.concat(table.loc[table.index.repeat(table[k])].assign(y=k) for k in ("no", "yes"))
    options = {"family": "binomial", "link": link} | FLAT
    fit, single = gp("cbind(yes, no) ~ d * g", table, **options), gp("y ~ d * g", trials, **options)
    assert_effects_agree(fit, single, shift=1e-4, ratio=1e-4)
    assert fit.ame("d").params.item() > 0.1 > -0.1 > fit.ame("d", weights=False).params.item()
    assert_allclose(fit.margins(newdata=table).params, single.margins().params)
    assert "does not give" in " ".join(fit.margins(newdata=table[["d", "g"]]).notes)


@pytest.mark.parametrize(
    ("family", "link"),
    [
        (sm.families.Binomial(sm.families.links.Probit()), "logit"),
        (sm.families.Poisson(sm.families.links.Identity()), "log"),
    ],
)
def test_a_familys_own_link_may_not_be_contradicted(family, link):
    with pytest.raises(polgp.OptionError, match="Leave one out"):
        gp("binomial ~ x", DATA, family, link=link)


def test_a_row_with_copies_is_not_alone_in_its_absorbed_group():
    data = DATA.assign(unit=np.where(DATA.index < 20, DATA.index, 20 + DATA.index % 9))
    formula, repeated = "poisson ~ x + z | unit", data.loc[data.index.repeat(data["count"])]
    fit = gp(formula, data, "poisson", kernel="none", weights="count", weight_type="frequency")
    expanded = gp(formula, repeated, "poisson", kernel="none")
    assert fit.nobs == expanded.nobs < len(repeated)
    assert_effects_agree(fit, expanded, shift=0.005, ratio=0.005)


def test_precisions_weight_the_averages_as_beside_wls():
    data, formula = DATA.assign(w=np.exp(DATA.z)), "gaussian ~ x * z"
    fit = gp(formula, data, weights="w", weight_type="precision", **FLAT)
    beta = smf.wls(formula, data, weights=data.w).fit().params
    slopes = beta["x"] + beta["x:z"] * data.z
    assert fit.ame("x").params.item() == pytest.approx(np.average(slopes, weights=data.w), 1e-4)
    assert fit.ame("x", weights=False).params.item() == pytest.approx(slopes.mean(), 1e-4)


def test_a_lone_row_of_many_trials_is_not_alone_in_its_absorbed_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": [*range(8), *np.repeat(range(8, 14), 5)], "x": rng.normal(size=38)})
    table["yes"] = 1 + rng.binomial(28, stats.logistic.cdf(table.x - 3 * (table.g < 8)))
    table["no"] = 30 - table.yes
    trials = pd.concat(
        table.loc[table.index.repeat(table[k])].assign(y=y) for y, k in enumerate(["no", "yes"])
    )
    logit = smf.logit("y ~ x + C(g)", trials).fit(disp=0).get_margeff()
    found = gp("cbind(yes, no) ~ x | g", table, "binomial", kernel="none").ame()
    assert found.params.item() == pytest.approx(logit.margeff[-1], rel=5e-3)
    assert found.bse.item() == pytest.approx(logit.margeff_se[-1], rel=0.35)  # robust, on 38 rows


@pytest.mark.parametrize("formula", ["binomial ~ party + h", "binomial ~ party"])
def test_counts_of_a_table_are_not_taken_for_sampling_weights(formula):
    table = DATA.value_counts(["binomial", "party", "h"]).rename("n").reset_index()
    table = table.assign(label=table.index, share=table.n / 150, treated=table.h == "i")
    with pytest.raises(OptionError, match="N is 150, give weight_type='frequency'"):
        gp(formula, table.drop(columns="treated"), "binomial", weights="n")
    call = {"weights": "n", "kernel": "none"}
    assert gp(formula, table, "binomial", weight_type="sampling", **call).nobs == len(table)
    assert gp(formula, table, "binomial", weight_type="frequency", **call).nobs == 150


def test_designs_do_not_take_counts_for_sampling_weights():
    table = DATA.assign(d=DATA.x > 0).value_counts(["binomial", "party", "d"]).reset_index()
    call = {"treatment": "d", "weights": "count", "kernel": "none"}
    for stated in ({}, {"weight_type": "frequency"}):
        with pytest.raises(OptionError, match="repeat the rows"):
            polgp.ate("binomial ~ party", table, **call, **stated)
    assert polgp.ate("binomial ~ 1", table, weight_type="sampling", **call).nobs == len(table)


def test_whole_weights_of_a_sample_or_a_panel_are_sampling_weights():
    panel = pd.DataFrame({"unit": np.arange(150) // 10, "year": np.arange(150) % 10})
    panel = panel.assign(binomial=DATA.binomial, count=DATA["count"])
    for data, right in ((DATA, "party"), (DATA, "x"), (panel, "C(unit) + year")):
        assert gp(f"binomial ~ {right}", data, weights="count", kernel="none").nobs == 150

"""Effects on real data, beside the tool that a researcher would otherwise use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import polgp
from polgp import gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ExtrapolationWarning")


def load(name):
    return pd.read_csv(Path(__file__).with_name("data") / f"{name}.csv.xz")


def assert_like_logit(formula, data, name, most=1.15):
    ours = gp(formula, data, "binomial").ame(name).to_frame().iloc[0]
    theirs = smf.logit(formula, data).fit(disp=False).get_margeff().summary_frame().loc[name]
    assert (ours.contrast, ours.estimand) == ("per unit", "overlap")
    assert ours.estimate == pytest.approx(theirs["dy/dx"], abs=0.5 * theirs["Std. Err."])
    assert 0.9 < ours.std_error / theirs["Std. Err."] < most
    return ours


def test_schooling_and_wells():
    wells = polgp.datasets.load("wells").assign(switch=lambda d: 1 * (d.switch == "yes"))
    formula = "switch ~ np.log(arsenic) + distance + education + C(association)"
    assert assert_like_logit(formula, wells, "education").statistic > 4


def test_young_children_and_work():
    formula = "inlf ~ nwifeinc + educ + exper + age + kidslt6 + kidsge6"
    assert_like_logit(formula, load("mroz"), "kidslt6")


def test_prenatal_visits():
    births, formula = load("bwght2"), "bwght ~ mage + meduc + npvis + monpre + cigs + male + mwhte"
    ours, ols = gp(formula, births).ame("npvis"), smf.ols(formula, births).fit(cov_type="HC3")
    assert ours.params["npvis"] == pytest.approx(ols.params["npvis"], abs=ols.bse["npvis"] / 2)
    assert 0.9 < ours.bse["npvis"] / ols.bse["npvis"] < 1.15


def test_an_effect_is_borne_out_by_the_predictions():
    resumes = load("resumes")
    fit = gp("call ~ " + " + ".join(resumes.columns.drop("call")), resumes, "binomial")
    high, low = (fit.predict(resumes.assign(honors=level)).mean() for level in ("yes", "no"))
    effect = fit.ame("honors")
    assert effect.params.item() == pytest.approx(high - low, abs=effect.bse.item() / 2)
    assert effect.bse.item() < 0.025


def test_a_survey_s_means_by_a_column_outside_the_formula():
    ces = polgp.datasets.load("ces11")
    design = {"weights": "weight", "strata": "province", "fpc": "population"}
    means = gp("abortion ~ gender + urban", ces, "binomial", **design).margins(by="importance")
    yes = ces.weight * (ces.abortion == "Yes")
    shares = yes.groupby(ces.importance).sum() / ces.weight.groupby(ces.importance).sum()
    assert_allclose(means.params, shares, atol=1e-3)
    # The errors of weighted shares, but for the strata.
    parts = yes - ces.weight * shares[ces.importance].to_numpy()
    totals = ces.weight.groupby(ces.importance).sum()
    assert_allclose(means.bse, np.sqrt((parts**2).groupby(ces.importance).sum()) / totals, 0.05)


@pytest.mark.parametrize("kernel", ["auto", "none"])
def test_random_slopes_stand_for_their_population(kernel):
    fit = gp("Reaction ~ Days + (Days | Subject)", polgp.datasets.load("sleepstudy"), kernel=kernel)
    effect = fit.ame()
    assert effect.params.item() == pytest.approx(10.467, abs=0.1)  # lme4's
    assert effect.bse.item() == pytest.approx(1.546, rel=0.05)
    assert fit.ame(target="sample").bse.item() < 0.8


@pytest.mark.parametrize(
    ("running", "estimate", "error"),
    [("lagdemvoteshare", 18.44, 3.17), ("demvoteshare", 46.69, 2.09)],
)
def test_elections_that_repeat_their_margins(running, estimate, error):
    """Beside rdrobust's estimate and robust error, with each margin as a cluster."""
    effect = polgp.rd("score ~ 1", load("elections"), running=running, cutoff=0.5)
    assert effect.params.item() == pytest.approx(estimate, abs=error)
    assert effect.bse.item() == pytest.approx(error, rel=0.25)

"""With no kernel, a duration model is Cox's. `references.R` wrote what R's survival gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

from polgp import gp

FOLDER = Path(__file__).parent
VETERAN, HEART, REFERENCES = (
    pd.read_csv(FOLDER / f"{name}.csv") for name in ("veteran", "heart", "references")
)
DAYS, MONTHS = (f"Surv({time}, status) ~ karno + age + trt" for time in ("time", "month"))
SPELLS = "Surv(start, stop, event) ~ age + year + surgery + transplant"
PATIENT = pd.DataFrame({"karno": [70], "age": 60, "trt": 1})


def reference(case):
    return REFERENCES[REFERENCES["case"] == case].set_index("name")


@pytest.mark.parametrize(
    ("case", "formula", "data", "options", "se_tolerance"),
    [
        ("days", DAYS, VETERAN, {}, 0.02),
        ("months", MONTHS, VETERAN, {}, 0.02),
        ("offset", DAYS + " + offset(log(w))", VETERAN, {}, 0.02),
        ("spells", SPELLS, HEART, {}, 0.03),
        # R's sandwich has no correction for leverage.
        ("robust", DAYS, VETERAN, {"cov_type": "robust"}, 0.1),
        ("weighted", DAYS, VETERAN, {"weights": "w"}, 0.1),
        ("clustered", SPELLS, HEART, {"groups": "id"}, 0.1),
    ],
    ids=lambda value: value if isinstance(value, str) and "~" not in value else "",
)
def test_coefficients_are_coxs(case, formula, data, options, se_tolerance):
    fit, theirs = gp(formula, data, kernel="none", **options), reference(case)
    assert list(fit.params.index) == [name.rstrip("1") for name in theirs.index]
    assert np.abs((fit.params.to_numpy() - theirs["estimate"]) / theirs["se"]).max() < 0.03
    assert_allclose(fit.bse, theirs["se"], rtol=se_tolerance)


@pytest.mark.parametrize(("case", "formula"), [("days curve", DAYS), ("months curve", MONTHS)])
def test_a_patients_curve_is_survfits(case, formula):
    theirs, fit = reference(case), gp(formula, VETERAN, kernel="none")
    ours = fit.get_prediction(PATIENT, time=theirs.index.astype(float)).summary_frame()
    assert_allclose(ours["mean"], theirs["estimate"], atol=0.002)
    assert_allclose(ours["mean_se"], theirs["se"], rtol=0.06)


def test_the_restricted_mean_is_survfits():
    ours = gp(DAYS, VETERAN, kernel="none").predict(PATIENT, horizon=200)
    assert_allclose(ours, reference("mean")["estimate"], rtol=0.003)


def test_with_no_predictor_the_curve_is_kaplan_and_meiers():
    theirs = reference("kaplan-meier")
    ours = gp("Surv(time, status) ~ 1", VETERAN).margins(time=theirs.index.astype(float))
    assert_allclose(ours.params, theirs["estimate"], atol=0.005)
    assert_allclose(ours.bse, theirs["se"], rtol=0.03)


@pytest.mark.parametrize("shape", [0.3, 4.0])
def test_strong_effects_and_a_steep_baseline_do_not_part_it_from_phreg(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    ends = (rng.exponential(size=1500) / np.exp(X @ [2.0, -1.0])) ** (1 / shape)
    time = np.minimum(ends, rng.permutation(ends) * 2)
    data = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "t": time, "e": time == ends})
    fit, theirs = gp("Surv(t, e) ~ x + z", data, kernel="none"), PHReg(time, X, time == ends).fit()
    assert np.abs((fit.params - theirs.params) / theirs.bse).max() < 0.05
    assert_allclose(fit.bse, theirs.bse, rtol=0.25)

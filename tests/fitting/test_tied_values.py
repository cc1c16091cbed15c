"""Errors that tied rows share do not turn into roughness, and real fine structure stays."""

import numpy as np
import pandas as pd
import pytest

import polgp
from polgp import ApproximationWarning, gp

pytestmark = pytest.mark.filterwarnings("error")


def classrooms(seed):
    """As in Project STAR: 300 teachers of 18 pupils, whose experience adds 0.02 a year."""
    rng, teacher = np.random.default_rng(seed), np.repeat(range(300), 18)
    data = pd.DataFrame({"teacher": teacher, "girl": rng.integers(0, 2, len(teacher))})
    data["years"] = rng.gamma(2.5, 4, 300).round()[teacher] % 30
    data["size"] = rng.choice(["small", "regular", "aide"], 300)[teacher]
    errors = 0.5 * rng.normal(size=300)[teacher] + rng.normal(size=len(teacher))
    return data.assign(y=0.02 * data.years + 0.2 * data.girl + errors)


def test_teachers_errors_stay_out_of_the_curve_of_their_experience():
    formulas = ["y ~ years", "y ~ years + size + girl"] * 4
    fits = [gp(formula, classrooms(seed)) for seed, formula in enumerate(formulas)]
    assert sum(fit.cov_type == "cluster" for fit in fits) >= 4  # the others' curves were smooth
    slopes = pd.concat(fit.ame("years").to_frame() for fit in fits)
    assert slopes.estimate.mean() == pytest.approx(0.02, abs=0.01)
    assert slopes.std_error.max() < 0.015
    curves = [fit.margins(at={"years": list(range(21))}).params for fit in fits]
    assert np.abs(np.diff(curves, 2)).mean() < 0.02


def test_a_binary_outcome():
    slope = gp("I(y > 0) ~ years + size", classrooms(1), "binomial").ame("years")
    assert slope.params.item() == pytest.approx(0.007, abs=0.007) and slope.bse.item() < 0.01


def test_the_values_are_clusters_unless_the_call_chooses_its_errors():
    data = classrooms(0)
    found, named = (gp("y ~ years", data, **own).ame() for own in ({}, {"groups": "years"}))
    assert "by years" in str(found) and "by years" in str(named)
    assert found.bse.item() == pytest.approx(named.bse.item(), rel=0.02)
    with pytest.warns(ApproximationWarning, match="each value of years share an error.*groups="):
        assert gp("y ~ years", data, cov_type="robust").cov_type == "robust"


def test_named_clusters_need_no_warning():
    slope = gp("y ~ years + size + girl", classrooms(0), groups="teacher").ame("years")
    assert abs(slope.params.item() - 0.02) < 3 * slope.bse.item() < 0.05


@pytest.mark.parametrize("period", [8, 20])
def test_a_series_with_replicates_keeps_its_cycle(period):
    day = np.repeat(np.arange(200.0), 4)
    truth = np.sin(2 * np.pi * day / period)
    data = pd.DataFrame({"day": day, "y": truth + np.random.default_rng(0).normal(0, 0.3, 800)})
    assert (gp("y ~ day", data).predict() - truth).std() < 0.12


def test_the_motorcycle_keeps_its_dip():
    fit = gp("accel ~ times", polgp.datasets.load("mcycle"))
    before, dip, rebound = fit.predict(pd.DataFrame({"times": [10, 21, 31]}))
    assert abs(before) < 10 and dip < -105 and rebound > 25

"""Linear multilevel models against lme4. `references.R` stored its results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polgp

HERE = Path(__file__).parent
REFERENCES = pd.read_csv(HERE / "references.csv")
CASES = list(REFERENCES[["data", "family", "formula"]].drop_duplicates().itertuples(False, None))


# Where the prior on a variance matters. Each has a test of its own.
SMALL_CLUSTERS = ("clusters", "binomial", "y ~ x + w + (1 | g)")
FAINT_VARIANCE = ("students", "gaussian", "y ~ service + (1 | s) + (1 | d) + (1 | dept)")


def data_of(name):
    if name == "students":
        return (rows := data_of("insteval"))[rows.s.rank(method="dense") <= 300]
    if name == "sleepstudy":
        return polgp.datasets.load(name)
    return pd.read_csv(next(HERE.glob(f"{name}.csv*")))


def fit_of(case, **options):
    name, family, formula = case
    return polgp.gp(formula, data_of(name), family, kernel="none", cov_type="posterior", **options)


def lme4(case, quantity):
    own = (REFERENCES[["data", "family", "formula", "quantity"]] == [*case, quantity]).all(axis=1)
    return REFERENCES.value[own].to_numpy()


@pytest.mark.parametrize(
    "case", [c for c in CASES if c not in (SMALL_CLUSTERS, FAINT_VARIANCE)], ids=str
)
def test_estimates_and_errors_are_within_a_tenth_of_an_error(case):
    fit, error = fit_of(case), lme4(case, "std_error")
    assert fit.converged
    assert np.abs((fit.params - lme4(case, "estimate")) / error).max() < 0.1
    assert np.abs(fit.bse / error - 1).max() < 0.1


def test_the_prior_keeps_a_faint_variance_away_from_zero():
    """Of 300 students' 14 departments. That moves an estimate by an eighth of its error."""
    fit, error = fit_of(FAINT_VARIANCE), lme4(FAINT_VARIANCE, "std_error")
    assert 1 < fit.hyperparameters.min() / lme4(FAINT_VARIANCE, "hyperparameter").min() < 2
    assert np.abs((fit.params - lme4(FAINT_VARIANCE, "estimate")) / error).max() < 0.15


def test_a_logit_with_small_clusters():
    """glmer's variance is too small here, so the default's prior moves towards exact quadrature."""
    glmer, exact, error = (lme4(SMALL_CLUSTERS, q) for q in ("estimate", "quadrature", "std_error"))
    # The joint mode of coefficients and groups' effects is far too near zero.
    assert np.abs((lme4(SMALL_CLUSTERS, "joint_mode") - glmer) / error).max() > 0.5
    default, unpenalised = fit_of(SMALL_CLUSTERS), fit_of(SMALL_CLUSTERS, method="ml")
    for fit, expected in ((unpenalised, glmer), (default, exact)):
        assert np.abs((fit.params - expected) / error).max() < 0.1
        assert np.abs(fit.bse / error - 1).max() < 0.1


@pytest.mark.parametrize("case", [c for c in CASES if c[1] == "gaussian"], ids=str)
def test_without_hyperpriors_it_is_reml(case):
    fit = fit_of(case, method="ml")
    assert np.abs((fit.params - lme4(case, "estimate")) / fit.bse).max() < 0.01
    assert_allclose(fit.bse, lme4(case, "std_error"), rtol=1e-2)
    # lme4 lists the groupings by their number of levels.
    expected = np.sort(lme4(case, "hyperparameter"))
    assert_allclose(np.sort(fit.hyperparameters), expected, rtol=1e-2, atol=2e-2)
    if case[0] == "sleepstudy":
        assert_allclose(fit.random_effects().estimate, lme4(case, "effect"), atol=0.02)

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


def fit_of(name, family, formula, **options):
    data = polgp.datasets.load(name) if name == "sleepstudy" else pd.read_csv(HERE / f"{name}.csv")
    return polgp.gp(formula, data, family, kernel="none", cov_type="posterior", **options)


def lme4(formula, quantity):
    own = (REFERENCES.formula == formula) & (REFERENCES.quantity == quantity)
    return REFERENCES.value[own].to_numpy()


SMALL_CLUSTERS = ("clusters", "binomial", "y ~ x + w + (1 | g)")


@pytest.mark.parametrize(("name", "family", "formula"), [c for c in CASES if c != SMALL_CLUSTERS])
def test_estimates_and_errors_are_within_a_tenth_of_an_error(name, family, formula):
    fit, error = fit_of(name, family, formula), lme4(formula, "std_error")
    assert fit.converged
    assert np.abs((fit.params - lme4(formula, "estimate")) / error).max() < 0.1
    assert np.abs(fit.bse / error - 1).max() < 0.1


def test_a_logit_with_small_clusters():
    """glmer's variance is too small here, so the default's prior moves towards exact quadrature."""
    glmer, exact, error = (
        lme4(SMALL_CLUSTERS[2], q) for q in ("estimate", "quadrature", "std_error")
    )
    default, unpenalised = fit_of(*SMALL_CLUSTERS), fit_of(*SMALL_CLUSTERS, method="ml")
    for fit, expected in ((unpenalised, glmer), (default, exact)):
        assert np.abs((fit.params - expected) / error).max() < 0.1
        assert np.abs(fit.bse / error - 1).max() < 0.1


@pytest.mark.parametrize(("name", "family", "formula"), [c for c in CASES if c[1] == "gaussian"])
def test_without_hyperpriors_it_is_reml(name, family, formula):
    fit = fit_of(name, family, formula, method="ml")
    assert np.abs((fit.params - lme4(formula, "estimate")) / fit.bse).max() < 0.01
    assert_allclose(fit.bse, lme4(formula, "std_error"), rtol=1e-2)
    # lme4 lists the groupings by their number of levels.
    expected = np.sort(lme4(formula, "hyperparameter"))
    assert_allclose(np.sort(fit.hyperparameters), expected, rtol=1e-2, atol=2e-2)
    if name == "sleepstudy":
        assert_allclose(fit.random_effects().estimate, lme4(formula, "effect"), atol=0.02)

"""With groups=, whole clusters are left out. The references refit without each cluster."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import polgp
from polgp import gp
from polgp.errors import OptionError


def panel(units, periods):
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(units * periods), periods)
    x = rng.normal(size=units)[unit] + 0.3 * rng.normal(size=len(t))
    y = x + rng.normal(size=units)[unit] + 0.3 * rng.normal(size=len(t))
    return pd.DataFrame({"g": unit, "t": t, "x": x, "y": y, "k": rng.poisson(np.exp(1 + y / 3))})


D = panel(12, 6).sample(frac=0.9, random_state=0).sort_index()


def test_least_squares_predicts_each_cluster_from_the_others():
    expected = [smf.ols("y ~ x", D[D.g != g]).fit().predict(D[D.g == g]) for g in range(12)]
    found = gp("y ~ x", D, kernel="none", groups="g").loo().to_frame()
    assert_allclose(found.predicted, pd.concat(expected), atol=2e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("y ~ gp(x) + (1 | g)", {}),
        ("y ~ x | t", {"kernel": "none"}),
        ("k ~ x", {"family": "poisson", "kernel": "none"}),
        ("k ~ x", {"family": "poisson", "kernel": "none", "zero": "~ 1"}),
        ("Surv(exp(y), k > 1) ~ x", {"kernel": "none"}),
    ],
)
@pytest.mark.filterwarnings("ignore::polgp.errors.PolgpWarning")
def test_it_is_cross_validation_by_cluster(formula, options):
    fit = gp(formula, D, groups="g", **options)
    assert_allclose(fit.loo().pointwise, fit.cv(groups="g", refit=False).pointwise, atol=1e-4)


def without_cluster(d, g, sigma):
    """Slopes and periods' effects from the other clusters, and the level from its other rows."""
    X = np.column_stack([d.x, pd.get_dummies(d.t, drop_first=True, dtype=float)])
    both = pd.DataFrame(np.column_stack([d.y, X]))
    both, own = (both - both.groupby(d.g.to_numpy()).transform("mean")).to_numpy(), d.g == g
    inverse = np.linalg.inv(both[~own, 1:].T @ both[~own, 1:])
    beta, stretch = inverse @ both[~own, 1:].T @ both[~own, 0], own.sum() / (own.sum() - 1)
    y, X = stretch * both[own, 0], stretch * both[own, 1:]
    variance = sigma**2 * (stretch + (X @ inverse * X).sum(axis=1))
    return -0.5 * (np.log(2 * np.pi * variance) + (y - X @ beta) ** 2 / variance)


@pytest.mark.parametrize(
    ("right", "d"), [("x | g + t", D), ("x + C(g) + C(t)", D), ("x | g + t", panel(1200, 3))]
)
def test_a_clusters_own_effect_comes_from_its_other_rows(right, d):
    fit = gp(f"y ~ {right}", d, kernel="none", groups="g")
    expected = [without_cluster(d, g, fit.hyperparameters["sigma_y"]) for g in range(12)]
    assert_allclose(fit.loo().pointwise[d.g < 12], np.concatenate(expected), atol=2e-3)


@pytest.mark.filterwarnings("ignore:The fit interpolates")
def test_compare_and_table_score_every_fit_by_the_clusters():
    d = panel(20, 10).assign(z=lambda d: np.sin(7.0 * d.g))
    wiggly = gp("y ~ x + gp(z)", d)
    linear = {"kernel": "none"}
    assert polgp.compare({"wiggly": wiggly, "line": gp("y ~ x", d, **linear)}).index[0] == "wiggly"
    fits = {"wiggly": wiggly, "line": gp("y ~ x", d, groups="g", **linear)}
    scores = polgp.compare(fits)
    assert_allclose(scores.elpd["wiggly"], wiggly.cv(groups="g", refit=False).elpd)
    assert scores.elpd["wiggly"] < wiggly.loo().elpd - 50
    table = str(polgp.table(fits | {"OLS": smf.ols("y ~ x", d).fit()}))
    assert all(f"{own:.1f}" in table for own in scores.elpd)
    assert "leave-one-g-out" in table and "not available for OLS" in " ".join(table.split())


def test_scores_with_and_without_the_clusters_own_effects_do_not_compare():
    fits = {right: gp(f"y ~ {right}", D, kernel="none", groups="g") for right in ("x", "x | g")}
    with pytest.raises(OptionError, match="same fixed effects"):
        polgp.compare(fits)


def test_folds_keep_a_fit_s_clusters_whole():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(120) % 12, "x": rng.normal(size=120)})
    data["y"] = data.x + rng.normal(size=12)[data.g] + rng.normal(size=120)
    fit = gp("y ~ x", data, kernel="none", groups="g")
    scores = fit.cv(k=4).to_frame()
    assert scores.groupby(data.g)["fold"].nunique().eq(1).all() and scores["fold"].nunique() == 4
    assert_allclose(scores["elpd"], fit.cv(k=4, groups="g").pointwise)
    assert fit.cv(k=20, refit=False).to_frame()["fold"].nunique() == 12
    rows = gp("y ~ x", data, kernel="none").cv(k=4).to_frame()["fold"]
    assert fit.cv(k=4, groups=False).to_frame()["fold"].equals(rows)
    # A cluster's own fixed effect can be learned only from its other rows.
    assert gp("y ~ x | g", data, kernel="none", groups="g").cv(k=4).to_frame()["fold"].equals(rows)

"""Robust and clustered errors against statsmodels and against dense textbook formulas."""

import tracemalloc

import inside
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inside import dense_covariance
from models import simulate
from numpy.testing import assert_allclose

from polgp import gp

DATA = simulate(120).assign(unit=np.arange(120) // 3, row=np.arange(120))
FLAT = {"kernel": "none", "beta_prior": (0, 1e6)}
TERMS = "x + z + party"


def inverse_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.where(values > 1e-3, np.abs(values) ** -0.5, 0) @ vectors.T


def cr2(X, residuals, clusters, weights=1.0):
    """Bell and McCaffrey's estimator, for a design and residuals already scaled by W^½. The
    errors themselves, before sampling `weights`, are taken to be alike."""
    bread, meat, root = np.linalg.inv(X.T @ X), 0, np.sqrt(np.broadcast_to(weights, len(X)))
    maker = (np.eye(len(X)) - X @ bread @ X.T) / root[:, None] * root  # of unscaled residuals
    for cluster in np.unique(clusters):
        own = np.asarray(clusters == cluster)
        adjusted = inverse_root(maker[own] @ maker[own].T) @ (residuals / root)[own]
        score = X[own].T @ (root[own] * adjusted)
        meat += np.outer(score, score)
    return bread @ meat @ bread


def least_squares(terms, weights=None):
    fit = smf.wls(f"gaussian ~ {terms}", DATA, weights=DATA.get(weights, 1.0)).fit()
    return fit, fit.model.wexog, np.asarray(fit.wresid)


def errors(covariance, reference):
    return pd.Series(np.sqrt(np.diag(covariance)), reference.params.index)


def assert_same(ours, theirs, rtol=1e-4):
    assert_allclose(ours[theirs.index], theirs, rtol=rtol)


@pytest.mark.parametrize("weights", [None, "w"])
def test_linear_model_gives_hc3(weights):
    fit = gp(f"gaussian ~ {TERMS}", DATA, kernel="none", weights=weights)
    reference, X, residuals = least_squares(TERMS, weights)
    expected = sm.OLS(residuals, X).fit(cov_type="HC3").cov_params()
    assert_same(fit.params, reference.params)
    assert_same(fit.bse, errors(expected, reference))
    assert_allclose(fit.ame("x").bse, fit.bse["x"])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("groups", ["g", "unit"])
def test_linear_model_gives_cr2(groups, weights):
    fit = gp(f"gaussian ~ {TERMS}", DATA, weights=weights, groups=groups, **FLAT)
    reference, X, residuals = least_squares(TERMS, weights)
    expected = cr2(X, residuals, DATA[groups], DATA.get(weights, 1.0))
    assert_same(fit.bse, errors(expected, reference))


def test_cluster_fixed_effects():
    fit = gp("gaussian ~ x + z + g", DATA, groups="g", **FLAT)
    reference, X, residuals = least_squares("x + z + g")
    assert_same(fit.bse, errors(cr2(X, residuals, DATA.g), reference)[["x", "z"]])
    # No residual speaks of a cluster's own mean, so the model's noise must stand in.
    assert fit.bse["g[T.q]"] > 0.9 * reference.bse["g[T.q]"]


def test_two_way_clusters():
    fit = gp(f"gaussian ~ {TERMS}", DATA, groups=["g", "h"], **FLAT)
    reference, X, residuals = least_squares(TERMS)
    g, h, both = (cr2(X, residuals, codes) for codes in (DATA.g, DATA.h, DATA.g + DATA.h))
    assert_same(fit.bse, errors(np.max([g, h, g + h - both], axis=0), reference))
    assert np.linalg.eigvalsh(fit.cov_params()).min() > -1e-12


@pytest.mark.parametrize("groups", [None, "unit"])
def test_logit_on_both_scales(groups):
    options = {"groups": groups} if groups else {"cov_type": "robust"}
    fit = gp("binomial ~ x + z", DATA, "binomial", **options, **FLAT)
    reference = smf.logit("binomial ~ x + z", DATA).fit(disp=0)
    p, H = reference.predict(), reference.model.exog
    root = np.sqrt(p * (1 - p))
    X, residuals = root[:, None] * H, (DATA.binomial.to_numpy() - p) / root
    hc3 = sm.OLS(residuals, X).fit(cov_type="HC3").cov_params()
    expected = cr2(X, residuals, DATA[groups]) if groups else hc3
    assert_same(fit.bse, errors(expected, reference))
    assert_allclose(fit.ame(scale="link").bse, np.sqrt(expected.diagonal()[1:]), rtol=1e-4)
    slopes = np.outer(reference.params, root**2 * (1 - 2 * p) @ H / len(H))
    slopes += np.mean(root**2) * np.eye(3)
    # The delta method plugs in the mode, where polgp averages over the posterior.
    assert_allclose(fit.ame().bse, np.sqrt(np.diag(slopes @ expected @ slopes.T))[1:], rtol=0.06)


@pytest.mark.parametrize("groups", [None, "g", "unit"])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + z", {"kernel": "se", "approx": "exact"}),
        ("z + gp(x)", {"approx": "lowrank", "rank": 25}),
        ("z + gp(x, by=g) + (1 | g)", {"approx": "exact"}),
    ],
    ids=["dense", "low rank", "blocks"],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_gp_terms_against_the_dense_smoother(terms, options, groups, weights):
    fit = gp(
        f"gaussian ~ {terms}", DATA, groups=groups, weights=weights, beta_prior=(0, 4), **options
    )
    model, theta = inside.model(fit), inside.mode(fit).theta
    rows, root = model.rows[model.row_of], np.sqrt(model.weights) / fit.hyperparameters["sigma_y"]
    K = dense_covariance(model, theta, rows, rows)
    free = np.linalg.inv(np.eye(len(K)) + root[:, None] * K * root)  # I − the smoother
    residuals = free @ (root * DATA.gaussian.to_numpy())
    c = 4 * rows.H.T * root @ free  # β̄ = c · scaled y
    smoothing = 4 * np.eye(len(c)) - 4 * c * root @ rows.H - c @ c.T
    if groups is None:
        caution = 1 if "|" in terms else np.maximum(free.diagonal(), 0.5)
        noise = c * residuals**2 / free.diagonal() / caution @ c.T
    else:
        clusters = DATA.groupby(groups).indices.values()
        w = np.sqrt(model.weights)
        maker = free / w[:, None] * w  # from errors of one size to their residuals
        spread = maker @ (K / fit.hyperparameters["sigma_y"] ** 2 + np.eye(len(K))) @ maker.T
        sums = np.array(
            [c[:, i] * w[i] @ inverse_root(spread[i][:, i]) @ (residuals / w)[i] for i in clusters]
        )
        noise = sums.T @ sums
    # Under weights, the correction leaves out an exact block's covariance between clusters.
    approximate = weights and groups and options["approx"] == "exact"
    assert_allclose(
        fit.bse, np.sqrt(np.diag(smoothing + noise)), rtol=0.01 if approximate else 1e-3
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_scale_of_weights_does_not_matter(family):
    first, second = (
        gp(f"{family} ~ x + z", DATA.assign(w=DATA.w * k), family, weights="w").ame()
        for k in (1, 3517.0)
    )
    assert_allclose([first.params, first.bse], [second.params, second.bse], rtol=1e-6)


def test_few_equal_clusters_have_one_fewer_degrees_of_freedom():
    data = DATA.assign(block=DATA.row % 6)
    fit = gp("gaussian ~ 1", data, groups="block", **FLAT)
    means = data.groupby("block").gaussian.mean()
    assert_allclose(fit.conf_int(), sm.OLS(means, np.ones(6)).fit().conf_int(), rtol=1e-4)


@pytest.mark.parametrize("size", [2, 10_000])
@pytest.mark.filterwarnings("ignore:The effects had not settled")
def test_clusters_of_any_size_need_no_square_matrix(size):
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n)})
    fixed = {"sigma_f": 0.3, "sigma_y": 1, "lengthscale[x]": 1}
    data["cluster"] = np.arange(n) // size
    fit = gp(
        "y ~ x",
        data,
        kernel="se",
        groups="cluster",
        hyperparameters=fixed,
        approx="lowrank",
        rank=8,
    )
    tracemalloc.start()
    try:
        assert fit.bse["x"] > 0
        assert tracemalloc.get_traced_memory()[1] < 2_000 * n  # one huge cluster's block: 20,000 n
    finally:
        tracemalloc.stop()


def clustered_rows(n_units=150):
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(n_units), 6)
    x = rng.normal(size=n_units)[unit] + 0.5 * rng.normal(size=len(unit))
    latent = 0.7 * x + 1.5 * rng.normal(size=n_units)[unit] + rng.logistic(size=len(unit))
    outcomes = {"y": latent, "vote": (latent > 0) * 1, "grade": np.digitize(latent, [-1, 0.3, 1.5])}
    return pd.DataFrame({"x": x, "unit": unit} | outcomes)


@pytest.mark.parametrize("method", ["integrate", "mcmc"])
@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("vote", "binomial")])
@pytest.mark.usefixtures("brief_sampling")
def test_a_mixture_over_hyperparameters_or_draws_keeps_the_sandwich(method, outcome, family):
    data = clustered_rows()
    fit = gp(
        f"{outcome} ~ x", data, family, groups="unit", method=method, draws=100, chains=1, **FLAT
    )
    model = smf.glm(f"{outcome} ~ x", data, family=getattr(sm.families, family.title())())
    reference = model.fit(cov_type="cluster", cov_kwds={"groups": data.unit})
    assert_same(fit.bse, reference.bse, rtol=0.1)
    assert (fit.bse > 1.25 * model.fit().bse).all()


def test_uncertain_cutpoints_with_clusters_against_the_jackknife():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    data = clustered_rows()
    model = OrderedModel(data.grade, data[["x"]], distr="logit")
    mode = model.fit(method="newton", disp=0).params.to_numpy()
    scores = pd.DataFrame(model.score_obs(mode)).groupby(data.unit).sum().to_numpy()
    left_out = mode + scores @ np.linalg.inv(model.hessian(mode))  # by one Newton step each
    shares = np.array([model.predict(params).mean(axis=0) for params in left_out])
    fit = gp("grade ~ x", data, "ordinal", groups="unit", **FLAT)
    assert fit.bse["x"] == pytest.approx(np.sqrt(150) * left_out[:, 0].std(), rel=0.06)
    assert_allclose(fit.margins().bse, np.sqrt(150) * shares.std(axis=0), rtol=0.1)

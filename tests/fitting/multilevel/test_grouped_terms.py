"""Random slopes and nested groups, from the formula to the effects, against dense algebra."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inside import approximate, build_layout, build_model
from models import simulate
from numpy.testing import assert_allclose
from scipy.special import expit, ndtri

import polgp
from polgp import gp
from polgp.errors import OptionError, SizeError
from polgp.terms import Covariate, Grouped

SLOPES = "y ~ x + (x | g) + (1 | g:h)"
FIXED = {
    "(x | g).sd[Intercept]": 1.5,
    "(x | g).sd[x]": 0.4,
    "(x | g).corr[Intercept, x]": -0.6,
    "(1 | g:h).sigma_f": 0.5,
    "sigma_y": 0.7,
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 150
    g, x = rng.integers(0, 12, n), rng.uniform(1, 6, n)
    f = 0.5 * x + rng.normal(size=12)[g] + 0.4 * rng.normal(size=12)[g] * (x - 3)
    return pd.DataFrame(
        {
            "g": np.char.add("g", g.astype(str)),
            "h": rng.choice(list("abc"), n),
            "x": x,
            "z": rng.normal(size=n),
            "y": f + rng.normal(0, 0.6, n),
            "vote": rng.binomial(1, expit(f - 1.5)),
            "count": rng.poisson(np.exp(f / 3)),
            "grade": np.digitize(f + rng.logistic(size=n), [1, 2.5]),
        }
    )


@pytest.fixture(scope="module")
def fixed(data):
    options = {"kernel": "none", "cov_type": "posterior", "beta_prior": (0.0, 3.0**2)}
    return gp(SLOPES, data, hyperparameters=FIXED, **options)


SIGMA = np.outer([1.5, 0.4], [1.5, 0.4]) * [[1, -0.6], [-0.6, 1]]


def covariance(a, b):
    za, zb = (np.column_stack([own.get("one", 1 + 0 * own.x), own.x]) for own in (a, b))
    same_g, same_h = (a[name].to_numpy()[:, None] == b[name].to_numpy() for name in "gh")
    cells = 0.5**2 * (same_g & same_h) * np.outer(za[:, 0], zb[:, 0])
    return 9 * za @ zb.T + same_g * (za @ SIGMA @ zb.T) + cells


def posterior(data, cross, own):
    gain = np.linalg.solve(covariance(data, data) + 0.7**2 * np.eye(len(data)), cross.T).T
    return gain @ data.y, own - gain @ cross.T


def test_poststratification_with_new_groups(data, fixed):
    """Rows of one new group share its effects, and so do those of a new combination."""
    rng = np.random.default_rng(1)
    cells = pd.DataFrame({"g": rng.choice(["g0", "g1", "new", "newer"], 3_000)})
    cells = cells.assign(h=rng.choice(list("abd"), 3_000), x=rng.integers(1, 4, 3_000) + 0.5)
    cells["people"] = rng.integers(1, 99, len(cells))
    kinds = cells.groupby(["g", "h", "x"], as_index=False).people.sum()
    mean, joint = posterior(data, covariance(kinds, data), covariance(kinds, kinds))
    shares = pd.get_dummies(kinds.h).to_numpy().T * kinds.people.to_numpy()
    shares = shares / shares.sum(axis=1, keepdims=True)
    found = fixed.margins(newdata=cells, weights="people", by="h")
    assert_allclose(found.params, shares @ mean, rtol=1e-6)
    assert_allclose(found.cov(), shares @ joint @ shares.T, rtol=1e-6)
    each = fixed.get_prediction(kinds).summary_frame()
    assert_allclose(each[["mean", "mean_se"]].T, [mean, np.sqrt(joint.diagonal())], rtol=1e-6)


def test_effects_include_each_groups_own_slope(data, fixed):
    slopes = data.assign(one=0.0, x=1.0)
    mean, joint = posterior(data, covariance(slopes, data), covariance(slopes, slopes))
    assert_allclose(fixed.slopes("x").estimate, mean, rtol=1e-6)
    found = fixed.ame("x", target="sample")
    assert_allclose(
        [found.params.iloc[0], found.bse.iloc[0] ** 2], [mean.mean(), joint.mean()], 1e-6
    )


def test_an_effect_with_random_slopes_says_which_groups_it_is_for(data, fixed):
    assert "these rows' own groups of g" in " ".join(fixed.ame(target="sample").notes)
    clustered = gp("y ~ x + z + (x | g)", data, kernel="none", groups="g")
    for effects in (clustered.ame("z"), clustered.ame("x", target="population")):
        assert "own groups" not in " ".join(effects.notes)
    assert clustered.ame("x", target="population").bse.iloc[0] > 0.9 * clustered.bse["x"]


def test_random_effects(data, fixed):
    found = fixed.random_effects(alpha=0.1)
    assert set(found.grouping) == {"g", "g:h"}
    own = found[found.grouping == "g"]
    rows = SIGMA[(own.term == "x").astype(int)]
    cross = rows @ [1 + 0 * data.x, data.x] * (own.group.to_numpy()[:, None] == data.g.to_numpy())
    prior = np.diag(np.where(own.term == "x", 0.4, 1.5) ** 2)
    mean, joint = posterior(data, cross, prior)
    assert_allclose(own[["estimate", "std_error"]].T, [mean, np.sqrt(joint.diagonal())], rtol=1e-6)
    assert_allclose(own.conf_high, own.estimate + ndtri(0.95) * own.std_error, rtol=1e-5)
    cell = found[found.group == "g3:b"].iloc[0]
    cross = 0.5**2 * ((data.g == "g3") & (data.h == "b")).to_numpy()[None]
    assert cell.estimate == pytest.approx(posterior(data, cross, 0.0)[0][0])
    axes = fixed.plot_random_effects().axes
    assert [ax.get_title() for ax in axes] == ["Intercept", "x", "Intercept"]
    assert axes[1].get_yticklabels()[-1].get_text() == own.group[own.estimate[12:].idxmax()]


def test_effects_are_the_same_in_an_exact_block(data):
    """A smooth with no variance moves the groups from the sparse solver into its own block."""
    plain = gp(SLOPES, data, kernel="none", hyperparameters=FIXED)
    none = {"gp(x).sigma_f": 1e-6, "gp(x).lengthscale[x]": 1.0}
    smooth = gp(f"{SLOPES} + gp(x)", data, hyperparameters=FIXED | none)
    assert "blocks" in plain.approximation and smooth.approximation == "exact"
    pd.testing.assert_frame_equal(smooth.random_effects(), plain.random_effects(), atol=1e-5)


@pytest.mark.parametrize("term", ["(x + z | g)", "(x + z || g)", "(0 + h | g)", "(x | g/h)"])
@pytest.mark.parametrize("kernel", ["none", "auto"])
def test_hyperparameters_can_be_passed_back(data, term, kernel):
    far = data.assign(x=data.x + 2000 * ("||" not in term))
    fit = gp(f"y ~ x + {term}", far, kernel=kernel)
    again = gp(f"y ~ x + {term}", far, kernel=kernel, hyperparameters=dict(fit.hyperparameters))
    assert fit.converged and again.llf == pytest.approx(fit.llf, abs=1e-5)
    assert_allclose(again.predict(), fit.predict(), atol=1e-5)


def test_a_slopes_origin_and_units_do_not_matter(data):
    fit = gp("y ~ x + (x | g)", data, kernel="none")
    moved = gp("y ~ x + (x | g)", data.assign(x=1e3 * (data.x + 2000)), kernel="none")
    assert_allclose(moved.predict(), fit.predict(), atol=1e-5)
    key = "(x | g).sd[x]"
    assert 1e3 * moved.hyperparameters[key] == pytest.approx(fit.hyperparameters[key], rel=1e-4)


@pytest.mark.parametrize(
    ("term", "names"),
    [
        ("(h | g)", ["Intercept", "h[T.b]", "h[T.c]"]),
        ("(0 + h | g)", ["h[a]", "h[b]", "h[c]"]),
        (
            "(relevel(h, ref='c') || g)",
            ["Intercept", *(f"relevel(h, ref='c')[T.{v}]" for v in "ab")],
        ),
        ("(x:h - 1 || g)", ["x:h[a]", "x:h[b]", "x:h[c]"]),
        ("(log(x) * z || g)", ["Intercept", "log(x)", "z", "log(x):z"]),
    ],
)
def test_slopes_are_coded_as_in_r(data, term, names):
    assert list(gp(f"y ~ {term}", data, kernel="none").random_effects().term.unique()) == names


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"kernel": "se"}),
        ("y", {"kernel": "se", "approx": "lowrank", "rank": 20, "groups": "g"}),
        ("y", {"family": "student_t"}),
        ("y", {"monotone": {"x": "increasing"}}),
        ("y", {"noise": "~ x", "kernel": "none"}),
        ("y", {"method": "mcmc", "draws": 50, "chains": 1, "kernel": "none"}),
        ("vote", {"family": "binomial"}),
        ("vote", {"family": "binomial", "latent": "ep", "kernel": "none"}),
        ("count", {"family": "poisson"}),
        ("grade", {"family": "ordinal", "kernel": "none"}),
    ],
    ids=str,
)
@pytest.mark.usefixtures("brief_sampling")
def test_every_kind_of_model_recovers_the_groups_slopes(data, outcome, options):
    reference = gp("y ~ x + (x | g)", data, kernel="none").random_effects().estimate[12:]
    with warnings.catch_warnings(action="ignore", category=polgp.PolgpWarning):
        fit = gp(f"{outcome} ~ x + (x | g)", data, progress=False, **options)
        assert "(x | g).corr[Intercept, x]" in str(fit.summary())
    own = pickle.loads(pickle.dumps(fit)).random_effects().estimate[12:]
    assert np.corrcoef(own, reference)[0, 1] > (0.95 if outcome == "y" else 0.4)


def test_components_add_up(data):
    fit = gp(SLOPES, data)
    parts = fit.components()
    assert list(parts.term.unique()) == ["Intercept", "gp(x)", "(x | g)", "(1 | g:h)"]
    assert_allclose(parts.groupby(level=0).estimate.sum(), fit.predict(), atol=1e-8)
    assert fit.relevance().idxmax() == "(x | g)"
    assert len(fit.plot_components().axes) == 3


@pytest.mark.parametrize(
    ("fix", "message"),
    [
        ({"Intercept, x": 1.0}, "between -1 and 1"),
        ({"x, z": 0.2}, "only with all the term's others"),
        ({"Intercept, x": 0.9, "Intercept, z": 0.9, "x, z": -0.9}, "nearer to zero"),
    ],
)
def test_impossible_correlations_are_refused(data, fix, message):
    keys = {f"(x + z | g).corr[{pair}]": value for pair, value in fix.items()}
    with pytest.raises(OptionError, match=message):
        gp("y ~ x + (x + z | g)", data, hyperparameters=keys)


def test_other_refusals(data):
    with pytest.raises(SizeError, match=r"write \(1 \| g\) \+ \(1 \| g:f\)"):
        gp("y ~ (g | h)", data)
    with pytest.raises(OptionError, match="no random effects"):
        gp("y ~ x", data, kernel="none").random_effects()


@settings(max_examples=25)
@given(st.integers(1, 5), st.integers(0, 999))
def test_the_roots_derivatives(size, seed):
    theta = np.random.default_rng(seed).normal(size=size * (size + 1) // 2)

    def term(theta):
        values = np.append(np.exp(theta[:size]), theta[size:])
        return Grouped(0, values, (Covariate(),) * size, np.eye(size))

    steps = 1e-6 * np.eye(len(theta))
    expected = [(term(theta + step).root - term(theta - step).root) / 2e-6 for step in steps]
    assert_allclose(term(theta).root @ term(theta).root_changes, expected, atol=1e-6)
    assert_allclose(term(theta).reported()[:size], np.exp(theta[:size]))


def test_a_logits_coefficients_maximise_the_integral_over_the_groups():
    """Laplace's approximation to that integral, written out for a random intercept."""
    from scipy.optimize import minimize

    rows = simulate(120).assign(g=np.arange(120) % 40)
    X, y, g = np.column_stack([np.ones(120), rows.z]), rows.binomial.to_numpy(), rows.g

    def loss(beta):
        u = np.zeros(40)
        for _ in range(40):
            p = expit(X @ beta + u[g])
            precision = np.bincount(g, p * (1 - p)) + 1 / 1.5**2
            u += 0.7 * (np.bincount(g, y - p) - u / 1.5**2) / precision
        penalty = u @ u / 1.5**2 + np.log(precision).sum() + beta @ beta / 2**2
        return penalty / 2 - np.log(np.where(y, p, 1 - p)).sum()

    options = {"kernel": "none", "beta_prior": (0.0, 4.0), "hyperparameters": {"sigma_f": 1.5}}
    fit = gp("binomial ~ z + (1 | g)", rows, "binomial", **options)
    assert_allclose(fit.params, minimize(loss, np.zeros(2), tol=1e-9).x, atol=1e-4)


@pytest.mark.parametrize("family", ["binomial", "negbinomial", "ordinal"])
def test_that_integrals_gradient_is_close(family):
    rows = simulate(300).assign(g=np.arange(300) % 60)
    model = build_model(f"{family} ~ x + (z | g) + (1 | h)", rows, family, kernel="none")
    layout, theta = build_layout(model), model.space.start + 0.3 * model.space.free
    steps = 1e-3 * np.eye(len(theta))[model.space.free]
    heights = [[approximate(model, layout, theta + s).evidence for s in (h, -h)] for h in steps]
    found = approximate(model, layout, theta).gradient()[model.space.free]
    assert_allclose(found, np.dot(heights, [1, -1]) / 2e-3, atol=0.1)

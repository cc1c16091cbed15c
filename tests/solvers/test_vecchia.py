"""Vecchia's approximation with few neighbours. `test_solvers.py` has it with all of them."""

import pickle

import inside
import numpy as np
import pandas as pd
import pytest
from agreement import assert_effects_agree
from inside import approximate, build_model
from models import simulate
from numpy.testing import assert_allclose
from scipy import signal, stats

import polgp
from polgp import gp
from polgp.errors import ApproximationWarning, OptionError
from polgp.kernels import Points
from polgp.solvers.vecchia import Vecchia

pytestmark = pytest.mark.filterwarnings("error", "ignore::polgp.errors.ExtrapolationWarning")

MAP = "gp(a, b, kernel='matern32')"
KNOWN = {"sigma_f": 1.0, "lengthscale[a]": 0.2, "lengthscale[b]": 0.3, "sigma_y": 0.4}


def field(places, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(places, columns=["a", "b"])
    data = data.assign(x=rng.normal(size=len(data)) + data.a, g=rng.integers(0, 12, len(data)))
    f = np.sin(9 * data.a) * np.cos(7 * data.b) + 0.5 * data.x
    return data.assign(y=f + rng.normal(0, 0.4, len(data)), k=rng.poisson(np.exp(f)))


def scattered(n):
    return np.random.default_rng(0).random((n, 2))


def both(formula, data, *family, **options):
    fit, exact = (gp(formula, data, *family, approx=a, **options) for a in ("vecchia", "exact"))
    assert fit.approximation.startswith("Vecchia") and exact.approximation == "exact"
    return fit, exact


def assert_predictions_agree(fit, exact, new=None, shift=0.1, ratio=0.05):
    ours, theirs = (own.get_prediction(new).summary_frame() for own in (fit, exact))
    assert np.sqrt(np.mean(((ours["mean"] - theirs["mean"]) / theirs.mean_se) ** 2)) < shift
    assert_allclose(ours.mean_se, theirs.mean_se, rtol=ratio)


def with_neighbours(model, count):
    theta = model.space.start
    return model.layout([Vecchia.choose(model.kernels_at(theta)[0], model.rows.points.x, count)])


def test_the_evidence_is_that_of_the_regressions_on_neighbours():
    model = build_model("gaussian ~ gp(x, z, kernel='exponential')", simulate(300), mean="zero")
    layout, theta = with_neighbours(model, 4), model.space.start
    (held,), (kernel,) = layout.representations, model.kernels_at(theta)
    K, n = kernel(Points(held.x), Points(held.x)), len(held.x)
    B, variances = np.eye(n), np.empty(n)
    for row, near in enumerate(held.neighbours):
        near = near[near >= 0]
        B[row, near] = -np.linalg.solve(K[np.ix_(near, near)], K[near, row])
        variances[row] = B[row] @ K[row]
    place = (model.rows.points.x[model.row_of, None] == held.x).all(axis=2).argmax(axis=1)
    prior = np.linalg.inv(B.T / variances @ B)[np.ix_(place, place)]
    total = prior + model.family_at(theta).values[0] ** 2 * np.eye(len(place))
    found = approximate(model, layout)
    assert found.evidence == pytest.approx(
        stats.multivariate_normal(cov=total).logpdf(model.outcomes.y)
    )
    covariance = prior - prior @ np.linalg.solve(total, prior)
    assert_allclose(found.conditional.variances, covariance.diagonal(), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "term"),
    [
        ("gaussian", "gp(x, z, kernel='exponential')"),
        ("gaussian", "gp(x, z, kernel='matern32', distance='sphere')"),
        ("binomial", "gp(x, z, w, kernel='matern52')"),
        ("negbinomial", "gp(x, z, kernel='matern32', ard=False)"),
    ],
)
def test_gradient(family, term):
    model = build_model(f"{family} ~ party + {term}", simulate(250), family)
    layout, theta = with_neighbours(model, 5), model.space.start - 0.4
    heights = [
        [approximate(model, layout, theta + sign * step).evidence for sign in (1, -1)]
        for step in 1e-4 * np.eye(len(theta))
    ]
    expected = -np.diff(heights)[:, 0] / 2e-4
    assert_allclose(approximate(model, layout, theta).gradient(), expected, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def houses():
    place = "gp(longitude, latitude, kernel='matern32', distance='sphere')"
    sales = polgp.datasets.load("sacramento").drop_duplicates(["price", "longitude", "latitude"])
    return sales, *both(f"log(price) ~ log(sqft) + beds + {place}", sales)


def test_a_real_map_agrees_with_the_exact_gp(houses):
    sales, fit, exact = houses
    assert_allclose(fit.hyperparameters, exact.hyperparameters, rtol=0.05)
    assert fit.llf == pytest.approx(exact.llf, abs=1)
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=1)
    assert_effects_agree(fit, exact)
    assert_allclose(fit.margins().bse, exact.margins().bse, rtol=0.01)
    assert_predictions_agree(fit, exact)
    assert_predictions_agree(fit, exact, sales.assign(longitude=sales.longitude[::-1].to_numpy()))


def test_fitted_rows_are_predicted_as_new_ones_are(houses):
    sales, fit, _ = houses
    fitted = fit.get_prediction().summary_frame()
    assert_allclose(fit.get_prediction(sales).summary_frame(), fitted, rtol=1e-8)
    beside = sales.assign(latitude=sales.latitude + 1e-7)
    assert_allclose(fit.get_prediction(beside).summary_frame(), fitted, rtol=1e-3)


def test_saving_and_pickling(houses, tmp_path):
    sales, fit, _ = houses
    fit.save(tmp_path / "map.polgp")
    new = sales[:40].assign(latitude=sales.latitude[:40] + 0.01)
    for other in (polgp.load(tmp_path / "map.polgp"), pickle.loads(pickle.dumps(fit))):
        assert other.approximation == fit.approximation
        assert_allclose(*(own.get_prediction(new).summary_frame() for own in (other, fit)))


def test_draws_at_new_places_have_the_exact_covariance(houses):
    sales, fit, exact = houses
    line = sales.iloc[[0] * 60].assign(longitude=np.linspace(-121.6, -121.2, 60))
    ours, theirs = (own.sample(line, draws=3_000).to_numpy() for own in (fit, exact))
    for weights in (np.eye(60), np.diff(np.eye(60)), np.ones((60, 1))):
        assert_allclose((ours @ weights).std(axis=0), (theirs @ weights).std(axis=0), rtol=0.1)


def test_counts_beside_other_terms():
    terms = "gp(a, b, kernel='exponential') + gp(x) + (1 | g)"
    fit, exact = both(f"k ~ {terms}", field(scattered(200)), "poisson")
    assert_effects_agree(fit, exact)
    assert_predictions_agree(fit, exact)


def awkward_places():
    x = scattered(500)
    return {
        "repeated": x[:125].repeat(4, axis=0),
        "nearly repeated": x[:125].repeat(4, axis=0) + 1e-10 * x,
        "on a line": np.column_stack([x[:, 0], 0.5 * x[:, 0] + 0.1]),
        "clustered": x[:10].repeat(50, axis=0) + 0.02 * x,
        "on a grid": np.indices((22, 22)).reshape(2, -1).T / 21,
    }


@pytest.mark.parametrize("kind", awkward_places())
def test_awkward_places(kind):
    data = field(awkward_places()[kind])
    fit, exact = both(f"y ~ x + {MAP}", data, hyperparameters=KNOWN, groups="g")
    assert fit.llf == pytest.approx(exact.llf, abs=1)
    # On a line, the effect of one coordinate with the other held fixed is not identified.
    assert_effects_agree(fit, exact, variables="x" if kind == "on a line" else None)
    assert_predictions_agree(fit, exact)
    new = field(scattered(200))
    if kind == "on a line":  # nor is a prediction off it
        with pytest.warns(polgp.PolgpWarning, match="identif"):
            assert fit.predict(new).isna().all()
        new["b"] = 0.5 * new.a + 0.1
    assert_predictions_agree(fit, exact, new)


def test_a_gap_in_a_series_is_bridged_from_both_sides():
    t = np.r_[0:300, 400:700]
    data = pd.DataFrame(
        {"t": t, "y": np.sin(t / 40) + np.random.default_rng(0).normal(0, 0.2, 600)}
    )
    known = {"sigma_f": 1.0, "lengthscale[t]": 80.0, "sigma_y": 0.2}
    fit, exact = both("y ~ gp(t, kernel='matern32')", data, hyperparameters=known)
    assert_predictions_agree(fit, exact, pd.DataFrame({"t": np.arange(295, 405)}), ratio=0.02)


def test_a_long_series_of_dates_finds_its_short_memory():
    """A random sample of its rows looks like white noise, and so would a low rank."""
    rng, n, memory = np.random.default_rng(0), 20_000, 4.0
    decay = np.exp(-1 / memory)
    f = signal.lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=n))
    data = pd.DataFrame({"day": pd.date_range("1960", periods=n), "y": f + rng.normal(0, 0.5, n)})
    fit = gp("y ~ gp(day, kernel='exponential')", data, progress=False)
    assert fit.approximation.startswith("Vecchia")
    assert_allclose(fit.hyperparameters, [1, memory, 0.5], rtol=0.12)
    summary = str(fit.summary())
    assert "Hyperparameters were fitted on" in summary and "kernel is se" not in summary


@pytest.mark.parametrize(
    ("kernel", "frequency", "chosen"),
    [("matern32", 12, "Vecchia"), ("matern52", 1, "low rank"), ("se", 5, "low rank")],
)
def test_the_automatic_choice(kernel, frequency, chosen, monkeypatch):
    inside.override(monkeypatch, sometimes_exact=500)
    data = field(scattered(800))
    data["y"] = np.sin(frequency * data.a) * np.cos(frequency * data.b) + 0.2 * (data.x - data.a)
    assert gp(f"y ~ gp(a, b, kernel='{kernel}')", data).approximation.startswith(chosen)


def test_too_few_neighbours_warn():
    with pytest.warns(ApproximationWarning, match="higher rank="):
        fit = gp(f"y ~ x + {MAP}", field(scattered(300)), approx="vecchia", rank=2)
    assert fit.approximation == "Vecchia (2 neighbours)"


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("gp(a, b)", {}, "Matérn or exponential"),
        ("x", {"kernel": "none"}, "Matérn or exponential"),
        ("gp(a, b, x, k, kernel='matern32')", {}, "one to three"),
        ("gp(a, by=g, kernel='matern32')", {}, "no by="),
        (MAP, {"monotone": {"a": "increasing"}}, "monotone="),
        (f"{MAP} + (x | g)", {}, "random slopes"),
        (MAP, {"rank": 1_000}, "neighbours at 1,200 places"),
        ("gp(a, b, x, kernel='matern32')", {}, "1,000 distinct places"),
        (MAP, {"groups": "g"}, "clusters of up to 50"),
        (f"{MAP} + (1 | g)", {}, "up to 10 levels"),
    ],
)
def test_refusals_come_before_any_search(terms, options, message, monkeypatch):
    inside.override(monkeypatch, vecchia_places={1: 10**6, 2: 10**6, 3: 1_000})
    inside.override(monkeypatch, vecchia_cluster_rows=50, vecchia_levels=10)
    inside.forbid_computing(monkeypatch)
    with pytest.raises(OptionError, match=message):
        gp(f"y ~ {terms}", field(scattered(1_200)), approx="vecchia", **options)

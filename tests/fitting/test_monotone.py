import inside
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp
from polgp.errors import ApproximationWarning, OptionError

RISING, BOTH = {"x": "increasing"}, {"x": "increasing", "z": "decreasing"}


@pytest.fixture(scope="module")
def steps():
    """Steps, around which an unconstrained smooth rings."""
    rng, n = np.random.default_rng(0), 100
    data = pd.DataFrame(
        {"x": rng.uniform(0, 10, n), "z": rng.uniform(0, 5, n), "g": rng.choice(list("abc"), n)}
    )
    f = 2 * np.tanh(2 * (data.x - 5)) - np.tanh(3 * (data.z - 2))
    return data.assign(
        y=f + 0.5 * rng.normal(size=n),
        high=f + rng.logistic(size=n) > 0,
        events=rng.poisson(np.exp(f / 2)),
    )


def worst_reversal(fit, data, name, direction):
    """Along a fine grid, for each of 15 rows."""
    grid = np.linspace(data[name].min(), data[name].max(), 301)
    rows = data.iloc[np.repeat(np.arange(15), 301)].assign(**{name: np.tile(grid, 15)})
    curves = fit.predict(rows, scale="link").to_numpy().reshape(15, 301)
    curves = curves if direction == "increasing" else -curves
    return (np.maximum.accumulate(curves, axis=1) - curves).max()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "monotone", "options"),
    [
        ("y ~ x + z + g", BOTH, {}),
        ("y ~ gp(x) + gp(z)", BOTH, {"kernel": "matern52"}),
        ("y ~ gp(x) + gp(x, by=g) + z", RISING, {}),
        ("y ~ gp(log(x)) + (1 | g)", RISING, {}),
        ("y ~ x", RISING, {"kernel": "se", "approx": "hsgp"}),
        ("y ~ x", RISING, {"method": "integrate"}),
        ("high ~ x + z", BOTH, {"family": "binomial", "kernel": "se"}),
        ("events ~ x + z", BOTH, {"family": "poisson"}),
        ("events ~ gp(x) + z", RISING, {"family": "poisson"}),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_posterior_mean_is_monotone(steps, formula, monotone, options):
    assert worst_reversal(gp(formula, steps, **options), steps, "x", "increasing") > 0.01
    fit = gp(formula, steps, monotone=monotone, **options)
    for name, direction in monotone.items():
        assert worst_reversal(fit, steps, name, direction) < 1e-9


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + z", {}), ("y ~ x", {"kernel": "none"}), ("events ~ x", {"family": "poisson"})],
)
def test_data_that_run_the_other_way_are_overruled_with_a_warning(steps, formula, options):
    with pytest.warns(ApproximationWarning, match="contradict"):
        fit = gp(formula, steps, monotone={"x": "decreasing"}, **options)
    assert worst_reversal(fit, steps, "x", "decreasing") < 1e-9


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_agrees_with_rejection_sampling(family):
    rng, x = np.random.default_rng(2), np.linspace(0, 4, 41)
    at = np.arange(0, 41, 4 if family == "gaussian" else 1)
    f, fixed = np.tanh(x[at] - 1), {"sigma_f": 1.0, "lengthscale[x]": 1.5}
    K = np.exp(-0.5 * (x[:, None] - x) ** 2 / 1.5**2) + 1e-10 * np.eye(41)
    draws = rng.normal(size=(400_000, 41)) @ np.linalg.cholesky(K).T
    draws = draws[(np.diff(draws) > 0).all(axis=1)]
    if family == "gaussian":
        y, fixed["sigma_y"] = f + 0.5 * rng.normal(size=len(at)), 0.5
        weights = np.exp(-2 * ((y - draws[:, at]) ** 2).sum(axis=1))
    else:
        y = (f + rng.logistic(size=len(at)) > 0).astype(int)
        weights = np.exp((y * draws - np.logaddexp(0, draws)).sum(axis=1))
    mean = np.average(draws, axis=0, weights=weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))

    data = pd.DataFrame({"x": x[at], "y": y})
    fit = gp(
        "y ~ x", data, family, kernel="se", mean="zero", hyperparameters=fixed, monotone=RISING
    )
    frame = fit.get_prediction(pd.DataFrame({"x": x}), scale="link").summary_frame()
    assert_allclose((frame["mean"] - mean) / sd, 0, atol=0.2)
    assert_allclose(frame["mean_se"], sd, rtol=0.12)


def test_a_variable_without_a_slope_is_refused(steps):
    with pytest.raises(OptionError, match="'g' has none"):
        gp("y ~ x + g", steps, monotone={"g": "increasing"})
    with pytest.raises(OptionError, match="not a variable"):
        gp("y ~ x", steps, monotone={"z": "increasing"})


@pytest.mark.parametrize(
    ("name", "kernel", "words"),
    [("g", "se", "'g' has none"), ("z", "se", "not a variable"), ("x", "exponential", "has none")],
)
def test_several_functions_refuse_it_before_computing(steps, monkeypatch, name, kernel, words):
    inside.forbid_computing(monkeypatch)
    data, monotone = steps.assign(level=steps.events.clip(0, 2)), {f"1.{name}": "increasing"}
    with pytest.raises(OptionError, match=words):
        gp("level ~ x + g", data, "multinomial", kernel=kernel, monotone=monotone)

"""Recodings that leave a formula's span as it was leave every answer as it was, up to units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polgp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")

MONTHS, DOLLARS = 12, 1e4
TERMS = "g * year + year * side + x", "x + side * year + year * g"
OUTCOMES = {
    "gaussian": "y",
    "student_t": "y",
    "binomial": "yes",
    "fractional": "share",
    "poisson": "count",
    "negbinomial": "count",
    "ordinal": "grade",
    "multinomial": "grade",
    "duration": "Surv(time, yes)",
}


def simulate(seed, n=90):
    rng = np.random.default_rng(seed)
    g, year, x = rng.integers(0, 3, n), rng.integers(1997, 2003, n), rng.normal(size=n)
    side = rng.random(n) < 0.5
    f = 0.3 * (g - 1) * (year - 2000) + 0.5 * x + 0.4 * side
    running, z = rng.uniform(-1, 1, n), rng.normal(size=n)
    columns = {
        "g": np.array(list("abc"))[g],
        "year": year,
        "x": x,
        "side": np.where(side, "left", "right"),
        "y": f + rng.normal(size=n),
        "yes": 1 * (f + rng.logistic(size=n) > 0),
        "share": 1 / (1 + np.exp(-f - rng.normal(size=n))),
        "count": rng.poisson(np.exp(f) * rng.gamma(3, 1 / 3, n)),
        "grade": np.digitize(f + rng.logistic(size=n), [-0.7, 0.7]),
        "time": rng.exponential(np.exp(-f)),
        "treated": 1 * (f + 2 * rng.logistic(size=n) > 0),
        "running": running,
        "z": z,
        "dose": z + f + rng.normal(size=n),
        "unit": np.arange(n) // 6,
        "period": np.arange(n) % 6,
    }
    data = pd.DataFrame(columns)
    return data.assign(law=1 * ((data.unit < 6) & (data.period > 2)))


def recoded(data, seed):
    """Other origins, units and reference levels, and the rows in another order."""
    return data.assign(
        year=(data.year - 2000) * MONTHS,
        x=data.x * DOLLARS + 5e4,
        g=pd.Categorical(data.g, list("cab")),
        side=pd.Categorical(data.side, ["right", "left"]),
        running=data.running * 50 + 50,
        z=3 - 10 * data.z,
        period=data.period + 1990,
    ).sample(frac=1, random_state=seed)


def answers(fit, year=1.0, x=1.0):
    """Estimates and errors: of slopes in the first units, and of levels' pairwise contrasts."""
    slopes = fit.ame(["year", "x"]).to_frame()
    slopes[["estimate", "std_error"]] *= (
        slopes[["term"]].replace({"year": year, "x": x}).to_numpy(float)
    )
    pairs = [fit.ame(values={name: own}, variables=name).to_frame() for name, own in PAIRS.items()]
    return pd.concat([slopes, *pairs])[["estimate", "std_error"]].to_numpy().T


PAIRS = {"g": ("b", "c"), "side": ("left", "right")}


def assert_same(first, second, tolerance):
    assert np.abs((first[0] - second[0]) / first[1]).max() < tolerance
    assert_allclose(second[1], first[1], rtol=tolerance)


@pytest.mark.parametrize(
    ("family", "kernel", "absorbed"),
    [
        *((family, "none", "") for family in OUTCOMES),
        *((family, "auto", "") for family in ("gaussian", "binomial", "ordinal", "duration")),
        ("binomial", "se", ""),
        ("poisson", "none", "| period"),
    ],
)
def test_every_family(family, kernel, absorbed):
    seed = list(OUTCOMES).index(family)
    data, options = simulate(seed), {"kernel": kernel}
    options |= {} if family == "duration" else {"family": family}
    first, second = (
        polgp.gp(f"{OUTCOMES[family]} ~ {terms} {absorbed}", own, **options)
        for terms, own in zip(TERMS, (data, recoded(data, seed)), strict=True)
    )
    assert_same(answers(first), answers(second, MONTHS, DOLLARS), 1e-3)
    assert_allclose(second.predict().sort_index(), first.predict(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("g * year", "g / year"),
        ("g * side", "0 + g:side"),
        ("side * (year + I(year**2))", "side * poly(year, 2)"),
    ],
)
def test_other_ways_to_write_one_span(one, other):
    """Under the weak prior that a kernel's trend has, which `latent="ep"` keeps with no kernel."""
    data = simulate(0)
    first, second = (
        polgp.gp(f"yes ~ {terms}", data, "binomial", kernel="none", latent="ep")
        for terms in (one, other)
    )
    assert_allclose(second.predict(), first.predict(), atol=1e-5)


@pytest.mark.parametrize("kernel", ["none", "auto"])
@pytest.mark.parametrize("design", ["ate", "rd", "did", "iv"])
def test_every_design(design, kernel):
    def estimate(terms, data, cutoff):
        roles = {
            "ate": {"treatment": "treated", "family": "binomial"},
            "rd": {"running": "running", "cutoff": cutoff},
            "did": {"treatment": "law", "panel": ("unit", "period")},
            "iv": {"treatment": "dose", "instrument": "z"},
        }[design]
        outcome = "yes" if design == "ate" else "y"
        found = getattr(polgp, design)(f"{outcome} ~ {terms}", data, kernel=kernel, **roles)
        return np.array([found.params, found.bse])

    data = simulate(1)
    assert_same(estimate(TERMS[0], data, 0), estimate(TERMS[1], recoded(data, 1), 50), 1e-3)

"""Whatever the formula and the frame: finite numbers or a polgp error, and never a crash."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

import polgp

pytestmark = [
    pytest.mark.filterwarnings("ignore::polgp.PolgpWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
seeded = settings(suppress_health_check=list(HealthCheck))

NUMBERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 3, n),
    "huge": lambda rng, n: rng.uniform(1, 2, n) * 1e12,
    "tiny": lambda rng, n: rng.uniform(1, 2, n) * 1e-12,
    "far from zero": lambda rng, n: rng.normal(1e7, 1, n),
    "outlier": lambda rng, n: np.append(rng.uniform(1, 2, n - 1), 1e6),
    "scale": lambda rng, n: rng.integers(1, 6, n).astype("int8"),
    "mostly zero": lambda rng, n: rng.poisson(0.4, n),
    "gaps": lambda rng, n: pd.array(
        np.where(rng.random(n) < 0.3, np.nan, rng.random(n)), "Float64"
    ),
}
LEVELS = {
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "boolean": lambda rng, n: rng.random(n) < 0.3,
    "text": lambda rng, n: rng.choice(["a", "b", "c"], n),
    "rare": lambda rng, n: ["é", *rng.choice(["a", "b"], n - 1)],
    "unused": lambda rng, n: pd.Categorical(rng.choice(["a", "b", None], n), ["z", "b", "a"]),
}
ODD = {
    "dates": lambda rng, n: pd.Timestamp("2001-01-01") + pd.to_timedelta(rng.random(n) * 999, "D"),
    "constant": lambda rng, n: np.ones(n),
    "infinite": lambda rng, n: np.append(rng.random(n - 1), np.inf),
}
COLUMNS = NUMBERS | LEVELS | ODD
OUTCOMES = {
    "gaussian": list(NUMBERS),
    "student_t": list(NUMBERS),
    "binomial": ["binary", "boolean", "unused"],
    "poisson": ["scale", "mostly zero"],
    "negbinomial": ["scale", "mostly zero"],
    "ordinal": ["scale", "mostly zero"],
}
TERMS = [
    *("a", "b", "g", "C(g)", "a*g", "a:b", "log(a)", "sqrt(b)", "scale(a)", "a + I(a**2)"),
    *("poly(b, 2)", "bs(a, df=4)", "I(a > median(a))", "I(a/b)", "offset(log(b))", "(1 | g)"),
    *("gp(a)", "gp(a, b)", "gp(b, g)", "gp(a, by=g)", "gp(a):gp(b)", "0 + b"),
    *("gp(b, kernel='periodic', period=0.7)", "gp(a, kernel='exponential')"),
]
PIECES = [*"abgy~+-*:/|(),.^01 '`", "gp(", "C(", "I(", "log(", "by=", "**", "offset(", "cbind("]


@st.composite
def problems(draw):
    family = draw(st.sampled_from(list(OUTCOMES)))
    choices = {"y": OUTCOMES[family], "a": COLUMNS, "b": NUMBERS, "g": LEVELS}
    kinds = {name: draw(st.sampled_from(list(own))) for name, own in choices.items()}
    terms = draw(st.lists(st.sampled_from(TERMS), min_size=1, max_size=3, unique=True))
    rows, seed = draw(st.sampled_from([30, 12, 4])), draw(st.integers(0, 99))
    return "y ~ " + " + ".join(terms), family, kinds, rows, seed


def frame_of(kinds, rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: COLUMNS[kind](rng, rows) for name, kind in kinds.items()})


def assert_works_or_is_refused(formula, data, family, **options):
    before = data.copy()
    try:
        fit = polgp.gp(formula, data, family, **options)
    except polgp.PolgpError as error:
        event(type(error).__name__)
        assert str(error).strip() and "Traceback" not in str(error)
        return
    finally:
        pd.testing.assert_frame_equal(data, before)
    event("fitted")
    assert np.isfinite(fit.llf) and np.isfinite(fit.hyperparameters).all()
    assert np.isfinite(fit.predict()).all(axis=None)
    assert "nan" not in str(fit.summary()).split()
    for method in (fit.margins, fit.ame):
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                table = method().to_frame()
        except polgp.PolgpError:
            event(f"{method.__name__} refused")
        else:
            if any("identif" in str(warning.message) for warning in caught):
                table = table.dropna(subset="estimate")
            assert np.isfinite(table[["estimate", "std_error", "p_value"]]).all(axis=None)


@settings(seeded, max_examples=50)
@given(problems())
def test_generated_models(problem):
    formula, family, *frame = problem
    assert_works_or_is_refused(formula, frame_of(*frame), family)


@settings(seeded, max_examples=300)
@given(st.sampled_from(["y ~ ", "y ~ a + ", ""]), st.lists(st.sampled_from(PIECES), max_size=7))
def test_jumbled_formulas(start, pieces):
    data = frame_of({"y": "normal", "a": "normal", "b": "skewed", "g": "text"}, 20, 0)
    assert_works_or_is_refused(start + "".join(pieces), data, "gaussian", kernel="none")

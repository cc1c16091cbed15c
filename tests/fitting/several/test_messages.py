"""What cannot be fitted is refused by name, and what is doubtful warns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from several_cases import CALLS, simulated

from polgp import DataError, FormulaError, OptionError, PolgpWarning, SizeError, gp

DATA = simulated(200)
DECAY = CALLS["curve"][0]


def call(kind, data=DATA, formula=None, **options):
    return gp(formula or CALLS[kind][0], data, **CALLS[kind][1] | options)


@pytest.mark.parametrize(
    ("kind", "given", "error", "words"),
    [
        ("multinomial", {"formula": "x ~ z"}, DataError, "at most 20 categories"),
        ("multinomial", {"data": DATA.assign(vote="lab")}, DataError, "constant"),
        ("multinomial", {"formula": "vote ~ x | g"}, FormulaError, r"\(1 \| g\)"),
        ("multinomial", {"formula": "vote ~ x + offset(z)"}, FormulaError, "offset"),
        ("multinomial", {"latent": "ep"}, OptionError, "latent='ep'"),
        ("multinomial", {"noise": "~ x"}, OptionError, "noise="),
        ("multinomial", {"zero": "~ z"}, OptionError, "poisson"),
        ("multinomial", {"parallel": False}, OptionError, "ordinal"),
        ("multinomial", {"parameters": {"a": "~ 1"}}, OptionError, "parameters="),
        (
            "multinomial",
            {"hyperparameters": {"sigma_f": 1}},
            OptionError,
            r"Did you mean '\w+.sigma_f",
        ),
        ("multinomial", {"hyperparameters": {"lab.sigma": 1}}, OptionError, "lab"),
        ("multinomial", {"monotone": {"x": "increasing"}}, OptionError, "'con.x'"),
        ("counts", {"data": DATA.assign(lib=0, lab=1)}, DataError, "Nobody is in 'lib'"),
        ("counts", {"data": DATA.assign(lib=0.5)}, DataError, "in each category"),
        ("counts", {"family": "binomial"}, FormulaError, "multinomial"),
        ("counts", {"formula": "cbind(con, con, lib) ~ x"}, FormulaError, "twice"),
        ("zip", {"data": DATA.assign(events=DATA.events + 1)}, DataError, "some zeros"),
        ("zip", {"data": DATA.assign(events=0)}, DataError, "constant"),
        ("zip", {"data": DATA.assign(events=DATA.events / 2)}, DataError, "whole counts"),
        ("zip", {"zero": "~ nowhere"}, (DataError, FormulaError), "formula of zero"),
        ("zip", {"zero": "z"}, FormulaError, "~"),
        ("zip", {"zero": True}, OptionError, "zero must be a formula"),
        ("zip", {"zero": "~ z + I(2 * z)"}, FormulaError, "collinear"),
        ("zip", {"formula": "events ~ f", "zero": "~ C(f)"}, FormulaError, "read 'f' differently"),
        ("curve", {"formula": "y ~ a * exp(-k * q)"}, (DataError, FormulaError), "'q'"),
        ("curve", {"formula": "y ~ a * z"}, FormulaError, "does not use the parameter 'k'"),
        ("curve", {"formula": "y ~ a * k * vote"}, DataError, "'vote' holds categories"),
        ("curve", {"formula": "y ~ a + k * (z - mean(z))"}, FormulaError, "other rows"),
        ("curve", {"formula": "y ~ a * z / k"}, OptionError, "not finite in 200 rows"),
        ("curve", {"start": {"a": 1, "k": 40}}, OptionError, "flat or undefined"),
        ("curve", {"start": {"b": 1}}, OptionError, "start names 'b'"),
        ("curve", {"start": {"a": np.nan}}, OptionError, "finite number"),
        ("curve", {"formula": "y ~ a * exp(k - z)"}, FormulaError, "cannot identify 'a', 'k'"),
        ("curve", {"formula": "y ~ a + k + z"}, FormulaError, "cannot identify"),
        ("curve", {"parameters": {"a": "~ 1", "k": 2}}, OptionError, "must be a formula"),
        ("curve", {"parameters": {"a": "~ 1", "z": "~ 1"}}, OptionError, "'z' cannot name"),
        ("curve", {"family": "ordinal"}, OptionError, "ordinal"),
    ],
)
def test_refusals(kind, given, error, words):
    with pytest.raises(error, match=words):
        call(kind, **given)


def test_too_much_is_refused_before_it_is_built():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"vote": rng.integers(20, size=30_000), "g": rng.integers(60, size=30_000)})
    with pytest.raises(SizeError, match="take up to"):
        gp("vote ~ C(g)", data, "multinomial")


@pytest.mark.parametrize(
    ("kind", "data", "words"),
    [
        ("multinomial", DATA.assign(vote=DATA.vote.mask(DATA.index < 2, "green")), "Merge rare"),
        ("multinomial", DATA.assign(vote=DATA.vote.mask(DATA.x > 0.5, "green")), "rule out"),
        ("ordinal", DATA.assign(grade=DATA.grade.mask(DATA.index == 0, 3)), "Merge rare"),
        ("ordinal", DATA.assign(grade=np.digitize(DATA.x, [-0.5, 0.5])), "rule out"),
        ("zip", DATA.assign(events=np.random.default_rng(0).binomial(3, 0.5, 200)), "leave zero="),
    ],
)
def test_thin_data_warn_and_stay_finite(kind, data, words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        effects = call(kind, data).ame()
    assert all(issubclass(own.category, PolgpWarning) for own in caught)
    assert any(words in str(own.message) for own in caught)
    assert np.isfinite([effects.params, effects.bse]).all()


def parallel_lines_p_value(design, seed, widening):
    rng, n = np.random.default_rng(seed), 600
    g = np.arange(n) % 60
    data = pd.DataFrame({"g": g, "x": rng.normal(size=60)[g], "z": rng.normal(size=n)})
    shared = rng.normal(size=60)[g] * ("groups" in design)
    latent = data.x + data.z + np.exp(widening * data.z) * rng.logistic(size=n) + shared
    data = data.assign(y=np.digitize(latent, [-1.5, 0, 1.5]), w=rng.lognormal(0, 0.6, n))
    with warnings.catch_warnings(action="ignore"):
        summary = gp("y ~ x + z", data, "ordinal", kernel="none", **design).summary()
    said = " ".join(str(summary).split())
    return 0.0 if "p < 0.001" in said else float(said.split("p = ")[1][:5])


@pytest.mark.parametrize("design", [{}, {"groups": "g"}, {"weights": "w"}])
def test_the_test_of_parallel_lines_tells_lines_that_widen(design):
    assert parallel_lines_p_value(design, 0, 0.7) < 0.01 < parallel_lines_p_value(design, 0, 0)

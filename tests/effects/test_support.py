"""The warning about extrapolation, which depends on the rows and not on the kernel."""

import numpy as np
import pandas as pd
import pytest
from surveys import survey

from polgp import ExtrapolationWarning, datasets, gp

DATA = survey(300)


def extrapolations(effects):
    return [note for note in effects.notes if note.startswith("Extrapolation")]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("ame", {"at": {"x": 9}}), ("ame", {"values": {"x": (2, 9)}}), ("margins", {"at": {"x": 9}})],
)
def test_a_value_beyond_the_range(method, arguments):
    fit = gp("y ~ x + z + party", DATA, kernel="none")
    with pytest.warns(ExtrapolationWarning, match=r"x = 9 \(100%\)") as caught:
        effects = getattr(fit, method)(**arguments)
    assert caught[0].filename == __file__
    assert len(extrapolations(effects)) == 1


def test_values_inside_their_ranges_that_never_occur_together():
    fit = gp("y ~ x + twin", DATA.assign(twin=DATA.x + 0.1 * DATA.z), kernel="none")
    with pytest.warns(ExtrapolationWarning, match="x = 1.5 and twin = 4.5"):
        fit.margins(at={"x": 1.5, "twin": 4.5})
    assert not extrapolations(fit.margins(at={"x": 4.5, "twin": 4.5}))


def test_a_treatment_without_overlap():
    fit = gp("y ~ treated + x + z", DATA.assign(treated=DATA.x > 3), kernel="none")
    with pytest.warns(ExtrapolationWarning, match="treated = True, whose rows differ in x"):
        fit.ame("treated")
    with pytest.warns(ExtrapolationWarning):
        fit.margins(at={"treated": True})
    assert not extrapolations(fit.ame("z"))


@pytest.mark.parametrize("rows", [20, 60, 400])
@pytest.mark.parametrize("covariates", [1, 3, 10])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_randomised_treatment_is_silent(rows, covariates, share):
    rng = np.random.default_rng(rows + covariates)
    data = pd.DataFrame(rng.normal(size=(rows, covariates + 1))).add_prefix("x")
    fit = gp("x0 ~ .", data.assign(treated=np.arange(rows) < share * rows), kernel="none")
    assert not extrapolations(fit.ame())


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("wells", "I(switch == 'yes') ~ log(arsenic) + distance + education + association"),
        ("chile", "statusquo ~ region + log(population) + sex + age + education + log(income)"),
        ("ces11", "I(abortion == 'Yes') ~ province + gender + importance + education + urban"),
        ("fatalities", "log(fatal/pop) ~ beertax + drinkage + jail + unemp + C(year)"),
        ("fatalities", "log(fatal/pop) ~ beertax + C(year) + C(state)"),
        ("sacramento", "log(price) ~ beds + baths + log(sqft) + type + latitude + longitude"),
        ("sleepstudy", "Reaction ~ Days + C(Subject)"),
    ],
)
def test_ordinary_data_are_silent(name, formula):
    assert not extrapolations(gp(formula, datasets.load(name), kernel="none").ame())


def test_ordinary_first_differences_are_silent():
    fit = gp("education ~ arsenic + distance", datasets.load("wells"), kernel="none")
    assert not extrapolations(fit.ame(values={"arsenic": "iqr", "distance": "sd"}))

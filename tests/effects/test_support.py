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


def job_training(controls, seed=0):
    """Trainees differ a little from a survey's respondents in each of many ways."""
    rng = np.random.default_rng(seed)
    treat = np.arange(200 + controls) < 200
    data = pd.DataFrame(rng.normal(size=(len(treat), 8)) + treat[:, None]).add_prefix("x")
    return data.assign(treat=1 * treat, y=rng.normal(size=len(treat)))


def test_overlap_in_each_predictor_but_not_in_all_together():
    data = job_training(15_000)
    fit = gp("y ~ .", data, kernel="none")
    with pytest.warns(ExtrapolationWarning, match="treat = 1, whose rows differ in x.*newdata="):
        fit.ame("treat")
    assert not extrapolations(fit.ame("treat", newdata=data[data.treat == 1]))


@pytest.mark.filterwarnings("ignore::polgp.ExtrapolationWarning")
def test_overlap_does_not_depend_on_order_or_units():
    data = job_training(12_000)
    other = data.sample(frac=1, random_state=0).assign(x0=1e6 * data.x0 + 3e7)
    found = [
        extrapolations(gp("y ~ .", own, kernel="none").ame("treat", newdata=rows))
        for own in (data, other)
        for rows in (None, own)
    ]
    assert found[0] and found[:2] == found[2:]


def test_a_level_in_the_middle_of_a_range():
    data = survey(2_000).assign(treated=lambda d: (d.z + 0.1 * d.w).between(0.1, 0.3))
    with pytest.warns(ExtrapolationWarning, match="treated = True, whose rows differ in z"):
        gp("y ~ treated + x + z", data, kernel="none").ame("treated")


@pytest.mark.parametrize(("rows", "members"), [(20_000, 10), (20_000, 100), (150, 10)])
def test_a_rare_but_random_level_is_silent(rows, members):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 21))).add_prefix("x")
    arm = np.where(np.arange(rows) < members, "rare", np.resize(["a", "b"], rows))
    assert not extrapolations(gp("x0 ~ .", data.assign(arm=arm), kernel="none").ame("arm"))


def elections(n=1_000):
    rng = np.random.default_rng(0)
    margin = rng.uniform(-100, 100, n)
    data = pd.DataFrame({"margin": margin, "won": 1 * (margin >= 0)})
    data["before"] = margin + 10 * rng.normal(size=n)
    return data.assign(vote=0.2 * margin + 7 * data.won + rng.normal(size=n))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("controls", ["", " + before", " + won:margin"])
def test_a_discontinuity_is_silent_at_its_cutoff(controls):
    data = elections()
    fit = gp("vote ~ won + margin" + controls, data, kernel="none")
    for where in ({"at": {"margin": 0}}, {"newdata": data[data.margin.abs() < 10]}):
        assert fit.ame("won", **where).to_frame().estimate.item() == pytest.approx(7, abs=0.3)
    fit.margins(at={"margin": 0, "won": [0, 1]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("controls", ["", " + before"])
def test_values_on_each_side_of_a_cutoff_are_silent(controls):
    fit = gp("vote ~ margin + I(margin >= 0)" + controls, elections(), kernel="none")
    jump = fit.ame("margin", values={"margin": (-0.01, 0.01)})
    assert jump.to_frame().estimate.item() == pytest.approx(7, abs=0.3)


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("at", [None, {"margin": 60}])
def test_a_discontinuity_is_extrapolation_far_from_its_cutoff(at):
    effects = gp("vote ~ won + margin", elections(), kernel="none").ame("won", at=at)
    assert "at={'margin': 0}" in extrapolations(effects)[0]


@pytest.mark.filterwarnings("error")
def test_a_fuzzy_discontinuity_is_silent_at_its_cutoff():
    data = elections()
    data["served"] = data.won * (np.arange(len(data)) % 10 > 0)
    fit = gp("vote ~ served + margin", data, kernel="none")
    fit.ame("served", at={"margin": 0})
    fit.ame("served", newdata=data[data.margin.abs() < 10])


def test_an_effect_that_most_rows_have_no_counterpart_for_is_withheld():
    """The trainees are all poor, so nothing says what training does for the others."""
    rng = np.random.default_rng(0)
    income = rng.gamma(3, 6, 1_500)
    treat = (income < 10) & (rng.random(1_500) < 0.3)
    y = np.where(treat, 6 + 0.8 * np.minimum(income, 10), 4 + 0.8 * income) + rng.normal(size=1_500)
    data = pd.DataFrame({"y": y, "treat": 1 * treat, "income": income, "z": rng.normal(size=1_500)})
    fit = gp("y ~ treat + income + z", data)
    with pytest.warns(ExtrapolationWarning, match="left blank.*estimand='overlap'.*the treated"):
        assert fit.ame().params.isna().tolist() == [True, False, False]
        by_arm = fit.ame("treat", by="treat").params
        assert fit.ame("treat", estimand="equal").params.notna().all()
    assert by_arm.isna().tolist() == [True, False]
    for asked in ({"estimand": "overlap"}, {"newdata": data[treat]}):
        effect = fit.ame("treat", **asked)
        assert (
            not extrapolations(effect)
            and abs(effect.params.item() - 2) < 3 * effect.bse.item() < 0.6
        )

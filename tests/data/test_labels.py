"""Labelled files, and labels typed in two ways."""

import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

import polgp
from polgp.data.non_answers import non_answers
from polgp.design import as_frame
from polgp.design.labels import check_labels
from polgp.diagnostics.data.outcome_values import outcome_value_doubts
from polgp.errors import DataError, PolgpWarning

LABELS = {
    "female": {0: "Oppose", 1: "Favor"},
    "grade": {1: "Low", 2: "Medium", 3: "High", 9: "Refused"},
    "scale": {0: "Left", 3: "Right"},
}


def fit(formula, table, family="gaussian", **options):
    return polgp.gp(formula, table, family, kernel="none", **options)


def response(table, name="y", kind="binary"):
    return design_of(f"{name} ~ 1", table, outcome=kind).response


@pytest.fixture
def survey(data, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    data["grade"], data["scale"] = np.resize([1, 2, 3, 9, 2], len(data)), data.year - 2000
    data.loc[:4, "age"] = 998
    missing = {"grade": [9], "age": [{"lo": 997, "hi": 999}]}
    path = str(tmp_path / "survey.sav")
    pyreadstat.write_sav(data, path, variable_value_labels=LABELS, missing_ranges=missing)
    return path


@pytest.mark.parametrize("user_missing", [False, True])
def test_spss_orders_and_missing_codes(data, survey, user_missing, tmp_path):
    import pyreadstat

    table = pyreadstat.read_sav(survey, apply_value_formats=True, user_missing=user_missing)
    before = table[0].copy()
    assert_array_equal(response(table, "female").values, data.female)
    assert response(table, "grade", "ordinal").levels == ("Low", "Medium", "High")
    assert response(table, "scale", "ordinal").levels == ("Left", 1, 2, "Right")
    formula, answered = "female ~ age + C(grade)", data[(data.grade < 9) & (data.age < 997)]
    fit(formula, table, "binomial").save(tmp_path / "fit.polgp")
    found, wanted = polgp.load(tmp_path / "fit.polgp"), fit(formula, answered, "binomial")
    assert_allclose(found.ame().to_frame().estimate, wanted.ame().to_frame().estimate)
    pd.testing.assert_frame_equal(table[0], before)


def test_read_spss(data, survey):
    table = pd.read_spss(survey)
    assert_array_equal(response(table, "female").values, data.female)
    assert list(table.female.cat.categories) == ["Favor", "Oppose"] and table.attrs
    table["grade"] = table.grade.cat.reorder_categories(["Medium", "Low", "High"])
    assert list(as_frame(table).grade.cat.categories) == ["Medium", "Low", "High"]


def test_stata_missing_values(data, tmp_path):
    data["x"] = data.x.mask(data.index < 3)
    data.to_stata(tmp_path / "survey.dta")
    table = pd.read_stata(tmp_path / "survey.dta", convert_missing=True)
    assert_allclose(fit("y ~ x", table).predict(table), fit("y ~ x", data).predict(data))
    assert table.x.dtype == object


def test_stata_letters_through_pyreadstat(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    path, frame = str(tmp_path / "survey.dta"), pd.DataFrame({"x": [1.5, "a", 2.5, "b"]})
    pyreadstat.write_dta(frame, path, missing_user_values={"x": ["a", "b"]})
    found = as_frame(pyreadstat.read_dta(path, user_missing=True)).x
    assert_array_equal(found, [1.5, np.nan, 2.5, np.nan])


@pytest.mark.parametrize(
    ("levels", "doubted"),
    [
        (["Favor", "Oppose"], True),
        (["Oppose", "Favor"], False),
        (["1. Yes, voted", "2. No"], True),
        (["Voted", "Didn’t vote"], True),
        (["Employed", "Unemployed"], True),
        (["Yes", "No"], False),  # Yes is 1 in any order.
        (["Mexico", "Norway"], False),
    ],
)
def test_a_negative_label_that_counts_as_one(levels, doubted):
    table = {"y": pd.Categorical(levels * 2, levels, ordered=True)}
    assert bool(outcome_value_doubts(design_of("y ~ 1", table, outcome="binary"))) == doubted


def test_the_doubt_is_a_warning_whose_remedy_works(data, tmp_path):
    labels = {"vote": {1: "Favor", 2: "Oppose"}}
    data.assign(vote=2 - data.female).to_stata(tmp_path / "survey.dta", value_labels=labels)
    table = pd.read_stata(tmp_path / "survey.dta")
    with pytest.warns(PolgpWarning, match=r"counts 'Oppose' as 1.*I\(vote == 'Favor'\)"):
        fit("vote ~ x", table, "binomial")
    with warnings.catch_warnings(action="error"):
        found = fit("I(vote == 'Favor') ~ x", table, "binomial")
    assert_allclose(found.predict(), fit("female ~ x", data, "binomial").predict())
    codes = pd.read_stata(tmp_path / "survey.dta", convert_categoricals=False)
    codes.attrs = {"variable_value_labels": labels}
    assert (
        "2 ('Oppose' in the file) as 1"
        in outcome_value_doubts(design_of("vote ~ 1", codes, outcome="binary"))[0]
    )


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x", "ordinal"), ("as.numeric(y) ~ x", "gaussian"), ("x ~ as.numeric(y)", "gaussian")],
)
@pytest.mark.parametrize("top", ["8. Don't know", "Refused", "National"])
def test_no_answer_is_not_the_top_of_a_scale(formula, family, top):
    levels = ["Low", "Middle", "High", top]
    table = {"y": pd.Categorical(levels * 9, levels, ordered=True), "x": np.sin(np.arange(36))}
    if top != "National":
        with pytest.raises(DataError, match=f"{top}.*at an end"):
            fit(formula, table, family)
    assert fit(formula, table, family, subset=(table["y"] != top) | (top == "National")).nobs >= 27


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (
            "-9. Refused|-5. Interview breakoff|-1. Inapplicable|1. Agree|3. Neither|5. Not",
            [0, 1, 2],
        ),
        ("1. Nunca|2. A veces|3. Siempre|98. No sabe|99. No contesta", [3, 4]),
        ("(1) Low|(2) High|(9) Other", [2]),
        ("-9 Refused|1 Low|2 High|Respondent doesn’t know", [0, 3]),
        ("-2. Far left|-1. Left|0. Centre|1. Right|2. Far right", []),
        ("1. Liberal|4. Moderate|7. Conservative", []),
        ("0 times|1 time|2 times|6 or more", []),
        ("-1.5|0.5|1.5", []),
        ("-5 to 0|0 to 5|5 to 10|10 to 20", []),
    ],
)
def test_which_labels_are_no_answer(levels, expected):
    levels = levels.split("|")
    assert non_answers(levels) == [levels[index] for index in expected]


@pytest.mark.parametrize(
    ("label", "slip"),
    [
        ("Liberal", "Liberal."),
        ("Liberal", "Ｌｉｂｅｒａｌ"),
        ("Québec", unicodedata.normalize("NFD", "Québec")),
        ("Liberal", "liberal ,"),
        ("Liberal", '"Liberal"'),
        ("Liberal", "Liberal\u200b"),
        ("Liberal", "<b>Liberal</b>&nbsp;"),
        ("St. Louis", "St Louis"),
        ("Don't know", "Don’t know"),
    ],
)
def test_one_label_typed_in_two_ways(data, label, slip):
    data["party"] = data.party.replace("Lib", label).mask(data.index == 0, slip)
    calls = [
        lambda: fit("y ~ party", data),
        lambda: fit("y ~ x + (1 | party)", data),
        lambda: fit("y ~ x", data, groups="party"),
        lambda: fit("y ~ x", data).ame(by="party"),
        lambda: fit("I(party == 'Con') ~ x", data, "binomial"),
        lambda: fit("party ~ x", data[data.party != "Lab"], "binomial"),
    ]
    for call in calls:
        with pytest.raises(DataError, match=r"'party' has the levels .* differ only in case"):
            call()
    # Saved fits are rebuilt this way, and earlier releases took such data.
    design_of("y ~ party", data, outcome="continuous")


def test_labels_that_really_differ():
    text = "A+ A- A <5 >5 5 .5 -5 1.0 10 1,0 10² 102 a.bc ab.c ma má . .. C C# $5 5%"
    levels = text.split()
    table = {"y": np.arange(3.0 * len(levels)), "g": levels * 3}
    check_labels(design_of("y ~ C(g)", table, outcome="continuous"))


def test_a_respelt_group_is_not_a_new_one(data):
    fitted = fit("y ~ x + (1 | party)", data)
    assert fitted.predict({"x": 1, "party": "Green"}).notna().all()
    with pytest.raises(DataError, match=r"'lab\.' in the new data.*'Lab'"):
        fitted.predict({"x": 1, "party": "lab."})


def test_numbers_that_stata_s_labels_made_categorical_warn(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=200), "educ": rng.integers(6, 21, 200)})
    table.to_stata(tmp_path / "a.dta", value_labels={"educ": {99: "No answer"}})
    read = pd.read_stata(tmp_path / "a.dta")
    with pytest.warns(PolgpWarning, match=r"'educ' is an ordered categorical of 15 numbers"):
        polgp.gp("y ~ educ", read, kernel="none")
    with warnings.catch_warnings(action="error"):
        polgp.gp("y ~ C(educ)", read, kernel="none")
        assert len(polgp.gp("y ~ educ", read.astype(float), kernel="none").ame()) == 1

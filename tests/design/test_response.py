import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_array_equal

from polgp.diagnostics.data.outcome_values import outcome_value_doubts
from polgp.errors import DataError, PolgpError


def build(values, outcome, left="y"):
    return design_of(f"{left} ~ 1", {"y": values, "n": 5}, outcome=outcome)


@pytest.mark.parametrize(
    "levels",
    [
        (0, 1),
        (1, 2),
        (-1, 1),
        (False, True),
        ("no", "yes"),
        ("no", "YES"),
        ("false", "True"),
        ("a", "b"),
    ],
)
def test_binary_codings(levels):
    response = build([levels[1], levels[0], levels[1]], "binary").response
    assert repr(response.levels) == repr(levels)
    assert_array_equal(response.values, [1, 0, 1])


def test_yes_is_one_whatever_the_order_or_case():
    values = pd.Categorical(["Yes", "No", "No"], categories=["Yes", "No"])
    assert_array_equal(build(values, "binary").response.values, [1, 0, 0])
    assert_array_equal(build(["Yes", "no", "yes", "NO"], "binary").response.values, [1, 0, 1, 0])


def test_missing_votes_are_dropped_not_false():
    design = build(["Y", None, "N", "A", "Y"], "binary", 'I(y == "Y")')
    assert design.response.name == 'I(y == "Y")'
    assert_array_equal(design.response.values, [1, 0, 0, 1])
    assert_array_equal(design.read_response(pd.DataFrame({"y": ["U"]})).values, [0])
    with pytest.raises(DataError, match="missing in 1 row"):
        design.read_response(pd.DataFrame({"y": ["Y", None]}))


def test_cbind():
    response = build([0, 2, 5], "binary", "cbind(y, n - y)").response
    assert_array_equal([response.values, response.trials], [[0, 2, 5], [5, 5, 5]])


def test_ordinal():
    order = ["low", "mid", "unused", "high"]
    for ordered in (True, False):
        design = build(pd.Categorical(["high", "low", "mid"], order, ordered=ordered), "ordinal")
        assert design.response.levels == ("low", "mid", "high")
        assert_array_equal(design.response.values, [2, 0, 1])
    assert_array_equal(design.read_response(pd.DataFrame({"y": ["mid"]})).values, [1])
    with pytest.raises(DataError, match="'unused'"):
        design.read_response(pd.DataFrame({"y": ["unused"]}))
    assert_array_equal(build([10, 2, 7], "ordinal").response.values, [2, 0, 1])


def test_a_scaled_outcome_keeps_its_scale():
    design = build([1.0, 2, 3], "continuous", "scale(y)")
    assert_array_equal(design.read_response(pd.DataFrame({"y": [4.0]})).values, [2])


@pytest.mark.parametrize(
    ("values", "outcome", "left", "message"),
    [
        ([0.1, 0.5, 1], "binary", "y", "proportions.*cbind"),
        (["a", "b", "c"], "binary", "y", r"has 3.*I\(y == 'c'\)"),
        (["yes", "", "yes"], "binary", "y", "blank"),
        ([1, 1, 1], "binary", "y", "constant"),
        ([1.5, 1.5, 1.5], "continuous", "y", "constant"),
        (["no", "yes", "no"], "continuous", "y", "family='binomial'"),
        (["1,5", "2", "3"], "continuous", "y", "stored as text"),
        ([0, 1, 2], "continuous", "log(y)", "not finite in 1 row"),
        ([0, 1, np.inf], "continuous", "y", "infinite in 1 row"),
        ([0, 1.5, 2], "count", "y", "counts.*offset"),
        ([0, -1, 2], "count", "y", "counts"),
        ([0, 1, 2], "count", "cbind(y, n)", "family='binomial'"),
        ([0, 1, 7], "binary", "cbind(y, n - y)", "'n - y' must hold counts"),
        ([0, 1, 2], "binary", "cbind(y, y)", "no trials in 1 row"),
        ([0, 0, 0], "binary", "cbind(y, n)", "some successes"),
        ([0, 1, 2], "binary", "cbind(y)", "successes, failures"),
        (["low", "mid", "high"], "ordinal", "y", "ordered=True"),
        (pd.Categorical(["low", "mid", "high"]), "ordinal", "y", "ordered=True"),
        ([0, 1, 1], "ordinal", "y", "at least 3"),
        (list(range(21)), "ordinal", "y", "at most 20"),
    ],
)
def test_outcomes_that_do_not_suit(values, outcome, left, message):
    with pytest.raises(PolgpError, match=message):
        build(values, outcome, left)


def test_a_row_of_totals_is_doubted():
    parts = list(range(10, 30))
    assert not outcome_value_doubts(build(parts, "count"))
    assert "row 20" in outcome_value_doubts(build([*parts, sum(parts)], "count"))[0]
    assert "row 0" in outcome_value_doubts(build([sum(parts), *parts], "continuous", "log(y)"))[0]
    assert not outcome_value_doubts(build([1] * 10 + [10], "count"))

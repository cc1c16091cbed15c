"""Columns as people have them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

from polgp.errors import DataError, OptionError


def build(values, terms="v", dtype=None):
    column = pd.concat([pd.Series(values, dtype=dtype)] * 4, ignore_index=True)
    data = pd.DataFrame({"v": column, "y": np.sin(np.arange(len(column)))})
    return design_of(f"y ~ {terms}", data, outcome="continuous")


@pytest.mark.parametrize(
    "dtype",
    ["int8", "uint8", "float32", "Int8", "Float64", "int8[pyarrow]", "double[pyarrow]", object],
)
def test_numbers_of_any_dtype(dtype):
    design = build([20, 30, 100], "I(v**2)", dtype)
    assert design.variables["v"].kind == "continuous"
    assert_array_equal(design.encoded.H[:3, 1], [400, 900, 10_000])


def test_decimals():
    design = build([Decimal("1.5"), Decimal(2), None, Decimal(4)])
    assert_array_equal(design.frame.v[:3], [1.5, 2, 4])


@pytest.mark.parametrize(
    ("values", "dtype", "levels"),
    [
        ([1.0, 0.0, None], float, (0, 1)),
        ([2, 1, None], "Int64", (1, 2)),
        ([0.7, 0.1, None], "float32", (0.1, 0.7)),
        ([True, False, None], "boolean", (False, True)),
        ([True, False, None], "bool[pyarrow]", (False, True)),
        ([True, False, None], object, (False, True)),
        (["b", "a", None], "string", ("a", "b")),
        (["b", "a", None], "string[pyarrow]", ("a", "b")),
        (["b", "a", None], object, ("a", "b")),
        (["1", "0", None], object, ("0", "1")),
        (["a", "b", None], pd.CategoricalDtype(["c", "b", "a"]), ("b", "a")),
    ],
)
def test_two_values_are_binary(values, dtype, levels):
    design = build(values, dtype=dtype)
    variable = design.variables["v"]
    assert (variable.kind, repr(variable.levels)) == ("binary", repr(levels))
    assert variable.reference == levels[0]
    assert design.n_dropped == 4
    assert_array_equal(design.encoded.X[:2, 0], [1, 0])


def test_arrow_dictionary_and_intervals():
    import pyarrow as pa

    coded = pd.arrays.ArrowExtensionArray(pa.array(["b", "a", None, "c"]).dictionary_encode())
    assert build(coded).variables["v"].levels == ("a", "b", "c")
    design = build(pd.cut([1, 5, 9], [0, 3, 6, 9]))
    frame = design.assign(design.frame, "v", "(3, 6]")
    assert_array_equal(design.encode(frame).X, 1)


def test_reference_and_order():
    variable = build([3, 1, 2], "C(v, contr.treatment(base=2))").variables["v"]
    assert (variable.kind, variable.levels, variable.reference) == ("categorical", (1, 2, 3), 2)
    assert variable.columns == tuple(f"C(v, contr.treatment(base=2))[T.{k}]" for k in (1, 3))
    ordered = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
    design = build(["high", "low", "top"], "I(v >= 'mid')", ordered)
    assert_array_equal(design.encoded.H[:3, 1], [1, 0, 1])


DATES = pd.to_datetime(["1970-01-03", "1970-02-01", "1971-01-01"])


@pytest.mark.parametrize(
    "dates",
    [
        DATES.as_unit("s"),
        DATES.as_unit("ns"),
        DATES.tz_localize("UTC"),
        DATES.to_period("D"),
        list(DATES.date),
        pd.array(DATES.date, dtype="date32[pyarrow]"),
        pd.array(DATES, dtype="timestamp[us][pyarrow]"),
    ],
)
def test_dates_count_in_days(dates):
    design = build(dates)
    variable = design.variables["v"]
    assert variable.is_date
    assert_array_equal(design.frame.v[:3], [2, 31, 365])
    assert variable.display(31.0).date() == datetime.date(1970, 2, 1)
    assert design.number("v", "1970-01-11") == design.number("v", datetime.date(1970, 1, 11)) == 10
    assert_array_equal(design.prepare(pd.DataFrame({"v": ["1970-01-05"]}))[0].v, [4])
    for bad in (1971, "soon"):
        with pytest.raises(OptionError, match="must be a date"):
            design.number("v", bad)


def test_time_zones_and_durations():
    design = build(DATES.tz_localize("Asia/Tokyo"))
    assert_allclose(design.number("v", "1970-01-03"), design.frame.v[0])
    assert design.variables["v"].display(design.frame.v)[0] == design.data.v[0]
    assert_array_equal(build(pd.to_timedelta([12, 24, 48], "h")).frame.v[:3], [0.5, 1, 2])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5", "3"], "numbers stored as text, such as '1,5'"),
        (["12%", "13%", "7%"], "numbers stored as text"),
        (["1", "2.5", "n/a"], "numbers stored as text, such as 'n/a'"),
        (["1", "2", ""], "numbers stored as text, such as ''"),
        ([1, 2.5, "n/a"], "both numbers .* and text"),
        (["a", "b", ""], "blank text"),
        (["2020-01-01", "2020-01-02", "2020-01-05"], "pd.to_datetime"),
        (pd.Categorical(["none", 1, 2, "total"]), "only some of its values have labels"),
    ],
)
def test_doubtful_text_needs_a_decision(values, message):
    with pytest.raises(DataError, match=f"'v' .*{message}"):
        build(values)
    assert len(build(values, "C(v)").variables["v"].levels) == len(values)
    assert build(values, "(1 | v)").inputs[0].n_levels == len(values)


@pytest.mark.parametrize(
    ("values", "terms", "message"),
    [
        (["Lab", "lab ", "Con"], "C(v)", "'Lab' and 'lab ', which differ only in case"),
        ([3, 3, 3], "v", "'v' is constant"),
        (["a", "a"], "(1 | v)", "'v' is constant"),
        ([1, 2, 3], "I(v > 5)", r"I\(v > 5\) is constant"),
        ([1, 2, np.inf], "v", "'v' is infinite in 4 rows"),
        ([1, 2, np.inf], "C(v)", "'v' is infinite in 4 rows"),
        ([0, 1, 2], "log(v)", r"log\(v\) is not finite in 4 rows"),
        ([0, 1, 2], "offset(log(v))", r"log\(v\) is not finite in 4 rows"),
        ([1, 2, 1e308], "v", "too extreme"),
        ([[1], [2], [3]], "v", "one value per row"),
        ([1j, 2, 3], "v", "complex"),
    ],
)
def test_unusable_columns(values, terms, message):
    with pytest.raises(DataError, match=message):
        build(values, terms)


def test_identifiers(data):
    data["name"] = [f"person {i}" for i in range(len(data))]
    data["resp_id"] = data["day"] = data["paid"] = np.arange(len(data))
    for name in ("name", "resp_id", "C(day)"):
        with pytest.raises(DataError, match="looks like an identifier"):
            design_of(f"y ~ x + {name}", data, outcome="continuous")
    for name in ("day", "paid"):
        assert design_of(f"y ~ {name}", data, outcome="continuous").columns[1] == name

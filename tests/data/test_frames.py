import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

from polgp.design import as_frame, column, read_groups, read_weights
from polgp.errors import DataError, OptionError


def test_polars():
    pl = pytest.importorskip("polars")
    day = datetime.datetime(1970, 1, 3)
    frame = as_frame(
        pl.DataFrame(
            {
                "count": [2**60 + 1, None],
                "flag": [True, None],
                "text": ["a", None],
                "grade": pl.Series(["low", None], dtype=pl.Enum(["low", "high"])),
                "kind": pl.Series(["b", None], dtype=pl.Categorical),
                "day": [day.date(), None],
                "time": pl.Series([day, None]).dt.replace_time_zone("Asia/Tokyo"),
                "list": [[1, 2], None],
            }
        )
    )
    times = [pd.Timestamp(day), pd.Timestamp(day, tz="Asia/Tokyo")]
    assert frame.iloc[0].tolist() == [2**60 + 1, True, "a", "low", "b", *times, [1, 2]]
    assert frame.iloc[1].isna().all()
    assert list(frame.grade.cat.categories) == ["low", "high"]


def test_polars_without_pyarrow():
    pytest.importorskip("polars")
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import polars; from polgp.design import as_frame\n"
        "assert as_frame(polars.DataFrame({'a': ['x', 'y'], 'b': [1, None]})).a[1] == 'y'"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", ["stata", "spss", "pyreadstat"])
def test_labelled_files(data, tmp_path, kind):
    pyreadstat = pytest.importorskip("pyreadstat")
    data["party"] = data.party.map({"Lib": 1, "Con": 2, "Lab": 3})
    data["day"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(data)), "D")).date
    labels = {"party": {1: "Lib", 2: "Con", 3: "Lab"}, "age": {70: "70 or more"}}
    path = str(tmp_path / "survey")
    write = pyreadstat.write_sav if kind == "spss" else pyreadstat.write_dta
    write(data, path, variable_value_labels=labels)
    if kind == "pyreadstat":
        read = pyreadstat.read_dta(path, apply_value_formats=True)[0]
    else:
        read = pd.read_spss(path) if kind == "spss" else pd.read_stata(path)
    design = design_of("y ~ x + female + party + day", read, outcome="continuous")
    kinds = [variable.kind for variable in design.variables.values()]
    assert kinds == ["continuous", "binary", "categorical", "continuous"]
    assert_array_equal(design.frame.party == "Lab", data.party == 3)
    assert_allclose(np.diff(design.frame.day), 1)
    with pytest.raises(DataError, match=r"'age' .*only some of its values have labels"):
        design_of("y ~ age", read, outcome="continuous")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((3, 2)), "not ndarray"),
        ("survey.csv", "Read the file"),
        ([[1, 2]], "Give the columns names"),
        ({"a": [1, 2], "b": [1]}, "one length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named 'a'"),
        (pd.DataFrame({("a", "b"): [1], ("a_b", ""): [1]}), "named 'a_b'"),
    ],
)
def test_unusable_tables(table, message):
    with pytest.raises(DataError, match=message):
        as_frame(table)


def test_column(data):
    with pytest.raises(DataError, match=r"'stat' \(in by\).*Did you mean 'state'"):
        column(data, "stat", "by")
    with pytest.raises(OptionError, match="weights must be the name"):
        column(data, data.x, "weights")


def test_weights(data):
    assert_array_equal(read_weights(data.astype({"age": "Int8"}), "age"), data.age)
    data["gap"], data["huge"] = data.x.where(data.x > 2), np.inf
    messages = {"female": "zero or negative", "party": "numbers", "gap": "missing", "huge": "inf"}
    for name, message in messages.items():
        with pytest.raises(DataError, match=f"'{name}'.*{message}"):
            read_weights(data, name)


def test_zero_weights(data):
    assert_array_equal(read_weights(data, "female", zeros=True), data.female)
    with pytest.raises(DataError, match="'z' are negative"):
        read_weights(data, "z", zeros=True)
    with pytest.raises(DataError, match="'w' are zero in every row"):
        read_weights(data.assign(w=0), "w", zeros=True)


def test_groups(data):
    frame = pd.DataFrame(
        {"n": [2.0, np.nan, 1.0], "c": pd.Categorical(["a", None, "b"], ["c", "b", "a"])}
    )
    for name, expected in (("n", "[1, 2]"), ("c", "['b', 'a']")):
        codes, labels = read_groups(frame, name, "by")
        assert_array_equal(codes, [1, -1, 0])
        assert repr(labels) == expected
    for name, most in (("x", 500), ("age", 5)):
        with pytest.raises(DataError, match=r"pd\.qcut.*plot_slopes"):
            read_groups(data, name, "by", max_levels=most)
    with pytest.raises(DataError, match="differ only in case"):
        read_groups(pd.DataFrame({"g": ["a", "A"]}), "g", "groups")

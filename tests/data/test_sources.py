"""Each kind of table gives the fit that the plain pandas frame gives."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

import polgp
from polgp.design import as_frame
from polgp.errors import DataError

FORMULA = "y ~ x + age + party"


def fit(table, formula=FORMULA, **options):
    return polgp.gp(formula, table, kernel="none", **options)


def assert_same_design(table, data, formula=FORMULA):
    found, wanted = (design_of(formula, t, outcome="continuous") for t in (table, data))
    assert found.columns == wanted.columns
    assert_array_equal(found.kept, wanted.kept)
    assert_allclose(found.encoded.H, wanted.encoded.H)
    assert_allclose(found.response.values, wanted.response.values)


def test_polars_types(data):
    pl = pytest.importorskip("polars")
    data["x"] = data.x.round(2).mask(data.index == 0)
    data["y"] = data.y.mask(data.index.isin([1, 2]))
    data["party"] = pd.Categorical(data.party, ["Lib", "Con", "Lab"])
    table = pl.DataFrame(
        {
            "y": [data.y[0], None, *data.y[2:]],  # null, then NaN
            "x": [None, *(Decimal(f"{x:.2f}") for x in data.x[1:])],
            "age": pl.Series(data.age.tolist(), dtype=pl.Int128),
            "party": pl.Series(data.party.tolist(), dtype=pl.Enum(["Lib", "Con", "Lab"])),
            "unused": [None] * len(data),
            "time": [datetime.time(1)] * len(data),
            "bytes": [b"a"] * len(data),
        }
    )
    for own in (table, table.lazy(), table.to_dict()):
        assert_same_design(own, data)


def test_codes_past_64_bits_stay_apart():
    pl = pytest.importorskip("polars")
    codes = [2**100, 2**100 + 1, None]
    frame = as_frame(pl.DataFrame({"g": pl.Series(codes, dtype=pl.Int128)}))
    assert frame.g.tolist() == codes


def test_arrow(data):
    pa = pytest.importorskip("pyarrow")
    data["age"] = data.age.astype("Int64").mask(data.index == 3)
    plain = pa.table({name: pa.array(data[name]) for name in ("y", "x", "age", "party")})
    assert data.party[0] != "Con"
    for party in (plain["party"].dictionary_encode(), plain["party"].cast(pa.string_view())):
        table = plain.set_column(3, "party", party)
        for own in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
            assert_same_design(own, data)
    data["party"] = pd.Categorical(data.party, ["Lib", "Con", "Lab"], ordered=True)
    table = pa.Table.from_pandas(data)
    for own in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_same_design(own, data)


def test_variables_in_the_index(data, tmp_path):
    indexed = data.set_index(["party", "age", "state"])
    found, wanted = (fit(table, groups="state") for table in (indexed, data))
    found.save(tmp_path / "fit.polgp")
    for own in (found, polgp.load(tmp_path / "fit.polgp")):
        pd.testing.assert_frame_equal(*(f.ame(by="state").to_frame() for f in (own, wanted)))
    assert found.predict(indexed).index.equals(indexed.index)
    assert "party" not in indexed and not indexed.attrs


def test_a_dot_leaves_the_index_out(data, tmp_path):
    some = data[["y", "x", "state"]]
    for drop, variables in ((True, ["x"]), (False, ["x", "state"])):
        fit(some.set_index("state", drop=drop), "y ~ .").save(tmp_path / "fit.polgp")
        terms = polgp.load(tmp_path / "fit.polgp").ame().to_frame().term
        assert list(terms.unique()) == variables


def test_groupby_results(data):
    grouped = data.groupby(["party", "age"])
    flat = grouped.agg(y_mean=("y", "mean"), x_max=("x", "max")).reset_index()
    nested = grouped.agg({"y": ["mean", "count"], "x": ["max"]})
    for table in (nested, nested.reset_index()):
        assert_same_design(table, flat, "y_mean ~ x_max + party + age")
    assert_same_design(grouped.y.mean().rename("y_mean"), flat, "y_mean ~ party + age")


def test_shapes_of_new_data(data):
    fitted, rows = fit(data), data.iloc[[4, 7]]
    wanted, records = fitted.predict(rows), rows.to_records(index=False)
    for shape in (rows.to_dict("list"), rows.to_dict("records"), records, list(rows.itertuples())):
        assert_allclose(fitted.predict(shape), wanted)
    row = rows.iloc[0]
    for shape in (row.to_dict(), row, row.rename("Ohio"), records[0], next(rows.itertuples())):
        assert_allclose(fitted.predict(shape), wanted[:1])
    assert list(fitted.predict(row).index) == [4]
    single = fit(data, "y ~ x")
    assert_allclose(single.predict(rows.x), single.predict(rows))
    gap = np.ma.array(records[["x"]].astype([("x", float)]), mask=[(True,), (False,)])
    assert single.predict(gap).isna().tolist() == [True, False]
    with pytest.raises(DataError, match="Give the columns names"):
        single.predict(np.ones((2, 1)))


@pytest.mark.parametrize("year", [1500, 2400])
@pytest.mark.parametrize("kind", [lambda day: day, lambda day: pd.Period(str(day), "D")])
def test_dates_that_nanoseconds_cannot_hold(data, year, kind):
    days = [datetime.date(year, 1, 1) + datetime.timedelta(int(age)) for age in data.age]
    dated, plain = fit(data.assign(age=list(map(kind, days)))), fit(data)
    assert_allclose(dated.predict(data.assign(age=list(map(str, days)))), plain.predict())
    found, wanted = dated.margins(at={"age": str(days[0])}), plain.margins(at={"age": data.age[0]})
    assert_allclose(found.to_frame().estimate, wanted.to_frame().estimate)


def test_durations_of_centuries(data):
    spans = pd.Series([datetime.timedelta(int(age) * 9_999) for age in data.age], dtype=object)
    assert_same_design(data.assign(age=spans), data.assign(age=data.age * 9_999))


@pytest.mark.parametrize(
    ("start", "separator", "remedy"),
    [("", ";", "sep=';'"), ("", "\t", r"sep='\\t'"), ("Table 1\n", ",", "skiprows=")],
)
def test_a_file_that_was_read_wrongly(data, start, separator, remedy):
    text = start + data.to_csv(sep=separator, index=False)
    with pytest.raises(DataError, match=remedy):
        fit(pd.read_csv(io.StringIO(text)))

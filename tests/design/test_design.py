"""Rows in, rows out: missing values, new data, counterfactuals and folds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

from polgp.errors import DataError, OptionError

FORMULA = "y ~ log(x) + scale(z) + female + party + (1 | state)"


def build(formula, data, **options):
    return design_of(formula, data, outcome="continuous", **options)


def assert_same(left, right, rows=slice(None)):
    assert_allclose(left.X, right.X[rows], atol=1e-12)
    assert_allclose(left.H, right.H[rows], atol=1e-12)


def test_missing_rows_by_position(data):
    data.loc[0, "z"] = data.loc[1, "year"] = data.loc[2, "age"] = np.nan
    data.index = ["same"] * len(data)
    design = build(FORMULA, data, also=["year"])
    assert design.n_dropped == 2
    assert_array_equal(np.flatnonzero(~design.kept), [0, 1])
    pd.testing.assert_frame_equal(design.data, data.iloc[2:])
    assert_same(design.encoded, build(FORMULA, data.iloc[2:].reset_index(), whole=data).encoded)
    with pytest.raises(DataError, match="'z' in 1 row"):
        build(FORMULA, data, missing="raise")
    with pytest.raises(DataError, match="'z' in 120 rows"):
        build(FORMULA, data.assign(z=np.nan))


def test_rows_that_are_ruled_out_do_not_count_as_dropped(data):
    data.loc[[0, 100], "z"] = np.nan
    keep = np.arange(len(data)) < 60
    design = build(FORMULA, data, keep=keep)
    assert design.n_dropped == 1
    assert_array_equal(np.flatnonzero(design.kept), range(1, 60))
    assert_same(design.encoded, build(FORMULA, data[1:60], whole=data).encoded)
    assert build(FORMULA, data, keep=design.kept, missing="raise").n_dropped == 0
    with pytest.raises(DataError, match="subset= allows 2 rows"):
        build(FORMULA, data, keep=np.arange(len(data)) < 2)


def test_row_order_does_not_matter(data):
    order = np.random.default_rng(1).permutation(len(data))
    assert_same(build(FORMULA, data.iloc[order]).encoded, build(FORMULA, data).encoded, order)


def test_design_owns_its_data_and_pickles(data):
    before = data.copy()
    design = build(FORMULA + " + bs(age, df=4) + I(year - year.mean())", data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, ["x", "y"]] = 1.0
    pd.testing.assert_frame_equal(design.data, before)
    assert_array_equal(design.response.values, before.y)
    loaded = pickle.loads(pickle.dumps(design))
    assert_same(loaded.encode(loaded.frame.iloc[:3]), design.encoded, slice(3))


def test_assign(data):
    design = build(FORMULA, data)
    frames = [design.assign(design.frame, "party", level) for level in ("Con", "Lib")]
    assert_array_equal(design.encode(pd.concat(frames)).X[:, 3], np.repeat([0, 2], len(data)))
    assert_array_equal(design.frame.party, data.party)
    assert_array_equal(design.encode(design.assign(design.frame, "female", True)).X[:, 2], 1)
    doubled = design.assign(design.frame, "x", 2 * data.x.to_numpy())
    assert_allclose(design.encode(doubled).H[:, 1], np.log(2 * data.x))
    with pytest.raises(DataError, match=r"log\(x\) is not finite in 120 rows"):
        design.encode(design.assign(design.frame, "x", -1))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("party", "Labor", "Did you mean 'Lab'"),
        ("party", ["Lab"], "one level"),
        ("female", 0.5, "not a level"),
        ("x", "high", "finite number"),
        ("x", np.nan, "finite number"),
        ("x", np.ones(3), "one for each row"),
        ("age", 1, "not a variable of the formula"),
    ],
)
def test_bad_assignments(data, variable, value, message):
    design = build(FORMULA, data)
    with pytest.raises(OptionError, match=message):
        design.assign(design.frame, variable, value)


def test_new_data_of_other_dtypes(data):
    design = build(FORMULA, data)
    new = data.drop(columns="y").astype({"female": bool, "x": object, "state": "string"})
    new["party"] = pd.Categorical(new.party, ["Unused", "Lib", "Lab", "Con"])
    new.loc[4, "x"] = None
    frame, complete = design.prepare(new)
    assert_array_equal(np.flatnonzero(~complete), [4])
    assert_same(design.encode(frame), design.encoded, complete)
    assert design.encode(design.prepare(new.assign(x=None))[0]).H.shape == (0, 6)
    with pytest.raises(DataError, match=r"'z' \(in newdata\)"):
        design.prepare(new.drop(columns="z"))


def test_new_levels(data):
    design = build(FORMULA, data)
    new = data[:4].assign(state=["Z", "B", "Y", "Z"])
    frame, _ = design.prepare(new)
    assert_array_equal(design.encode(frame).X[:, 4], [5, 1, 4, 5])
    assert_array_equal(design.encode(frame.iloc[:1]).X[:, 4], [5])
    new["party"] = ["Green", "Lab", None, "Con"]
    with pytest.raises(DataError, match="'party' is 'Green' in 1 row"):
        design.prepare(new)


def test_groups_keep_their_identity(data):
    data["g"] = 2**60 + data.year
    design = build("y ~ (1 | g)", data)
    frame, _ = design.prepare(data.astype({"g": str}))
    assert_array_equal(design.encode(frame).X[:, 0], data.year - 2000)


def test_a_fold_keeps_kinds_and_transforms(data):
    data["vote"] = np.where(data.y > 0, "yes", "no")
    formula = "vote ~ year + female + C(party, Treatment('Con')) + bs(x, df=4) + C(age > 65)"
    whole = design_of(formula, data, outcome="binary")
    rows = data.query("year < 2002 and female == 1 and party != 'Con' and y > 0 and age < 65")
    fold = design_of(formula, rows, outcome="binary", like=whole)
    assert [(i.name, i.kind) for i in fold.inputs] == [(i.name, i.kind) for i in whole.inputs]
    assert [v.kind for v in fold.variables.values()] == [v.kind for v in whole.variables.values()]
    assert fold.variables["party"].levels == ("Lab", "Lib")
    assert fold.response.levels == ("no", "yes")
    assert fold.response.values.all()
    with pytest.raises(DataError, match="'party' is 'Con'"):
        fold.prepare(data.query("female == 1"))
    rest = data.query("female == 1 and party != 'Con'")
    splines = [[j for j, name in enumerate(d.columns) if "bs" in name] for d in (fold, whole)]
    H = fold.encode(fold.prepare(rest)[0]).H
    assert_allclose(H[:, splines[0]], whole.encoded.H[rest.index][:, splines[1]])
    single = design_of(formula, data[:1], outcome="binary", like=whole)
    assert np.isfinite(single.encoded.X).all()

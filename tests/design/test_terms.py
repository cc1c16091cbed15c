import numpy as np
import pytest
from inside import design_of
from numpy.testing import assert_allclose, assert_array_equal

from polgp.design import Smooth, WrittenTerm
from polgp.design.group_terms import Coefficient
from polgp.errors import OptionError


def build(formula, data, **options):
    return design_of(formula, data, outcome="continuous", **options)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("log(x) + C(party)", ["log(x)", "party"]),
        ("x + I(x**2) + poly(z, 2) + bs(age, df=4)", ["x", "z", "age"]),
        ("log(x) + sqrt(x)", ["x"]),
        ("x:z", ["x", "z"]),
        ("I(x * z)", ["I(x * z)"]),
        ("x * z + offset(log(age))", ["x", "z"]),
    ],
)
def test_inputs_of_the_joint_kernel(data, terms, names):
    design = build(f"y ~ {terms}", data)
    assert [item.name for item in design.inputs] == names
    assert design.terms == (WrittenTerm("", (Smooth(tuple(range(len(names)))),)),)


def test_columns_of_x(data):
    data["sex"] = data.female + 1
    design = build("y ~ log(x) + sex + party + I(age >= 65) + (1 | female) + offset(z)", data)
    kinds = ["continuous", "binary", "categorical", "binary", "categorical"]
    assert [item.kind for item in design.inputs] == kinds
    assert [item.n_levels for item in design.inputs] == [len(data), 2, 3, 2, 2]
    logs = np.log(data.x)
    codes = data.party.map({"Con": 0, "Lab": 1, "Lib": 2})
    expected = [(logs - logs.mean()) / logs.std(ddof=0), data.female, codes, data.age >= 65]
    assert_allclose(design.encoded.X, np.column_stack([*expected, data.female]))
    assert_allclose(
        [design.inputs[0].centre, design.inputs[0].scale], [logs.mean(), logs.std(ddof=0)]
    )
    assert_array_equal(design.encoded.offset, data.z)
    assert design.terms[1] == WrittenTerm("(1 | female)", (), 4, coefficients=(Coefficient(),))
    assert [v.role for v in design.variables.values()] == [*["predictor"] * 4, "group", "offset"]


@pytest.mark.parametrize(
    ("terms", "columns", "joined"),
    [
        ("gp(x, log(age)) + z", ["z", "x", "log(age)"], [(2, 3)]),
        ("x + gp(x)", ["x"], [(1,)]),
        ("gp(x, by=state) + gp(x, z) + gp(x)", ["x", "z"], [(), (2,), (1,)]),
        ("gp(x):gp(party) + gp(female)", ["x"], [(1,), ()]),
        ("poly(x, 1) + gp(x)", ["poly(x, 1)[1]"], [()]),
        ("gp(x) + gp(z) + gp(I(x - z))", ["x", "z"], [(1,), (2,), ()]),
        ("gp(x, kernel='periodic', period=2):gp(x)", [], [()]),
        ("gp(x, z, distance='sphere')", [], [()]),
    ],
)
def test_inputs_join_the_trend(data, terms, columns, joined):
    design = build(f"y ~ {terms}", data)
    assert design.columns == ("Intercept", *columns)
    assert design.encoded.H.shape[1] == len(design.columns)
    assert [term.trend_columns for term in design.terms] == joined


def test_year_effects_beside_curves_per_state(data):
    design = build("y ~ C(year) + gp(year, by=state, kernel='matern32', ard=False)", data)
    assert len(design.columns) == 4
    assert design.variables["year"].kind == "categorical"
    assert design.inputs[0].kind == "continuous"
    assert design.terms[0].smooths == (Smooth((0,), "matern32", False),)
    assert_allclose(design.encoded.X[:, 0], (data.year - data.year.mean()) / data.year.std(ddof=0))


def test_a_variable_can_be_both_a_slope_and_a_group(data):
    design = build("y ~ year + (1 | year)", data)
    assert_array_equal(design.encoded.X[:, 1], data.year - 2000)
    assert_array_equal(design.encode(design.assign(design.frame, "year", 2010)).X[:, 1], 4)
    assert not design.derivative(design.frame, "year").X[:, 1].any()


def test_no_joint_kernel(data):
    assert build("y ~ x", data, joint_kernel=False).terms == ()
    assert build("y ~ 1", data).terms == ()
    assert build("y ~ x + (1 | state)", data, joint_kernel=False).terms[0].group == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ gp(x)", {"joint_kernel": False}, "Leave kernel= out"),
        ("y ~ gp(x) + z", {"mean": "constant"}, "term z vanish"),
        ("y ~ z", {"mean": "zero", "joint_kernel": False}, "term z vanish"),
        ("y ~ z - 1", {"mean": "constant"}, "mean='zero'"),
        ("y ~ z", {"mean": "quadratic"}, "mean must be one of"),
        ("y ~ z", {"missing": "none"}, "missing must be one of"),
    ],
)
def test_options_that_clash(data, formula, options, message):
    with pytest.raises(OptionError, match=message):
        build(formula, data, **options)


def test_a_factor_with_many_levels_enters_the_trend_alone(data):
    def inputs(design):
        return [each.name for each in design.inputs]

    data = data.assign(town=[f"t{row % 60}" for row in range(len(data))])
    design = design_of("y ~ x + town", data, outcome="continuous")
    assert inputs(design) == ["x"] and len(design.columns) == 61
    fold = design_of("y ~ x + town", data[data.town < "t4"], outcome="continuous", like=design)
    assert inputs(fold) == ["x"]
    assert not design_of("y ~ town", data, outcome="continuous").terms
    without_trend = design_of("y ~ x + town", data, outcome="continuous", mean="constant")
    assert inputs(without_trend) == ["x", "town"]

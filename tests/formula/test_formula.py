import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inside import design_of
from numpy.testing import assert_allclose

from polgp.design import formula_columns
from polgp.errors import FormulaError, PolgpError


def build(formula, data, **options):
    return design_of(formula, data, outcome="continuous", **options)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^2 + 1)", lambda d: d.x**2 + 1),
        ("sqrt(x)", lambda d: d.x**0.5),
        ("I((x > 5) == TRUE)", lambda d: d.x > 5),
        ("I((x > 5) + (z > 0))", lambda d: (d.x > 5) * 1 + (d.z > 0) * 1),
        ("I((x > 5) & (party == 'Lab'))", lambda d: (d.x > 5) & (d.party == "Lab")),
        ("I(party.isin(['Lab', 'a^b']))", lambda d: d.party == "Lab"),
        ("ifelse(female == 1, x, 0)", lambda d: d.x * d.female),
        ("factor(female)", lambda d: d.female),
        ("as.factor(female)", lambda d: d.female),
        ("I(x - x.mean())", lambda d: d.x - d.x.mean()),
        ("I((x - mean(x)) / sd(x))", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("I(center(x) * center(x))", lambda d: (d.x - d.x.mean()) ** 2),
    ],
)
def test_expressions_are_fixed_functions_of_a_row(data, term, expected):
    design = build(f"y ~ {term}", data)
    assert_allclose(design.encoded.H[:, 1], expected(data))
    assert_allclose(design.encode(design.frame.iloc[[5]]).H, design.encoded.H[[5]])


@pytest.mark.parametrize(
    "name",
    ["a.b", "GDP per head", "âge", "a\u0302ge", "आयु", "class", "log", "C", "np", "1st", "a~b"],
)
def test_any_column_name(data, name):
    data = data.rename(columns={"x": name})
    bare = name[0] != "1" and not set(name) & set(" ~")
    for spelt in [f"`{name}`", f"Q({name!r})", *[name] * bare]:
        design = build(f"y ~ {spelt} + log({spelt}) + np.exp(z)", data)
        assert list(design.variables) == [name, "z"]
        assert design.columns[1] == name
        assert_allclose(design.encoded.H[:, 2], np.log(data[name]))


def test_columns_named_like_arguments(data):
    data = data.rename(columns={"x": "period", "state": "by"})
    design = build("y ~ gp(period, by=by, kernel='periodic', period=14 / 2)", data)
    assert design.terms[0].smooths[0].period == 7


def test_dot_and_formula_columns(data):
    rest = ["x", "z", "female", "party", "year"]
    assert formula_columns("log(y) ~ . - age - state", data) == ["y", *rest]
    assert formula_columns("~ gp(x, by=state) + offset(z)", data) == ["x", "state", "z"]
    assert list(build("y ~ . - age - state", data).variables) == rest


def test_part_of_the_outcome_may_be_a_predictor(data):
    assert_allclose(build("I(y / x) ~ log(x)", data).response.values, data.y / data.x)


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ('party == "Lab"', lambda d: d.party == "Lab"),
        ("party %in% c('Lab', 'Lib')", lambda d: d.party != "Con"),
        ("age + year >= 2066 & female", lambda d: (d.age + d.year >= 2066) & (d.female == 1)),
        ("100 * y / z", lambda d: 100 * d.y / d.z),
        ("as.numeric(party != 'Con')", lambda d: d.party != "Con"),
    ],
)
def test_the_outcome_is_an_expression(data, left, expected):
    response = build(f"{left} ~ x", data).response
    assert response.name == left
    assert_allclose(response.values, expected(data))


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_parts_of_dates_are_variables_of_their_own(data, zone):
    data["date"] = pd.date_range("2020-01-01", periods=len(data), freq="5D", tz=zone)
    data.loc[0, "date"] = pd.NaT
    data = data[["y", "date"]]
    formula = "y ~ . + C(date.dt.month) + date.dt.day_name() + I(date.dt.year > 2020)"
    design = build(formula, data)
    assert list(design.variables) == ["date", "date.dt.month", "date.dt.day_name", "date.dt.year"]
    assert list(design.frame["date.dt.month"]) == list(data.date.dt.month[1:])
    assert list(design.frame["date.dt.day_name"]) == list(data.date.dt.day_name()[1:])
    assert_allclose(design.encode(design.prepare(data[-2:])[0]).H, design.encoded.H[-2:])
    assert build(formula, design.data).columns == design.columns


def test_natural_splines_are_lines_beyond_the_data(data):
    design = build("y ~ ns(x, 4)", data)
    frame = design.assign(design.frame[:3], "x", data.x.max() + np.array([0, 5, 10]))
    H = design.encode(frame).H
    assert_allclose(H[2] - H[1], 5 * design.derivative(frame, "x").H[0], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x**2", r"Write I\(x\*\*2\)"),
        ("y ~ z + log(x)^2", r"Write I\(log\(x\)\*\*2\)"),
        ("y ~ (x)^2", "not a power"),
        ("y ~ partty", "Did you mean 'party'"),
        ("y ~ log(Age)", "Did you mean 'age'"),
        ("y ~ I(x * data)", "'data' .* is not a column"),
        ("y ~ lgo(x)", r"lgo\(\) cannot be used"),
        ("y ~ pd.cut(x, 3)", "column of the data first"),
        ("y ~ s(x)", r"gp\(x\)"),
        ("y ~ lag(x)", "panel="),
        ("y ~ I(x.shift())", "depends on other rows"),
        ("y ~ I(x.rank())", "depends on other rows"),
        ("y ~ np.cumsum(x)", "depends on other rows"),
        ("y ~ mean(x)", "one value for each row"),
        ("y ~ 1:x", "lacks a term"),
        ("y ~ x - offset(z)", "cannot be subtracted"),
        ("y ~ relevel(party, 'Labor')", "Did you mean 'Lab'"),
        ("y ~ relevel(factor(year), 2001)", "in quotes"),
        ("y ~ relevel(party)", "ref='Labour'"),
        ("y ~ as.numeric(party)", r"as.numeric\(factor\(x\)\)"),
        ("y ~ cut(x, c(2, 5, 9))", "Widen the breaks"),
        ("y ~ cut(x, c(1, 1, 9))", "not unique"),
        ("y ~ ns(pmax(z, 0), 4)", "knot falls on an end"),
        ("y ~ I(age %in% year)", "fixed values"),
        ("y ~ is.na(x)", r"is.na\(\) cannot be used.*dropped first"),
        ("y ~ x.dt.month", "needs dates"),
        ("y ~ x.dt.fortnight", "parts of a date"),
        ("y ~ log(party)", "'party' holds categories"),
        ("y ~ (x | state + party)", r"\(1 \| g\)"),
        ("y ~ x | state | party", r"\(1 \| g\)"),
        ("y ~ (1 | state:log(x))", "Make a column"),
        ("y ~ (1 | state/)", "a:b or a/b"),
        ("y ~ ( | state)", "a:b or a/b"),
        ("y ~ (x ||| state)", "a:b or a/b"),
        ("y ~ (1 | state:state)", "names a group twice"),
        ("y ~ (0 | state)", "needs an intercept or plain slopes"),
        ("y ~ (gp(x) | state)", "needs an intercept or plain slopes"),
        ("y ~ (state | state)", "constant within each group"),
        ("y ~ (poly(x, 2) | state)", "basis as a slope"),
        ("y ~ (1 | x)", "'x' is continuous"),
        ("y ~ gp(x):z", "by=g"),
        ("y ~ x:(1 | state)", "stand alone"),
        ("y ~ gp()", "at least one input"),
        ("y ~ gp(x, x)", "twice"),
        ("y ~ gp(x, k=5)", "unknown argument k="),
        ("y ~ gp(x, kernel='rbf')", "'matern52'"),
        ("y ~ gp(x, kernel=se)", "in quotes"),
        ("y ~ gp(x, ard=2)", "True or False"),
        ("y ~ gp(x, kernel='periodic')", "period=365.25"),
        ("y ~ gp(x, period=7)", "kernel='periodic'"),
        ("y ~ gp(x, kernel='periodic', period=-1)", "positive"),
        ("y ~ gp(party, kernel='periodic', period=7)", "continuous inputs"),
        ("y ~ gp(x, distance='sphere')", "two inputs"),
        ("y ~ gp(x, year, distance='sphere')", "'year' is read as latitude"),
        ("y ~ gp(poly(x, 2))", r"write gp\(x\)"),
        ("y ~ gp(x, by=state):gp(z, by=party)", "two by= groups"),
        ("y ~ log(gp(x))", "term of its own"),
        ("y ~ offset(party)", "one number for each row"),
        ("y ~ C(party, contr.treatment(base='Labor'))", "Did you mean 'Lab'"),
        ("y ~ C(party, levels=['Con', 'Lab'])", "omits 'Lib'"),
        ("y ~ C(party, ref='Lab')", "contr.treatment"),
        ("y ~ x + log(y)", "also on the right"),
        ("y + z ~ x", "one outcome"),
        ("y ~ x z", "Join terms with"),
        ("y ~ x +", "missing"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ log(x", "lacks a closing"),
        ("y ~ `x", "never closed"),
        ("y ~", "Nothing follows"),
        ("y = x", "one ~"),
        ("~ x", "needs an outcome"),
        ("y ~ 0", "nothing to fit"),
        (None, "must be text"),
    ],
)
def test_malformed_formulas_show_the_right_form(data, formula, message):
    with pytest.raises(PolgpError, match=message):
        build(formula, data)


def test_one_sided(data):
    assert design_of("~ gp(x)", data, outcome=None).response is None
    with pytest.raises(FormulaError, match="nothing to the left"):
        design_of("y ~ gp(x)", data, outcome=None)


ATOMS = [
    *("x", "z", "party", "female", "1", "0", ".", "log(z)", "C(year)", "gp(x)", "gp(z, party)"),
    *("gp(year, by=state)", "(1|state)", "(1|year)", "offset(x)", "I(age > 65)", "(x + z)", "2"),
    *("bs(x)", "C(party, 3)", "{}", "()", "(", "'a'", "I(np)", "`", "(x - x)", "C(x)", "(0)"),
]
OPERATORS = ["+"] * 6 + ["-", "*", ":", "/", "**", "|", "%in%", "", "+-", ":-"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(OPERATORS), st.sampled_from(ATOMS)), max_size=4))
def test_any_formula_gives_a_design_or_a_clear_error(data, pieces):
    try:
        design = build("y ~ " + " ".join(" ".join(piece) for piece in pieces), data)
    except PolgpError:
        return
    assert design.encoded.H.shape == (len(data), len(design.columns))
    assert np.isfinite(design.encoded.X).all()
    assert_allclose(design.encode(design.prepare(data)[0]).X, design.encoded.X)

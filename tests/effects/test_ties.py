"""The warning about predictors that are functions of one another, and the formula that it gives."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from polgp import PolgpWarning, gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")


def people(n=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 9, n),
            "w": rng.normal(5, 1, n),
            "age": rng.integers(18, 80, n),
            "scale": rng.integers(1, 8, n),
            "income": rng.lognormal(10, 1, n),
            "d": rng.integers(0, 2, n),
            "e": rng.integers(0, 2, n),
            "sex": rng.choice(["f", "m"], n),
            "party": rng.choice(list("abcde"), n),
            "y": rng.normal(size=n),
        }
    )


DATA = people()
EVERYTHING = "y ~ x + w + age + scale + income + d + e + sex + party"


def warning(effects):
    return "".join(note for note in effects.notes if note.startswith("Tied columns"))


def ols(formula, data):
    return gp(formula, data, kernel="none")


def obey(message, data):
    """The fit that a warning asks for."""
    names = {"data": data.copy()}
    for code in re.findall(r"Run \[ (.*) \] and fit", message):
        exec(code, names)
    return ols(message.split("this instead: ")[1], names["data"])


def standardised(column):
    return (column - column.mean()) / column.std()


def test_a_square_made_beforehand():
    data = DATA.assign(exper=DATA.age - 18, expersq=(DATA.age - 18) ** 2)
    data["lwage"] = 0.09 * data.exper - 0.001 * data.expersq + 0.05 * data.y
    with pytest.warns(PolgpWarning, match="expersq is a function of exper") as caught:
        effects = ols("lwage ~ exper + expersq + d", data).ame("exper")
    assert caught[0].filename == __file__
    assert warning(effects).endswith("lwage ~ exper + I(exper**2) + d")
    right = obey(warning(effects), data).ame("exper").to_frame().estimate.item()
    assert right == pytest.approx(0.09 - 0.002 * data.exper.mean(), abs=5e-4)


MADE = {
    "I(x**2)": lambda d: d.x**2 / 100,
    "I(age**2)": lambda d: standardised(d.age**2).astype("float32"),
    "I(scale**2)": lambda d: d.scale**2,
    "I((scale - 4)**2)": lambda d: (d.scale - 4) ** 2,
    "I((age - 45)**2)": lambda d: (d.age - 45) ** 2,
    "I((w - 5.1)**2)": lambda d: ((d.w - 5.1) ** 2).round(2),
    "I(income**2)": lambda d: (d.income**2).astype("float32"),
    "I(x**3)": lambda d: d.x**3,
    "I((x - 4)**3)": lambda d: (d.x - 4) ** 3,
    "I((x - 4) * ((x - 4)**2 - 9))": lambda d: (d.x - 4) ** 3 - 9 * d.x,
    "log(income)": lambda d: np.log10(d.income / 1000).round(2),
    "log(age - 17)": lambda d: np.log1p(d.age - 18),
    "sqrt(x)": lambda d: standardised(np.sqrt(d.x)),
    "I(1 / x)": lambda d: 1 / d.x,
    "I(income**0.3)": lambda d: d.income**0.3,
    "exp(0.5 * x)": lambda d: np.exp(d.x / 2),
    "abs(scale - 4)": lambda d: (d.scale - 4).abs(),
    "pmax(age, 40)": lambda d: (d.age - 40).clip(lower=0),
    "I(x * w)": lambda d: (d.x * d.w).round(1),
    "I((x - 5) * (age - 40))": lambda d: (d.x - 5) * (d.age - 40) / 7,
    "I(income * d)": lambda d: d.income * d.d,
    "I(d * e)": lambda d: d.d * d.e,
    "I(age * (sex == 'm'))": lambda d: d.age * (d.sex == "m"),
    "I(x * (party == 'a'))": lambda d: d.x * (d.party == "a"),
    "I(income / scale)": lambda d: (d.income / d.scale).astype("float32"),
    "I(x / w)": lambda d: (100 * d.x / d.w).round(1),
    "I(age >= 65)": lambda d: d.age >= 65,
    "I(scale < 3)": lambda d: 1 * (d.scale <= 2),
    "I(scale >= 6)": lambda d: np.where(d.scale > 5, "high", "low"),
    "I((age >= 30) & (age < 40))": lambda d: d.age.between(30, 39).astype(int),
    "C(np.digitize(age, [31, 46, 66]))": lambda d: pd.cut(d.age, [0, 30, 45, 65, 99]),
    "np.take([1.0, 2.0, 5.0], np.digitize(age, [30, 60]))": lambda d: np.take(
        [1, 2, 5], np.digitize(d.age, [30, 60])
    ),
}


@pytest.mark.parametrize("rows", [120, 4_000])
@pytest.mark.parametrize("term", MADE)
def test_the_formula_names_the_transform(term, rows):
    data = people(rows).assign(made=MADE[term])
    data["y"] += pd.factorize(data.made, sort=True)[0] / data.made.nunique()
    fit = ols(f"{EVERYTHING} + made", data)
    message = warning(fit.ame("made"))
    if rows > 1_000 or "age" not in term:  # a small sample may lack the age at a cut
        assert message.endswith(f" + {term}")
    mended = obey(message, data)
    assert not warning(mended.ame("x"))
    assert np.asarray(mended.predict()) == pytest.approx(np.asarray(fit.predict()), abs=0.03)


@pytest.mark.parametrize(
    ("formula", "mended"),
    [
        ("y ~ xsq + x", "y ~ I(x**2) + x"),
        ("y ~ (x + xsq) * d", "y ~ (x + I(0.01 * (x**2))) * d"),
        ("y ~ x + xsq + xcube + d + xsq_d", None),
        ("y ~ log(x) + xsq", "y ~ log(x) + I(x**2)"),
        ("y ~ . - xcube - xsq_d", "y ~ . - xcube - xsq_d - xsq + I(x**2)"),
    ],
)
def test_formulas_of_other_shapes(formula, mended):
    data = DATA[["y", "x", "d"]].assign(xsq=DATA.x**2 / 100, xcube=DATA.x**3)
    data["xsq_d"] = data.xsq * data.d
    fit = ols(formula, data)
    message = warning(fit.ame("x"))
    assert message.endswith(mended or "")
    again = obey(message, data)
    assert not warning(again.ame())
    assert np.asarray(again.predict()) == pytest.approx(np.asarray(fit.predict()), abs=0.01)


def test_odd_names_are_quoted():
    data = pd.DataFrame({"y": DATA.y, "GDP per head": DATA.x, "GDP per head²": DATA.x**2})
    message = warning(ols("y ~ `GDP per head` + Q('GDP per head²')", data).ame())
    assert message.endswith("y ~ `GDP per head` + I(`GDP per head`**2)")
    obey(message, data)


def test_a_centred_column_beside_its_raw_square():
    data = DATA.assign(c=(DATA.age - 40) / 10, square=DATA.age**2)
    assert warning(ols("y ~ c + square", data).ame()).endswith("I((c + 4)**2)")


def test_both_columns_rounded():
    data = DATA.assign(w=DATA.w.round(2), wsq=(DATA.w**2).round(2))
    assert warning(ols("y ~ w + wsq", data).ame()).endswith("I(w**2)")


@pytest.mark.parametrize("made", [np.sin, lambda x: x.round(1)])
def test_a_copy_or_a_curve_of_no_known_form_is_dropped(made):
    message = warning(ols("y ~ x + made + d", DATA.assign(made=made(DATA.x))).ame())
    assert message.endswith("y ~ x + d")


def test_a_factor_that_merges_levels():
    data = DATA.assign(left=DATA.party.isin(["a", "d"]))
    message = warning(ols("y ~ party + x + left:x", data).ame("party"))
    assert "left is a function of party" in message
    assert not warning(obey(message, data).ame())


@pytest.mark.parametrize("coding", [(0, 1), (False, True), ("no", "yes"), (2, 1)])
def test_dummies_split_from_one_factor(coding):
    names = [f"vote_{level}" for level in "bcde"]
    data = DATA.assign(**{n: np.take(coding, 1 * (DATA.party == n[-1])) for n in names})

    message = warning(ols(f"y ~ x + {' + '.join(names)} + d", data).ame("vote_c"))
    assert "vote_b, vote_c, vote_d and vote_e are dummies of one factor" in message
    assert message.endswith("y ~ x + vote + d")
    found, right = obey(message, data).ame("vote"), ols("y ~ x + party + d", data).ame("party")
    assert list(found.to_frame().estimate) == pytest.approx(list(right.to_frame().estimate))


def test_many_small_dummies():
    states = pd.get_dummies(np.arange(len(DATA)) % 40, prefix="state", drop_first=True, dtype=int)
    message = warning(ols("y ~ .", DATA[["y", "x", "d"]].join(states)).ame("state_7"))
    assert message.split(". Moving")[0].count("state_") == 39


def test_only_calls_that_move_a_tied_column_warn():
    fit = ols("y ~ x + xsq + d", DATA.assign(xsq=DATA.x**2))
    assert not warning(fit.ame("d")) and not warning(fit.margins(by="d"))
    assert warning(fit.ame("d", at={"x": 5})) and warning(fit.margins(at={"xsq": 20}))
    assert warning(fit.ame("x", values={"x": (3, 5)}))
    assert warning(pickle.loads(pickle.dumps(fit)).ame("x"))


@pytest.mark.parametrize("kernel", ["none", "auto", "se"])
def test_the_summary_repeats_it_under_any_kernel(kernel):
    fit = gp("y ~ x + xsq", DATA.assign(xsq=DATA.x**2).head(60), kernel=kernel)
    assert "Tied columns" in str(fit.summary())


def test_slopes_warn():
    with pytest.warns(PolgpWarning, match="Tied columns"):
        ols("y ~ x + xsq", DATA.assign(xsq=DATA.x**2)).slopes("x")


def test_order_and_units_do_not_matter():
    data = people(3_000).assign(made=lambda d: d.x * d.w, sq=lambda d: d.age**2)
    other = data.sample(frac=1, random_state=1).assign(x=data.x * 1e-7, age=data.age * 365.25)
    first, second = (warning(ols(f"{EVERYTHING} + made + sq", d).ame()) for d in (data, other))
    assert first == second != ""


def test_transforms_in_the_formula_are_silent():
    formula = "y ~ x * d + I(x**2) + income + log(income) + age + I(age >= 65) + I(x / w)"
    assert not warning(ols(formula, DATA).ame())


@pytest.mark.parametrize("rows", [30, 400])
@pytest.mark.parametrize("noise", [0.3, 0.03])
def test_correlated_columns_are_silent(rows, noise):
    data, e = people(rows), noise * np.random.default_rng(1).normal(size=(3, rows))
    data = data.assign(a=data.x + e[0], b=data.x**2 + 10 * e[1], c=data.x * data.w + 10 * e[2])
    assert not warning(ols("y ~ x + w + a + b + c", data).ame())


@pytest.mark.parametrize("units", [6, 40])
@pytest.mark.parametrize("term", ["(1 | unit)", "w"])
def test_covariates_of_units_are_silent(units, term):
    rng, unit = np.random.default_rng(units), np.arange(len(DATA)) % units
    data = DATA.assign(unit=unit, gdp=rng.normal(size=units)[unit], big=unit % 3 == 0)
    data["pop"] = rng.lognormal(size=units)[unit]
    assert not warning(ols(f"y ~ gdp + pop + big + x + {term}", data).ame())


def test_covariates_beside_fixed_effects_are_silent():
    unit, year = np.divmod(np.arange(len(DATA)), 20)
    data = DATA.assign(unit=unit, year=year, gdp=np.sin(unit), south=unit < 6)
    data["law"] = (year > unit) & (unit > 5)
    assert not warning(ols("y ~ x + gdp:x + south:x + law + C(unit) + C(year)", data).ame())


def test_groups_that_lie_far_apart_are_not_bins():
    data = DATA.assign(size=100 * pd.factorize(DATA.party)[0] + DATA.x)
    assert not warning(ols("y ~ size + party", data).ame())


def test_a_steady_trend_is_not_a_function_of_the_year():
    data = DATA.head(50).assign(year=np.arange(1950, 2000))
    data["people"] = np.cumsum(2 + 0.2 * data.w)
    assert not warning(ols("y ~ year + people", data).ame())


def test_rare_dummies_that_never_coincide_are_silent():
    rows = np.arange(len(DATA))
    assert not warning(ols("y ~ a + b", DATA.assign(a=rows < 20, b=rows >= 375)).ame())


def test_dummies_of_a_few_units_that_never_coincide_are_silent():
    unit = np.arange(len(DATA)) % 20
    data = DATA.assign(unit=unit, a=unit < 4, b=unit > 15)
    assert not warning(ols("y ~ a + b + (1 | unit)", data).ame())


@pytest.mark.parametrize("rows", [9, 12, 20])
def test_tiny_samples_are_silent(rows):
    for seed in range(10):
        data = people(rows, seed).assign(d=np.arange(rows) % 2, e=np.arange(rows) < 3)
        assert not warning(ols("y ~ x + scale + age + d + e", data).ame())


def test_recodes_that_a_few_units_share_by_chance_are_silent():
    unit = np.arange(len(DATA)) % 6
    data = DATA.assign(unit=unit, rating=unit // 2, region=np.take(list("aabbcc"), unit))
    data["big"] = unit > 3
    assert not warning(ols("y ~ rating + big:x + region:w + (1 | unit)", data).ame())


def test_levels_that_are_intervals():
    data = DATA.assign(band=pd.cut(DATA.w, [0, 4, 6, 10]))
    data["made"] = data.x * (data.band.cat.codes == 1)
    fit = ols("y ~ x + band + made", data)
    again = obey(warning(fit.ame()), data)
    assert np.asarray(again.predict()) == pytest.approx(np.asarray(fit.predict()), abs=0.01)


def test_a_threshold_of_a_date():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=len(DATA)))
    data["after"] = data.day >= "2020-06-01"
    fit = ols("y ~ day + after", data)
    assert not warning(fit.ame("after", at={"day": "2020-06-01"}))
    again = obey(warning(fit.ame()), data)
    assert np.asarray(again.predict()) == pytest.approx(np.asarray(fit.predict()), abs=0.01)

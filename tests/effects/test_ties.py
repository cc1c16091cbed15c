"""Columns that were made from one another give what the formula with the transform gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polgp
from polgp import DataError, ExtrapolationWarning, OptionError, gp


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


def note(effects):
    return "".join(own for own in effects.notes if own.startswith("Tied columns"))


def ols(formula, data, **options):
    return gp(formula, data, kernel="none", **options)


def standardised(column):
    return (column - column.mean()) / column.std()


def assert_same(found, right, errors=1e-4):
    """Estimates and their errors, to within so many standard errors."""
    found, right = (
        own if isinstance(own, pd.DataFrame) else own.to_frame() for own in (found, right)
    )
    assert len(found) == len(right)
    for column in ("estimate", "std_error"):
        gaps = (found[column].to_numpy() - right[column].to_numpy()) / right["std_error"].to_numpy()
        assert np.abs(gaps).max() < errors


WAGES = DATA.assign(exper=DATA.age - 18, expersq=(DATA.age - 18) ** 2)
WAGES["lwage"] = 0.09 * WAGES.exper - 0.001 * WAGES.expersq + 0.2 * WAGES.d + 0.4 * WAGES.y
WAGES = WAGES.assign(high=WAGES.lwage > 1.8, count=np.floor(np.exp(WAGES.lwage)), event=WAGES.e)
WAGES = WAGES.assign(band=np.digitize(WAGES.lwage, [1.4, 2]), time=np.exp(WAGES.lwage))


def both(outcome="lwage", **options):
    squares = ("expersq", "I(exper**2)")
    return [gp(f"{outcome} ~ exper + {own} + d", WAGES, **options) for own in squares]


QUESTIONS = {
    "ame": lambda fit: fit.ame(),
    "by": lambda fit: fit.ame("exper", by="d"),
    "at": lambda fit: fit.ame(at={"exper": [10.5, 40]}),
    "values": lambda fit: fit.ame("exper", values={"exper": (10, 20.25)}),
    "margins": lambda fit: fit.margins(at={"exper": [5, 33.3]}),
    "slopes": lambda fit: fit.slopes("exper"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("outcome", "family"),
    [
        ("lwage", "gaussian"),
        ("high", "binomial"),
        ("count", "poisson"),
        ("band", "ordinal"),
        ("band", "multinomial"),
        ("Surv(time, event)", None),
    ],
)
def test_a_square_in_a_linear_model(outcome, family):
    made, written = both(outcome, kernel="none", **({"family": family} if family else {}))
    for ask in QUESTIONS.values():
        assert_same(ask(made), ask(written))


@pytest.mark.filterwarnings("error")
def test_a_square_under_the_default_kernel():
    """The fits differ a little, since only one has the square among the kernel's inputs."""
    made, written = both()
    for name in ("ame", "values", "margins"):
        assert_same(QUESTIONS[name](made), QUESTIONS[name](written), errors=0.5)


@pytest.mark.parametrize("kernel", ["se", "matern32"])
def test_the_slope_is_that_of_the_predictions(kernel):
    fit = both(kernel=kernel)[0]
    moved = (
        WAGES.assign(exper=WAGES.exper + h, expersq=(WAGES.exper + h) ** 2) for h in (1e-4, -1e-4)
    )
    high, low = (np.mean(np.asarray(fit.predict(rows))) for rows in moved)
    assert fit.ame("exper").params.item() == pytest.approx((high - low) / 2e-4, rel=1e-4)


def test_the_curves_follow():
    for draw in (lambda f: f.plot("exper"), lambda f: f.plot_slopes("exper", over="exper")):
        made, written = (draw(fit).lines[0].get_xydata() for fit in both(kernel="none"))
        assert made == pytest.approx(written, abs=1e-6)


def test_the_note_and_the_refusals():
    fit = both(kernel="none")[0]
    assert note(fit.ame()) == "Tied columns: expersq moves with exper."
    assert note(fit.ame("d", at={"exper": 5})) and "Tied columns" in str(fit.summary())
    assert not note(fit.ame("d")) and not note(fit.margins(by="d"))
    for ask in (fit.ame, fit.slopes, fit.plot, lambda name: fit.margins(at={name: 100})):
        with pytest.raises(OptionError, match="'expersq' is made from exper"):
            ask("expersq")


def test_predictions_take_the_columns_as_given():
    fit = both(kernel="none")[0]
    rows = pd.DataFrame({"exper": 10, "expersq": [100, 101], "d": 0})
    assert np.diff(np.asarray(fit.predict(rows))) == pytest.approx(fit.params["expersq"])


def test_saved_and_pickled_fits_follow(tmp_path):
    made, written = both(kernel="none")
    made.ame()
    made.save(tmp_path / "fit.polgp")
    for again in (polgp.load(tmp_path / "fit.polgp"), pickle.loads(pickle.dumps(made))):
        assert_same(again.ame(), written.ame())


MADE = {
    "I(x**2)": lambda d: d.x**2 / 100,
    "I(age**2)": lambda d: standardised(d.age**2).astype("float32"),
    "I(scale**2)": lambda d: d.scale**2,
    "I((scale - 4)**2)": lambda d: (d.scale - 4) ** 2,
    "I((age - 45)**2)": lambda d: (d.age - 45) ** 2,
    "I((w - 5.1)**2)": lambda d: ((d.w - 5.1) ** 2).round(2),
    "I((w - mean(w))**2)": lambda d: (d.w - d.w.mean()) ** 2,
    "I(income**2)": lambda d: (d.income**2).astype("float32"),
    "I(x**3)": lambda d: d.x**3,
    "I((x - 4)**3)": lambda d: (d.x - 4) ** 3,
    "I((x - 4) * ((x - 4)**2 - 9))": lambda d: (d.x - 4) ** 3 - 9 * d.x,
    "log(income)": lambda d: np.log10(d.income / 1000).round(3),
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
    "I(age * (sex == 'f'))": lambda d: d.age * (d.sex == "f"),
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
ROUNDED = ("I((w - 5.1)**2)", "log(income)", "I(x * w)", "I(x / w)")


@pytest.mark.filterwarnings("ignore::polgp.ExtrapolationWarning")
@pytest.mark.parametrize("rows", [120, 4_000])
@pytest.mark.parametrize("term", MADE)
def test_each_transform_is_followed(term, rows):
    # The name tells which of two columns that decide each other was made.
    name = "made" if "income" not in term and "x" not in term else "x_by_income"
    data = people(rows).assign(**{name: MADE[term]})
    data["y"] += pd.factorize(data[name], sort=True)[0] / data[name].nunique()
    found, right = (ols(f"{EVERYTHING} + {own}", data).ame() for own in (name, term))
    assert name in note(found)
    if rows > 1_000 or "age" not in term:  # a small sample may lack the age at a cut
        assert list(found.params.index) == list(right.params.index)
    assert_same(found, right, errors=0.1 if term in ROUNDED else 1e-3)


@pytest.mark.parametrize(
    ("made", "written"),
    [
        ("xsq + x", "I(x**2) + x"),
        ("(x + xsq) * d", "(x + I(x**2)) * d"),
        ("x + xsq + xcube + d + xsq_d", "x + I(x**2) + I(x**3) + d + I(x**2):d"),
        ("log(x) + xsq", "log(x) + I(x**2)"),
        ("x + xsq + w + I(x - w)", "x + I(x**2) + w + I(x - w)"),
        ("x + left:w + party", "x + I(1 * party.isin(['a', 'd'])):w + party"),
    ],
)
@pytest.mark.filterwarnings("ignore:Not identified")
def test_formulas_of_other_shapes(made, written):
    data = DATA.assign(xsq=DATA.x**2 / 100, xcube=DATA.x**3, left=1 * DATA.party.isin(["a", "d"]))
    data["xsq_d"] = data.xsq * data.d
    found, right = (ols(f"y ~ {own}", data).ame().params for own in (made, written))
    assert dict(found) == pytest.approx(dict(right), rel=1e-4, nan_ok=True)


@settings(max_examples=15)
@given(
    centre=st.floats(-5, 12),
    unit=st.sampled_from([1e-4, 1, -3, 1e5]),
    power=st.sampled_from([2, 3]),
    terms=st.permutations(["x", "made", "d"]),
)
def test_any_power_about_any_centre_in_any_order(centre, unit, power, terms):
    data = DATA.assign(made=unit * (DATA.x - centre) ** power)
    found = ols(f"y ~ {' + '.join(terms)}", data).ame("x")
    assert_same(found, ols(f"y ~ x + I((x - {centre:.17f})**{power}) + d", data).ame("x"), 1e-3)


@pytest.mark.parametrize("terms", ["population + lpop", "lpop + population"])
def test_a_logarithm_is_the_made_one_whatever_its_place(terms):
    data = DATA.assign(population=DATA.income, lpop=np.log(DATA.income))
    assert "lpop moves with population" in note(ols(f"y ~ {terms}", data).ame())


def test_columns_made_from_made_ones():
    data = DATA.assign(logx=np.log(DATA.x), logxsq=np.log(DATA.x) ** 2, above=DATA.x >= 5)
    made = ols("y ~ x + logx + logxsq + above_logx + above", data.eval("above_logx = above * logx"))
    written = ols("y ~ x + log(x) * I(x >= 5) + I(log(x)**2)", data)
    assert_same(made.margins(at={"x": [2, 7]}), written.margins(at={"x": [2, 7]}), 1e-2)


def test_a_value_at_which_a_follower_is_undefined():
    with pytest.raises(DataError, match="'logx' is made from 'x', and is undefined"):
        ols("y ~ x + logx", DATA.assign(logx=np.log(DATA.x))).margins(at={"x": -1})


def test_both_columns_rounded():
    data = DATA.assign(w=DATA.w.round(2), wsq=(DATA.w**2).round(2))
    assert_same(ols("y ~ w + wsq", data).ame(), ols("y ~ w + I(w**2)", data).ame(), 0.1)


def test_a_rounded_copy_moves_with_the_original():
    fit = ols("y ~ x + made", DATA.assign(made=DATA.x.round(1)))
    assert_same(fit.ame(), ols("y ~ x", DATA).ame(), 0.1)


def test_a_curve_of_no_known_form_gives_no_number():
    data = DATA.assign(made=np.sin(DATA.x))
    fit = ols("y ~ x + made + d", data)
    assert list(fit.ame().to_frame().term) == ["d"]
    assert "made is an unknown function of x" in note(fit.ame())
    for name in ("x", "made"):
        with pytest.raises(OptionError, match="not recognised"):
            fit.ame(name)
    assert "unknown function" in str(ols("y ~ x + made", data).summary())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("running", "step"), [(DATA.x - 5, "m >= 0"), (DATA.x.sub(3).clip(lower=0), "m > 0")]
)
def test_a_threshold_acts_as_a_step(running, step):
    data = DATA.assign(m=running).eval(f"above = {step}")
    data["y"] += data.above
    made, written = (ols(f"y ~ m + {own} + d", data) for own in ("above", f"I({step})"))
    assert list(made.ame().params.index) == list(written.ame().params.index)
    assert_same(made.ame(), written.ame())
    assert_same(made.ame("above", at={"m": 0}), written.ame("m").to_frame()[1:])


def test_a_threshold_far_from_its_cutoff_warns():
    with pytest.warns(ExtrapolationWarning, match="only at its cutoff"):
        ols("y ~ x + above", DATA.assign(above=DATA.x >= 5)).ame("above")


def test_a_threshold_of_a_date():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=len(DATA)))
    fit = ols("y ~ day + after", data.assign(after=data.day >= "2020-06-01"))
    assert_same(fit.ame().to_frame()[1:], fit.ame("after", at={"day": "2020-06-01"}))


VOTES = [f"vote_{level}" for level in "bcde"]
VOTERS = DATA.assign(v=DATA.y + (DATA.party > "b") > 0.5).join(
    pd.get_dummies(DATA.party, prefix="vote", dtype=int)
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("coding", [(0, 1), (False, True), ("no", "yes")])
def test_dummies_split_from_one_factor(coding):
    data = VOTERS.assign(**{name: np.take(coding, VOTERS[name]) for name in VOTES})
    made, written = (ols(f"y ~ x + {own} + d", data) for own in (" + ".join(VOTES), "party"))
    assert list(made.ame().to_frame().term) == ["x", *VOTES, "d"]
    assert "vote_b, vote_c, vote_d and vote_e are one factor" in note(made.ame())
    assert_same(made.ame(), written.ame())
    off, on = coding
    assert_same(made.margins(at={"vote_c": on, "vote_d": off}), written.margins(at={"party": "c"}))
    with pytest.raises(OptionError, match="dummies of one factor"):
        made.margins(at={"vote_c": on, "vote_d": on})


def test_a_dummy_compares_its_level_with_the_base_in_a_logit():
    fit = ols(f"v ~ x + {' + '.join(VOTES)}", VOTERS, family="binomial")
    base = VOTERS.assign(**dict.fromkeys(VOTES, 0))
    high, low = (np.mean(np.asarray(fit.predict(rows))) for rows in (base.assign(vote_d=1), base))
    assert fit.ame("vote_d").params.item() == pytest.approx(high - low, rel=1e-6)


def test_with_every_dummy_the_first_is_the_base():
    made, written = (
        ols(f"y ~ x + {own}", VOTERS) for own in (" + ".join([*VOTES, "vote_a"]), "party")
    )
    assert_same(made.ame(), written.ame())


def test_many_small_dummies():
    states = pd.get_dummies(np.arange(len(DATA)) % 40, prefix="state", drop_first=True, dtype=int)
    assert "37 more" in note(ols("y ~ .", DATA[["y", "x", "d"]].join(states)).ame("state_7"))


def test_the_order_of_rows_and_their_units_do_not_matter():
    data = people(3_000).assign(made=lambda d: d.x * d.w, sq=lambda d: d.age**2)
    other = data.sample(frac=1, random_state=1).assign(x=data.x * 1e-7, age=data.age * 365.25)
    first, second = (note(ols(f"{EVERYTHING} + made + sq", d).ame()) for d in (data, other))
    assert first == second != ""


@pytest.mark.filterwarnings("ignore:Not identified")
@pytest.mark.parametrize("terms", ["age + scale + exper", "party + left", "x + twice"])
def test_collinear_columns_are_left_to_aliasing(terms):
    data = DATA.assign(exper=DATA.age - DATA.scale - 6, left=DATA.party < "c", twice=2 * DATA.x)
    effects = ols(f"y ~ {terms}", data).ame()
    assert not note(effects) and effects.params.isna().any()


def test_dummies_of_a_few_clusters_that_never_coincide_are_silent(tmp_path):
    unit = np.arange(len(DATA)) % 20
    fit = ols("y ~ a + b", DATA.assign(unit=unit, a=unit < 4, b=unit > 15), groups="unit")
    fit.save(tmp_path / "fit.polgp")
    assert not note(fit.ame()) and not note(polgp.load(tmp_path / "fit.polgp").ame())


def test_transforms_in_the_formula_are_silent():
    formula = "y ~ x * d + I(x**2) + income + log(income) + age + I(age >= 65) + I(x / w)"
    assert not note(ols(formula, DATA).ame())


@pytest.mark.parametrize("rows", [30, 400])
@pytest.mark.parametrize("noise", [0.3, 0.03])
def test_correlated_columns_are_silent(rows, noise):
    data, e = people(rows), noise * np.random.default_rng(1).normal(size=(3, rows))
    data = data.assign(a=data.x + e[0], b=data.x**2 + 10 * e[1], c=data.x * data.w + 10 * e[2])
    assert not note(ols("y ~ x + w + a + b + c", data).ame())


@pytest.mark.parametrize("units", [6, 40])
@pytest.mark.parametrize("term", ["(1 | unit)", "w"])
def test_covariates_of_units_are_silent(units, term):
    rng, unit = np.random.default_rng(units), np.arange(len(DATA)) % units
    data = DATA.assign(unit=unit, gdp=rng.normal(size=units)[unit], big=unit % 3 == 0)
    data["pop"] = rng.lognormal(size=units)[unit]
    assert not note(ols(f"y ~ gdp + pop + big + x + {term}", data).ame())


def test_covariates_beside_fixed_effects_are_silent():
    unit, year = np.divmod(np.arange(len(DATA)), 20)
    data = DATA.assign(unit=unit, year=year, gdp=np.sin(unit), south=unit < 6)
    data["law"] = (year > unit) & (unit > 5)
    assert not note(ols("y ~ x + gdp:x + south:x + law + C(unit) + C(year)", data).ame())


def test_groups_that_lie_far_apart_are_not_bins():
    data = DATA.assign(size=100 * pd.factorize(DATA.party)[0] + DATA.x)
    assert not note(ols("y ~ size + party", data).ame())


def test_a_steady_trend_is_not_a_function_of_the_year():
    data = DATA.head(50).assign(year=np.arange(1950, 2000))
    data["people"] = np.cumsum(2 + 0.2 * data.w)
    assert not note(ols("y ~ year + people", data).ame())


def test_rare_dummies_that_never_coincide_are_silent():
    rows = np.arange(len(DATA))
    assert not note(ols("y ~ a + b", DATA.assign(a=rows < 20, b=rows >= 375)).ame())


def test_dummies_of_a_few_units_that_never_coincide_are_silent():
    unit = np.arange(len(DATA)) % 20
    data = DATA.assign(unit=unit, a=unit < 4, b=unit > 15)
    assert not note(ols("y ~ a + b + (1 | unit)", data).ame())


@pytest.mark.parametrize("rows", [9, 12, 20])
def test_tiny_samples_are_silent(rows):
    for seed in range(10):
        data = people(rows, seed).assign(d=np.arange(rows) % 2, e=np.arange(rows) < 3)
        assert not note(ols("y ~ x + scale + age + d + e", data).ame())


def test_recodes_that_a_few_units_share_by_chance_are_silent():
    unit = np.arange(len(DATA)) % 6
    data = DATA.assign(unit=unit, rating=unit // 2, region=np.take(list("aabbcc"), unit))
    data["big"] = unit > 3
    assert not note(ols("y ~ rating + big:x + region:w + (1 | unit)", data).ame())

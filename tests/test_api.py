"""What a researcher takes for granted."""

import inspect

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from surveys import survey

import polgp
from polgp import gp

DATA = survey(70)
RIGHT = "x + z + d + party"


@pytest.fixture(scope="module", params=[("y", "gaussian"), ("vote", "binomial")], ids=str)
def model(request):
    """A function that fits the default model to some data, and its fit to DATA."""
    outcome, family = request.param

    def refit(data, right=RIGHT):
        return gp(f"{outcome} ~ {right}", data, family)

    return refit, refit(DATA)


def assert_same(effects, expected, unit=1, tolerance=1e-6):
    """The tolerance is in standard errors."""
    sd = expected.bse.to_numpy()
    assert_allclose(effects.params / unit / sd, expected.params / sd, atol=tolerance)
    assert_allclose(effects.bse / np.abs(unit), sd, rtol=tolerance)


def test_without_a_kernel_it_is_least_squares():
    formula = "y ~ x + z*d + party"
    fit, ols = gp(formula, DATA, kernel="none"), smf.ols(formula, DATA).fit(cov_type="HC3")
    assert_allclose(fit.params[ols.params.index], ols.params, atol=1e-4)
    assert_allclose(fit.bse[ols.params.index], ols.bse, rtol=1e-3)
    assert_allclose(fit.resid, ols.resid, atol=1e-4)
    gradient = pd.Series({"z": 1, "z:d": DATA.d.mean()}).reindex(ols.params.index, fill_value=0)
    expected = ols.t_test(gradient.to_numpy())
    assert fit.ame("z").params.item() == pytest.approx(expected.effect.item(), rel=1e-3)
    assert fit.ame("z").bse.item() == pytest.approx(expected.sd.item(), rel=1e-3)
    classical = gp(formula, DATA, kernel="none", method="ml", cov_type="posterior")
    assert_allclose(classical.bse[ols.params.index], smf.ols(formula, DATA).fit().bse, rtol=1e-3)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_without_a_kernel_binomial_effects_are_statsmodels_margins(link):
    data, formula = survey(3_000), "vote ~ d + x + z"
    expected = getattr(smf, link)(formula, data).fit(disp=0).get_margeff(dummy=True)
    effects = gp(formula, data, "binomial", link=link, kernel="none").ame()
    assert_allclose(effects.params, expected.margeff, rtol=0.005)
    assert_allclose(effects.bse, expected.margeff_se, rtol=0.005)


def test_row_order_and_index_do_not_matter(model):
    refit, fit = model
    order = np.random.default_rng(0).permutation(len(DATA))
    shuffled = refit(DATA.iloc[order].set_axis(["twice", "again"] * 35))
    assert_same(shuffled.ame(by="region"), fit.ame(by="region"))
    assert_allclose(shuffled.predict(), fit.predict().iloc[order], atol=1e-6)
    assert list(shuffled.resid.index) == ["twice", "again"] * 35


def test_units_of_predictors_do_not_matter(model):
    refit, fit = model
    rescaled = refit(DATA.assign(x=DATA.x * 1e6 + 1e9, z=DATA.z * -1e-7, d=DATA.d * 5 + 1))
    assert_same(rescaled.ame(), fit.ame(), np.array([1e-6, -1e7, 1, 1, 1]), 1e-3)
    assert rescaled.llf == pytest.approx(fit.llf, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-8, 1e9])
def test_units_of_the_outcome_do_not_matter(unit):
    fits = [gp("y ~ x + z + d", data) for data in (DATA, DATA.assign(y=(DATA.y + 1000) * unit))]
    assert_same(fits[1].ame(), fits[0].ame(), unit, 5e-3)


def test_the_reference_level_does_not_matter(model):
    refit, fit = model
    other = refit(DATA, "x + z + d + C(party, contr.treatment(base='c'))")
    assert list(other.ame("party").params.index) == ["party (a - c)", "party (b - c)"]
    assert_same(
        other.margins(at={"party": list("abc")}), fit.margins(at={"party": list("abc")}), 1, 1e-3
    )
    assert_same(other.ame(["x", "z"]), fit.ame(["x", "z"]), 1, 1e-3)


def test_dtypes_and_polars_do_not_matter(model):
    import polars

    refit, fit = model
    for data in [
        DATA.convert_dtypes(),
        DATA.convert_dtypes(dtype_backend="pyarrow"),
        DATA.astype({"d": bool, "vote": "int8", "party": "category", "x": object}),
        polars.from_pandas(DATA),
    ]:
        assert_same(refit(data).ame(by="region"), fit.ame(by="region"))
        assert_allclose(fit.predict(data), fit.predict(), atol=1e-8)


def test_labelled_stata_and_spss_files(model, tmp_path):
    import pyreadstat

    refit, fit = model
    coded = DATA.assign(party=DATA.party.map({"a": 1, "b": 2, "c": 3}))
    labels = {"party": {1: "a", 2: "b", 3: "c"}, "vote": {0: "no", 1: "yes"}}
    coded.to_stata(tmp_path / "s.dta", value_labels=labels, write_index=False)
    pyreadstat.write_sav(coded, tmp_path / "s.sav", variable_value_labels=labels)
    spss = pyreadstat.read_sav(tmp_path / "s.sav", apply_value_formats=True)[0]
    for data in (pd.read_stata(tmp_path / "s.dta"), spss):
        effects = refit(data).ame()
        assert effects.params.index.equals(fit.ame().params.index)
        assert_same(effects, fit.ame())


def test_the_users_frame_is_neither_changed_nor_shared():
    data = DATA.assign(z=DATA.z.mask(DATA.index == 3))
    before, state = data.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    fit = gp(f"y ~ {RIGHT}", data, weights="w")
    effects, predicted = fit.ame(by="region", at={"x": 2}).to_frame(), fit.predict(data)
    pd.testing.assert_frame_equal(data, before)
    assert fit.nobs == 69 and list(predicted.index[predicted.isna()]) == [3]
    data.loc[:, ["x", "y", "w"]] = 1.0
    data.loc[:, "region"] = "north"
    for handed_out in (fit.params, fit.bse, fit.predict(), fit.hyperparameters):
        handed_out.iloc[:] = 0
    pd.testing.assert_frame_equal(fit.ame(by="region", at={"x": 2}).to_frame(), effects)
    assert_allclose(fit.predict(), predicted.dropna(), atol=1e-8)
    assert fit.params.all() and fit.bse.all()
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.filterwarnings("ignore::polgp.ApproximationWarning")
@pytest.mark.parametrize("options", [{"kernel": "none", "method": "integrate"}, {"kernel": "se"}])
def test_separation_is_finite_and_sensible_under_a_prior(options):
    fit = gp("d ~ twin + z", DATA.assign(twin=DATA.d), "binomial", **options)
    twin, z = fit.ame().to_frame().itertuples()
    assert 0.7 < twin.estimate < 1 and 0.01 < twin.std_error < 0.2
    assert z.conf_low < 0 < z.conf_high
    assert ((fit.predict() > 0.5) == DATA.d).all()


def test_an_exact_fit_that_is_too_large_is_refused():
    with pytest.raises(polgp.SizeError, match="approx='auto'"):
        gp("y ~ x + z", survey(50_000), approx="exact")


def test_hundreds_of_levels_and_fifty_subgroups():
    data = survey(3_000).assign(town=np.arange(3_000) % 300, area=np.arange(3_000) // 60)
    fit = gp("y ~ x*d + C(town)", data, kernel="none")
    ols = smf.ols("y ~ x*d + C(town)", data).fit()
    towns = fit.ame("town")
    assert_allclose(towns.params, ols.params.filter(like="town"), atol=1e-3)
    assert "systematic sample" in " ".join(str(towns).split())
    slopes = ols.params["x"] + ols.params["x:d"] * data.groupby("area").d.mean()
    assert_allclose(fit.ame("x", by="area").params, slopes, atol=1e-4)


def test_labels_of_first_differences_are_short():
    dated = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index * 3, "D"))
    fit = gp("y ~ z + day", dated, kernel="none")
    low, high = DATA.z.quantile([0.25, 0.75])
    contrasts = fit.ame(values={"z": "iqr", "day": "iqr"}).to_frame().contrast
    assert list(contrasts) == [f"{round(high, 2)} - ({round(low, 2)})", "2020-06-04 - 2020-02-22"]
    assert "day is per day" in str(fit.ame())


def test_a_sample_of_the_rows_serves_a_large_factor():
    data = survey(1_500).assign(town=np.arange(1_500) % 75)
    textbook = gp("vote ~ x + z + C(town)", data, "binomial", kernel="none")
    assert "systematic sample" not in " ".join(textbook.ame("town").notes)
    fit = gp("vote ~ x + z + C(town)", data, "binomial", kernel="none", method="integrate")
    sampled, whole = fit.ame("town"), fit.ame("town", values={"town": (0, 1)})
    assert "systematic sample" in " ".join(sampled.notes)
    assert sampled.params.iloc[0] == pytest.approx(whole.params.item(), abs=whole.bse.item() / 100)
    assert sampled.bse.iloc[0] == pytest.approx(whole.bse.item(), rel=0.01)


def test_intervals_under_integration_follow_the_skewed_mixture():
    data = polgp.datasets.load("mcycle")[::10]
    fit = gp("accel ~ times", data, kernel="se", method="integrate", cov_type="posterior")
    row = fit.get_prediction({"times": [20.0]}).summary_frame()
    limits = fit.margins(at={"times": 20}).conf_int()
    assert_allclose(limits, row[["mean_ci_lower", "mean_ci_upper"]], rtol=1e-4)


JUNK = [object(), "nonsense", "", -2.5, np.nan, {3: 4}, {"x"}, np.arange(3), DATA.x, DATA[["w"]]]


def assert_junk_is_refused(function, **usual):
    for argument in inspect.signature(function).parameters:
        for value in JUNK:
            with pytest.raises(polgp.PolgpError) as caught:
                function(**usual | {argument: value})
                pytest.fail(f"{argument}={value!r} was accepted")
            assert "\n" not in str(caught.value), argument


def test_every_argument_of_gp_refuses_junk():
    assert_junk_is_refused(gp, formula="y ~ x", data=DATA)


@pytest.mark.parametrize(
    "method",
    [
        *("summary", "ame", "margins", "slopes", "predict", "get_prediction", "sample"),
        *("conf_int", "components", "relevance", "loo", "cv"),
    ],
)
def test_every_argument_of_a_fit_refuses_junk(method):
    assert_junk_is_refused(getattr(gp("y ~ x + d", DATA, kernel="none"), method))


@pytest.mark.parametrize(
    ("method", "usual"),
    [
        ("plot", {"variable": "x"}),
        ("plot_slopes", {"variable": "x"}),
        ("plot_surface", {"x": "x", "y": "z"}),
        ("plot_components", {}),
    ],
)
def test_every_argument_of_a_plot_refuses_junk(method, usual):
    assert_junk_is_refused(getattr(gp("y ~ x + z", DATA, kernel="none"), method), **usual)


@pytest.mark.parametrize("method", ["sample", "differences", "heterogeneity", "conf_int", "plot"])
def test_every_argument_of_effects_refuses_junk(method):
    assert_junk_is_refused(getattr(gp("y ~ x", DATA, kernel="none").ame(by="d"), method))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": "prty"}, "Did you mean 'party'"),
        ({"by": "z"}, "'z'.*continuous.*qcut"),
        ({"at": {"party": "e"}}, "not a level of 'party'"),
        ({"at": {"x": "high"}}, "finite number"),
        ({"at": {"x": []}}, "empty"),
        ({"at": {"x": {1, 2}}}, "finite number"),
        ({"at": {"x": -1}}, r"log\(x\)"),
        ({"at": {"region": "north"}}, "not a variable of the formula"),
        ({"at": {"x": np.linspace(1, 5, 6_000)}}, "limit"),
        ({"values": {"x": 2}}, "pair"),
        ({"values": {"x": (2, 2)}}, "different"),
        ({"values": {"party": "sd"}}, "pair"),
        ({"variables": "x", "values": {"party": ("a", "b")}}, "not among the variables"),
        ({"weights": "z"}, "negative in 31 rows"),
        ({"newdata": DATA.assign(party="e")}, "'party' is 'e'"),
        ({"newdata": DATA.iloc[:0]}, "No complete row"),
    ],
)
def test_mistakes_in_ame_are_named(arguments, message):
    with pytest.raises(polgp.PolgpError, match=message):
        gp("y ~ log(x) + party", DATA, kernel="none").ame(**arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "logit"}, "binomial"),
        ({"link": "logit"}, "link must be"),
        ({"hyperparameters": {"lengthscale[X]": 1}}, r"Did you mean 'lengthscale\[x\]'"),
        ({"hyperparameters": {"sigma_f": 0}}, "positive"),
        ({"hyperparameters": {"sigma_f": "1"}}, "finite number"),
        ({"priors": {"sigma_f": 1}}, "scipy.stats"),
        ({"beta_prior": ([0, 0, 0], 1)}, "length 2"),
        ({"cov_type": "cluster"}, "needs groups="),
        ({"groups": "state", "cov_type": "robust"}, "Leave one out"),
        ({"approx": "exact", "rank": 5}, "rank="),
        ({"monotone": {"x": "up"}}, "increasing"),
    ],
)
def test_mistakes_in_gp_are_named(options, message):
    with pytest.raises(polgp.OptionError, match=message):
        gp("y ~ x", DATA, **options)

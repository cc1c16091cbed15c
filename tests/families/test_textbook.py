"""`kernel="none"` is maximum likelihood, and says so where the likelihood has no maximum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

import polgp
from polgp import ApproximationWarning, ExtrapolationWarning

PLAIN = {"kernel": "none", "cov_type": "posterior"}
RIGHT = "x + d + year + d:year"


def simulate(n=70):
    """Few rows and strong effects, where a prior would show."""
    rng = np.random.default_rng(1)
    x, d, year = rng.normal(size=n), 1 * (np.arange(n) < n // 3), rng.integers(1997, 2003, n)
    f = 1.5 * x + 0.4 * d * (year - 2000)
    columns = {
        "yes": 1 * (2 * f + rng.logistic(size=n) > 0),
        "count": rng.poisson(np.exp(f / 2) * rng.gamma(2, 0.5, n)),
        "grade": np.digitize(f + rng.logistic(size=n), [-1, 1]),
        "time": rng.exponential(np.exp(-f)),
    }
    return pd.DataFrame(columns).assign(x=x, d=d, year=year, event=1, unit=np.arange(n) % 3)


DATA = simulate()
# The references' optimisers need a centred year. This turns their coefficients into the raw year's.
X = (
    DATA.assign(year=DATA.year - 2000)
    .eval("both = d * year")[["x", "d", "year", "both"]]
    .to_numpy()
)
BACK = np.eye(5)
BACK[0, 3] = BACK[2, 4] = -2000


def assert_estimates(ours, covariance, theirs, their_covariance, back, rtol=2e-3):
    errors = np.sqrt(np.diag(back @ their_covariance @ back.T))
    assert np.abs((np.asarray(ours) - back @ theirs) / errors).max() < 1e-3
    assert_allclose(np.sqrt(np.diag(covariance)), errors, rtol=rtol)


@pytest.mark.parametrize(
    ("outcome", "options", "model"),
    [
        ("yes", {"family": "binomial"}, sm.Logit),
        ("yes", {"family": "binomial", "link": "probit"}, sm.Probit),
        ("count", {"family": "poisson"}, sm.Poisson),
        ("count", {"family": "negbinomial"}, sm.NegativeBinomial),
    ],
)
def test_a_glm_with_a_calendar_year_in_an_interaction(outcome, options, model):
    fit = polgp.gp(f"{outcome} ~ {RIGHT}", DATA, **options, **PLAIN)
    theirs = model(DATA[outcome].to_numpy(), sm.add_constant(X))
    theirs = theirs.fit(method="bfgs", gtol=1e-7, maxiter=500, disp=0)
    # As in R's glm.nb, errors are at the fitted dispersion.
    covariance = np.linalg.inv(np.linalg.inv(theirs.cov_params())[:5, :5])
    assert_estimates(fit.params, fit.cov_params(), theirs.params[:5], covariance, BACK)
    assert_allclose(fit.predict(), theirs.predict(), rtol=1e-3, atol=1e-6)


def test_effects_are_those_of_margins():
    ours = polgp.gp("yes ~ x + d", DATA, "binomial", **PLAIN).ame()
    theirs = smf.logit("yes ~ x + d", DATA).fit(disp=0).get_margeff(dummy=True)
    assert_allclose([ours.params, ours.bse], [theirs.margeff, theirs.margeff_se], rtol=1e-3)


def test_ordered_categories():
    fit = polgp.gp(f"grade ~ {RIGHT}", DATA, "ordinal", **PLAIN)
    model = OrderedModel(DATA.grade.to_numpy(), X, distr="logit")
    theirs = model.fit(method="bfgs", gtol=1e-8, disp=0)
    ours = fit.params[1:], fit.cov_params().iloc[1:, 1:]
    assert_estimates(*ours, theirs.params[:4], theirs.cov_params()[:4, :4], BACK[1:, 1:], 0.01)
    assert_allclose(fit.predict(), theirs.predict(), atol=1e-3)
    up, down = (model.predict(theirs.params, X + np.eye(4)[0] * s) for s in (1e-4, -1e-4))
    assert_allclose(fit.ame("x").params, (up - down).mean(axis=0) / 2e-4, atol=1e-4)
    by_row = fit.slopes("x")["estimate"].to_numpy().reshape(3, -1).T
    assert_allclose(by_row, (up - down) / 2e-4, atol=1e-3)


def test_unordered_categories():
    fit = polgp.gp(f"grade ~ {RIGHT}", DATA, "multinomial", **PLAIN)
    theirs = sm.MNLogit(DATA.grade.to_numpy(), sm.add_constant(X)).fit(disp=0)
    less_first = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(5))
    ours = less_first @ fit.params, less_first @ fit.cov_params().to_numpy() @ less_first.T
    assert_estimates(*ours, theirs.params.T.ravel(), theirs.cov_params(), np.kron(np.eye(2), BACK))
    assert_allclose(fit.predict(), theirs.predict(), atol=1e-4)


def test_cox():
    fit = polgp.gp(f"Surv(time, event) ~ {RIGHT}", DATA, **PLAIN)
    theirs = PHReg(DATA.time, X).fit()
    assert_estimates(fit.params, fit.cov_params(), theirs.params, theirs.cov_params(), BACK[1:, 1:])


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
def test_ate_is_augmented_inverse_probability_weighting():
    data = DATA.assign(t=1 * (DATA.grade > 0))
    ours = polgp.ate(f"yes ~ {RIGHT}", data, treatment="t", family="binomial", kernel="none")
    data = data.assign(year=data.year - 2000)
    chance = smf.logit(f"t ~ {RIGHT}", data).fit(disp=0).predict()
    outcome = smf.logit(f"yes ~ t + {RIGHT}", data).fit(disp=0)
    treated, untreated = (
        outcome.predict(data.assign(t=arm)).mean()
        + np.average(outcome.resid_response, weights=(data.t == arm) / own)
        for arm, own in ((1, chance), (0, 1 - chance))
    )
    assert_allclose(ours.rows["propensity"], chance, atol=1e-5)
    assert ours.params.item() == pytest.approx(treated - untreated, abs=1e-3 * ours.bse.item())


def test_an_outlying_predictor_is_neither_shrunk_nor_taken_for_separation():
    far = DATA.assign(x=np.where(DATA.x == DATA.x.max(), 1e6, DATA.x))
    fit = polgp.gp("yes ~ x + d", far, "binomial", **PLAIN)
    theirs = smf.logit("yes ~ x + d", far[far.x < 1e6]).fit(disp=0)
    assert_estimates(fit.params, fit.cov_params(), theirs.params, theirs.cov_params(), np.eye(3))


NONE_IF_D = DATA.assign(
    **{name: DATA[name] * (1 - DATA.d) for name in ("yes", "count", "grade", "event")}
)
REST = DATA[DATA.d == 0]


def separated(formula, data, names, **options):
    with pytest.warns(ApproximationWarning, match=f"no finite estimate for {names}\\."):
        return polgp.gp(formula, data, kernel="none", **options)


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize(
    ("formula", "options", "limit"),
    [
        ("count ~ x + d", {"family": "poisson"}, smf.poisson("count ~ x", REST)),
        ("count ~ x + d | unit", {"family": "poisson"}, smf.poisson("count ~ x + C(unit)", REST)),
        ("yes ~ x + d", {"family": "binomial"}, smf.logit("yes ~ x", REST)),
        (
            "grade ~ x + d",
            {"family": "ordinal"},
            OrderedModel(REST.grade, REST[["x"]], distr="logit"),
        ),
        ("Surv(time, event) ~ x + d", {}, PHReg(REST.time, REST[["x"]])),
    ],
    ids=["poisson", "absorbed", "logit", "ordinal", "cox"],
)
def test_a_dummy_with_no_events_has_no_estimate_and_the_rest_have_theirs(formula, options, limit):
    fit = separated(formula, NONE_IF_D, "'d'", **options)
    theirs = pd.Series(limit.fit(disp=0, method="newton").params, limit.exog_names)
    assert fit.params["x"] == pytest.approx(theirs["x"], abs=1e-3 * fit.bse["x"])
    assert np.isnan([fit.params["d"], fit.bse["d"], fit.pvalues["d"]]).all()
    with pytest.warns(ExtrapolationWarning, match="left blank: effects of 'd'. Separation"):
        effects = fit.ame().to_frame()
    assert (effects["estimate"].isna() == (effects["term"] == "d")).all()


@pytest.mark.filterwarnings("ignore::polgp.ExtrapolationWarning", "ignore:The leave-one-out")
def test_what_a_separated_fit_still_answers(tmp_path):
    separated("count ~ x + d", NONE_IF_D, "'d'", family="poisson").save(tmp_path / "fit.polgp")
    fit, gone = polgp.load(tmp_path / "fit.polgp"), DATA.d == 1
    assert fit.margins().params.item() == pytest.approx(NONE_IF_D["count"].mean(), rel=1e-4)
    assert_allclose(fit.margins(by="d").params, [REST["count"].mean(), np.nan], rtol=1e-4)
    rows = fit.get_prediction().summary_frame()
    assert (rows["mean"][gone] < 1e-4).all() and (rows["mean_se"].isna() == gone).all()
    assert (fit.slopes("x")["estimate"].isna() == gone).all()
    assert fit.loo().elpd == pytest.approx(
        polgp.gp("count ~ x", REST, "poisson", **PLAIN).loo().elpd, abs=2
    )
    assert "nan" not in str(fit.summary()).split() + str(polgp.table({"fit": fit})).split()
    with pytest.raises(polgp.OptionError, match="separation"):
        fit.plot("d")


@pytest.mark.parametrize(
    ("formula", "columns", "options", "names"),
    [
        ("y ~ x + year", {"y": DATA.x > 0}, {"family": "binomial"}, "'Intercept', 'x', 'year'"),
        ("y ~ x + d", {"y": 2 * DATA.d + DATA.yes}, {"family": "ordinal"}, "'d'"),
        (
            "y ~ x + d",
            {"y": DATA.grade.where(DATA.d == 0, DATA.yes)},
            {"family": "multinomial"},
            "'0.d', '1.d', '2.d'",
        ),
        ("Surv(y, event) ~ x + d", {"y": DATA.time + 1e3 * DATA.d}, {}, "'d'"),
        ("Surv(y, event) ~ x", {"y": np.exp(-DATA.x)}, {}, "'x'"),
    ],
    ids=["complete", "across a cutpoint", "an empty category", "in turn", "in order"],
)
def test_other_kinds_of_separation(formula, columns, options, names):
    fit = separated(formula, DATA.assign(**columns), names, **options)
    assert ", ".join(map(repr, fit.params.index[fit.params.isna()])) == names


def test_a_prior_of_ones_own_keeps_a_separated_fit_finite():
    with pytest.warns(polgp.PolgpWarning, match="always 0 where d is 1"):
        fit = polgp.gp("count ~ x + d", NONE_IF_D, "poisson", beta_prior=(0, 4), **PLAIN)
    assert -6 < fit.params["d"] < -2


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
def test_a_few_all_but_impossible_outcomes_do_not_derail_the_default_kernel():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2500))
    y = 25 * x + rng.logistic(size=2500) > 0
    y[np.argsort(x)[-2:]] = False
    fit = polgp.gp("y ~ x + z", pd.DataFrame({"y": y, "x": x, "z": z}), "binomial")
    assert fit.converged and fit.hyperparameters["sigma_f"] < 50
    assert np.mean((fit.predict() > 0.5) == y) > 0.97

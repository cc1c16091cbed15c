"""What a fit of one function can do, a fit of several can."""

from functools import cache

import inside
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from several_cases import CALLS, fit, simulated

import polgp

DATA = simulated()
every_kind = pytest.mark.parametrize("kind", CALLS)
pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")


@cache
def default(kind):
    return fit(kind)


def with_groups(kind):
    formula, options = CALLS[kind]
    if kind == "curve":
        return {"parameters": options["parameters"] | {"a": "~ d + (1 | g)"}}
    return {"formula": formula + " + (1 | g)"}


@every_kind
def test_effects_margins_slopes_and_predictions_agree(kind):
    own = default(kind)
    assert own.converged and "Average marginal effects" in str(own.summary())
    effects = own.ame("d").params.to_numpy()
    low, high = own.margins(at={"d": [0, 1]}).params.to_numpy().reshape(2, -1)
    assert_allclose(effects, high - low, atol=1e-9)
    low, high = (own.margins(newdata=DATA.assign(x=DATA.x + h)).params for h in (-1e-4, 1e-4))
    slope = own.ame("x").params.to_numpy()
    assert_allclose(slope, (high - low) / 2e-4, atol=1e-5)
    assert_allclose(own.slopes("x").estimate.to_numpy().reshape(len(slope), -1).mean(axis=1), slope)
    by = own.ame("x", by="d").params.to_numpy().reshape(2, -1)
    # Each subgroup has its own residuals besides, which are only noise here.
    assert (abs(np.bincount(DATA.d) / len(DATA) @ by - slope) < own.ame("x").bse).all()
    assert_allclose(np.mean(own.predict(), axis=0), own.margins().params, rtol=0.03)
    frame = own.get_prediction(DATA.head(5).assign(x=[np.nan, -30, 0, 1, 30])).summary_frame()
    assert frame.loc[0, "mean"].size == len(slope) and np.isnan(frame.loc[0, "mean"]).all()
    known = frame.drop(index=0)
    assert ((known.mean_ci_lower <= known["mean"]) & (known["mean"] <= known.mean_ci_upper)).all()
    if len(slope) > 1:
        assert_allclose(known["mean"].groupby(level=0).sum(), 1)
        assert (known["mean"] >= 0).all() and abs(slope.sum()) < 1e-12


@pytest.mark.parametrize("kind", ["zip", "zinb", "curve"])
def test_intervals_for_new_outcomes_cover(kind):
    new = simulated(600, seed=1)
    y, frame = new[CALLS[kind][0].split()[0]], default(kind).get_prediction(new).summary_frame(0.2)
    # Each tail holds a tenth, or less where counts are few.
    assert 0.03 < np.mean(y > frame.obs_ci_upper) < 0.14 and np.mean(y < frame.obs_ci_lower) < 0.14


@every_kind
def test_leave_one_out_is_close_to_refits(kind):
    own = fit(kind, DATA.head(120), **with_groups(kind))
    rows = DATA.head(120).assign(row=np.minimum(np.arange(120), 12))
    refits = fit(kind, rows, **with_groups(kind)).cv(groups="row", refit=False).pointwise[:12]
    assert_allclose(own.loo().pointwise[:12], refits, atol=0.06)
    assert own.loo(refit=True).elpd == pytest.approx(own.loo().elpd, abs=2)


@every_kind
def test_cv_compare_table_pool_and_plots(kind):
    own, linear = default(kind), fit(kind, kernel="none")
    folds = own.cv(k=2)
    assert folds.nobs == len(DATA) and abs(folds.elpd - own.loo().elpd) < 25
    assert len(polgp.compare({"gp": own, "linear": linear})) == 2 and "elpd" in str(folds)
    assert "linear" in str(polgp.table({"gp": own, "linear": linear}))
    assert_allclose(polgp.pool([own, own]).params, own.ame().params)
    assert own.plot("x", by="d").lines and own.plot_slopes("x", over="z").lines
    assert own.plot_diagnostics().axes and own.ame().plot().get_yticklabels()
    for scale in inside.model(own).family.scales[2:]:
        assert own.plot("x", scale=scale).lines and own.plot_surface("x", "z", scale=scale).axes
    plt.close("all")
    for refused in (own.components, own.plot_components, own.relevance):
        with pytest.raises(polgp.OptionError, match="needs one latent function"):
            refused()


@every_kind
def test_draws_have_the_predictions_moments(kind):
    draws = default(kind).sample(DATA.head(4), draws=4_000)
    expected = default(kind).get_prediction(DATA.head(4), "link").summary_frame()
    assert np.all(np.abs(draws.mean().to_numpy() - expected["mean"]) < 0.08 * expected.mean_se)
    assert_allclose(draws.std(), expected.mean_se, rtol=0.1)


@every_kind
def test_frequencies_are_repeated_rows(kind):
    options = {"kernel": "none", "cov_type": "robust"}
    weighted = fit(kind, weights="f", weight_type="frequency", **options)
    repeated = fit(kind, DATA.loc[DATA.index.repeat(DATA.f)], **options)
    for target in ("sample", "population"):
        ours, expected = weighted.ame(target=target), repeated.ame(target=target)
        assert np.all(np.abs(ours.params - expected.params) < 0.03 * expected.bse)
        assert_allclose(ours.bse, expected.bse, rtol=0.02)
    assert weighted.nobs == repeated.nobs


@every_kind
def test_clusters_of_copies_have_the_errors_of_one_copy(kind):
    once = fit(kind, kernel="none", cov_type="robust").ame()
    assert not once.error_notes  # 400 rows show their own errors
    copies = pd.concat([DATA.assign(row=DATA.index)] * 3)
    assert_allclose(fit(kind, copies, kernel="none", groups="row").ame().bse, once.bse, rtol=0.08)
    flexible = fit(kind, copies, groups="row").ame()
    assert np.all(np.abs(flexible.params - once.params) < 2.5 * flexible.bse)
    assert np.all((flexible.bse / once.bse > 0.8) & (flexible.bse / once.bse < 2.5))


@pytest.mark.parametrize("design", [{}, {"strata": "d"}, {"strata": "d", "groups": "g"}])
def test_weighted_shares_are_the_surveys(design):
    options = {"kernel": "none", "weights": "w", **design}
    ours = fit("multinomial", DATA, "vote ~ x + d", **options).margins()
    one = polgp.gp("I(vote == 'lab') ~ 1", DATA, **options).margins()
    assert ours.params.iloc[1] == pytest.approx(one.params.item(), abs=1e-3)
    assert ours.bse.iloc[1] == pytest.approx(one.bse.item(), rel=0.02)


@pytest.mark.parametrize(
    ("kind", "method"),
    [("multinomial", "mcmc"), ("ordinal", "mcmc"), ("curve", "mcmc"), ("curve", "integrate")],
)
@pytest.mark.usefixtures("brief_sampling")
def test_sampling_agrees_with_the_mode_on_ample_data(kind, method):
    options = {"kernel": "none", "cov_type": "posterior"}
    sampled = fit(kind, method=method, draws=120, chains=1, **options)
    ours, expected = sampled.ame(), fit(kind, **options).ame()
    assert np.all(np.abs(ours.params - expected.params) < 0.5 * expected.bse)
    assert_allclose(ours.bse, expected.bse, rtol=0.3)
    assert np.isfinite(sampled.loo().elpd) and "Method" in str(sampled.summary())


@pytest.mark.usefixtures("brief_sampling")
def test_mcmc_with_the_default_kernel_and_groups():
    data, sampled = DATA.head(150), {"method": "mcmc", "draws": 20, "chains": 2}
    ours = fit("multinomial", data, "vote ~ x + (1 | g)", **sampled)
    expected = fit("multinomial", data, "vote ~ x + (1 | g)").ame()
    assert np.all(np.abs(ours.ame().params - expected.params) < expected.bse)
    assert "held at their mode" in str(ours.summary()) and ours.plot_trace().axes
    assert_allclose(ours.predict(data.head(3)).sum(axis=1), 1)


@every_kind
def test_passing_the_hyperparameters_back_gives_the_same_fit(kind):
    again = fit(kind, hyperparameters=default(kind).hyperparameters.to_dict())
    ours, expected = again.ame(), default(kind).ame()
    assert np.all(np.abs(ours.params - expected.params) < 0.05 * expected.bse)


def test_nothing_depends_on_the_order_of_the_categories():
    renamed = DATA.assign(vote=DATA.vote.map({"con": "c", "lab": "a", "lib": "b"}))
    ours, expected = fit("multinomial", renamed).ame(), default("multinomial").ame()
    for part in ("params", "bse"):
        own = getattr(ours, part).to_numpy().reshape(-1, 3)[:, [2, 0, 1]]
        assert_allclose(own.ravel(), getattr(expected, part), atol=1e-5)
    reverse = fit("ordinal", DATA.assign(grade=2 - DATA.grade)).ame().params.to_numpy()
    assert_allclose(
        reverse.reshape(-1, 3)[:, ::-1].ravel(), default("ordinal").ame().params, atol=1e-4
    )


def test_counts_are_their_rows():
    long = DATA.melt(["x", "z", "d"], ["con", "lab", "lib"], "vote", "n")
    long = long.loc[long.index.repeat(long.n)]
    options = {"kernel": "none", "cov_type": "posterior"}
    wide = fit("counts", hyperparameters={"overdispersion": 1.0}, **options).ame()
    expected = fit("multinomial", long, **options).ame()
    assert_allclose(
        wide.to_frame()[["estimate", "std_error"]],
        expected.to_frame()[["estimate", "std_error"]],
        atol=1e-5,
    )


def test_a_monotone_parameter_rises_and_follows_the_truth():
    parameters = {"a": "~ (1 | g)", "k": "~ gp(x)"}
    own = fit("curve", parameters=parameters, monotone={"k.x": "increasing"})
    grid = DATA.head(50).assign(x=np.linspace(-1.5, 1.5, 50))
    found = own.get_prediction(grid, scale="k").summary_frame()
    assert (np.diff(found["mean"]) > 0).all()
    assert np.all(np.abs(found["mean"] - 0.4 * np.tanh(grid.x)) < 3 * found.mean_se)
    assert list(own.ame(scale="k").params.index) == ["x"]
    known, new = (own.get_prediction(grid.assign(g=g), scale="a").summary_frame() for g in (3, 99))
    assert new.mean_se.iloc[0] > 3 * known.mean_se.iloc[0]


def test_curves_by_group_and_random_slopes_stand_in_a_parameter():
    for formula in ("~ gp(x, by=d) + (1 | g)", "~ x + (x | g)"):
        own = fit("curve", DATA.head(160), parameters={"a": "~ 1", "k": formula})
        slope = own.ame("x", scale="k")
        assert abs(slope.params.item() - 0.24) < 3 * slope.bse.item() < 0.4


def test_a_bend_in_one_category_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    chances = np.exp([0 * x, 0.5 * x, 1.5 * np.cos(2 * x)])
    chances = (chances / chances.sum(axis=0)).T
    data = pd.DataFrame({"x": x, "vote": rng.multinomial(1, chances).argmax(axis=1)})
    assert (
        np.abs(fit("multinomial", data, "vote ~ x").predict() - chances).to_numpy().mean() < 0.025
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.usefixtures("brief_sampling")
def test_mcmc_of_a_curve_that_bends_far_more_than_its_information_says():
    # At k near zero the residuals, and not the slopes, make most of this curve's curvature.
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"dose": rng.uniform(-1, 1, 40)})
    data["y"] = 1 - 6 * data.dose**2 + 0.2 * rng.normal(size=40)
    fit = polgp.gp(
        "y ~ a + 0.2 * exp(k * dose)",
        data,
        parameters={"a": "~ 1", "k": "~ 1"},
        hyperparameters={"sigma_y": 0.5},
        method="mcmc",
        draws=400,
        chains=1,
        progress=False,
    )
    k = np.linspace(-3, 3, 2001)[:, None]
    residuals = data.y.to_numpy() - 0.2 * np.exp(k * data.dose.to_numpy())
    density = softmax(-40 * residuals.var(axis=1) / (2 * 0.5**2))  # with a integrated out
    mean, sd = density @ k[:, 0], np.sqrt(density @ k[:, 0] ** 2 - (density @ k[:, 0]) ** 2)
    assert fit.params["k.Intercept"] == pytest.approx(mean, abs=0.3 * sd)
    assert fit.bse["k.Intercept"] == pytest.approx(sd, rel=0.25)

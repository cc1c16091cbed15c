import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from saved.kinds import KINDS, fit_of, quiet_fit, simulated
from scipy import stats
from scipy.special import logsumexp

import polgp
from polgp import ApproximationWarning

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")


def pinned_down(formula, data, **options):
    """A fit whose prior does not depend on which rows it sees, and the options that make it so."""
    options |= {"kernel": options.get("kernel", "se"), "interactions": 0, "beta_prior": (0, 4.0)}
    fit = quiet_fit(formula, data, **options)
    return fit, options | {"hyperparameters": fit.hyperparameters}


def refit_without(formula, data, options, row):
    """Mean and sd of f at the row, through the public interface alone."""
    rest = quiet_fit(formula, data.drop(index=row), **options)
    frame = rest.get_prediction(data.loc[[row]], scale="link").summary_frame()
    return frame["mean"].item(), frame["mean_se"].item()


def integrated(log_likelihood, mean, sd):
    t = np.linspace(-7, 7, 561)
    return logsumexp(log_likelihood(mean + sd * t), b=stats.norm.pdf(t) * (t[1] - t[0]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + party", {}),
        ("y ~ gp(x) + gp(year, by=unit) + (1 | unit)", {}),
        ("y ~ x + offset(z)", {"approx": "lowrank", "rank": 30}),
    ],
)
def test_gaussian_loo_equals_refits_and_duplicates_leave_one_at_a_time(formula, options):
    data = simulated(36).assign(x=lambda d: d.x.round(1))
    data = pd.concat([data, data[:6].assign(y=lambda d: d.y + 0.3)], ignore_index=True)
    fit, fixed = pinned_down(formula, data, **options)
    mean, sd = np.transpose([refit_without(formula, data, fixed, row) for row in data.index])
    expected = stats.norm.logpdf(data.y, mean, np.hypot(sd, fit.hyperparameters["sigma_y"]))
    loo = fit.loo()
    np.testing.assert_allclose(loo.pointwise, expected, atol=1e-5)
    assert loo.elpd == pytest.approx(expected.sum(), abs=1e-4)
    assert loo.se == pytest.approx(np.sqrt(len(data)) * expected.std(ddof=1), abs=1e-4)
    assert loo.rmse == pytest.approx(np.sqrt(np.mean((data.y - mean) ** 2)), abs=1e-5)
    assert not loo.doubtful.any()


def test_lpd_and_p_eff():
    fit, data = fit_of("low rank"), simulated()
    frame = fit.get_prediction().summary_frame()
    sd = np.hypot(frame["mean_se"], fit.hyperparameters["sigma_y"])
    loo = fit.loo()
    assert loo.lpd == pytest.approx(stats.norm.logpdf(data.y, frame["mean"], sd).sum())
    assert loo.p_eff == pytest.approx(loo.lpd - loo.elpd)


def test_low_rank_loo_counts_the_variance_that_the_features_leave_out():
    data = simulated()
    fit = quiet_fit("y ~ x + z", data, kernel="se", rank=5, hyperparameters={"lengthscale[x]": 0.5})
    frame = fit.get_prediction(data).summary_frame()
    sd = np.hypot(frame["mean_se"], fit.hyperparameters["sigma_y"])
    assert fit.loo().lpd == pytest.approx(stats.norm.logpdf(data.y, frame["mean"], sd).sum())


def test_linear_model_gives_the_press_residuals():
    data = simulated()
    press = smf.ols("y ~ x + party", data).fit().get_influence().resid_press
    rows = quiet_fit("y ~ x + party", data, kernel="none").loo().to_frame()
    np.testing.assert_allclose(rows["observed"] - rows["predicted"], press, atol=1e-4)


def test_laplace_loo_is_within_half_a_unit_of_refits():
    data, formula = simulated(200), "vote ~ x + z"
    fit, fixed = pinned_down(formula, data, family="binomial")
    rows = data.index[::5]
    signs = np.where(data.vote[rows] == "yes", 1, -1)
    expected = [
        integrated(
            lambda f, s=sign: -np.logaddexp(0, -s * f), *refit_without(formula, data, fixed, row)
        )
        for row, sign in zip(rows, signs, strict=True)
    ]
    loo = fit.loo()
    assert 5 * loo.pointwise[rows].sum() == pytest.approx(5 * sum(expected), abs=0.5)
    assert loo.brier == pytest.approx(np.mean((1 - np.exp(loo.pointwise)) ** 2), abs=1e-3)


@pytest.mark.parametrize(
    "kind", ["ep", "vi", "trials", "poisson", "negbinomial", "student_t", "monotone"]
)
def test_other_likelihoods_agree_with_refits(kind):
    formula, options = KINDS[kind]
    fit = quiet_fit(formula, simulated(), **options, hyperparameters=fit_of(kind).hyperparameters)
    refits = fit.cv(k=60, refit=False, progress=False)
    assert fit.loo(refit=True).elpd == pytest.approx(refits.elpd, abs=0.5)


def test_a_noise_model_is_not_scored_on_residuals_that_it_has_seen():
    formula, options = KINDS["noise"]
    fixed = fit_of("noise").hyperparameters
    fit = quiet_fit(formula, simulated(), **options, hyperparameters=fixed)
    refits = fit.cv(k=60, progress=False)
    flagged, mended = fit.loo().doubtful, fit.loo(refit=True)
    assert 0 < flagged.sum() < 10
    same_prior = fit.cv(k=60, refit=False, progress=False)  # a new fit centres its basis anew
    np.testing.assert_allclose(mended.pointwise[flagged], same_prior.pointwise[flagged], atol=1e-3)
    np.testing.assert_allclose(same_prior.pointwise, refits.pointwise, atol=0.02)
    assert mended.elpd == pytest.approx(refits.elpd, abs=0.2)


def test_doubtful_rows_are_flagged_and_refitted():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pair": np.arange(60) // 2, "x": rng.normal(size=60)})
    data["events"] = rng.poisson(np.exp(rng.normal(0.5, 1.3, 30)[data.pair]))
    data.loc[0, "events"], data.loc[1, "events"] = 0, 25
    formula = "events ~ gp(x) + (1 | pair)"
    fit, fixed = pinned_down(formula, data, family="poisson")
    with pytest.warns(ApproximationWarning, match="refit=True"):
        rough = fit.loo()
    mended, flagged = fit.loo(refit=True), data.index[rough.doubtful]
    assert 1 in flagged and len(flagged) < 20 and not mended.doubtful.any()
    for row in flagged:
        density = lambda f, y=data.events[row]: stats.poisson.logpmf(y, np.exp(f))  # noqa: E731
        expected = integrated(density, *refit_without(formula, data, fixed, row))
        assert mended.pointwise[row] == pytest.approx(expected, abs=2e-3)
    assert mended.pointwise.drop(flagged).equals(rough.pointwise.drop(flagged))


@pytest.mark.parametrize("options", [{"method": "integrate"}, {"method": "mcmc", "draws": 500}])
def test_mixtures_reweight_the_hyperparameters(options):
    """With σ unknown and a flat prior on log σ and β, the left-out outcome is Student's t."""
    data = simulated(20)
    ols = smf.ols("y ~ z", data).fit()
    influence = ols.get_influence()
    scale = np.sqrt(influence.sigma2_not_obsi / (1 - influence.hat_matrix_diag))
    expected = stats.t.logpdf(influence.resid_press, 17, scale=scale).sum()
    options = options | {"kernel": "none", "priors": {"sigma_y": stats.loguniform(0.01, 100)}}
    loo = quiet_fit("y ~ z", data, **options).loo()
    assert loo.elpd == pytest.approx(expected, abs=0.3)


def test_importance_sampling_of_draws_agrees_with_the_sites():
    data, options = simulated(), {"family": "binomial", "kernel": "none"}
    sampled = quiet_fit("vote ~ x + z", data, method="mcmc", draws=300, **options).loo()
    assert sampled.elpd == pytest.approx(
        quiet_fit("vote ~ x + z", data, latent="ep", **options).loo().elpd, abs=0.7
    )
    assert sampled.p_eff > 2


def test_a_row_that_the_draws_cannot_leave_is_flagged():
    data, options = simulated(30), {"family": "poisson", "kernel": "none"}
    data.loc[0, ["x", "events"]] = 9.0, 0
    fit = quiet_fit("events ~ x", data, method="mcmc", draws=300, **options)
    assert fit.loo().doubtful[0]
    expected = quiet_fit("events ~ x", data, **options).loo(refit=True).pointwise[0]
    assert fit.loo(refit=True).pointwise[0] == pytest.approx(expected, abs=0.05)


def test_weights_enter_the_sum_scaled_to_mean_one():
    loo, data = fit_of("weighted").loo(), simulated()
    assert loo.elpd == pytest.approx(loo.pointwise @ data.w / data.w.mean())
    formula, options = KINDS["weighted"]
    rescaled = quiet_fit(formula, data.assign(w=data.w * 1000), **options).loo()
    assert (rescaled.elpd, rescaled.se) == pytest.approx((loo.elpd, loo.se), abs=1e-4)


def test_scores_keep_the_index_and_skip_dropped_rows():
    data = simulated().set_axis(list("ab") * 30)
    data.iloc[3, 0] = np.nan
    assert quiet_fit("y ~ x", data).loo().pointwise.index.equals(data.dropna().index)


def test_a_level_with_one_row_is_reported():
    data = simulated()
    data.loc[0, "party"] = "green"
    assert "no other row has" in " ".join(quiet_fit("y ~ x + party", data).loo().notes)


def test_the_wells_logit_gives_the_published_score():
    wells = polgp.datasets.load("wells")
    loo = quiet_fit(
        "switch ~ log(arsenic) + distance", wells, family="binomial", kernel="none"
    ).loo()
    assert (round(loo.elpd), round(loo.se)) == (-1952, 16)
    assert "Brier" in str(loo) and "-1952." in str(loo)


def repeated(data):
    return data.loc[data.index.repeat(data.w)].reset_index(drop=True)


FREQUENCIES = {"weights": "w", "weight_type": "frequency"}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x", {"family": "poisson"}),
        ("count ~ x", {"family": "poisson", "zero": "~ 1"}),
        ("Surv(time) ~ x", {}),
    ],
)
def test_a_refit_leaves_out_one_of_a_rows_copies(formula, options):
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5, 6, 14.0], "w": 2})
    data = data.assign(count=[1, 0, 2, 1, 3, 2, 40, 1], time=[1, 2, 3, 4, 5, 6, 7, 3.5])
    fit = quiet_fit(formula, data, kernel="none", **FREQUENCIES, **options)
    long = quiet_fit(formula, repeated(data), kernel="none", **options)
    assert fit.loo().doubtful.iloc[-1]
    expected = long.loo(refit=True).pointwise.iloc[-1]
    assert fit.loo(refit=True).pointwise.iloc[-1] == pytest.approx(expected, abs=0.01)


def test_a_row_with_copies_is_not_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(80) // 20, "x": rng.normal(size=80), "kind": "usual"})
    data = data.assign(vote=rng.integers(0, 2, 80) * (data.g > 0), w=1)
    data.loc[0, ["vote", "w"]], data.loc[30, ["kind", "w"]] = (1, 3), ("rare", 3)
    options = {"family": "binomial", "kernel": "none"}
    notes = quiet_fit("vote ~ x + kind | g", data, **FREQUENCIES, **options).loo().notes
    assert not any("never vary" in note or "no other row" in note for note in notes)
    notes = quiet_fit("vote ~ x + kind | g", data, **options).loo().notes
    assert sum("never vary" in note or "no other row" in note for note in notes) == 2


def test_the_one_row_that_links_absorbed_levels_stays_doubtful():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"worker": np.arange(60) // 6, "x": rng.normal(size=60)})
    data = data.assign(firm=np.arange(60) % 3 + 3 * (data.worker > 4), y=rng.normal(size=60))
    data.loc[0, "firm"] = 4
    fit = quiet_fit("y ~ x | worker + firm", data, kernel="none")
    unscored = fit.cv(len(data), refit=False).pointwise.isna()
    assert list(np.flatnonzero(unscored)) == [0]
    assert fit.loo(refit=True).doubtful.equals(unscored.rename("doubtful"))

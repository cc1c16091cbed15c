import inside
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from saved.kinds import KINDS, fit_of, quiet_fit, simulated
from scipy import stats

from polgp.validation.loo.cavities import left_out
from polgp.validation.residual_plots import binned_residuals, calibration, probability_transform


def uniformity(fit):
    fitted = inside.fitted(fit)
    transformed = probability_transform(fitted.model, left_out(fitted, with_cdf=True).scores)
    return stats.kstest(transformed, "uniform").pvalue


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {}),
        ("events", {"family": "poisson"}),
        ("grade", {"family": "ordinal"}),
        ("cbind(wins, losses)", {"family": "binomial"}),
        ("heavy", {"family": "student_t"}),
    ],
)
def test_the_true_model_has_a_uniform_transform(outcome, options):
    fit = quiet_fit(f"{outcome} ~ gp(x) + z + (1 | unit)", simulated(600), **options)
    assert uniformity(fit) > 0.01


def test_a_wrong_model_does_not():
    assert uniformity(quiet_fit("exp(y) ~ z", simulated(600), kernel="none")) < 1e-4


def test_calibration_bins_do_not_sort_equal_rows_by_their_outcome():
    data = pd.DataFrame({"treated": np.repeat([0, 1], 200), "vote": 0})
    data.loc[np.r_[0:60, 200:340], "vote"] = 1
    fit = quiet_fit("vote ~ treated", data, family="binomial", kernel="none")
    bins = calibration(inside.model(fit), fit.loo().to_frame()["predicted"].to_numpy())
    assert list(bins["observed"]) == pytest.approx([0.3, 0.7])
    wilson = stats.binomtest(60, 200).proportion_ci(method="wilson")
    assert list(bins.iloc[0][["conf_low", "conf_high"]]) == pytest.approx(list(wilson))


def test_binned_residuals_show_what_a_line_misses():
    data = pd.DataFrame({"dose": np.repeat([0.0, 1, 2], 200), "vote": 0})
    data.loc[np.r_[0:20, 200:360, 400:540], "vote"] = 1
    data["w"] = np.tile([1.0, 3.0], 300)
    fit = quiet_fit("vote ~ dose", data, family="binomial", kernel="none", weights="w")
    data["p"] = fit.loo().to_frame()["predicted"]
    bins = binned_residuals(inside.model(fit), data["p"].to_numpy())
    p = np.array([np.average(own.p, weights=own.w) for _, own in data.groupby("dose")])
    assert list(bins["residual"]) == pytest.approx([0.1, 0.8, 0.7] - p)
    # Kish's effective size of each group is 400² / 1000.
    assert list(bins["limit"]) == pytest.approx(1.96 * np.sqrt(p * (1 - p) / 160), rel=0.01)
    assert all(bins["residual"].abs() > bins["limit"])


@pytest.mark.parametrize("kind", ["logit", "trials", "ordinal", "noise", "mcmc", "latent mcmc"])
@pytest.mark.filterwarnings("ignore::polgp.ApproximationWarning")
def test_the_plot_shows_the_left_out_residuals(kind):
    figure, rows = fit_of(kind).plot_diagnostics(), fit_of(kind).loo().to_frame()
    expected = np.column_stack([rows["predicted"], rows["observed"] - rows["predicted"]])
    if kind in ("logit", "ordinal"):
        bins = binned_residuals(inside.model(fit_of(kind)), rows["predicted"].to_numpy())
        expected = bins[["predicted", "residual"]]
    np.testing.assert_allclose(figure.axes[0].collections[0].get_offsets(), expected)
    labels = [ax.get_xlabel() for ax in figure.axes]
    assert ("LOO-PIT" in labels) == (kind != "logit")
    assert len(labels) == 2 + ("cbind" in KINDS[kind][0])
    assert all(np.isfinite(line.get_ydata()).all() for line in figure.axes[1].lines)
    plt.close(figure)

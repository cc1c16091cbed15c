import numpy as np
import pytest
import statsmodels.formula.api as smf
from saved.kinds import fit_of, quiet_fit, simulated

from polgp import PolgpError, PolgpWarning, compare


def linear(formula="y ~ x", data=None, **options):
    return quiet_fit(formula, simulated() if data is None else data, kernel="none", **options)


def test_differences_are_paired_and_the_best_comes_first():
    curved, straight = fit_of("low rank"), linear()
    table = compare({"line": straight, "curve": curved.loo()})
    differences = straight.loo().pointwise - curved.loo().pointwise
    assert list(table.index) == ["curve", "line"]
    assert list(table) == ["elpd", "se", "elpd_diff", "se_diff"]
    assert list(table.loc["curve"]) == pytest.approx([curved.loo().elpd, curved.loo().se, 0, 0])
    assert table.loc["line", "elpd_diff"] == pytest.approx(differences.sum())
    assert table.loc["line", "se_diff"] == pytest.approx(np.sqrt(60) * differences.std())


def test_groups_get_a_clustered_error_too():
    results = {"a": linear("y ~ x + z").cv(groups="unit"), "b": linear().cv(groups="unit")}
    sums = (results["a"].pointwise - results["b"].pointwise).groupby(simulated().unit).sum()
    assert compare(results)["se_diff_clustered"].max() == pytest.approx(np.sqrt(6) * sums.std())


def test_rows_are_matched_by_index():
    shuffled = linear(data=simulated().sample(frac=1, random_state=0))
    for score in (lambda fit: fit, lambda fit: fit.cv(k=3)):
        table = compare({"a": score(linear()), "b": score(shuffled)})
        assert table["se_diff"].max() < 1e-5


def test_only_rows_that_all_models_scored_are_compared():
    data = simulated()
    data.loc[0, "party"] = "green"
    with pytest.warns(PolgpWarning, match="Not scored"):
        partial = linear("y ~ x + party", data).cv(groups="unit")
    whole = linear(data=data).cv(groups="unit")
    with pytest.warns(PolgpWarning, match="leaves out 1 row"):
        table = compare({"partial": partial, "whole": whole})
    assert table.loc["whole", "elpd"] == pytest.approx(whole.pointwise[1:].sum())


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (lambda: (linear(), linear(data=simulated()[1:])), "different rows"),
        (lambda: (linear(data=simulated()[:-1]), linear(data=simulated()[1:])), "different rows"),
        (lambda: (linear(), linear(data=simulated(seed=1))), "different values"),
        (lambda: (linear("w ~ x"), linear("log(w) ~ x")), r"outcomes \(w and log\(w\)\)"),
        (lambda: (linear("wins ~ x"), linear("wins ~ x", family="poisson")), "density"),
        (lambda: (linear(), linear(weights="w")), "sampling weights"),
        (lambda: (linear(), linear().cv(k=3)), "validated differently"),
        (lambda: (linear().cv(k=3), linear().cv(k=3, refit=False)), "validated differently"),
        (lambda: (linear().cv(k=3), linear().cv(k=3, seed=1)), "different folds"),
        (lambda: (linear(), smf.ols("y ~ x", simulated()).fit()), "kernel='none'"),
    ],
)
@pytest.mark.filterwarnings("ignore::polgp.ApproximationWarning")
def test_scores_that_mean_different_things_are_refused(pair, message):
    with pytest.raises(PolgpError, match=message):
        compare(dict(zip("ab", pair(), strict=True)))


def test_models_need_names():
    with pytest.raises(PolgpError, match="named models"):
        compare([linear(), linear()])


def test_the_pointwise_plot_puts_this_model_across():
    mine, other = linear().loo(), fit_of("low rank")
    ax = mine.plot(other, names=("line", "curve"))
    expected = np.column_stack([mine.pointwise, other.loo().pointwise])
    np.testing.assert_allclose(ax.collections[0].get_offsets(), expected)
    assert "line" in ax.get_xlabel()

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp
from polgp.errors import OptionError
from polgp.report import plots


def test_surface_is_the_prediction_with_the_rest_at_median_and_mode(people, monkeypatch):
    fit = gp("vote ~ gp(x, z) + age + party", people, family="binomial")
    assert len(fit.plot_surface("x", "z").axes) == 4  # two maps and their colour bars
    monkeypatch.setattr(plots, "surface", lambda *arrays, **_: arrays)
    x, z, mean, sd = fit.plot_surface("x", "z")
    row = {"x": x[5], "z": z[40], "age": people.age.median(), "party": people.party.mode()[0]}
    expected = fit.get_prediction(pd.DataFrame([row])).summary_frame().iloc[0]
    assert_allclose([mean[40, 5], sd[40, 5]], expected[["mean", "mean_se"]])
    with pytest.raises(OptionError, match="two continuous"):
        fit.plot_surface("x", "party")


def test_panels_draw_the_components(people):
    fit = gp("y ~ gp(x) + gp(x, by=party) + gp(z, age)", people)
    shared, own, surface = fit.plot_components().axes[:3]
    table = fit.components().join(people).sort_values("x")
    expected = table.query("term == 'gp(x)'")
    assert_allclose(
        np.interp(expected.x, *shared.lines[0].get_data()), expected["estimate"], atol=1e-4
    )
    assert own.get_legend().get_title().get_text() == "party"
    lab = [line for line in own.lines if line.get_zorder() == 3][1]
    expected = table.query("term == 'gp(x, by=party)' and party == 'Lab'")
    assert_allclose(np.interp(expected.x, *lab.get_data()), expected["estimate"], atol=1e-4)
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "age")


def test_the_band_widens_across_a_gap_in_the_data(people):
    fit = gp(
        "y ~ x", people[people.x.abs() > 1.5], kernel="se", hyperparameters={"lengthscale[x]": 0.7}
    )
    x, y = fit.plot_components().axes[0].collections[0].get_paths()[0].vertices.T
    assert np.ptp(y[np.abs(x) < 0.06]) > 2 * np.ptp(y[np.abs(x - 2) < 0.06])


def test_a_product_with_a_dummy_is_a_line_for_each_level(people):
    fit = gp("y ~ x * lab", people.assign(lab=people.party == "Lab"), kernel="none")
    ax = fit.plot_components().axes[2]
    sizes = [len(line.get_xdata()) for line in ax.lines if line.get_zorder() == 3]
    assert sizes == [(people.party != "Lab").sum(), (people.party == "Lab").sum()]


def test_a_term_of_many_variables_is_drawn_against_each(people):
    figure = gp("y ~ x + z + party", people).plot_components()
    assert [ax.get_xlabel() for ax in figure.axes] == ["x", "z", "party"]


def test_a_season_is_folded_into_one_period(people):
    ax = gp("y ~ gp(x, kernel='periodic', period=2)", people).plot_components().axes[0]
    assert len(ax.lines[0].get_xdata()) >= len(people)
    assert 1.8 < np.ptp(ax.lines[0].get_xdata()) < 2


@pytest.mark.filterwarnings("ignore::polgp.errors.ConvergenceWarning")
def test_trace_and_arviz_hold_the_free_hyperparameters_in_the_datas_units(people):
    fit = gp(
        "y ~ age",
        people,
        method="mcmc",
        draws=50,
        chains=2,
        kernel="se",
        hyperparameters={"sigma_f": 1},
    )
    free = ["lengthscale[age]", "sigma_y"]
    assert [ax.get_title() for ax in fit.plot_trace().axes[::2]] == free
    with pytest.raises(OptionError, match="method='mcmc'"):
        gp("y ~ x", people).plot_trace()
    pytest.importorskip("arviz_base")
    posterior = fit.to_arviz().posterior
    assert dict(posterior.sizes) == {"chain": 2, "draw": 50}
    assert_allclose([posterior[name].mean() for name in free], fit.hyperparameters[free])

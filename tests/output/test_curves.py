import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from polgp import gp
from polgp.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::polgp.errors.ExtrapolationWarning")


def curves(ax):
    """Each group's x and estimate."""
    return [line.get_xydata().T for line in ax.lines if line.get_zorder() == 3]


def limits(ax, x):
    """Of the first band, at one of its x values."""
    band = next(c for c in ax.collections if len(c.get_offsets()) == 1)
    vertices = band.get_paths()[0].vertices
    ends = vertices[vertices[:, 0] == x, 1]
    return ends.min(), ends.max()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + party", {}),
        ("y ~ gp(x) + gp(x, by=party) + z", {"weights": "age"}),
        ("y ~ x", {"method": "integrate"}),
        ("y ~ x + z", {"family": "student_t"}),
        ("y ~ x + z", {"noise": "~ gp(z)"}),
        ("vote ~ x + z", {"family": "binomial"}),
        ("cbind(wins, losses) ~ gp(x) + (1 | party)", {"family": "binomial"}),
        ("events ~ x + offset(log(age))", {"family": "poisson"}),
        ("events ~ x", {"family": "negbinomial"}),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_curve_equals_margins_and_slope_curve_equals_ame(people, formula, options):
    fit = gp(formula, people, **options)
    for ax, table in [(fit.plot("x"), fit.margins), (fit.plot_slopes("x"), fit.ame)]:
        ((x, estimate),) = curves(ax)
        assert (x[0], x[-1]) == (people.x.min(), people.x.max())
        expected = table(at={"x": list(x[::13])}).to_frame()
        expected = expected[expected["term"] == "x"] if table == fit.ame else expected
        assert_allclose(estimate[::13], expected["estimate"], rtol=1e-5, atol=1e-7)
        if formula.startswith("y") or table == fit.ame:
            ends = expected[["conf_low", "conf_high"]].to_numpy()
            widths = np.diff(ends)  # a band takes the rows' draw as independent of their residuals
            assert_allclose(
                [limits(ax, own) for own in x[::13]] / widths, ends / widths, atol=0.025
            )


def test_subgroups_keep_their_order_and_stay_within_their_data(people):
    data = people[(people.party != "Con") | (people.x > 0)]
    fit = gp("y ~ x + z + party", data)
    ax = fit.plot("x", by="party")
    assert legend(ax) == ["Con", "Lab", "Lib"]
    x, estimate = curves(ax)[0]
    assert -0.2 < x[0] <= data.x[data.party == "Con"].min()
    expected = fit.margins(at={"x": x[5]}, by="party").to_frame()
    assert_allclose(estimate[5], expected["estimate"][0])


def test_factor_is_drawn_as_dots_at_its_margins(people):
    fit = gp("y ~ x + party", people)
    ax = fit.plot("party")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["Con", "Lab", "Lib"]
    expected = fit.margins(at={"party": ["Con", "Lab", "Lib"]}).to_frame()
    assert_allclose(ax.lines[0].get_ydata(), expected["estimate"])


def test_ordinal_curves_are_probabilities_that_sum_to_one(people):
    fit = gp("answer ~ x + z", people, family="ordinal")
    ax = fit.plot("x")
    assert legend(ax) == ["lo", "mid", "hi"]
    x, estimates = np.swapaxes(curves(ax), 0, 1)
    assert_allclose(estimates.sum(axis=0), 1)
    assert_allclose(estimates[:, 7], fit.margins(at={"x": x[0, 7]}).to_frame()["estimate"])


def test_dates_stay_dates_and_a_short_season_is_resolved(people):
    days = (people.day - people.day.min()).dt.days
    data = people.assign(y=np.sin(2 * np.pi * days / 30) + 0.1 * people.z)
    fit = gp("y ~ x + gp(day, kernel='periodic', period=30)", data)
    (line,) = (line for line in fit.plot("day").lines if line.get_zorder() == 3)
    drawn = (line.get_xdata() - people.day.min().to_datetime64()) / np.timedelta64(1, "D")
    assert_allclose(np.interp(days, drawn, line.get_ydata()), data.y - 0.1 * data.z, atol=0.12)


def test_thinned_curve_stays_within_a_standard_error_of_margins():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["x", "z"])
    data["y"] = 3 * data.x + data.z + 0.3 * rng.normal(size=4000)
    fit = gp("y ~ x + z", data, kernel="none")
    ((x, estimate),) = curves(fit.plot("x"))
    expected = fit.margins(at={"x": x[20]}).to_frame().iloc[0]
    assert abs(estimate[20] - expected["estimate"]) < 0.5 * expected["std_error"]


def test_prior_band_is_the_kernels(people):
    fit = gp("y ~ x", people, kernel="se", mean="zero", hyperparameters={"sigma_f": 2})
    ax = fit.plot("x", prior=True)
    assert_allclose(limits(ax, people.x.min()), norm(0, 2).interval(0.95), atol=0.25)


def test_prior_of_a_count_lies_inside_its_band(people):
    ax = gp("events ~ x", people, family="poisson").plot("x", prior=True)
    ((x, estimate),) = curves(ax)
    low, high = limits(ax, x[0])
    assert 0 < low < estimate[0] < high


def test_moderator_outside_the_formula_is_binned(people):
    fit = gp("y ~ x + z", people)
    expected = fit.ame("x", by="bin", newdata=people.assign(bin=pd.qcut(people.age, 8)))
    ax = fit.plot_slopes("x", over="age")
    assert_allclose(ax.lines[0].get_ydata(), expected.to_frame()["estimate"])
    assert ax.get_xticklabels()[0].get_text().startswith(f"{people.age.min():.1f} to ")


def test_contrasts_across_a_moderator(people):
    fit = gp("y ~ x + party", people)
    ax = fit.plot_slopes("party", over="x")
    assert legend(ax) == ["Lab - Con", "Lib - Con"]
    x, estimates = np.swapaxes(curves(ax), 0, 1)
    assert_allclose(estimates[:, 9], fit.ame("party", at={"x": x[0, 9]}).to_frame()["estimate"])


def test_refusals_name_the_way_out(people):
    fit = gp("y ~ x + party", people)
    with pytest.raises(OptionError, match=r"plot\('party'\)"):
        fit.plot_slopes("party")
    with pytest.raises(OptionError, match="leave by= out"):
        fit.plot("x", by="party", prior=True)
    with pytest.raises(OptionError, match="party"):
        fit.plot("partie")

"""What a fit reports, draws and saves."""

import io
import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import inside
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.special import expit

import polgp
from polgp import ConvergenceWarning, DataError, OptionError, PolgpWarning, irt

pytestmark = pytest.mark.filterwarnings("ignore::polgp.ConvergenceWarning")
HOSTILE = "=<b>&_$x$%"
SHORT = {"draws": 10, "chains": 1}
OPTIONS = {"draws": 20, "chains": 2}


def simulate():
    rng = np.random.default_rng(0)
    theta = np.linspace(-2, 2, 24)
    yeas = rng.random((24, 20)) < expit(np.outer(theta, rng.normal(2, 1, 20)))
    votes = pd.DataFrame(np.where(yeas, "Yea", "Nay"), [HOSTILE, *(f"m{i}" for i in range(1, 24))])
    votes = votes.mask(rng.random(votes.shape) < 0.1).rename(columns={0: HOSTILE})
    votes.loc["absent"] = None
    return votes.assign(unanimous="Yea")


VOTES = simulate()
PARTY = pd.Series(np.where(np.arange(25) < 10, "Left", "$Right$"), VOTES.index, name="party")


@pytest.fixture(scope="module")
def fit():
    return irt(VOTES.assign(party=PARTY), item=VOTES.columns, **OPTIONS)


@pytest.fixture(scope="module")
def logistic():
    return irt(VOTES, kernel="none", anchor=HOSTILE, draws=200, chains=2)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def test_tables_summarise_the_draws(fit):
    points, draws = fit.ideal_points, fit.draws
    assert list(points.index) == list(VOTES.index[:-1])
    assert np.allclose(draws.mean(axis=1), 0, atol=1e-5)
    assert np.allclose(draws.std(axis=1, ddof=0), 1, atol=1e-5)
    expected = [draws.mean(), draws.std(), draws.quantile(0.025), draws.quantile(0.975)]
    assert np.allclose(points.iloc[:, :4].T, expected, atol=1e-5)
    assert (points["rank"] == points.estimate.rank()).all()
    ranks = draws.rank(axis=1)
    assert ((ranks >= points.rank_low) & (ranks <= points.rank_high)).mean().min() >= 0.95
    assert (ranks <= points.rank_low).mean().min() >= 0.025
    assert (points.nobs == VOTES.iloc[:-1, :-1].count(axis=1)).all()
    assert fit.set_aside == {"people": ["absent"], "items": ["unanimous"]}
    assert np.array_equal(
        fit.to_arviz().posterior["theta"].sel(person="m3").values.ravel(), draws.m3
    )


def test_stretch_moves_places_but_not_ranks(fit, tmp_path):
    irt(VOTES, stretch=False, **OPTIONS).save(tmp_path / "plain.polgp")
    plain, scaling = polgp.load(tmp_path / "plain.polgp"), inside.scaling(fit)
    sampled, reported = plain.draws.to_numpy(), fit.draws.to_numpy()
    assert np.array_equal(sampled, scaling.draws.pooled)
    pd.testing.assert_frame_equal(plain.predict(), fit.predict())
    assert plain.plot_item(1).lines
    for own, is_stretched in (fit, True), (plain, False):
        for said in own, own.methods(), polgp.table({"GPIRT": own}):
            assert ("stretched" in str(said)) == is_stretched
    assert np.array_equal(sampled.argsort(axis=1), reported.argsort(axis=1))
    assert np.abs(sampled - reported).max() > 0.01
    assert scaling.stretch.backward(reported[7])[7] == pytest.approx(sampled[7], abs=1e-4)


def test_direction(fit, logistic):
    assert fit.ideal_points.estimate["m23"] > 1 and fit.items.slope.mean() > 1
    assert logistic.ideal_points.estimate[HOSTILE] > 1 and logistic.items.slope.mean() < -1
    with pytest.warns(PolgpWarning, match="anchor 'm12' is not clearly"):
        irt(VOTES, anchor="m12", kernel="none", draws=20, chains=1)
    with pytest.raises(OptionError, match="set aside"):
        irt(VOTES, anchor="absent")


def test_diagnostics(logistic):
    chains = logistic.draws["m5"].to_numpy(np.float32).reshape(2, -1)
    expected = [float(array_stats.rhat(chains)), float(array_stats.ess(chains))]
    assert list(logistic.ideal_points.loc["m5", ["r_hat", "ess"]]) == pytest.approx(expected)
    assert logistic.converged
    with pytest.warns(ConvergenceWarning, match="Raise draws="):
        short = irt(VOTES, kernel="matern32", **SHORT)
    assert not short.converged and "chains disagree" in str(short)


def test_draws_depend_on_the_seed_alone(capsys):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    options = {"draws": 10, "chains": 2}
    one, two = irt(VOTES, **options, progress=True), irt(VOTES, **options, n_jobs=2)
    pd.testing.assert_frame_equal(one.draws, two.draws, check_exact=True)
    assert not one.draws[:10].equals(irt(VOTES, **options, seed=1).draws[:10])
    assert "Sampling" in capsys.readouterr().err
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_score_is_the_mean_log_of_the_predictions(fit):
    new = VOTES.iloc[5:0:-1, [3, 1]].replace({"Yea": "nay ", "Nay": "YEA"})
    chances = fit.predict().loc[new.index, new.columns]
    expected = np.log(chances.where(new == "YEA", 1 - chances)).where(new.notna())
    assert fit.score(new) == pytest.approx(np.nanmean(expected))
    assert np.allclose(fit.predict(answer="Nay"), 1 - fit.predict())
    with pytest.warns(PolgpWarning, match="leaves out 25 of"):
        fit.score(VOTES)
    with pytest.raises(DataError, match="people that the fit has not seen: 'new'"):
        fit.score(new.rename({"m1": "new"}))
    with pytest.raises(DataError, match="holds 'Paired'"):
        fit.score(new.replace("YEA", "Paired"))
    with pytest.raises(OptionError, match="such as 'Yea'"):
        fit.predict(answer="Paired")


@pytest.fixture(scope="module")
def folds(fit):
    return fit.cv(2)


def test_cv_matches_a_refit(fit, folds):
    rows = folds.to_frame()
    assert len(rows) == fit.nobs and folds.p_eff > 0
    assert all(VOTES.loc[p, i] == ("Nay", "Yea")[int(y)] for (p, i), y in rows.observed.items())
    training, hidden = VOTES.copy(), rows[rows.fold == 1]
    for person, item in hidden.index:
        training.loc[person, item] = None
    refit = irt(training, draws=150, chains=1).predict()
    honest, leaked = ([own.loc[pair] for pair in hidden.index] for own in (refit, fit.predict()))
    assert np.abs(hidden.predicted - honest).mean() < np.abs(hidden.predicted - leaked).mean() / 3
    assert np.allclose(
        np.exp(rows.elpd), rows.predicted.where(rows.observed == 1, 1 - rows.predicted)
    )
    assert "Brier" in str(folds)


def test_folds_compare_and_refusals_name_only_what_irt_has(fit, folds):
    rows = folds.to_frame()
    results = {"GPIRT": folds, "coin": replace(folds, _rows=rows.assign(elpd=np.log(0.5))[::-1])}
    table = polgp.compare(results)
    assert table.elpd.to_dict() == pytest.approx({k: v.pointwise.sum() for k, v in results.items()})
    others = {
        "same arguments.$": replace(folds, scheme="5 folds of answers"),
        "same seed=.$": replace(folds, _rows=rows.assign(fold=1 - rows.fold)),
        r"each fit's cv\(\)": fit,
    }
    for remedy, other in others.items():
        with pytest.raises(OptionError, match=remedy):
            polgp.compare({"one": folds, "other": other})


def test_summary_keeps_text_as_text(fit):
    report = fit.summary(most=None)
    assert "<b>" not in report.as_html() and "&lt;b&gt;" in fit._repr_html_()
    assert r"\&\_\$x\$\%" in report.as_latex()
    assert f"'{HOSTILE}" in report.as_csv()
    assert "m12 " in report.as_text() and "m12 " not in fit.summary(4).as_text()
    assert "'absent'" in str(fit) and "'unanimous'" in str(fit)


def test_table_and_pool(fit, logistic):
    cells = pd.read_csv(io.StringIO(polgp.table({"GPIRT": fit, "2PL": logistic}).as_csv()))
    assert np.allclose(cells.estimate[:24], fit.ideal_points.estimate)
    assert np.allclose(cells.std_error[24:], logistic.ideal_points.std_error)
    fits = [fit, irt(VOTES[::-1], **SHORT)]
    first, second = (own.ideal_points.loc["m3"] for own in fits)
    between = (first.estimate - second.estimate) ** 2 / 2
    variance = (first.std_error**2 + second.std_error**2) / 2 + 1.5 * between
    assert polgp.pool(fits).bse["m3"] == pytest.approx(np.sqrt(variance))
    with pytest.raises(OptionError, match="face opposite ways"):
        polgp.pool([fit, logistic])


def test_groups_keep_their_declared_order(fit):
    legend = fit.plot(PARTY.astype(pd.CategoricalDtype(["Left", "$Right$"]))).get_legend()
    assert legend.get_texts()[0].get_text() == "Left"


def test_plots(fit):
    ax, points = fit.plot("party", colors={"Left": "red"}), fit.ideal_points
    left = next(line for line in ax.lines if line.get_color() == "red")
    assert np.array_equal(left.get_xdata(), points.estimate[:10])
    names = dict(zip(ax.get_yticks(), ax.get_yticklabels(), strict=True))
    assert names[points["rank"]["m7"]].get_text() == "m7"
    assert r"\$Right\$" in [text.get_text() for text in ax.get_legend().get_texts()]
    ax.figure.canvas.draw()

    ax = fit.plot_item(HOSTILE, PARTY[::-1])
    x, y = ax.collections[-1].get_offsets().compressed().reshape(-1, 2).T
    votes = VOTES[HOSTILE][:10].dropna()
    assert np.array_equal(x, points.estimate[votes.index])
    assert np.array_equal(y.round(), votes == "Yea")
    ax.figure.canvas.draw()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.plot("state"), "'state' .* not a column"),
        (lambda fit: fit.plot(list(PARTY)), "Series or dict"),
        (lambda fit: fit.plot(PARTY[2:]), "no group for"),
        (lambda fit: fit.plot(VOTES.index.to_series()), "24 groups"),
        (lambda fit: fit.plot(PARTY, colors={"Left": "rouge"}), "colors must"),
        (lambda fit: fit.plot_item("unanimous"), "set aside"),
        (lambda fit: fit.plot_item(99), "not among the items"),
        (lambda fit: fit.cv(1), "k must be"),
    ],
)
def test_bad_arguments(fit, call, message):
    with pytest.raises(polgp.PolgpError, match=message):
        call(fit)


def test_saved_fit_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "scale.polgp", keep="party")
    loaded, unpickled = polgp.load(tmp_path / "scale.polgp"), pickle.loads(pickle.dumps(fit))
    unnamed = [line for line in str(fit).splitlines() if "'absent'" not in line]
    assert str(loaded).splitlines() == unnamed and str(unpickled) == str(fit)
    for again in loaded, unpickled:
        pd.testing.assert_frame_equal(again.ideal_points, fit.ideal_points)
        pd.testing.assert_frame_equal(again.predict(), fit.predict())
        assert again.plot_item(1, "party").get_legend()


def test_a_released_file_keeps_its_numbers():
    """Never write these two files again."""
    with warnings.catch_warnings(action="error"):
        fit = polgp.load(Path(__file__).with_name("scale.polgp"))
    expected = pd.read_csv(Path(__file__).with_name("scale.csv"), index_col=0)
    found = fit.ideal_points.join(fit.predict())
    assert np.allclose(found[expected.columns], expected, atol=1e-6)
    assert "stretched" in str(fit) and "stretched" in fit.methods()


def test_the_methods_paragraph_counts_what_was_scaled_and_cites_the_model(fit):
    assert "24 people on 20 items" in fit.methods()
    assert "@article{duckmayr2020," in polgp.cite(fit)

"""Known ideal points and curves are recovered, and pscl's ranks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import polgp
from polgp import irt
from polgp.irt.item_model import Basis, Model
from polgp.irt.likelihood import Likelihood
from polgp.irt.starting_values import starting_states

pytestmark = pytest.mark.filterwarnings("ignore::polgp.ConvergenceWarning")
# Rounding sends a chain another way on another machine, so the bounds must hold for any seed.
SHORT = {"draws": 100, "chains": 1}


def chamber(seed, bent, members=90, calls=90):
    """In the first `bent` roll calls the ends vote against the middle."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=members)
    theta = (theta - theta.mean()) / theta.std()
    odds = rng.normal(0, 1.5, calls) + rng.normal(0, 2.5, calls) * theta[:, None]
    odds[:, :bent] = 2.5 * (1 - (theta[:, None] - rng.uniform(-0.4, 0.4, bent)) ** 2)
    votes, fresh = (pd.DataFrame(rng.random(odds.shape) < expit(odds)) for _ in range(2))
    return theta, expit(odds), votes, fresh.loc[:, votes.nunique() > 1]


def both(votes, theta):
    """Several items have p_nonmonotone near 0.5, and short chains flag a few more of them."""
    options = SHORT | {"anchor": theta.argmax()}
    return irt(votes, **options | {"draws": 200}), irt(votes, kernel="none", **options)


def covered(fit, theta):
    return np.mean((fit.ideal_points.conf_low < theta) & (theta < fit.ideal_points.conf_high))


def test_ends_against_the_middle():
    theta, chances, votes, fresh = chamber(0, bent=45)
    fit, logistic = both(votes, theta)
    ranks, folded = (
        own.ideal_points["rank"].to_numpy()[theta.argsort()] for own in (fit, logistic)
    )
    assert ranks[:4].max() <= 10 and ranks[-4:].min() > 80
    assert folded[:4].max() > 10 or folded[-4:].min() <= 80
    assert covered(fit, theta) > 0.88
    assert fit.ideal_points.std_error.median() < 0.2
    flagged = fit.items.p_nonmonotone > 0.5
    assert flagged.loc[:44].mean() > 0.9 and flagged.loc[45:].mean() < 0.2
    assert logistic.items.p_nonmonotone.max() == 0
    assert np.abs(fit.predict() - chances).mean(axis=None) < 0.06
    assert fit.score(fresh) > 0.9 * logistic.score(fresh)

    x, curve = fit.plot_item(0).lines[0].get_data()
    truth = np.interp(x, np.sort(theta), chances[theta.argsort(), 0])
    assert np.abs(curve - truth).mean() < 0.1


def revolts(seed, count, members=50, calls=60):
    """In `count` roll calls the far end of the side that is in favour votes no."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=members)
    theta = (theta - theta.mean()) / theta.std()
    x = theta[:, None] * rng.choice([-1, 1], calls)
    beyond = np.maximum(x - rng.uniform(0.6, 1.1, calls), 0) * (np.arange(calls) < count)
    return theta, rng.random(x.shape) < expit(rng.uniform(1.5, 3.5, calls) * (x - 4 * beyond))


def test_extremists_stay_at_their_own_ends_when_most_items_bend():
    theta, votes = revolts(13, 48)
    points = irt(votes, draws=20, chains=2).ideal_points
    side = np.sign(np.sign(points.estimate) @ np.sign(theta))
    assert (side * points.estimate * np.sign(theta))[np.abs(theta) > 1.3].min() > 0.8


def test_ends_that_answer_alike_are_not_passed_off_as_known():
    with pytest.warns(polgp.PolgpWarning, match="two ends of the scale answer most items alike"):
        irt(chamber(0, bent=30, members=30, calls=30)[2], draws=10, chains=1)


def test_an_ordinal_scale_of_peaked_items_is_not_folded():
    rng = np.random.default_rng(2)
    theta = rng.normal(size=400)
    peaks = 2 - 1.2 * (theta[:, None] - np.linspace(-1.2, 1.2, 30)) ** 2
    answers = np.digitize(peaks + rng.logistic(size=peaks.shape), [-2, 0, 2]).astype(np.int8)
    model = Model(Likelihood(answers, np.full(30, 4)), Basis.of_kernel("se"))
    assert abs(np.corrcoef(starting_states(model, answers)[0].theta, theta)[0, 1]) > 0.9


def test_graded_responses():
    rng = np.random.default_rng(2)
    theta, slopes = rng.normal(size=400), np.array([2.0, -1.5, 1.0, 2.5, -2.0, 1.5])
    latent = theta[:, None] * slopes + 0.5 + rng.logistic(size=(400, 6))
    answers = pd.DataFrame(1 + np.digitize(latent, [-2, 0, 2]))
    fit = irt(answers, kernel="none", anchor=theta.argmax(), **SHORT)
    assert (np.abs(fit.items.slope - slopes) < 3 * fit.items.slope_std_error).all()
    assert (fit.items.slope_std_error < np.abs(slopes) / 5).all()
    assert fit.items.intercept.mean() == pytest.approx(0.5, abs=0.2)
    chances = {answer: fit.predict(answer=answer) for answer in range(1, 5)}
    for answer, own in chances.items():
        assert own.mean().to_numpy() == pytest.approx((answers == answer).mean(), abs=0.03)
    assert np.allclose(sum(answer * own for answer, own in chances.items()), fit.predict())
    assert "graded response" in str(fit)


def test_senate_ranks_agree_with_pscl():
    senate = polgp.datasets.load("senate").drop(columns="party")
    fit = irt(senate, person="member", codes="voteview", draws=10, chains=1)
    pscl = pd.read_csv(Path(__file__).with_name("senate_ideal.csv"), index_col=0).estimate
    assert abs(fit.ideal_points.estimate.corr(pscl, "spearman")) > 0.97
    assert (len(fit.items), len(fit.set_aside["items"])) == (544, 101)

"""Known ideal points and curves are recovered, and pscl's ranks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import polgp
from polgp import irt

pytestmark = pytest.mark.filterwarnings("ignore::polgp.ConvergenceWarning")
# Rounding sends a chain another way on another machine, so the bounds must hold for any seed.
# Several items have p_nonmonotone near 0.5, and 80 draws flag up to three more of them than 1,000.
SHORT = {"draws": 500, "chains": 1}


def chamber(seed, bent, members=90, calls=90):
    """In the first `bent` roll calls the ends vote against the middle."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=members)
    theta = (theta - theta.mean()) / theta.std()
    odds = rng.normal(0, 1.5, calls) + rng.normal(0, 2.5, calls) * theta[:, None]
    odds[:, :bent] = 2.5 * (1 - (theta[:, None] - rng.uniform(-0.4, 0.4, bent)) ** 2)
    votes, fresh = (pd.DataFrame(rng.random(odds.shape) < expit(odds)) for _ in range(2))
    return theta, expit(odds), votes, fresh.loc[:, votes.nunique() > 1]


def covered(fit, theta):
    return np.mean((fit.ideal_points.conf_low < theta) & (theta < fit.ideal_points.conf_high))


def test_ends_against_the_middle():
    theta, chances, votes, fresh = chamber(0, bent=45)
    fit, logistic = (irt(votes, kernel=k, anchor=theta.argmax(), **SHORT) for k in ("se", "none"))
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


def test_monotone_chamber_loses_nothing():
    theta, _, votes, fresh = chamber(1, bent=0)
    fit, logistic = (irt(votes, kernel=k, anchor=theta.argmax(), **SHORT) for k in ("se", "none"))
    assert fit.score(fresh) > 1.01 * logistic.score(fresh)
    assert fit.items.p_nonmonotone.mean() < 0.05
    assert covered(fit, theta) > 0.85
    assert fit.ideal_points.std_error.mean() < 1.1 * logistic.ideal_points.std_error.mean()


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
    fit = irt(senate, person="member", codes="voteview", draws=20, chains=1)
    pscl = pd.read_csv(Path(__file__).with_name("senate_ideal.csv"), index_col=0).estimate
    assert abs(fit.ideal_points.estimate.corr(pscl, "spearman")) > 0.97
    assert (len(fit.items), len(fit.set_aside["items"])) == (544, 101)

"""The sampler of `irt` leaves its posterior as it is."""

import numpy as np
from arviz_stats.base import array_stats
from irt.prior import draw_answers
from irt.test_sampler import BASIS, SIZES, case

from polgp.irt import item_model as prior
from polgp.irt import likelihood as likelihoods
from polgp.irt import sampler
from polgp.irt.hmc import Metric, Target, hmc_step
from polgp.irt.item_model import Model
from polgp.irt.likelihood import Likelihood


def test_sweeps_and_new_answers_in_turn_keep_the_prior(monkeypatch):
    """Geweke's (2004) test of a whole sampler."""
    rng = np.random.default_rng(0)
    state, _, model = case(4, people=6)
    thresholds = model.likelihood.thresholds  # the same for all answers, and slow to make
    monkeypatch.setattr(likelihoods, "Thresholds", lambda _: thresholds)
    metric, trace, accepted = Metric.about(model, state, *model.curvature(state)), [], []
    for _ in range(2000):
        model = Model(Likelihood(draw_answers(rng, state, SIZES, BASIS), SIZES), BASIS)
        with np.errstate(all="ignore"):
            state, chance = hmc_step(Target(model, metric), state, rng.uniform(0.1, 0.4), 6, rng)
        state = sampler.jump_people(model, state, rng)
        standard = [
            state.theta,
            state.log_gaps,
            (state.weights * np.sqrt(state.precisions))[:, :2],
            (state.weights * np.sqrt(state.precisions))[:, 2:],
            (state.bendiness - state.mean_bendiness) / prior.BENDINESS_SD,
            (state.mean_bendiness - prior.SHARED_MEAN) / prior.SHARED_SD,
        ]
        gammas = prior.TREND_SCALE / state.trend_variances - prior.TREND_SHAPE
        trace.append([*map(np.mean, standard), *(np.mean(z**2) - 1 for z in standard), *gammas])
        accepted.append(chance)
        # Last, so that it cannot hide a fault of the trajectory in what it draws.
        state = sampler.draw_shared(state, rng)
    assert np.mean(accepted) > 0.5
    for values in np.transpose(trace):
        assert abs(values.mean()) < 3.5 * array_stats.mcse(values.reshape(2, -1))

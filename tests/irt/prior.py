"""Draws from the model's prior, and answers given them, written apart from the sampler."""

import numpy as np
from scipy.special import expit

from polgp.irt import item_model as model
from polgp.irt.likelihood import MISSING


def draw_state(rng, people, sizes, basis):
    mean = rng.normal(model.SHARED_MEAN, model.SHARED_SD)
    bendiness = rng.normal(mean, model.BENDINESS_SD, len(sizes))
    variances = model.TREND_SCALE / rng.gamma(model.TREND_SHAPE, size=2)
    weights = rng.normal(size=(len(sizes), basis.size))
    weights[:, :2] *= np.sqrt(variances)
    weights[:, 2:] *= model.GREATEST_AMPLITUDE * expit(bendiness)[:, None]
    log_gaps = rng.normal(size=(sizes - 2).sum())
    return model.State(rng.normal(size=people), weights, log_gaps, bendiness, mean, variances)


def category_chances(state, sizes, basis):
    """For each item, (people, categories)."""
    bends = [np.interp(state.theta, basis.knots, bend) for bend in basis.bends.T]
    curves = state.weights @ np.array([np.ones_like(state.theta), state.theta, *bends])
    gaps, chances = np.split(np.exp(state.log_gaps), np.cumsum(sizes - 2)[:-1]), []
    for curve, own in zip(curves, gaps, strict=True):
        cuts = np.r_[0, own.cumsum()]
        below = expit(np.r_[-np.inf, cuts - cuts.mean(), np.inf] - curve[:, None])
        chances.append(np.diff(below, axis=1))
    return chances


def draw_answers(rng, state, sizes, basis, missing=0.1):
    answers = [
        (own.cumsum(axis=1)[:, :-1] < rng.random((len(own), 1))).sum(axis=1)
        for own in category_chances(state, sizes, basis)
    ]
    answers = np.array(answers, np.int8).T
    return np.where(rng.random(answers.shape) < missing, np.int8(MISSING), answers)

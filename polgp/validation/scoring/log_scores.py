"""Scoring outcomes against a predictive distribution, or a mixture of several."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from polgp.arrays import Array
from polgp.families import Likelihood, Outcomes
from polgp.fitting import Fitted
from polgp.inference.latent.conditional import Conditional
from polgp.inference.posterior.arguments import drawn_values, family_of, fitted_moments, source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.linalg import chunks, row_dot

_QUADRATURE_NODES = 128  # allowed for each row when a chunk is sized


class Scores(NamedTuple):
    """Of some outcomes under their predictive distributions. Each is (rows,)."""

    log_density: Array
    predicted: Array  # the expected outcome
    cdf: Array  # NaN unless asked for


class Forecast(NamedTuple):
    """Some rows' f as independent normals, or as known values if there is no variance.
    See `posterior.arguments` for the shapes."""

    family: Likelihood
    mean: Array
    variance: Array | None = None

    def score(self, outcomes: Outcomes, with_cdf: bool = False) -> Scores:
        family, scores = self.family, Scores(*np.full((3, len(self.mean)), np.nan))
        for part in chunks(len(self.mean), _QUADRATURE_NODES):
            observed, mean = outcomes[part], self.mean[part]
            if self.variance is None:
                variance = family.no_variance(mean)
                scores.log_density[part] = family.log_density(observed, mean)
            else:
                variance = self.variance[part]
                scores.log_density[part] = family.log_predictive(observed, mean, variance)
            scores.predicted[part] = family.expected_outcome(mean, variance)
            if with_cdf:
                scores.cdf[part] = family.predictive_cdf(observed, mean, variance)
        return scores


def mix(components: Sequence[Scores], log_weights: Array) -> Scores:
    """The weights have a row for each component, and one column or one for each outcome."""
    log_weights = log_weights - logsumexp(log_weights, axis=0)
    log_density, predicted, cdf = zip(*components, strict=True)
    averages = ((np.exp(log_weights) * values).sum(axis=0) for values in (predicted, cdf))
    return Scores(logsumexp(log_weights + log_density, axis=0), *averages)


def state_log_weights(posterior: Posterior) -> Array:
    return np.log(posterior.weights)[:, None]


def leftover_variances(conditional: Conditional) -> Array:
    """The prior variance that inducing rows miss at each observation. Predictions include it."""
    prior, source = conditional.prior, source_of(conditional.model)
    if source.stacking:  # `fitted_moments` has it already
        return np.zeros((len(source.offset), 1, 1))
    missed = np.zeros(len(prior.rows))
    for part, features in prior.data_chunks() if prior.incomplete else ():
        points = prior.rows.points[part]
        for basis, span in prior.incomplete:
            kept = row_dot(features[:, span], features[:, span])
            missed[part] += basis.kernel(points, points, paired=True) - kept
    return np.maximum(missed, 0)[conditional.model.row_of]


def fitted_forecasts(posterior: Posterior) -> Iterator[tuple[Conditional, Forecast]]:
    """Each component of the posterior, and what it says about the fitted rows."""
    for component in posterior.components():
        family = family_of(component)
        if posterior.has_draws:
            yield component, Forecast(family, drawn_values(component))
        else:
            mean, variance = fitted_moments(component)
            yield component, Forecast(family, mean, variance + leftover_variances(component))


def fitted_scores(fitted: Fitted) -> Scores:
    """Of each row given all the rows."""
    posterior, outcomes = fitted.posterior, fitted.model.outcomes
    components = [forecast.score(outcomes) for _, forecast in fitted_forecasts(posterior)]
    return mix(components, state_log_weights(posterior))

"""The distribution of a new count, where a Poisson fit's own are overdispersed."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln

from polgp.arrays import Array
from polgp.families import Likelihood, Outcomes
from polgp.families.counts import Poisson, negative_binomial_cdf
from polgp.inference.latent.conditional import Conditional
from polgp.inference.search.dispersion import pearson_of

_LOG_BOUNDS = (-12.0, 25.0)  # of each part of the excess variance, over a typical row's mean
_LEAST_MEAN = 1e-8


class _Overdispersed(Poisson):
    """Negative binomial, with variance μ + aμ + bμ² for `values` a and b."""

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        size = _size(self.link.inverse(mean), *self.values)
        return negative_binomial_cdf(outcomes.y, size, mean, variance)


def _size(mean: Array, a: float, b: float) -> Array:
    return 1 / (a / np.maximum(mean, _LEAST_MEAN) + b)


def with_overdispersion(family: Likelihood, mode: Conditional) -> Likelihood:
    """Any other family is returned as it is. Pearson's ratio does not say whether the excess grows
    with the mean or with its square, so both parts are found by maximum likelihood."""
    if type(family) is not Poisson or (ratio := pearson_of(mode)) == 1:
        return family
    model, mean = mode.model, np.maximum(family.link.inverse(mode.fitted), _LEAST_MEAN)
    y, shares = model.outcomes.y, model.weights / model.weights.sum()
    units = np.array([1, 1 / (shares @ mean)])

    def loss(logs: Array) -> float:
        size = _size(mean, *np.exp(logs) * units)
        ways = -betaln(size, y + 1) - np.log(y + size)
        return float(shares @ (y * np.log1p(size / mean) + size * np.log1p(mean / size) - ways))

    start = np.full(2, np.log((ratio - 1) / 2)).clip(*_LOG_BOUNDS)
    a, b = np.exp(minimize(loss, start, method="Nelder-Mead", bounds=[_LOG_BOUNDS] * 2).x) * units
    # Residuals lack the share of their variance that the fit took.
    inflation = model.n_observations / (model.n_observations - mode.solver.freedom)
    return _Overdispersed(family.link, ((1 + a) * inflation - 1, b * inflation))

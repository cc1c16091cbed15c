"""Yes or no, or successes out of trials."""

import numpy as np
from scipy.special import betainc, betaincinv, gammaln

from polgp.arrays import Array
from polgp.families.base import Likelihood, Outcomes
from polgp.families.links import Sigmoid
from polgp.families.quadrature import chance_below


class Binomial(Likelihood):
    """y ~ Binomial(trials, F(f)), with one trial unless stated."""

    name = "binomial"
    outcome = "binary"
    links = ("logit", "probit")
    link: Sigmoid

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return outcomes.trials is not None

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        y, trials = outcomes.y, outcomes.trials
        if trials is None:
            return self.link.log_cdf((2 * y - 1) * f)
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        return ways + y * self.link.log_cdf(f) + (trials - y) * self.link.log_cdf(-f)

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        y = outcomes.y
        if outcomes.trials is None:
            sign = 2 * y - 1
            first, second, third = self.link.log_cdf_derivatives(sign * f)
            return sign * first, -second, -sign * third
        return self.link.binomial_derivatives(y, outcomes.trials - y, f)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        y, failures = outcomes.y, _trials(outcomes) - outcomes.y
        if outcomes.trials is None:
            inside = self.link.expected(-mean, variance)[0]
        else:  # at most y succeed if F(f) is under the next of the trials' ordered uniforms
            shape = np.maximum(failures, 1), y + 1
            inside = chance_below(
                mean,
                variance,
                lambda f: betainc(*shape, self.link.inverse(-f)),
                lambda share: -self.link.quantile(betaincinv(*shape, 1 - share)),
            )
        return np.where(failures > 0, inside, 1.0)

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        return np.full_like(mean, -1.0), _trials(outcomes)


def _trials(outcomes: Outcomes) -> Array:
    return np.ones_like(outcomes.y) if outcomes.trials is None else outcomes.trials

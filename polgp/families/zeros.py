"""Counts with more zeros than their family gives."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, log_expit

from polgp.arrays import Array
from polgp.families.base import LatentScale, Likelihood, Nuisance, Outcomes
from polgp.families.links import LINKS
from polgp.families.several import Quantity, Several, argument, through_link

_FIRST_LOG_ODDS = -1.0  # the prior's centre: about a quarter of the rows are certain zeros
# The data say little of the certain zeros, so the usual prior would visibly shrink their slopes.
_VAGUE = 20.0


@dataclass(frozen=True, eq=False)
class ZeroInflated(Several):
    """A certain zero, whose log odds are the second function; or else a count from `base`."""

    base: Likelihood = field(kw_only=True)

    outcome = "count"
    log_concave = False

    @property
    def _counts(self) -> Likelihood:
        return replace(self.base, values=self.values)

    @property
    def scales(self) -> tuple[str, ...]:
        return "response", "link", "count", "zero"

    def range_on(self, scale: str) -> str:
        return {"link": "continuous", "zero": "binary"}.get(scale, "count")

    def caption(self, scale: str, outcome: str) -> str:
        count = f"E({outcome} | not a certain zero)"
        captions = {
            "link": f"log {count}",
            "count": count,
            "zero": f"P({outcome} is a certain zero)",
        }
        return captions.get(scale, outcome)

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return self.base.may_be_overdispersed(outcomes)

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        # Dispersion and certain zeros explain the same zeros, so doubt about one is about both.
        of_base = self.base.parameters(outcomes, noise, intercept)
        return [parameter._replace(integrated=True) for parameter in of_base]

    def latent_scales(self, outcomes: Outcomes, offset: Array) -> list[LatentScale]:
        count = self.base.latent_scale(outcomes, offset)
        count = count._replace(centre=count.centre - log_expit(-_FIRST_LOG_ODDS))
        return [count, LatentScale(_FIRST_LOG_ODDS, LINKS["logit"].spread, _VAGUE, _VAGUE)]

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        counted = log_expit(-f[:, 1]) + self._counts.log_density(outcomes, f[:, 0])
        return np.where(outcomes.y == 0, np.logaddexp(log_expit(f[:, 1]), counted), counted)

    def curvature(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array]:
        counts, (rate, odds), none = self._counts, f.T, Outcomes(np.zeros(len(f)))
        certain, counted = expit(odds), expit(-odds)
        log_none, pull = counts.log_density(none, rate), counts.derivatives(none, rate)[0]
        by_chance = expit(log_none - odds)  # that a zero came from the counts
        at_zero = np.column_stack([by_chance * pull, counted - by_chance])
        otherwise = np.column_stack([counts.derivatives(outcomes, rate)[0], -certain])
        # Both count families' curvature is linear in y, so its expectation is that at the mean.
        usual = counts.derivatives(Outcomes(self.link.inverse(rate)), rate)[1]
        chance, information = np.exp(log_none), np.empty((len(f), 2, 2))
        information[:, 0, 0] = (usual - chance * pull**2).clip(0)
        information[:, 0, 1] = information[:, 1, 0] = certain * chance * pull
        information[:, 1, 1] = -np.expm1(log_none) * certain**2
        information *= counted[:, None, None]
        information += (
            (certain + counted * chance)[:, None, None] * at_zero[:, None] * at_zero[..., None]
        )
        return np.where(outcomes.y[:, None] == 0, at_zero, otherwise), information

    def quantity(self, scale: str, f: Array) -> Quantity:
        if scale == "link":
            return argument(f, 0)
        count, certain = through_link(self._counts, argument(f, 0)), expit(f[None, :, 1])
        if scale == "count":
            return count
        zero = Quantity(certain, (certain * (1 - certain))[..., None] * argument(f, 1).slopes)
        if scale == "zero":
            return zero
        slopes = (1 - certain)[..., None] * count.slopes - count.value[..., None] * zero.slopes
        return Quantity((1 - certain) * count.value, slopes)

    # In a prediction the two functions are taken as independent.

    def _certain(self, mean: Array, variance: Array) -> Array:
        return LINKS["logit"].expected(mean[:, 1], variance[:, 1, 1])[0].clip(1e-300, 1 - 1e-16)

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        certain = self._certain(mean, variance)
        counted = self._counts.log_predictive(outcomes, mean[:, 0], variance[:, 0, 0])
        counted += np.log1p(-certain)
        return np.where(outcomes.y == 0, np.logaddexp(np.log(certain), counted), counted)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        certain = self._certain(mean, variance)
        counted = self._counts.predictive_cdf(outcomes, mean[:, 0], variance[:, 0, 0])
        return certain + (1 - certain) * counted

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        return self._counts.quantile_bracket(outcomes, mean[:, 0], variance[:, 0, 0], probability)

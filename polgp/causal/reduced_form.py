"""From the instruments' effects on the treatment and on the outcome, to the treatment's effect."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import fdtri

from polgp.arrays import Array
from polgp.causal.result import scalar
from polgp.effects.estimand import Moments
from polgp.errors import ApproximationWarning
from polgp.fitting import Doubt

WEAK = 10.0  # Staiger and Stock's (1997) rule for the first stage's F
_ANGLES = 2001  # odd, so that the estimate itself is tried
_MIDDLE = 4  # standard errors on each side of the estimate that get half of the angles
_NORMAL_DF = 1e9  # stands for infinity, of which F's quantile cannot be taken


class ReducedForm(NamedTuple):
    """Of k instruments."""

    names: tuple[str, ...]
    first: Moments  # their coefficients for the treatment
    second: Moments  # and for the outcome
    cross: Array  # (k, k): the symmetric part of the covariance between the two
    gram: Array  # (k, k): the instruments' own covariance

    @property
    def strength(self) -> float:
        slopes = self.first.estimate
        return float(slopes @ self.gram @ slopes / np.trace(self.first.covariance @ self.gram))

    def _covariance(self, effect: Array) -> Array:
        """Of the coefficients for the outcome less each effect times the treatment."""
        effect = effect[:, None, None]
        return self.second.covariance - 2 * effect * self.cross + effect**2 * self.first.covariance

    def two_stage(self) -> Moments:
        pull = self.gram @ self.first.estimate
        pull = pull / (pull @ self.first.estimate)
        effect = float(pull @ self.second.estimate)
        variance = pull @ self._covariance(np.array([effect]))[0] @ pull
        return scalar(effect, variance, self.second.df.min())

    def confidence_set(self, alpha: float) -> Array:
        """Anderson and Rubin's (1949), as (intervals, 2). Effects are searched by their angle from
        the estimate, so that one grid is fine near it and reaches infinity."""
        count, point = len(self.names), self.two_stage()
        df = min(point.df[0], _NORMAL_DF)
        # Hotelling's T², since with few clusters the covariance is itself noisy.
        left = max(df - count + 1, 1)
        critical = count * df / left * fdtri(count, left, 1 - alpha)

        def effect(angle: Array) -> Array:
            return point.estimate + _MIDDLE * point.std_error * np.tan(angle)

        def excess(angle: Array) -> Array:
            own = effect(np.atleast_1d(angle))
            gap = self.second.estimate - own[:, None] * self.first.estimate
            solved = np.linalg.pinv(self._covariance(own), hermitian=True) @ gap[..., None]
            return (gap * solved[..., 0]).sum(axis=1) - critical

        angles = np.linspace(-np.pi / 2, np.pi / 2, _ANGLES)
        inside = excess(angles) <= 0
        crossings = np.flatnonzero(inside[1:] != inside[:-1])
        roots = [brentq(lambda a: excess(a)[0], *angles[j : j + 2]) for j in crossings]
        limits = [
            *[-np.inf] * int(inside[0]),
            *effect(np.array(roots)),
            *[np.inf] * int(inside[-1]),
        ]
        return np.reshape(limits, (-1, 2))


def instrument_doubts(form: ReducedForm, limits: Array) -> list[Doubt]:
    """`limits` are those of its `confidence_set`."""
    weak = (
        f"The instruments are weak (F = {form.strength:.1f}, under {WEAK:g}), so the estimate is "
        "biased and its interval cannot be trusted. Report anderson_rubin()."
    )
    at_odds = (
        "The instruments disagree: no one effect fits them all. Either one is invalid, or they "
        "move people whose effects differ. Try each alone."
    )
    found = {weak: form.strength < WEAK, at_odds: not len(limits)}
    return [Doubt(ApproximationWarning, message) for message, holds in found.items() if holds]

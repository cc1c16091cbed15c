"""A user's curve: any family, at a function of several latent ones and of the data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from polgp.arrays import Array
from polgp.families.base import LatentScale, Likelihood, Nuisance, Outcomes
from polgp.families.several import Quantity, Several, argument, through_link

_STEP = 1e-5  # of an argument's size
_LOPSIDED = 2.0  # the ratio of the changes on a point's two sides, past which one may be a step
_LEAP = 1e-2  # of the slopes: a smooth curve's change by a hundredth of that over `bend`'s step
_VAGUE = 10.0  # times a parameter's spread: the prior sd of its level and of its slopes


class Curve(Protocol):
    @property
    def parameters(self) -> tuple[str, ...]: ...

    def __call__(self, arguments: Array) -> Array:
        """From (rows, arguments) to (rows,)."""


def curve_slopes(curve: Curve, f: Array, sizes: Array, count: int) -> Array:
    """In the first `count` arguments, (rows, count). One-sided at the edge of the curve's range,
    and on a step."""
    steps = _STEP * sizes * np.eye(f.shape[1])[:count, None]
    points = np.concatenate([f[None], f + steps, f - steps]).reshape(-1, f.shape[1])
    values = curve(points).reshape(-1, len(f))
    with np.errstate(invalid="ignore"):
        up, down = values[1 : count + 1] - values[0], values[0] - values[count + 1 :]
        # Halving the distance halves a smooth change, and leaves a step as it is.
        for change, other, sign in ((up, down, 1), (down, up, -1)):
            which, row = np.nonzero(np.abs(change) > _LOPSIDED * np.abs(other))
            if len(row):
                half = sign * (curve(f[row] + sign * steps[which, row] / 2) - values[0, row])
                on_step = half / change[which, row] > 0.9
                change[which[on_step], row[on_step]] = np.nan
        up, down = np.where(np.isfinite(up), up, down), np.where(np.isfinite(down), down, up)
        return (up + down).T / (2 * _STEP * sizes[:, :count])


@dataclass(frozen=True, eq=False)
class Nonlinear(Several):
    """y follows `base` at η = curve(f). Its information is Gauss and Newton's."""

    base: Likelihood = field(kw_only=True)
    curve: Curve = field(kw_only=True)
    centres: Array = field(kw_only=True)  # (K,): the parameters that fit best as constants
    # (arguments,): how far a parameter must move to move η by its spread; for a column, its spread
    spreads: Array = field(kw_only=True)

    @property
    def outcome(self) -> str:  # type: ignore[override]
        return self.base.outcome

    @property
    def reads(self) -> str:  # type: ignore[override]
        return self.base.reads

    @property
    def log_concave(self) -> bool:  # type: ignore[override]
        return self.base.log_concave

    @property
    def _base_at_values(self) -> Likelihood:
        return replace(self.base, values=self.values)

    @property
    def scales(self) -> tuple[str, ...]:
        return "response", "link", *self.curve.parameters

    def range_on(self, scale: str) -> str:
        return self.base.range_on(scale) if scale == "response" else "continuous"

    def caption(self, scale: str, outcome: str) -> str | None:
        return scale if scale in self.curve.parameters else None

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return self.base.may_be_overdispersed(outcomes)

    def is_quasi(self, outcomes: Outcomes) -> bool:
        return self.base.is_quasi(outcomes)

    def log_score(self, outcomes: Outcomes, expected: Array) -> Array:
        return self.base.log_score(outcomes, expected)

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        return self.base.parameters(outcomes, noise, intercept)

    def latent_scales(self, outcomes: Outcomes, offset: Array) -> list[LatentScale]:
        return [
            LatentScale(centre, spread, _VAGUE * spread, _VAGUE * spread)
            for centre, spread in zip(self.centres, self.spreads, strict=False)
        ]

    def sizes(self, f: Array) -> Array:
        """At most the argument's size, so that a step seldom leaves a logarithm's range."""
        return np.clip(np.abs(f), 1e-2 * self.spreads, self.spreads)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        with np.errstate(all="ignore"):
            density = self._base_at_values.log_density(outcomes, self.curve(f))
        return np.where(np.isfinite(density), density, -np.inf)

    def curvature(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array]:
        slopes = curve_slopes(self.curve, f, self.sizes(f), len(self.centres))
        score, precision, _ = self._base_at_values.derivatives(outcomes, self.curve(f))
        scaled = np.sqrt(precision)[:, None] * slopes
        return score[:, None] * slopes, scaled[:, None] * scaled[..., None]

    def values_on(self, scale: str, f: Array) -> Array:
        if scale in self.curve.parameters:
            return f[None, :, self.curve.parameters.index(scale)]
        return (self.link.inverse if scale == "response" else np.asarray)(self.curve(f))[None]

    def quantity(self, scale: str, f: Array) -> Quantity:
        if scale in self.curve.parameters:
            return argument(f, self.curve.parameters.index(scale))
        slopes = curve_slopes(self.curve, f, self.sizes(f), f.shape[1])
        linear = Quantity(self.curve(f)[None], slopes[None])
        return linear if scale == "link" else through_link(self._base_at_values, linear)

    def bend(self, scale: str, f: Array, direction: Array) -> Array:
        """One-sided on a step, across which slopes change by far more than the distance."""
        up, down, step = self._slopes_beside(scale, f, direction)
        here, sizes, count = self.quantity(scale, f).slopes, self.sizes(f), len(self.centres)
        ahead, behind, whole = (
            np.abs(slopes * sizes)[..., :count].max(axis=-1, keepdims=True)
            for slopes in (up - here, here - down, here)
        )
        leap = np.maximum(_LEAP * whole, np.minimum(ahead, behind) / _LEAP)
        one_sided = np.where(ahead > behind, here - down, up - here)
        return np.where(np.maximum(ahead, behind) > leap, one_sided, (up - down) / 2) / step

    # In a prediction, η is taken as normal.

    def _eta(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        centre, spread = self.moments("link", mean, variance)
        return centre[0], spread[0]

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        return self._base_at_values.log_predictive(outcomes, *self._eta(mean, variance))

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        return self._base_at_values.predictive_cdf(outcomes, *self._eta(mean, variance))

    def predictive_quantile(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> Array:
        return self._base_at_values.predictive_quantile(
            outcomes, *self._eta(mean, variance), probability
        )

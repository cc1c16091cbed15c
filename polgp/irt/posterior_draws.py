"""The chains' draws on one scale, and what follows from them.

The likelihood hardly fixes the scale's origin, unit or direction. So every draw is standardised
over the people, and turned to face the same way. Its curves move with it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from polgp.arrays import Array, Indices
from polgp.irt.item_model import TREND, Basis
from polgp.irt.likelihood import Thresholds
from polgp.irt.sampler import Trace
from polgp.kernels import PROFILES
from polgp.linalg import symmetric_root

NOTABLE_CHANGE = 0.1  # in a curve, which runs from 0 to 1
_CURVE_POINTS = 41  # across the people's range, at which rises and falls are measured
_PROFILE_POINTS = 11  # across the same, at which whole sets of answers are compared
_TURNING_ROUNDS = 10  # of facing every draw towards the mean of all, which then moves

# The stretch, chosen so that intervals cover in simulated chambers: see benchmarks/ideal_points/.
_GREATEST_SD, _LENGTHSCALE = 0.24, 0.5
_SATURATION = 0.4  # the size of the bends, over that of the slopes, at which the sd levels off
_KNOTS = 65  # several to a length-scale, since the stretch is linear between them


@dataclass(frozen=True, eq=False)
class Draws:
    """The posterior draws of n people and J items. The items' draws are thinned, with the chains
    one after another."""

    basis: Basis
    sizes: Indices  # (J,)
    theta: Any  # (chains, draws, n)
    log_likelihood: Array  # (chains, draws)
    kept: Indices  # (kept,): the rows of `pooled` that the rest belong to
    centres: Array  # (kept,): the basis is read at centre + unit × θ
    units: Array  # (kept,), negative if the draw was turned
    weights: Any  # (kept, J, m)
    log_gaps: Array  # (kept, gaps)

    @classmethod
    def aligned(cls, traces: list[Trace], basis: Basis, sizes: Indices) -> Draws:
        theta, log_likelihood, kept, weights, log_gaps = map(
            np.concatenate, zip(*traces, strict=True)
        )
        centres, units = theta.mean(axis=1, dtype=float), theta.std(axis=1, dtype=float)
        theta -= centres[:, None]
        theta /= units[:, None]
        # Only each person's side counts, or a few who change ends would turn all the others.
        direction = np.sign(theta[0])
        for _ in range(_TURNING_ROUNDS):
            signs = np.where(theta @ direction < 0, np.float32(-1), np.float32(1))
            direction = np.sign(signs @ theta)
        theta *= signs[:, None]
        return cls(
            basis,
            sizes,
            theta.reshape(len(traces), -1, theta.shape[1]),
            log_likelihood.reshape(len(traces), -1),
            np.flatnonzero(kept),
            centres[kept],
            (signs * units)[kept],
            weights,
            log_gaps,
        )

    def reflected(self) -> Draws:
        return replace(self, theta=-self.theta, units=-self.units)

    @property
    def pooled(self) -> Any:
        """(chains × draws, n)"""
        return self.theta.reshape(-1, self.theta.shape[2])

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.sizes)

    def _passing(self, points: Array, rows: Any = slice(None)) -> Iterator[Array]:
        """For each kept draw, the chance of passing these thresholds at its row of `points`."""
        for i, theta in enumerate(points):
            weights = self.thresholds.weights(self.weights[i].astype(float), self.log_gaps[i])
            yield expit(weights[rows] @ self.basis(self.centres[i] + self.units[i] * theta).T)

    @cached_property
    def passing(self) -> Array:
        """(T, n): each person's posterior chance of an answer above each threshold."""
        return np.asarray(sum(self._passing(self.pooled[self.kept]))) / len(self.kept)

    def chances(self, categories: Any) -> Array:
        """(n, J): the posterior probability of these categories, and junk where there are none."""
        above = self.thresholds.first + categories

        def passing(rows: Indices) -> Array:
            return np.take_along_axis(self.passing.T, rows.clip(0, len(self.passing) - 1), axis=1)

        reached = np.where(categories > 0, passing(above - 1), 1)
        exceeded = np.where(categories < self.sizes - 1, passing(above), 0)
        return np.maximum(reached - exceeded, np.finfo(float).eps)

    def expected(self, steps: Array | float = 1.0) -> Array:
        """(n, J): the mean answer above the lowest, where passing each threshold adds its step."""
        return self.thresholds.by_item((self.passing.T * steps).T).T

    def item_passing(self, item: int, points: Array) -> Array:
        """(kept, the item's thresholds, points), for `points` (kept, points)."""
        return np.array(list(self._passing(points, self.thresholds.item == item)))

    def _across(self, count: int) -> Iterator[Array]:
        """`_passing`, at so many points from each draw's lowest person to its highest."""
        theta = self.pooled[self.kept]
        return self._passing(np.linspace(theta.min(axis=1), theta.max(axis=1), count, axis=1))

    @cached_property
    def end_separation(self) -> float:
        """How far apart the two ends' answers are, over the most that any two places' are.

        It is 1 if the curves are monotone, and 0 if the scale closes into a circle.
        """
        profiles = np.asarray(sum(self._across(_PROFILE_POINTS))).T
        distances = np.linalg.norm(profiles[:, None] - profiles, axis=2)
        return float(distances[0, -1] / distances.max())

    def nonmonotone(self) -> Array:
        """(J,): the share of draws in which the curve both rises and falls notably.

        An ordinal item's curve is its mean category, scaled to run from 0 to 1.
        """
        count = np.zeros(len(self.sizes))
        for passing in self._across(_CURVE_POINTS):
            curves = self.thresholds.by_item(passing) / (self.sizes[:, None] - 1)
            rise = (curves - np.minimum.accumulate(curves, axis=1)).max(axis=1)
            fall = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1)
            count += np.minimum(rise, fall) > NOTABLE_CHANGE
        return count / len(self.kept)

    def trends(self) -> tuple[Array, Array]:
        """Each (kept, J): the intercept and slope of the curves' straight part."""
        intercepts, slopes = self.weights[..., 0], self.weights[..., 1]
        return intercepts + slopes * self.centres[:, None], slopes * self.units[:, None]


@dataclass(frozen=True, eq=False)
class Stretch:
    """A random, rising map for each draw: in draw i, θ at `knots` is reported as `images[i]`.

    Any rising function of θ would fit the answers as well, with other curves. The prior prefers
    the spacing on which the curves look most like its draws, and with hundreds of items it is sure
    of that, right or wrong. So the log of the local stretch is drawn from a GP, which vanishes as
    the curves become straight. Ranks and predictions do not change.
    """

    knots: Array  # (knots,)
    images: Array  # (chains × draws, knots)

    @classmethod
    def drawn(cls, draws: Draws, seed: int) -> Stretch:
        """Each draw keeps mean 0 and standard deviation 1."""
        theta, squares = draws.pooled, np.square(draws.weights).mean(axis=(0, 1), dtype=float)
        sd = _GREATEST_SD * np.tanh(np.sqrt(squares[TREND:].mean() / squares[1]) / _SATURATION)
        knots = np.linspace(float(theta.min()), float(theta.max()), _KNOTS)
        distances = np.subtract.outer(knots[1:], knots[1:]) / _LENGTHSCALE
        # The sampler's streams are spawned from this seed, so none of them is this one.
        noise = np.random.default_rng(seed).standard_normal((len(theta), _KNOTS - 1))
        widths = np.exp(sd * noise @ symmetric_root(PROFILES["se"](distances**2, 0)[0]).T)
        images = np.pad(widths.cumsum(axis=1), ((0, 0), (1, 0)))
        moved = cls(knots, images).forward(theta)
        centres, units = moved.mean(axis=1, dtype=float), moved.std(axis=1, dtype=float)
        return cls(knots, (images - centres[:, None]) / units[:, None])

    def forward(self, theta: Any) -> Any:
        pairs = zip(theta, self.images, strict=True)
        return np.array(
            [np.interp(draw, self.knots, image).astype(draw.dtype) for draw, image in pairs]
        )

    def backward(self, points: Array) -> Array:
        """(chains × draws, points): the sampler's θ for these places on the reported scale."""
        return np.array([np.interp(points, image, self.knots) for image in self.images])

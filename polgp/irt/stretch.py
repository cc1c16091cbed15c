"""The doubt about the scale's spacing that bent curves leave.

Any rising function of θ would fit the answers as well, with other curves. The prior prefers the
spacing on which the curves look most like its own, and with hundreds of items it is sure of that,
right or wrong. So each draw is stretched at random: the log of the local stretch is a GP, which
vanishes as the curves become straight. Ranks and predictions do not change.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.irt.basis import TREND
from polgp.irt.posterior import Draws
from polgp.kernels import PROFILES
from polgp.linalg import symmetric_root

# Chosen so that intervals cover in simulated chambers: see benchmarks/ideal_points/.
_GREATEST_SD, _LENGTHSCALE = 0.24, 0.5
_SATURATION = 0.4  # the size of the bends, over that of the slopes, at which the sd levels off
_KNOTS = 65  # several to a length-scale, since the stretch is linear between them


@dataclass(frozen=True, eq=False)
class Stretch:
    """In draw i, the sampler's θ at `knots` is reported as `images[i]`."""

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

"""Mixtures of multivariate t distributions that stand in for the hyperparameters' posterior.

One t is not enough. That posterior often has a second mode, in which the signal is taken for
noise, and a funnel, in which a term is off and its length-scales are free.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, ndtri, softmax

from polgp.arrays import Array

_LEAST_SHARE = 0.02  # so that no component dies before its region has been seen
_EM_STEPS = 2  # more would fit the few heavy points ever more closely


@dataclass(frozen=True, eq=False)
class Proposal:
    """The first axis of each array runs over the components."""

    shares: Array
    centres: Array
    scatters: Array
    df: float = 7.0

    @cached_property
    def _roots(self) -> Array:
        return np.asarray(np.linalg.cholesky(self.scatters), float)

    @cached_property
    def _inverse_roots(self) -> Array:
        return np.asarray(np.linalg.inv(self._roots), float)

    @cached_property
    def _log_constants(self) -> Array:
        return np.log(self.shares) - np.log(self._roots.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def _standardise(self, points: Array) -> Array:
        return np.einsum(
            "kij,...kj->...ki", self._inverse_roots, points[..., None, :] - self.centres
        )

    def _log_terms(self, standardised: Array) -> Array:
        power = (self.df + self.centres.shape[1]) / 2
        return self._log_constants - power * np.log1p((standardised**2).sum(axis=-1) / self.df)

    def log_density(self, points: Array) -> Array:
        """Up to a constant that depends only on the dimension and `df`."""
        return np.logaddexp.reduce(self._log_terms(self._standardise(points)), axis=-1)

    def transform(self, uniforms: Array) -> Array:
        """Draws from rows of uniforms that have two more columns than there are coordinates."""
        which = np.searchsorted(np.cumsum(self.shares)[:-1], uniforms[:, 0])
        z = np.sqrt(self.df / chdtri(self.df, uniforms[:, 1:2])) * ndtri(uniforms[:, 2:])
        return self.centres[which] + np.einsum("nij,nj->ni", self._roots[which], z)

    def turn(self, point: Array, angle: float, rng: np.random.Generator) -> Array:
        """A move that is reversible under this distribution.

        A t is a normal of random scale. Draw the point's component and scale, and rotate it towards
        a fresh normal draw. The wider the angle, the likelier the component is drawn afresh too.
        """
        standardised = self._standardise(point)
        which = np.argmax(self._log_terms(standardised) + rng.gumbel(size=len(self.shares)))
        z = standardised[which]
        scale = np.sqrt((self.df + z @ z) / rng.chisquare(self.df + len(z)))
        z = np.cos(angle) * z + np.sin(angle) * scale * rng.standard_normal(len(z))
        if rng.random() > np.cos(angle):
            which = np.searchsorted(np.cumsum(self.shares)[:-1], rng.random())
        return self.centres[which] + self._roots[which] @ z

    def widened(self) -> Proposal:
        shares = np.sqrt(self.shares)
        return Proposal(shares / shares.sum(), self.centres, 1.5 * self.scatters, df=3.0)

    def refitted(self, points: Array, weights: Array) -> Proposal:
        """By the EM algorithm. A component with few effective points stays near where it was."""
        fitted = self
        for _ in range(_EM_STEPS):
            responsibility = (
                weights * softmax(fitted._log_terms(fitted._standardise(points)), axis=1).T
            )
            mass = responsibility.sum(axis=1) + 1e-300
            responsibility /= mass[:, None]
            effective = np.minimum(
                1 / ((responsibility**2).sum(axis=1) + 1e-300), mass * len(points)
            )
            trust = (effective / (effective + points.shape[1] + 2))[:, None]
            centres = trust * (responsibility @ points) + (1 - trust) * self.centres
            gaps = points - centres[:, None]
            # A t's variance exceeds its scatter matrix.
            scatters = 0.85 * (gaps.mT * responsibility[:, None]) @ gaps
            scatters = trust[..., None] * scatters + (1 - trust[..., None]) * self.scatters
            fitted = Proposal(
                (mass + _LEAST_SHARE) / (mass + _LEAST_SHARE).sum(), centres, scatters
            )
        return fitted

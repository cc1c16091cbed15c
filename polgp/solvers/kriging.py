"""Many small regressions at once: each of one functional on a few others, under one kernel.

A clique is a row of numbers: the neighbours, then the functional itself, with −1 for a neighbour
that is missing. Arrays here have the cliques on their last axis, so that every step of a Cholesky
factorisation is one long vector operation.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices
from polgp.budgets import CACHE_CELLS
from polgp.kernels import Kernel, Points
from polgp.linalg import NotPositiveDefinite, members

_JITTER = 1e-9  # white noise, as a share of the variance, which lets places nearly coincide


class Scaled(NamedTuple):
    """Functionals in the kernel's scaled space. Positions and velocities are (dimensions, n)."""

    position: Array
    velocity: Array | None = None
    level: Array | None = None

    @staticmethod
    def of(kernel: Kernel, points: Points) -> Scaled:
        factor = kernel.factors[0]
        velocity = factor.velocity(points)
        position = np.ascontiguousarray(factor.position(points.x).T)
        if velocity is None and points.direction is None:
            return Scaled(position)
        velocity = 0 * position if velocity is None else np.ascontiguousarray(velocity.T)
        return Scaled(position, velocity, points.levels())

    def then(self, other: Scaled) -> Scaled:
        """These plain values, followed by the other functionals."""
        position, count = np.hstack([self.position, other.position]), self.position.shape[1]
        if other.velocity is None or other.level is None:
            return Scaled(position)
        velocity = np.hstack([np.zeros_like(self.position), other.velocity])
        return Scaled(position, velocity, np.append(np.ones(count), other.level))


class Regressions:
    """For a chunk of cliques (q, k). Their first `plain` members are values of the function."""

    def __init__(self, kernel: Kernel, scaled: Scaled, cliques: Indices, plain: int = 0) -> None:
        self.kernel, at, size = kernel, np.ascontiguousarray(cliques.T), cliques.shape[1]
        position, profile = scaled.position[:, at], kernel.factors[0].profile
        self._position, self._present = position, at >= 0
        # Of correlations: the kernel's size scales out of the weights.
        lower = np.empty((size, size, len(cliques)))
        for i in range(size):
            apart = position[:, i, None] - position[:, : i + 1]
            squares = np.einsum("djq,djq->jq", apart, apart)
            if scaled.velocity is None or scaled.level is None or i < plain:
                row = profile(squares, 0)[0]
            else:
                k = profile(squares, 2)
                velocity, level = scaled.velocity[:, at[: i + 1]], scaled.level[at[: i + 1]]
                mine, theirs = (apart * velocity[:, -1:]).sum(0), (apart * velocity).sum(0)
                both = 0.5 * (velocity * velocity[:, -1:]).sum(axis=0)
                row = level[-1] * (level * k[0] - k[1] * theirs) + k[1] * (level * mine - both)
                row -= k[2] * mine * theirs
            lower[i, :i] = row[:i] * (self._present[i] & self._present[:i])
            lower[i, i] = np.where(self._present[i], row[i] * (1 + _JITTER), 1.0)
        for j in range(size):
            column = lower[j:, j] - np.einsum("ikq,kq->iq", lower[j:, :j], lower[j, :j])
            if not column[0].min(initial=1) > 0:
                raise NotPositiveDefinite
            lower[j:, j] = column / np.sqrt(column[0])
        self._lower = lower
        self.variance = (kernel.sigma * lower[-1, -1]) ** 2  # of the residual

    @cached_property
    def weights(self) -> Array:
        """On the neighbours, (k − 1, q)."""
        return self._backward(self._lower[-1, :-1].copy())

    def _backward(self, x: Array) -> Array:
        for j in reversed(range(len(x))):
            x[j] /= self._lower[j, j]
            x[:j] -= self._lower[j, :j] * x[j]
        return x

    def gradient(self, moments: Array) -> Array:
        """Of the expected log densities of values given their neighbours, in the logs of the
        kernel's parameters. `moments` (k, q) is E[member × residual]."""
        lower, factor = self._lower, self.kernel.factors[0]
        residual = np.vstack([-self.weights, np.ones(moments.shape[1])])
        moments = moments * self._present / self.variance
        excess = (moments * residual).sum(axis=0) - 1
        solved = moments[:-1]
        for j in range(len(solved)):
            solved[j] /= lower[j, j]
            solved[j + 1 :] -= lower[j + 1 : -1, j] * solved[j]
        # The change is Σ partnerᵀ dC residual, for C the clique's correlations.
        partner = excess / (2 * lower[-1, -1] ** 2) * residual
        partner[:-1] += self._backward(solved)
        by_axis = np.zeros(len(self._position))
        for i in range(1, len(residual)):
            squares = (self._position[:, i, None] - self._position[:, :i]) ** 2
            weight = partner[i] * residual[:i] + residual[i] * partner[:i]
            weight *= factor.profile(squares.sum(axis=0), 1)[1]
            by_axis -= 2 * squares.reshape(len(squares), -1) @ weight.ravel()
        return np.append(excess.sum(), by_axis.sum() if len(factor.lengthscale) == 1 else by_axis)


def clique_chunks(count: int, size: int) -> list[slice]:
    step = max(min(4 * CACHE_CELLS // size**2, 1_024), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def krige(kernel: Kernel, scaled: Scaled, cliques: Indices, plain: int = 0) -> tuple[Array, Array]:
    """Each clique's weights (q, k − 1) and residual variance (q,)."""
    weights, variance = np.zeros((len(cliques), cliques.shape[1] - 1)), np.empty(len(cliques))
    # Most cliques may leave the same columns empty, and need not pay for them.
    present = cliques >= 0
    for rows in members(present.sum(axis=1) > np.median(present.sum(axis=1))):
        used = np.flatnonzero(present[rows].any(axis=0))
        for part in clique_chunks(len(rows), len(used)):
            chunk = rows[part]
            fit = Regressions(kernel, scaled, cliques[chunk][:, used], int((used < plain).sum()))
            weights[chunk[:, None], used[:-1]], variance[chunk] = fit.weights.T, fit.variance
    return weights, variance

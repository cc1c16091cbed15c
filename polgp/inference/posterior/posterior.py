"""A weighted mixture of Gaussian posteriors: what every method of inference ends in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional, Sites, WeightSites
from polgp.inference.latent.model import Model
from polgp.inference.posterior.leftover import extra_inducing_rows
from polgp.inference.posterior.paths import Paths, draw_paths
from polgp.kernels import Points
from polgp.terms.basis import Rows, Trend


class State(NamedTuple):
    """A component whose f is Gaussian."""

    weight: float
    theta: Array
    sites: Sites
    constraint: WeightSites | None = None


class Draw(NamedTuple):
    """A component whose f is known at the data, and elsewhere follows from the prior."""

    weight: float
    theta: Array
    latent: Array  # (observations,): f less its prior mean
    jitter: Array  # (observations,): a tiny variance, without which K could not be solved with

    @property
    def sites(self) -> Sites:
        return Sites(1 / self.jitter, self.latent)

    @property
    def constraint(self) -> None:
        return None


class Mixture(NamedTuple):
    """Marginals that are mixtures of normals. Means and variances are (components, quantities)."""

    weights: Array
    means: Array
    variances: Array

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @property
    def variance(self) -> Array:
        return self.weights @ (self.variances + (self.means - self.mean) ** 2)

    def quantile(self, probability: float) -> Array:
        sd = np.sqrt(self.variances) + 1e-300
        quantiles = self.means + ndtri(probability) * sd
        low, high = quantiles.min(axis=0), quantiles.max(axis=0)
        for _ in range(30 if len(self.weights) > 1 else 0):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                above = self.weights @ ndtr((middle - self.means) / sd) >= probability
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return (low + high) / 2


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit's posterior: a mixture of Gaussian posteriors of f, one for each of the `states`. With
    no states it is the one at the mode of θ.
    """

    mode: Conditional
    log_evidence: float
    converged: bool
    states: Sequence[State | Draw] = ()
    chains: Array | None = None  # θ by chain and draw
    diagnostics: dict[str, float] = field(default_factory=dict)
    unshrunk_trend: Trend | None = None  # for effects, where predictions have a narrower one

    @property
    def model(self) -> Model:
        return self.mode.model

    @property
    def has_draws(self) -> bool:
        """Whether f itself was sampled, as under MCMC for a non-Gaussian family."""
        return bool(self.states) and isinstance(self.states[0], Draw)

    @property
    def weights(self) -> Array:
        return np.array([state.weight for state in self.states] or [1.0])

    @property
    def thetas(self) -> Array:
        return np.array([state.theta for state in self.states] or [self.mode.theta])

    @cached_property
    def extra_rows(self) -> list[Array]:
        """For each low-rank term, further inducing rows that measure the variance it leaves out."""
        return extra_inducing_rows(self.mode)

    def components(self) -> Iterator[Conditional]:
        """Made one at a time, since each holds a factorisation."""
        if not self.states:
            yield self.mode
        for state in self.states:
            yield Conditional(
                self.model, self.mode.layout, state.theta, state.sites, state.constraint
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def marginals(self, rows: Rows) -> Mixture:
        """The marginal posteriors of q values or slopes of f."""
        means, variances = zip(*(c.marginals(rows) for c in self.components()), strict=True)
        return Mixture(self.weights, np.array(means), np.array(variances))

    def allocate(self, count: int, rng: np.random.Generator) -> Array:
        """How many of `count` draws each component gives (systematic sampling)."""
        edges = np.concatenate([[0], np.cumsum(self.weights[:-1]) * count, [count]])
        return np.diff(np.floor(edges + rng.random())).astype(int)

    def paths(
        self,
        rows: Rows,
        count: int,
        rng: np.random.Generator,
        term_points: Sequence[Points] | None = None,
    ) -> Paths:
        """`count` joint draws of each additive part at the rows: (rows, 1 + count), mean first."""
        order = rng.permutation(count)
        merged: list[Array] = []
        done = 0
        shares = zip(self.weights, self.allocate(count, rng), self.components(), strict=True)
        for weight, share, component in shares:
            drawn = draw_paths(component, rows, share, rng, term_points=term_points)
            parts = [drawn.beta, drawn.pairs, *drawn.terms, *drawn.raw_weights]
            merged = merged or [np.zeros((len(part), count + 1)) for part in parts]
            for whole, part in zip(merged, parts, strict=True):
                whole[:, 0] += weight * part[:, 0]
                whole[:, 1 + order[done : done + share]] = part[:, 1:]
            done += share
        end = 2 + len(self.model.kernels)
        return Paths(merged[0], merged[1], merged[2:end], merged[end:])

"""Joint draws of each additive part of f."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional
from polgp.kernels import Points
from polgp.solvers.draws import Draws
from polgp.terms.basis import Rows


class Paths(NamedTuple):
    """One column a draw, after a first column that is the mean."""

    beta: Array
    pairs: Array  # the pairwise products at the rows
    terms: list[Array]
    raw_weights: list[Array]  # what multiplies the raw features of each term that has them

    def total(self, rows: Rows) -> Array:
        return rows.H @ self.beta + self.pairs + sum(self.terms)


def draw_paths(
    conditional: Conditional,
    rows: Rows,
    count: int,
    rng: np.random.Generator,
    *,
    term_points: Sequence[Points] | None = None,
    from_prior: bool = False,
) -> Paths:
    """Each term is drawn at the rows, or at its own `term_points`."""
    prior, noise = conditional.prior, Draws(rng, count)
    wanted = term_points or [rows.points] * len(prior.kernels)
    weights = noise(prior.size)
    if not from_prior:
        weights = conditional.solution.weights[:, None] + conditional.solver.root @ weights
    trend = conditional.model.trend
    beta = trend.mean[:, None] + trend.root @ weights[prior.spans[0]]
    pairs = np.zeros((len(rows), count + 1))
    if conditional.model.pairs is not None:
        pairs = prior.bases[1].raw(rows) @ weights[prior.spans[1]]
    terms = {}
    for term, basis in prior.term_bases.items():
        features = basis.whiten(basis.raw(Rows(wanted[term], np.empty((len(wanted[term]), 0)))))
        terms[term] = features @ weights[prior.term_spans[term]]
        if not basis.complete:
            terms[term] += noise.process(basis.kernel, wanted[term], features)
    if prior.layout.local:
        location = conditional.sites.collapse(conditional.model)[1]
        residual = None if from_prior else conditional.solver.residual(location, weights)
        terms |= conditional.solver.draw_local(wanted, residual, noise)
    raw = [b.pull_back(weights[prior.term_spans[t]].T).T for t, b in prior.term_bases.items()]
    return Paths(beta, pairs, [terms[term] for term in range(len(prior.kernels))], raw)

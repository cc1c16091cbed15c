"""Joint draws of each additive part of f."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.covariance import BlockSolver, Rows
from polgp.covariance.inducing import InducingBasis
from polgp.covariance.linalg import members
from polgp.covariance.pivoting import pivoted_cholesky
from polgp.inference.conditional import Conditional
from polgp.kernels import Kernel, Points

_ROOT_CELLS = 3e7  # rows × rank of a prior root; what it leaves out is drawn independently


class Paths(NamedTuple):
    """One column a draw, after a first column that is the mean."""

    beta: Array
    pairs: Array  # the pairwise products at the rows
    terms: list[Array]
    raw_weights: list[Array]  # what multiplies the raw features of each term that has them

    def total(self, rows: Rows) -> Array:
        return rows.H @ self.beta + self.pairs + sum(self.terms)


class _Noise:
    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def __call__(self, rows: int) -> Array:
        values = self.rng.standard_normal((rows, self.count + 1))
        values[:, 0] = 0
        return values

    def process(self, kernel: Kernel, points: Points, known: Array | None = None) -> Array:
        """Draws of the kernel's process, less the part that the `known` features carry."""
        out = np.empty((len(points), self.count + 1))
        by_group = kernel.group is not None and known is None
        for rows in members(points.x[:, kernel.group]) if by_group else [np.arange(len(points))]:
            rank = int(np.clip(_ROOT_CELLS / max(len(rows), 1), 32, 3_000))
            _, root, remainder = pivoted_cholesky(kernel, points[rows], rank, known=known)
            out[rows] = root @ self(root.shape[1]) + np.sqrt(remainder)[:, None] * self(len(rows))
        return out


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
    prior, noise = conditional.prior, _Noise(rng, count)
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
        if isinstance(basis, InducingBasis):
            terms[term] += noise.process(basis.kernel, wanted[term], features)
    if from_prior:
        terms |= {t: noise.process(prior.kernels[t], wanted[t]) for t in prior.layout.exact}
    elif isinstance(solver := conditional.solver, BlockSolver):
        # Matheron's rule: draw from the prior, then correct by the simulated data's residual.
        n = len(prior.rows)
        precision, location = conditional.sites.collapse(conditional.model)
        residual = location[:, None] - prior.times(weights) - noise(n) / np.sqrt(precision)[:, None]
        for term in prior.layout.exact:
            both = Points.stack([prior.rows.points, wanted[term]])
            at_data, terms[term] = np.split(noise.process(prior.kernels[term], both), [n])
            residual -= at_data
        alpha = solver.inverse @ residual
        for term in prior.layout.exact:
            block = prior.block_of([prior.kernels[term]])
            assert block is not None
            for part in conditional.chunks(len(wanted[term])):
                terms[term][part] += block.cross(wanted[term][part]) @ alpha
    raw = [b.pull_back(weights[prior.term_spans[t]].T).T for t, b in prior.term_bases.items()]
    return Paths(beta, pairs, [terms[term] for term in range(len(prior.kernels))], raw)

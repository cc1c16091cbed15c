"""The wider prior that an ANOVA fit's effects are estimated with.

The prior that predicts best smooths too much for an average effect, whose noise averages out
while its bias does not. So effects come from the same sites under larger variances: exactly for
the Gaussian family, and otherwise by one Newton step. The bias grows with the curvature, so each
main effect and interaction is widened by as much as the data favour it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices
from polgp.hyper.anova_basis import INTERACTION_INFLATION, MAIN_INFLATION, anova_layouts
from polgp.latent.conditional import Conditional
from polgp.linalg import by_size, chunks, members, row_dot
from polgp.solvers.fixed import add_by_group
from polgp.solvers.prior import Representation
from polgp.terms import Products
from polgp.terms.basis import Basis, Trend

_SAMPLE = 5_000  # rows that measure unequal noise; clusters' sums need every row
_MANY_ROWS = 50_000  # past this, beside absorbed effects, the mean leverage serves for every row's


class Adaptation(NamedTuple):
    """How the variances of one main effect or interaction follow the evidence for it.

    Estimates take the starting variances times the squared Bayes factor, within `bounds`. The
    square widens a clear curve fully and a straight line seldom. But a faint curve then passes for
    a line, so errors allow for `feared` times the starting variances: that is, as a multiple of
    the estimates' own, kept within `caution`.
    """

    bounds: tuple[float, float]
    feared: float
    caution: tuple[float, float]

    def __call__(self, log_bayes_factors: Array) -> Array:
        """The multiples for estimates, and the further ones for errors."""
        boost = np.exp(np.clip(2 * log_bayes_factors, *np.log(self.bounds)))
        return np.array([boost, np.clip(self.feared / boost, *self.caution)])


# The lower bounds undo the starting inflation, so the learned prior is the narrowest.
_MAIN_EFFECTS = Adaptation((1 / MAIN_INFLATION, 2.0), 3.0, (2.0, 8.0))
_INTERACTIONS = Adaptation((1 / INTERACTION_INFLATION, 20.0), 1.5, (1.0, 4.5))


@dataclass(frozen=True, eq=False)
class WiderPrior:
    representations: Sequence[Representation]  # with the starting variances
    main_effects: Adaptation = _MAIN_EFFECTS
    interactions: Adaptation = _INTERACTIONS
    trend: Trend | None = None  # where the fit's own is shrunk

    @staticmethod
    def about(mode: Conditional) -> WiderPrior:
        return WiderPrior(anova_layouts(mode.model, mode.theta)[1].representations)

    def without_caution(self) -> WiderPrior:
        """With errors under the estimates' own prior, for those who correct its bias otherwise."""
        main, other = (
            own._replace(caution=(1.0, 1.0)) for own in (self.main_effects, self.interactions)
        )
        return replace(self, main_effects=main, interactions=other)

    def __call__(self, mode: Conditional, clusters: Sequence[Indices]) -> Conditional:
        wide = {t: own for t, own in enumerate(self.representations) if isinstance(own, Products)}
        learned: Any = mode.layout.representations
        shared = all(np.array_equal(own.members, learned[t].members) for t, own in wide.items())
        model = mode.model if self.trend is None else replace(mode.model, trend=self.trend)
        lay_out = mode.layout.rescaled if shared and self.trend is None else model.layout
        first = replace(mode, model=model, layout=lay_out(self.representations))
        clusters = [codes.repeat(model.family.width) for codes in clusters]
        boosted = [
            self._boosted(wide[term], term, first, mode, clusters) if term in wide else own
            for term, own in enumerate(self.representations)
        ]
        return replace(first, layout=first.layout.rescaled(boosted))

    def _boosted(
        self,
        products: Products,
        term: int,
        first: Conditional,
        mode: Conditional,
        clusters: Sequence[Indices],
    ) -> Products:
        """`first` is the posterior under the starting variances."""
        kernel, span = mode.prior.kernels[term], first.prior.term_spans[term]
        part, root = products.parts(kernel)[1], first.solver.root[span]
        learned_share = np.maximum(1 - row_dot(root, root), 1e-12)
        effects = learned_share * _design_effects(first.prior.term_bases[term], mode, clusters)
        effects = np.maximum(np.bincount(part, effects) / np.bincount(part, learned_share), 1)
        log_factors = _log_bayes_factors(first.weights[span] / np.sqrt(effects[part]), root, part)
        boost, caution = np.where(
            kernel.order_of(products.members) == 1,
            self.main_effects(log_factors),
            self.interactions(log_factors),
        )
        inflation, floor = boost * products.inflation, boost * products.floor
        return replace(products, inflation=inflation, floor=floor, caution=caution)


def _log_bayes_factors(weights: Array, root: Array, part: Indices) -> Array:
    """For each weight, that of its part against none: the prior density of zero over the
    posterior's (Savage and Dickey). The posterior's covariance is root rootᵀ."""
    found = np.zeros(len(part))
    for _, batch in by_size(members(part)) if len(part) else ():
        values, vectors = np.linalg.eigh(root[batch] @ root[batch].mT)
        along, values = np.einsum("gik,gi->gk", vectors, weights[batch]), values.clip(1e-15)
        found[batch] = 0.5 * (along**2 / values + np.log(values)).sum(axis=1, keepdims=True)
    return found


def _design_effects(basis: Basis, mode: Conditional, clusters: Sequence[Indices]) -> Array:
    """How much more each product's sum of scores varies than the likelihood expects, through
    unequal noise or clusters. Either would pass for evidence."""
    model = mode.model
    unequal = model.family.gaussian or model.is_quasi or np.ptp(model.weights) > 0
    if not (clusters or unequal):
        return np.ones(basis.size)
    n = len(model.offset)
    leverage = mode.solver.freedom / n if mode.solver.n_flat and n > _MANY_ROWS else mode.leverage
    scores = mode.scores / np.sqrt(np.maximum(1 - leverage / model.outcomes.copies, 0.1))
    rows = np.array([mode.solver.precision, model.collapse(scores**2 / model.outcomes.copies)])
    grouped = [sparse.csr_array((scores, (model.row_of, codes))) for codes in clusters]
    alone, sums = np.zeros((2, basis.size)), [np.zeros((g.shape[1], basis.size)) for g in grouped]
    step = 1 if clusters else -(-len(model.rows) // _SAMPLE)
    for chunk in chunks(len(model.rows), max(basis.size // step, 1)):
        part = slice(chunk.start, chunk.stop, step)
        raw = basis.raw(model.rows[part])
        alone += rows[:, part] @ raw**2
        for total, own in zip(sums, grouped, strict=True):
            add_by_group(total, own[part], np.ones(len(raw)), raw)
    measured = np.max([alone[1], *((total**2).sum(axis=0) for total in sums)], axis=0)
    return measured / (alone[0] + 1e-300)

"""The wider prior that an ANOVA fit's effects are estimated with.

The prior that predicts best smooths too much for an average effect, whose noise averages out
while its bias does not. So effects come from the same sites under larger variances: exactly for
the Gaussian family, and otherwise by one Newton step. The bias grows with the curvature, so each
main effect and interaction is widened by as much as the data favour it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices
from polgp.covariance import Representation
from polgp.covariance.linalg import members
from polgp.inference.anova_basis import anova_layouts
from polgp.inference.conditional import Conditional
from polgp.terms import Products

# The least and the greatest multiple of a part's variances: for main effects, then for the others.
_BOUNDS = (1 / 30, 2.0), (1 / 3, 10.0)
_POWER = 2.0  # above 1, so that a straight line is seldom widened and a clear curve fully


@dataclass(frozen=True, eq=False)
class WiderPrior:
    """Each part's variances are those of `representations`, times a power of its Bayes factor
    under them, within `bounds`."""

    representations: Sequence[Representation]
    bounds: tuple[tuple[float, float], tuple[float, float]] = _BOUNDS
    power: float = _POWER

    @staticmethod
    def about(mode: Conditional) -> WiderPrior:
        return WiderPrior(anova_layouts(mode.model, mode.theta)[1].representations)

    def __call__(self, mode: Conditional, clusters: Sequence[Indices]) -> Conditional:
        products, *others = self.representations
        learned = mode.layout.representations[0]
        assert isinstance(products, Products) and isinstance(learned, Products)
        shared = np.array_equal(products.members, learned.members)
        layout = (mode.layout.rescaled if shared else mode.model.layout)(self.representations)
        first = replace(mode, layout=layout)
        kernel, span = first.prior.kernels[0], first.prior.term_spans[0]
        weights = first.weights[span] / np.sqrt(_design_effects(first, mode, clusters))
        part = products.parts(kernel)[1]
        log_factors = self.power * _log_bayes_factors(weights, first.solver.root[span], part)
        bounds = np.log(self.bounds)[np.minimum(kernel.order_of(products.members), 2) - 1]
        boost = np.exp(np.clip(log_factors, *bounds.T))
        boosted = replace(
            products, inflation=boost * products.inflation, floor=boost * products.floor
        )
        return replace(first, layout=first.layout.rescaled([boosted, *others]))


def _log_bayes_factors(weights: Array, root: Array, part: Indices) -> Array:
    """For each weight, that of its part against none: the prior density of zero over the
    posterior's (Savage and Dickey). The posterior's covariance is root rootᵀ."""
    parts, found = members(part), np.zeros(len(part))
    for alike in members(np.array([len(own) for own in parts])) if len(part) else ():
        batch = np.array([parts[index] for index in alike])
        values, vectors = np.linalg.eigh(root[batch] @ root[batch].mT)
        along, values = np.einsum("gik,gi->gk", vectors, weights[batch]), values.clip(1e-15)
        found[batch] = 0.5 * (along**2 / values + np.log(values)).sum(axis=1, keepdims=True)
    return found


def _design_effects(wide: Conditional, mode: Conditional, clusters: Sequence[Indices]) -> Array:
    """How much more each product's sum of scores varies than it would between independent rows."""
    model, basis = mode.model, wide.prior.term_bases[0]
    effects = np.ones(basis.size)
    for codes in clusters:
        scores = sparse.csc_array((mode.scores, (codes, model.row_of)))
        squares, sums, alone = model.collapse(mode.scores**2), 0.0, 1e-300
        for part in wide.chunks(len(model.rows)):
            raw = basis.raw(model.rows[part])
            sums, alone = sums + scores[:, part] @ raw, alone + squares[part] @ raw**2
        effects = np.maximum(effects, np.sum(np.square(sums), axis=0) / alone)
    return effects

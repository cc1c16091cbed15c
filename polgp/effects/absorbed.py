"""The parts of an ANOVA kernel that absorbed effects span, such as a fixed trait's main effect.

The data say nothing of them, so components count them as part of those effects.
"""

import numpy as np

from polgp.arrays import Array, Mask
from polgp.effects.deviations import Placement
from polgp.fitting import Fitted
from polgp.inference.posterior.paths import Paths
from polgp.terms.basis import Rows


def hand_over(fitted: Fitted, rows: Rows, placements: list[Placement], paths: Paths) -> None:
    """Move those parts' draws from the kernel's term to the effects' terms, in place."""
    model = fitted.model
    if not (model.is_anova and model.absorbed):
        return
    mode, x, kernel = fitted.posterior.mode, model.rows.points.x, model.anova
    axes, part = mode.layout.representations[0].parts(kernel)  # type: ignore[union-attr]
    basis, weights = mode.prior.term_bases[0], paths.raw_weights[0]
    for term, column in enumerate(model.absorbed, len(model.kernels) - len(model.absorbed)):
        _, first, level = np.unique(x[:, column], return_index=True, return_inverse=True)
        fixed = [np.array_equal(x[first, j][level], x[:, j]) for j in kernel.columns]
        spanned = np.array([*fixed, True])[axes].all(axis=1)[part]
        if not spanned.any():
            continue

        def drawn(at: Rows, spanned: Mask = spanned) -> Array:
            return basis.raw(at)[:, spanned] @ weights[spanned]

        paths.terms[0][:] -= drawn(rows[placements[0].first])
        levels = placements[term].points.x[:, column].astype(np.intp)
        paths.terms[term][:] += drawn(model.rows[first[levels]])
        weights[spanned] = 0

"""An ANOVA kernel's main effects and interactions, each as a component of its own."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Mask
from polgp.effects.components.group_centring import Placement
from polgp.fitting import Fitted
from polgp.inference.posterior.paths import Paths
from polgp.linalg import members
from polgp.terms.basis import Rows

OTHER_INTERACTIONS = "other interactions"
# Further or smaller interactions are pooled, so that the table stays short enough to read.
_MOST_INTERACTIONS = 10
_LEAST_SHARE = 0.002  # of the variance of f's posterior mean


class Part(NamedTuple):
    """Its draws at the rows are features @ weights."""

    variables: tuple[str, ...]
    features: Array
    weights: Array  # (features, 1 + draws)


def split_kernel(fitted: Fitted, rows: Rows, reference: slice, paths: Paths) -> dict[str, Part]:
    """Each part has the trend's columns in the same variables. Interactions come by their size
    over the `reference` rows, and the small ones are pooled."""
    design, mode = fitted.design, fitted.posterior.mode
    basis, names = mode.prior.term_bases[0], list(design.variables)
    features = np.hstack([rows.H, basis.raw(rows)])
    weights = np.vstack([paths.beta, paths.raw_weights[0]])
    columns: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for j in (j for inputs in design.plain_terms.values() for j in inputs):
        columns[tuple(n for n in names if design.columns[j] in design.variables[n].columns)].append(
            j
        )
    axes, part = mode.layout.representations[0].parts(basis.kernel)  # type: ignore[union-attr]
    for part_axes, products in zip(axes, members(part), strict=False):
        if not paths.raw_weights[0][products].any():  # absorbed effects have taken it
            continue
        inputs = [design.inputs[basis.kernel.columns[axis]] for axis in part_axes if axis >= 0]
        used = {name for each in inputs for name in each.variables}
        columns[tuple(n for n in names if n in used)] += list(rows.H.shape[1] + products)

    def size(positions: list[int] | slice) -> float:
        return float((features[reference, positions] @ weights[positions, 0]).var())

    sizes = {key: size(positions) for key, positions in columns.items() if len(key) > 1}
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    least = _LEAST_SHARE * size(slice(None))
    listed: list[tuple[str, ...]] = [(name,) for name in names if (name,) in columns]
    listed += [key for key in ranked[:_MOST_INTERACTIONS] if sizes[key] > least]
    parts = {":".join(key): (key, columns[key]) for key in listed}
    if pooled := [key for key in ranked if key not in listed]:
        variables = tuple(n for n in names if any(n in key for key in pooled))
        parts[OTHER_INTERACTIONS] = variables, [j for key in pooled for j in columns[key]]
    return {
        label: Part(key, features[:, positions], weights[positions])
        for label, (key, positions) in parts.items()
    }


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

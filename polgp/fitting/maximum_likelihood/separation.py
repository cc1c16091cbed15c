"""Directions of the coefficients in which the likelihood rises for ever, so has no maximum.

Along one, some rows are fitted ever more perfectly and the others do not move. So they are the
null space of the other rows (Albert and Anderson 1984).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from polgp.arrays import Array
from polgp.design.aliasing import Aliases
from polgp.families.ordinal import Ordinal
from polgp.fitting.fitted import Fitted
from polgp.fitting.maximum_likelihood.cox import monotone_directions
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.posterior.arguments import moments_at, source_of
from polgp.linalg import chunks, stacked_triangle
from polgp.messages import on_fits

_UNHELD = 100  # the variance of f in a row that is free to leave
_ROUNDING = 1e-8  # of a direction's effect on all rows: what is left in those that it does not move
_NO_PART = 1e-5  # of a direction: what a coefficient may show, though it has no part in it
_GAP_UNIT = 10.0  # so that what `_NO_PART` leaves out of a direction makes no gap
_EMPTY_TAIL, _WIDE_GAP = 1e-4, 4  # a chance; spreads of f between two cutpoints


def separated_directions(mode: Conditional, root: Array) -> Array:
    """Orthonormal, in the weights that `root` makes coefficients of."""
    count, H = root.shape[1], source_of(mode.model).rows.H
    blocks = (held[part] @ root for held in _held_rows(mode) for part in chunks(*held.shape))
    triangle = stacked_triangle(np.zeros((count, count)), blocks)
    # The functions of a multinomial would cancel in H @ root.
    scale = np.linalg.norm(H @ _by_function(source_of(mode.model), root), axis=0)
    scale = np.linalg.norm(scale.reshape(-1, count), axis=0) + 1e-300
    _, singular, right = np.linalg.svd(triangle / scale)
    return np.linalg.qr((right[singular < _ROUNDING] / scale).T)[0]


def _held_rows(mode: Conditional) -> Iterator[Array]:
    """The linear functions of the coefficients that the likelihood holds in place."""
    model = source_of(mode.model)
    if stacking := model.stacking:  # each category's odds against the likeliest
        mean, covariance = moments_at(mode, model.rows, np.zeros(len(model.rows)))
        each = np.eye(stacking.size)
        for category in each:
            odds = category - each[mean.argmax(axis=1)]
            held = np.einsum("nj,njk,nk->n", odds, covariance, odds) < _UNHELD
            yield model.rows.H[held] * odds[held][:, stacking.of_column]
        return
    rows = model.rows[np.flatnonzero(mode.solver.variances < _UNHELD)]
    effects = model.fixed_effects(rows)
    yield rows.H if effects is None else effects.fit(rows.H.copy())[1]


def with_separation(fitted: Fitted, directions: Array) -> Fitted:
    """`directions` (columns, directions) are those found at fixed cutpoints, on a fixed clock."""
    design, H = fitted.design, fitted.model.rows.H
    if isinstance(fitted.model.family, Ordinal):
        directions = np.hstack([directions, _with_cutpoints(fitted.posterior.mode)])
    directions = np.hstack([directions, monotone_directions(fitted, directions)])
    if not directions.size:
        return fitted
    if design.absorbed:  # the hidden intercept has centred them
        directions[0] -= np.median(H @ directions, axis=0)
    moves = H @ _by_function(fitted.model, directions)
    directions = directions / np.linalg.norm(moves.reshape(-1, directions.shape[1]), axis=0)
    # A coefficient's part is judged by what it adds to f, so that its units do not matter.
    directions[np.abs(directions) * np.linalg.norm(H, axis=0)[:, None] < _NO_PART] = 0
    directions *= np.sqrt(len(H))
    names = np.array(design.coefficients)[directions[design.shown].any(axis=1)].tolist()
    doubts = (*fitted.doubts, on_fits.separation(names))
    return replace(fitted, separation=directions, doubts=doubts)


def as_aliases(fitted: Fitted) -> Aliases | None:
    """A row has a gap if its f runs off with the coefficients."""
    if fitted.separation is None:
        return None
    null = _by_function(fitted.model, fitted.separation)
    return Aliases(fitted.design.recipe.blocks, null, np.full(null.shape[1], _GAP_UNIT))


def _by_function(model: Model, directions: Array) -> Array:
    """Each latent function's part as a direction of its own."""
    if (stacking := model.stacking) is None:
        return directions
    return np.hstack(
        [directions * (stacking.of_column == k)[:, None] for k in range(stacking.size)]
    )


def _with_cutpoints(mode: Conditional) -> Array:
    """Where the predictors tell the categories above a cutpoint from those below, it leaves too."""
    model, root = mode.model, mode.model.trend.root
    family = model.family_at(mode.theta)
    assert isinstance(family, Ordinal)
    cuts, y = np.array(family.values), model.outcomes.y.astype(np.intp)
    if not (np.diff(cuts) > _WIDE_GAP * family.link.spread).any():
        return root[:, :0]
    if np.isclose(mode.theta, model.space.upper)[model.space.free].any():
        return np.eye(len(root))  # it was stopped on its way, so nothing is at its limit
    scale = np.linalg.norm(features := model.rows.H @ root, axis=0)
    held = []
    for cut in (y - 1, y):  # the ends of each row's interval
        rows = np.flatnonzero((cut >= 0) & (cut < len(cuts)))
        margins = np.abs(cuts[cut[rows]] - mode.fitted[rows])
        rows = rows[family.link.inverse(-margins) > _EMPTY_TAIL]
        moving = np.eye(len(cuts))[cut[rows]][:, model.space.free] / np.sqrt(len(y))
        held.append(np.hstack([features[model.row_of[rows]] / scale, -moving]))
    triangle = np.linalg.qr(np.vstack([*held, np.zeros((1, held[0].shape[1]))]), "r")
    null = null_space(triangle, _ROUNDING)[: len(root)]
    return root @ (null[:, np.abs(null).max(axis=0) > _NO_PART] / scale[:, None])

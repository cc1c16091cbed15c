"""The prior covariance of sums that the features do not carry.

It is a double sum over rows. That is taken in full for exact terms. For a low-rank term it is
seen through extra inducing rows, at a cost linear in the rows; without it, errors come out short.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from polgp.arrays import Array
from polgp.inference.latent.conditional import Conditional
from polgp.inference.posterior.sums import Sums, data_covariance
from polgp.kernels import Kernel, Points
from polgp.linalg import chunks, dense, row_dot, spans
from polgp.solvers.exact import shared_group
from polgp.solvers.kernel_matrices import DenseBlock, GroupedBlock, GroupPattern
from polgp.terms.inducing import InducingBasis, InducingRows
from polgp.terms.pivoting import pivoted_cholesky

_FEW_ROWS = 100  # up to here the full double sum is the cheaper
_FEW_ROUGH_ROWS = 2_000  # extra rows see a Matérn kernel's slopes less well
_MANY_ROWS = 8_000  # past this, and past the data's own size, exact terms use inducing rows too
_SAMPLE = 1_000  # rows that extra inducing rows are chosen from; the choice's cost is linear in it


def _more_inducing(basis: InducingBasis, x: Array, count: int) -> Array:
    points = Points(x)
    return x[pivoted_cholesky(basis.kernel, points, count, known=basis.features(points)).rows]


def extra_inducing_rows(mode: Conditional) -> list[Array]:
    """For each low-rank term, the next rows worth having: real ones and counterfactual ones."""
    extra_rows = []
    for basis, _ in mode.prior.incomplete:
        x = mode.model.subset(max(_SAMPLE, basis.size)).rows.points.x
        shuffled = np.random.default_rng(0).permuted(x, axis=0)
        extra_rows.append(
            _more_inducing(basis, np.vstack([x, shuffled]), max(basis.size // 2, 128))
        )
    return extra_rows


def leftover_covariance(batch: Sequence[Sums], extra_rows: Sequence[Array], joint: bool) -> Array:
    """(q, q): the prior covariance of a batch's q sums that no feature carries. Unless `joint`,
    only the blocks of one `Sums` with itself are right.
    """
    conditional = batch[0].conditional
    prior, most_rows = conditional.prior, max(sums.n_rows for sums in batch)
    total = np.zeros((sum(sums.count for sums in batch),) * 2)
    for (basis, span), extra in zip(prior.incomplete, extra_rows, strict=True):
        if most_rows <= (_FEW_ROWS if basis.kernel.is_squared_exponential else _FEW_ROUGH_ROWS):
            kept = np.vstack([sums.features[:, span] for sums in batch])
            total += double_sums([basis.kernel], batch, joint) - kept @ kept.T
            continue
        wide = InducingBasis(basis.kernel, np.vstack([basis.inducing.x, extra]))
        if len(strays := _sample(batch, conditional.model.box)):
            extra = np.vstack([extra, _more_inducing(wide, strays, 256)])
            wide = InducingBasis(basis.kernel, np.vstack([basis.inducing.x, extra]))
        carried = np.vstack([sums.raw[:, span] for sums in batch])
        left_out = wide.whiten(np.hstack([carried, _summed(basis.kernel, batch, extra)]))
        total += left_out[:, basis.size :] @ left_out[:, basis.size :].T + _roughness(wide, batch)
    if conditional.solver.has_remainder:
        total += block_diag(*map(_remainder, [batch] if joint else [[sums] for sums in batch]))
    if not prior.outside:
        return total
    grouped = shared_group(prior.outside) is not None
    if grouped or most_rows <= max(_MANY_ROWS, 4 * len(prior.rows)):
        return total + double_sums(prior.outside, batch, joint)
    x = prior.rows.points.x
    for kernel in prior.outside:
        basis = InducingRows.choose(kernel, x, np.ones(len(x)), len(x)).basis(kernel)
        inducing = np.vstack([basis.inducing.x, _more_inducing(basis, _sample(batch), 512)])
        wide = InducingBasis(kernel, inducing)
        features = wide.whiten(_summed(kernel, batch, inducing))
        total += features @ features.T + _roughness(wide, batch)
    return total


def posterior_covariance(batch: Sequence[Sums], extra_rows: Sequence[Array]) -> Array:
    """(q, q): the posterior covariance of a few rows' sums, with the omitted features' variance."""
    omitted = np.vstack([sums.omitted_features for sums in batch])
    return (
        leftover_covariance(batch, extra_rows, True) + data_covariance(batch) + omitted @ omitted.T
    )


def omitted_covariance(
    conditional: Conditional, omitted_features: Array, loadings: Array, cross: Array
) -> Array:
    """What the features that a fit left out add to the error of some functionals.

    The fit absorbs part of each such feature, so only the imbalance counts: the functional of the
    feature itself, less the estimate that the feature would give as an outcome.
    """
    prior, solver = conditional.prior, conditional.solver
    absorbed = np.zeros_like(omitted_features)
    for part, influence in solver.influence(loadings, cross) if prior.omitted else ():
        weighted, rows = influence.T * solver.precision[part], prior.rows[part]
        for some in chunks(len(rows), 128):
            absorbed += np.hstack([weighted[:, some] @ b.raw(rows[some]) for b in prior.omitted])
    imbalance = omitted_features - absorbed * prior.omitted_sd
    return imbalance @ imbalance.T


def _remainder(batch: Sequence[Sums]) -> Array:
    points = Points.stack([points for sums in batch for points, _ in sums.pieces])
    weights = [sparse.hstack([weights for _, weights in sums.pieces]) for sums in batch]
    return batch[0].conditional.solver.remainder(points, sparse.block_diag(weights, "csr"))


def _roughness(basis: InducingBasis, batch: Sequence[Sums]) -> Array | float:
    """What a Matérn slope has of its own at each row, taken as independent between rows."""
    if basis.kernel.is_squared_exponential:
        return 0.0
    blocks = [np.zeros((sums.count, sums.count)) for sums in batch]
    for block, sums in zip(blocks, batch, strict=True):
        for points, weights in sums.chunks:
            if points.direction is not None:
                features = basis.features(points)
                missed = basis.kernel(points, points, paired=True) - row_dot(features, features)
                block += dense((weights * np.maximum(missed, 0)) @ weights.T)
    return block_diag(*blocks)


def _sample(batch: Sequence[Sums], outside: Array | None = None) -> Array:
    """Some of the sums' rows, or only of those outside a box."""
    parts = [points.x for sums in batch for points, _ in sums.chunks]
    if outside is not None:
        parts = [x[((x < outside[0] - 1e-6) | (x > outside[1] + 1e-6)).any(axis=1)] for x in parts]
    step = max(sum(map(len, parts)) // (2 * _SAMPLE), 1)
    return np.vstack([x[::step] for x in parts])


def _summed(kernel: Kernel, batch: Sequence[Sums], x: Array) -> Array:
    inducing = Points(x)
    return np.vstack([sum(w @ kernel(p, inducing) for p, w in sums.chunks) for sums in batch])


def double_sums(kernels: Sequence[Kernel], batch: Sequence[Sums], joint: bool) -> Array:
    places = spans(sums.count for sums in batch)
    pieces = [(at, *piece) for at, sums in zip(places, batch, strict=True) for piece in sums.pieces]
    group = shared_group(kernels)
    total = np.zeros((places[-1].stop,) * 2)
    for position, (span, points, weights) in enumerate(pieces):
        block = (
            DenseBlock(kernels, points)
            if group is None
            else GroupedBlock(kernels, points, GroupPattern(points.x, group))
        )
        for offset, (other_span, other_points, other_weights) in enumerate(pieces[position:]):
            if not joint and other_span != span:
                break
            summed = sum(
                dense(other_weights[:, part] @ block.cross(other_points[part]))
                for part in chunks(len(other_points), block.width)
            )
            product = weights @ np.transpose(summed)
            total[span, other_span] += product
            if offset:
                total[other_span, span] += product.T
    return total

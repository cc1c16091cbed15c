"""Leaving out whole clusters, at the fitted hyperparameters.

A row's own cluster shares its error, so predicting the row from them rewards a fit for following
those errors. Only fixed effects within a cluster, which nothing else can tell, are still taken
from its other rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from polgp.arrays import Array, Indices
from polgp.errors import DataError
from polgp.fitting import Fitted
from polgp.inference.posterior.arguments import family_of
from polgp.linalg import by_size, members
from polgp.messages import on_validation
from polgp.runtime import blas_threads
from polgp.validation.kfold.folds import Fold
from polgp.validation.kfold.heldout import Scored, score_without_refit
from polgp.validation.nested_effects import Indicated, effects_within, in_one_cluster
from polgp.validation.score_table import CrossValidation, collect
from polgp.validation.scoring.log_scores import Forecast, Scores, leftover_variances
from polgp.validation.scoring.omission import LARGEST_BLOCK, LARGEST_SHARE, LEAST_FREEDOM
from polgp.validation.scoring.scorers import scorer_of

_MOST_REFITS = 20  # each costs a pass over all the rows, so more clusters than this share them
# Past either, the exact covariance of absorbed effects in every cluster takes over a second or two.
_MOST_CLUSTERS, _MOST_PAIRS = 1_000, 500_000
_CELLS = 1_000_000  # of a batch's arrays


def leave_clusters_out(fitted: Fitted, clusters: Indices) -> CrossValidation:
    """Score each row without its cluster. `clusters` (rows,) holds their codes."""
    name, n, mode = fitted.options.groups[0], len(clusters), fitted.posterior.mode
    one_site = fitted.design.subject_of is None and not (fitted.further or fitted.model.stacking)
    nested = effects_within(fitted.design, clusters) if one_site else []
    within = np.any([clusters < 0, *(effect.place >= 0 for effect in nested)], axis=0)
    sizes, scores = np.bincount(clusters), Scores(*np.full((3, n), np.nan))
    # Dividing out a cluster's sites holds the others' as they are. Where that will not do, or
    # costs more, the posterior is found again.
    divided = (sizes <= LARGEST_SHARE * n) | fitted.model.family.gaussian
    with blas_threads(n):
        divided &= one_site & ((sizes <= LARGEST_BLOCK) | (not mode.solver.n_local))
        divided |= np.bincount(clusters, within) > 0
        groups, leftover = members(clusters), leftover_variances(mode)
        shared = _shared_effects(fitted, clusters)
        for rows in _batches([groups[g] for g in np.flatnonzero(divided)], mode.prior.size):
            mean, variance = _divided_out(fitted, rows, nested, shared)
            rows, known = rows[~np.isnan(mean)], ~np.isnan(mean)
            forecast = Forecast(family_of(mode), mean[known], variance[known] + leftover[rows])
            Scored(rows, forecast.score(fitted.model.outcomes[rows])).write_into(scores)
        refitted = [groups[g] for g in np.flatnonzero(~divided)]
        for first in range(min(len(refitted), _MOST_REFITS)):
            rows = np.sort(np.concatenate(refitted[first::_MOST_REFITS]))
            for part in score_without_refit(fitted, Fold(rows, rows), leftover).parts:
                if isinstance(part, Scored):
                    part.write_into(scores)
        inside = scorer_of(fitted).given_all()

    notes = [on_validation.hyperparameters_at_mode()]
    if len(refitted) > _MOST_REFITS:
        notes.append(on_validation.clusters_in_batches(len(refitted), _MOST_REFITS))
    if within.any():
        notes.append(on_validation.nested_fixed_effects(name))
    if shared:
        notes.append(on_validation.shared_absorbed_effects())
    if (unscored := np.isnan(scores.log_density)).all():
        raise DataError(f"No row can be predicted without its {name}. Use cv().")
    if unscored.any():
        notes.append(on_validation.unpredictable_rows(unscored.sum()))
    scheme = on_validation.leave_one_cluster_out(name, bool(within.all()))
    return collect(fitted, scheme, scores, inside, notes, cluster=clusters)


def _batches(groups: Sequence[Indices], features: int) -> Iterator[Indices]:
    for _, rows in by_size(groups) if groups else ():
        count = rows.size * (rows.shape[1] + features) // _CELLS + 1
        yield from np.array_split(rows, min(count, len(rows)))


def _shared_effects(fitted: Fitted, clusters: Indices) -> list[Indicated] | None:
    """On large data whose block is absorbed effects alone: a root of the covariance of those that
    span clusters, as if each were a weighted mean. That is exact in a balanced panel."""
    absorbed, mode, sizes = (
        fitted.design.absorbed_codes,
        fitted.posterior.mode,
        np.bincount(clusters),
    )
    if not absorbed or mode.solver.n_local != sum(levels.max() + 1 for levels in absorbed):
        return None
    if len(sizes) <= _MOST_CLUSTERS and sizes @ sizes <= _MOST_PAIRS:
        return None
    found = []
    for codes in absorbed:
        if (across := ~in_one_cluster(codes, clusters)).any():
            sd = np.bincount(codes, mode.sites.precision).astype(float)[codes, None] ** -0.5
            found.append(Indicated.of(codes, across, clusters, sd))
    return found


def _divided_out(
    fitted: Fitted, rows: Indices, nested: Sequence[Indicated], shared: Sequence[Indicated] | None
) -> tuple[Array, Array]:
    """For (clusters, rows): the mean and variance of each row's f without its cluster, once the
    `nested` ones are fitted to the cluster's other rows. NaN where there are none.

    With S the cluster's block of the smoother, its standardised residuals r become (I − S)⁻¹r,
    whose covariance is (I − S)⁻¹. Fitting `nested` to the others takes a projection M of those,
    and divides by M's diagonal.
    """
    fit = fitted.posterior.mode
    distinct, solver = fit.model.row_of[rows], fit.solver
    root = np.sqrt(np.maximum(fit.sites.precision[rows], 1e-12))[..., None]
    spanned = root * np.concatenate([root[..., :0], *(e.columns(rows) for e in nested)], axis=2)
    if spanned.size:
        spanned, singular, _ = np.linalg.svd(spanned, full_matrices=False)
        spanned *= (singular > 1e-10 * singular[:, :1])[:, None]

    def projected(values: Array) -> Array:
        return values - spanned @ (spanned.mT @ values)

    features = solver.data_root(distinct.ravel()).reshape(*rows.shape, fit.prior.size)
    features = np.concatenate([features, *(e.columns(rows) for e in shared or ())], axis=2)
    features = projected(root * features)
    has_block = bool(solver.n_local) and shared is None
    if has_block or rows.shape[1] <= 2 * features.shape[2]:
        smoother = features @ features.mT
        if has_block:
            block = root * np.array([solver.data_covariance(each) for each in distinct]) * root.mT
            smoother += projected(projected(block).mT)
        leverages, directions = np.linalg.eigh(smoother)
    else:
        directions, singular, _ = np.linalg.svd(features, full_matrices=False)
        leverages = singular**2
    gains = (leverages / np.maximum(1 - leverages, LEAST_FREEDOM**2))[..., None]
    residuals = fit.scores[rows][..., None] / root
    left = projected(residuals)
    left += directions @ (gains * (directions.mT @ left))
    kept = 1 - (spanned**2).sum(axis=2, keepdims=True)
    kept[kept < LEAST_FREEDOM] = np.nan
    variance = np.maximum((kept + directions**2 @ gains) / kept**2 - 1, 0) / root**2
    return fit.fitted[rows] + ((residuals - left / kept) / root)[..., 0], variance[..., 0]

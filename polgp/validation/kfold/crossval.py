"""Running the folds, and gathering what they found."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from polgp import checks
from polgp.arrays import Mask
from polgp.errors import DataError, SizeError
from polgp.fitting import Fitted, with_proper_prior
from polgp.messages import Doubt, Message, on_validation, warn
from polgp.runtime import blas_threads, progress_bar
from polgp.validation.kfold.folds import Fold, plan_folds
from polgp.validation.kfold.heldout import HeldOut, score_by_refit, score_without_refit
from polgp.validation.kfold.screening import RowNote, Screen
from polgp.validation.score_table import CrossValidation, collect
from polgp.validation.scoring.log_scores import Scores, leftover_variances
from polgp.validation.scoring.scorers import scorer_of

MOST_REFITS = 1_000  # more is likelier a column of the wrong kind than a wish


def cross_validate(
    fitted: Fitted,
    *,
    k: int | None,
    groups: str | Literal[False] | None,
    time: str | None,
    horizon: int,
    start: Any,
    refit: bool,
    n_jobs: int,
    seed: int,
    progress: bool | str,
) -> CrossValidation:
    """Plan the folds, score each one's rows given the rest, and gather the scores. The arguments
    are those of `GPResults.cv`.
    """
    refit, n_jobs = checks.flag("refit", refit), checks.job_count(n_jobs)
    progress = checks.choice("progress", progress, ("auto", True, False))
    plan = plan_folds(fitted, k, groups, time, horizon, start, seed)
    if refit and len(plan.folds) > MOST_REFITS:
        raise SizeError(
            f"That makes {len(plan.folds):,} folds, and the limit is {MOST_REFITS:,} refits. Use "
            "refit=False, a smaller k=, a later start=, or a column of coarser periods."
        )
    fitted = with_proper_prior(fitted)
    n, screen = len(fitted.design.data), Screen(fitted)
    fold_of, folds, row_notes = np.full(n, -1), [], []
    for index, planned in enumerate(plan.folds):
        fold_of[planned.tested] = index
        fold, found = screen(planned)
        row_notes += found
        if len(fold.tested):
            folds.append(fold)

    scores, doubts = Scores(*np.full((3, n), np.nan)), Counter[Doubt]()
    for verdict in _run(fitted, folds, refit, n_jobs, progress):
        doubts.update(verdict.doubts)
        for part in verdict.parts:
            if isinstance(part, RowNote):
                row_notes.append(part)
            else:
                part.write_into(scores)
    scored = ~np.isnan(scores.log_density)
    troubles = _tally([r for r in row_notes if not r.scored], ~scored, "Not scored")
    if not scored.any():
        raise DataError(" ".join(["No row can be scored.", *troubles]))
    troubles += [
        on_validation.in_some_folds(count, len(folds), doubt) for doubt, count in doubts.items()
    ]
    if troubles:
        warn([on_validation.troubled_folds(troubles)], stacklevel=3)

    caveats = _tally([r for r in row_notes if r.scored], scored, "Scored")
    notes = [*_sharing(fitted, refit), *plan.notes, *caveats, *troubles]
    scheme = plan.scheme if refit else on_validation.without_refits(plan.scheme)
    with blas_threads(n):
        inside = scorer_of(fitted).given_all()
    return collect(fitted, scheme, scores, inside, notes, fold=fold_of, cluster=plan.clusters)


def _run(
    fitted: Fitted, folds: Sequence[Fold], refit: bool, n_jobs: int, progress: bool | str
) -> list[HeldOut]:
    from joblib import Parallel, delayed

    if refit:
        parallel, score = Parallel(n_jobs), partial(score_by_refit, fitted)
    else:  # threads share the fit's factorisation, which another process would have to repeat
        leftover = leftover_variances(fitted.posterior.mode)
        parallel = Parallel(n_jobs, require="sharedmem")
        score = partial(score_without_refit, fitted, leftover=leftover)
    with blas_threads(len(fitted.design.data)), progress_bar(progress, "Folds", folds) as bar:
        return list(parallel(delayed(score)(fold) for fold in bar))


def _tally(row_notes: Sequence[RowNote], among: Mask, label: str) -> list[Message]:
    counts = Counter[Message]()
    for row_note in row_notes:
        counts[row_note.reason] += int(among[row_note.rows].sum())
    return [on_validation.tally(label, count, why) for why, count in counts.items() if count]


def _sharing(fitted: Fitted, refit: bool) -> list[Message]:
    """What the folds have learnt from rows that they should not know."""
    if not refit:
        return [on_validation.hyperparameters_saw_every_row()]
    reader = fitted.design.recipe.response
    if reader is not None and any(reader.states):
        return [on_validation.outcome_saw_every_row(reader.name)]
    return []

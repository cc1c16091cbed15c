"""Scoring one fold, by a fit of its own or at the whole fit's hyperparameters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices
from polgp.design import Design
from polgp.errors import DataError, PolgpError
from polgp.fitting import Fitted, build_model, fit_under_prior, read_frame_like
from polgp.linalg import NotPositiveDefinite
from polgp.messages import Doubt, on_validation
from polgp.runtime import blas_threads
from polgp.validation.kfold.folds import Fold
from polgp.validation.kfold.screening import RowNote
from polgp.validation.scoring.log_scores import Scores
from polgp.validation.scoring.scorers import scorer_of


class Scored(NamedTuple):
    rows: Indices
    scores: Scores

    def write_into(self, every_row: Scores) -> None:
        for whole, values in zip(every_row, self.scores, strict=True):
            whole[self.rows] = values


class HeldOut(NamedTuple):
    """Each tested row is in one of the parts."""

    parts: list[Scored | RowNote]
    doubts: tuple[Doubt, ...] = ()


def score_without_refit(fitted: Fitted, fold: Fold, leftover: Array) -> HeldOut:
    tested = np.flatnonzero(np.isin(fold.omitted, fold.tested))
    rows = fold.omitted[tested]
    try:
        return HeldOut([Scored(rows, scorer_of(fitted).without(fold.omitted, tested, leftover))])
    except NotPositiveDefinite:
        return HeldOut([RowNote(on_validation.fold_not_computable(), rows)])


def score_by_refit(fitted: Fitted, fold: Fold) -> HeldOut:
    design = fitted.design
    options = replace(fitted.options, cov_type="posterior", n_jobs=1, progress=False)
    training = design.data.iloc[np.delete(np.arange(len(design.data)), fold.omitted)]
    like = {name: _unlearnt(fit_design) for name, fit_design in fitted.designs.items()}
    try:
        frame = read_frame_like(design.formula, training, options, like)
        trained = fit_under_prior(build_model(frame))
    except PolgpError as error:
        return HeldOut([RowNote(on_validation.fold_refused(str(error)), fold.tested)])
    with blas_threads(len(training)):
        parts = list(_score_what_can_be(trained, fitted, fold.tested))
    return HeldOut(parts, trained.doubts)


def _unlearnt(design: Design) -> Design:
    """Without the transforms' knots and centres: a lagged outcome would leak through them."""
    # An empty state is filled from the first rows that the factor sees: the training rows.
    factors = {label: replace(factor, state={}) for label, factor in design.recipe.factors.items()}
    return replace(design, recipe=replace(design.recipe, factors=factors))


def _score_what_can_be(trained: Fitted, whole: Fitted, rows: Indices) -> Iterator[Scored | RowNote]:
    """Halve the rows to find those that the fit refuses, such as rows past a spline's bounds."""
    try:
        yield Scored(rows, scorer_of(whole).under(trained, rows))
    except DataError as error:
        if len(rows) == 1:
            yield RowNote(on_validation.rows_refused(str(error)), rows)
        else:
            for half in np.array_split(rows, 2):
                yield from _score_what_can_be(trained, whole, half)

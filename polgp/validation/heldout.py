"""Scoring one fold, by a fit of its own or at the whole fit's hyperparameters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices
from polgp.design import Design
from polgp.errors import DataError, PolgpError
from polgp.fitting import Fitted, build_model, fit_under_prior, read_frame_like
from polgp.fitting.functionals import value_rows
from polgp.inference.posterior.arguments import family_of, moments_at
from polgp.linalg import NotPositiveDefinite
from polgp.runtime import blas_threads
from polgp.validation.folds import Fold
from polgp.validation.omission import forecast_without
from polgp.validation.scores import Forecast, Scores, mix, state_log_weights
from polgp.validation.screening import Remark
from polgp.validation.subjects import Subjects


class Scored(NamedTuple):
    rows: Indices
    scores: Scores

    def write_into(self, every_row: Scores) -> None:
        for whole, own in zip(every_row, self.scores, strict=True):
            whole[self.rows] = own


class HeldOut(NamedTuple):
    """Each tested row is in one of the parts."""

    parts: list[Scored | Remark]
    doubts: tuple[str, ...] = ()


def score_without_refit(fitted: Fitted, fold: Fold, leftover: Array) -> HeldOut:
    mode = fitted.posterior.mode
    tested = np.flatnonzero(np.isin(fold.omitted, fold.tested))
    rows = fold.omitted[tested]
    try:
        if fitted.design.spells:
            subjects = Subjects(fitted)
            rest = fitted.predictor(mode).without(subjects.of_rows(fold.omitted))
            return HeldOut([Scored(rows, subjects.given(rest, rows, leftover))])
        mean, variance, outcomes = forecast_without(fitted.predictor(mode), fold.omitted)
    except NotPositiveDefinite:
        return HeldOut([Remark("The fold cannot be computed at these hyperparameters.", rows)])
    forecast = Forecast(family_of(mode), mean[tested], variance[tested] + leftover[rows])
    return HeldOut([Scored(rows, forecast.score(outcomes[tested]))])


def score_by_refit(fitted: Fitted, fold: Fold) -> HeldOut:
    design = fitted.design
    options = replace(fitted.options, cov_type="posterior", n_jobs=1, progress=False)
    training = design.data.iloc[np.delete(np.arange(len(design.data)), fold.omitted)]
    like = {name: _unlearnt(own) for name, own in fitted.designs.items()}
    try:
        frame = read_frame_like(design.formula, training, options, like)
        trained = fit_under_prior(build_model(frame))
    except PolgpError as error:
        return HeldOut([Remark(f"The fold cannot be fitted: {error}", fold.tested)])
    with blas_threads(len(training)):
        parts = list(_score_what_can_be(trained, fitted, fold.tested))
    return HeldOut(parts, tuple(doubt.message for doubt in trained.doubts))


def _unlearnt(design: Design) -> Design:
    """Without the transforms' knots and centres: a lagged outcome would leak through them."""
    # An empty state is filled from the first rows that the factor sees: the training rows.
    factors = {label: replace(own, state={}) for label, own in design.recipe.factors.items()}
    return replace(design, recipe=replace(design.recipe, factors=factors))


def _score_what_can_be(trained: Fitted, whole: Fitted, rows: Indices) -> Iterator[Scored | Remark]:
    """Halve the rows to find those that the fit refuses, such as rows past a spline's bounds."""
    try:
        yield Scored(rows, _score(trained, whole, rows))
    except DataError as error:
        if len(rows) == 1:
            yield Remark(f"The fold's fit refuses each of them: {error}", rows)
        else:
            for half in np.array_split(rows, 2):
                yield from _score_what_can_be(trained, whole, half)


def _score(trained: Fitted, whole: Fitted, rows: Indices) -> Scores:
    if whole.design.spells:
        return Subjects(whole).under(trained, rows)
    data, known = whole.design.data.iloc[rows], whole.model.outcomes[rows]
    encoded = trained.design.encode(trained.design.prepare(data)[0])
    outcomes, components = trained.outcomes(data, known), []
    for component in trained.posterior.components():
        moments = moments_at(component, value_rows(encoded), encoded.offset)
        components.append(Forecast(family_of(component), *moments).score(outcomes))
    return mix(components, state_log_weights(trained.posterior))

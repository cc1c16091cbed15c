"""Scoring durations. A subject's pieces share their uncertainty, so they are scored together.

Scores are kept by row of the data: a subject's stand in its first row, and its others hold zero.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices, Mask
from polgp.families import Outcomes
from polgp.families.hazard import hazard_at
from polgp.fitting import Fitted
from polgp.fitting.functionals import value_rows
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.predictor import Predictor
from polgp.inference.latent.projection import Projection
from polgp.inference.posterior.leftover import posterior_covariance
from polgp.inference.posterior.sums import Adder, Sums
from polgp.linalg import by_size, members
from polgp.messages import on_validation
from polgp.validation.scoring.log_scores import (
    Scores,
    leftover_variances,
    mix,
    state_log_weights,
)
from polgp.validation.scoring.omission import LARGEST_BEND, LARGEST_SHIFT, without_one_copy

_CELLS = 1_000_000  # of a batch's covariances and their roots
_PIECES = 250  # of new subjects at a time, since their whole covariance is formed
_MOST_STEPS, _SHORTEST_STEP = (
    100,
    1e-5,
)  # Newton's, each of at most 1 in f; and the last one's length


class Joint(NamedTuple):
    """The pieces of some subjects that have equally many, with the distribution of their f."""

    pieces: Indices  # (subjects, pieces)
    mean: Array
    covariance: Array  # (subjects, pieces, pieces)


def log_predictive(y: Array, mean: Array, covariance: Array) -> Array:
    """log ∫ Π exp(yf − exp f) N(f; mean, covariance) df for each subject, by Laplace's method."""
    alpha, shift, identity = np.zeros_like(mean), np.zeros_like(mean), np.eye(y.shape[1])
    for _ in range(_MOST_STEPS):
        rate = hazard_at(mean + shift)
        curvature = identity + rate[..., None] * covariance
        step = np.linalg.solve(curvature, (y - rate - alpha)[..., None])
        move = (covariance @ step)[..., 0]
        longest = np.abs(move).max(axis=1, keepdims=True)
        if longest.max() < _SHORTEST_STEP:
            break
        alpha += step[..., 0] / np.maximum(longest, 1)
        shift += move / np.maximum(longest, 1)
    log_joint = (y * (mean + shift) - rate - alpha * shift / 2).sum(axis=1)
    return log_joint - np.linalg.slogdet(curvature)[1] / 2


class Subjects:
    """With the methods of `scorers.SingleRows`."""

    notes = (on_validation.subjects_left_out(),)

    def __init__(self, fitted: Fitted) -> None:
        spells, times, pieces = fitted.design.spells, fitted.response.times, fitted.design.pieces
        assert spells is not None and times is not None
        self.fitted, self.spells, self.pieces = fitted, spells, pieces
        self._leader = spells.leaders[spells.subject[pieces.row]]
        # An event's chance is its hazard times the clock's step, not times its piece's exposure.
        step = spells.clock.steps[spells.clock.steps_by(times[1]) - 1][pieces.row]
        self._constant = pieces.event * np.log(step / pieces.exposure)

    @property
    def outcomes(self) -> Outcomes:
        """(rows,): whether each ends in an event."""
        frequency = self.fitted.design.by_row(self.fitted.model.outcomes.frequency)
        return Outcomes(self.fitted.response.values, frequency=frequency)

    def of_rows(self, rows: Indices) -> Indices:
        """Their pieces."""
        return np.flatnonzero(np.isin(self.pieces.row, rows))

    def _batches(self, pieces: Indices, width: int) -> Iterator[Indices]:
        for _, places in by_size(members(self._leader[pieces])):
            batch = pieces[places]
            parts = batch.size * (batch.shape[1] + width) // _CELLS + 1
            yield from np.array_split(batch, min(parts, len(batch)))

    def fitted_joints(self, fit: Conditional, pieces: Indices) -> Iterator[Joint]:
        solver, mean = fit.solver, fit.fitted
        for batch in self._batches(pieces, fit.prior.size):
            rows = fit.model.row_of[batch]
            root = solver.data_root(rows.ravel()).reshape(*rows.shape, fit.prior.size)
            covariance = root @ root.mT
            if solver.n_local:
                covariance += np.array([solver.data_covariance(distinct) for distinct in rows])
            yield Joint(batch, mean[batch], covariance)

    def _blank(self) -> Scores:
        return Scores(*np.zeros((3, len(self.spells.subject))))

    def _write(self, joint: Joint, scores: Scores, leftover: Array | None = None) -> None:
        pieces, mean, covariance = joint
        if leftover is not None:
            covariance = covariance + leftover[pieces][..., None] * np.eye(pieces.shape[1])
        leaders = self._leader[pieces[:, 0]]
        density = log_predictive(self.pieces.event[pieces], mean, covariance)
        scores.log_density[leaders] = density + self._constant[pieces].sum(axis=1)
        # Not the mean of exp f: having lasted so long speaks against the higher hazards.
        scores.predicted[leaders] = hazard_at(mean).sum(axis=1)

    def _at_known(self, f: Array) -> Scores:
        rate, n = np.exp(f), len(self.spells.subject)
        each = self.pieces.event * f - rate + self._constant, rate, 0 * f
        return Scores(*(np.bincount(self._leader, values, n).astype(float) for values in each))

    def inside_and_out(self, fit: Conditional) -> tuple[Scores, Scores, Mask]:
        """Given all subjects, and with each one's sites divided out; and where that is doubtful."""
        model, doubtful = fit.model, np.zeros(len(self.spells.subject), dtype=bool)
        if self.fitted.posterior.has_draws:
            known = self._at_known(model.prior_mean + fit.sites.location)
            return known, known, doubtful
        inside, outside, leftover = self._blank(), self._blank(), leftover_variances(fit)
        precision, scores = np.array([fit.sites.precision, fit.scores]) / model.outcomes.copies
        for joint in self.fitted_joints(fit, np.arange(len(scores))):
            self._write(joint, inside, leftover)
            pieces, mean, covariance = joint
            kept = np.eye(pieces.shape[1]) - (1 - 1e-9) * covariance * precision[pieces][:, None]
            covariance = np.linalg.solve(kept, covariance)
            shift = (covariance @ scores[pieces][..., None])[..., 0]
            self._write(Joint(pieces, mean - shift, covariance), outside, leftover)
            far = (shift * scores[pieces]).sum(axis=1) > LARGEST_SHIFT**2
            doubtful[self._leader[pieces[:, 0]]] = far & (np.abs(shift).max(axis=1) > LARGEST_BEND)
        return inside, outside, doubtful

    def given_all(self) -> Scores:
        posterior = self.fitted.posterior
        each = [self.inside_and_out(fit)[0] for fit in posterior.components()]
        return mix(each, state_log_weights(posterior))

    def without(self, omitted: Indices, tested: Indices, leftover: Array) -> Scores:
        rest = self.fitted.predictor(self.fitted.posterior.mode).without(self.of_rows(omitted))
        return self.given(rest, omitted[tested], leftover)

    def without_one(self, component: Conditional, row: Indices, leftover: Array) -> Scores:
        """`row` is the subject's first."""
        rows = np.flatnonzero(self.spells.subject == self.spells.subject[row])
        rest = without_one_copy(self.fitted.predictor(component), self.of_rows(rows))
        return Scores(*np.array(self.given(rest, rows, leftover))[:, :1])

    def given(self, rest: Predictor, tested: Indices, leftover: Array) -> Scores:
        """Of the tested rows, under the fit's posterior with some pieces left out."""
        scores = self._blank()
        for joint in self.fitted_joints(rest.latents[0], self.of_rows(tested)):
            self._write(joint, scores, leftover)
        return Scores(*np.array(scores)[:, tested])

    def under(self, trained: Fitted, rows: Indices) -> Scores:
        """Of some rows, under a fit to other subjects."""
        design, pieces, posterior = trained.design, self.of_rows(rows), trained.posterior
        rows_in_order = np.sort(rows)
        frame = design.prepare(self.fitted.design.data.iloc[rows_in_order])[0]
        frame = frame.iloc[np.searchsorted(rows_in_order, self.pieces.row[pieces])]
        encoded = design.encode(
            design.assign(frame, self.spells.time, self.pieces.interval[pieces])
        )
        values, offset = value_rows(encoded), encoded.offset + np.log(self.pieces.exposure[pieces])
        batches = [
            some
            for batch in self._batches(pieces, 0)
            for some in np.array_split(batch, min(batch.size // _PIECES + 1, len(batch)))
        ]
        components = []
        for fit in posterior.components():
            components.append(scores := self._blank())
            for batch in batches:
                at, sums = np.searchsorted(pieces, batch.ravel()), Sums(fit, batch.size)
                adder = Adder(Projection(fit, values[at]))
                adder.add(sums, adder.base, sparse.eye_array(batch.size, format="csc"))
                adder.finish()
                whole = posterior_covariance([sums], posterior.extra_rows).reshape(2 * batch.shape)
                mean = (sums.mean + offset[at]).reshape(batch.shape)
                self._write(Joint(batch, mean, np.einsum("sisj->sij", whole)), scores)
        return Scores(*np.array(mix(components, state_log_weights(posterior)))[:, rows])

    def by_unit(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A result's rows, summed within subjects. One that has an unscored row is unscored."""
        spells, times = self.spells, self.fitted.response.times
        assert times is not None
        rows = rows.assign(duration=times[1] - np.maximum(times[0], spells.clock.origin))
        if spells.subject_column is None:
            return rows
        summed = ["elpd", "lpd", "observed", "predicted", "duration"]
        totals = {name: np.bincount(spells.subject, rows[name]) for name in summed}
        labels = pd.Index(self.fitted.design.data[spells.subject_column].iloc[spells.leaders])
        return rows.iloc[spells.leaders].assign(**totals).set_axis(labels)

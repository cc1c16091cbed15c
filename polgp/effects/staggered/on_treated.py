"""The effect of a staggered treatment: its average over the treated rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask, Matrix
from polgp.design.factors import Cases
from polgp.design.panels.absorbed_rows import outcome_bounds
from polgp.design.panels.staggered import Cohorts
from polgp.effects.estimand import Estimand
from polgp.effects.moments import Known, Moments
from polgp.effects.question.contrasts import TREATED, Contrast
from polgp.effects.question.population import Population, Selection
from polgp.effects.question.scale import Scale
from polgp.effects.staggered.imputation import Imputation, compared_rows
from polgp.effects.standard_errors import errors_of
from polgp.effects.weights.overlap import Reweighting
from polgp.errors import SizeError
from polgp.fitting import Fitted
from polgp.inference.variances.clusters import summing
from polgp.inference.variances.panel_noise import PanelNoise
from polgp.linalg import is_nested
from polgp.messages import Message, on_effects
from polgp.wording import listing

MOST_WEIGHTS = 30_000_000  # of rows in effects; about ten arrays of this size are held


def _panel_clusters(fitted: Fitted, cohorts: Cohorts) -> list[Indices]:
    """The clusterings that hold whole units, if a treatment's error is to be a panel's."""
    if fitted.survey is not None or errors_of(fitted).sandwich is None:
        return []
    unit = cohorts.places(Cases(fitted.design.frame, fitted.design.variables))[0]
    return [codes for codes in errors_of(fitted).clusters if is_nested(unit, codes)]


def with_panel_errors(fitted: Fitted, terms: Sequence[str]) -> list[str]:
    """Those of `terms` whose errors are `PanelNoise`'s, and not the fit's sandwich's."""
    staggered = fitted.design.staggered
    return [n for n in staggered if n in terms and _panel_clusters(fitted, staggered[n])]


def error_description(fitted: Fitted, terms: Sequence[str]) -> str:
    """The errors of these terms' effects, as a table prints them."""
    errors, own = errors_of(fitted), with_panel_errors(fitted, terms)
    if own and set(own) == set(terms):
        return errors.described_as("variogram")
    return errors.description + f"; variogram for {', '.join(own)}" * bool(own)


class OnTreated(NamedTuple):
    moments: Moments
    clusters: Indices | None = None  # of the rows, if the errors are a panel's
    sums: Array | None = None  # (clusters, effects): their terms in those errors


@dataclass(eq=False)
class Treated:
    """One treatment's effects, in each subgroup of a population."""

    fitted: Fitted
    contrast: Contrast
    population: Population

    @cached_property
    def cohorts(self) -> Cohorts:
        return self.fitted.design.staggered[self.contrast.term]

    @cached_property
    def rows(self) -> Mask:
        return compared_rows(self.fitted, self.cohorts, self.population.frame)

    @cached_property
    def reweighting(self) -> Reweighting:
        population, size = self.population, 1.0 * self.rows
        if self.contrast.estimand == TREATED:  # for each unit of a dose
            size *= population.frame[self.contrast.term].to_numpy()
        totals = np.bincount(population.group, population.weights * size)[population.group]
        return Reweighting(self.rows / np.where(totals == 0, np.inf, totals))

    def counts(self, selection: Selection) -> Indices:
        group, kind = self.population.group, self.population.kind_of
        return np.bincount(group[kind], self.rows[kind] * selection.copies).round().astype(np.intp)

    def is_infinite(self, scale: Scale) -> Mask:
        """For each subgroup: whether it has a cohort and period whose outcomes all lie on a bound
        that the link cannot reach. The size of that effect would be the prior's alone."""
        fitted, population = self.fitted, self.population
        found, design = np.zeros(population.n_groups, bool), fitted.design
        if scale.is_linear and fitted.model.family.link.name != "identity":
            frames, size = (population.frame, design.frame), len(self.cohorts.since) + 1
            asked, cells = (self.cohorts.cells(Cases(f, design.variables)) + 1 for f in frames)
            for bound in outcome_bounds(fitted.response, fitted.model.family.outcome):
                on_bound = np.bincount(cells, ~bound, size) == 0
                found[population.group[self.rows & on_bound[asked]]] = True
        return found

    def notes(self) -> list[Message]:
        rollout, frame, kind = self.cohorts.rollout, self.population.frame, self.population.kind_of
        name, unit = rollout.name, rollout.unit[0]
        said = on_effects.staggered_treatment(name, rollout.time, unit)
        if not (lost := (rollout.is_on(frame) & ~self.rows)[kind]).any():
            return [said]
        units, times = (
            listing(frame[name].iloc[kind[lost]].drop_duplicates().sort_values())
            for name in (unit, rollout.time)
        )
        left_out = on_effects.treated_without_comparison(
            name, lost.sum(), unit, units, rollout.time, times
        )
        return [said, left_out]

    def moments(self, plain: Estimand, scale: Scale, fitted_rows: Selection | None) -> OnTreated:
        """`plain` has the plug-in averages, and `fitted_rows` their rows, if those were fitted."""
        fitted, count, sign = self.fitted, plain.matrix.shape[0], self._sign
        if (size := count * len(fitted.design.frame)) > MOST_WEIGHTS:
            raise SizeError(
                f"These effects of {self.contrast.term} would take {size:,} weights; the limit is "
                f"{MOST_WEIGHTS:,}. Ask for fewer subgroups or values at once."
            )
        imputed = Imputation(fitted, self.cohorts, scale, self._weights(fitted_rows))
        estimand, repeats = plain, count // self.population.n_groups
        if fitted_rows is not None and sign:
            estimand = replace(plain, correction=imputed.correction(sign * plain.matrix))
        found = estimand.by_term
        if not (clusters := _panel_clusters(fitted, self.cohorts)):
            return OnTreated(found)
        codes, influence = min(clusters, key=np.max), estimand.influence()
        terms = influence.terms + np.tile(sign * imputed.departures(), repeats)
        stretch = np.tile(imputed.untreated_scale(), repeats)
        sums = summing(codes) @ (stretch * terms)
        mode, lost = fitted.posterior.mode, np.tile(imputed.leverage(codes), repeats)
        noise = PanelNoise(mode, codes, imputed.period, imputed.before, fitted.options.is_sampled)
        covariance, df = noise.covariance(sums, stretch * influence.weights, lost)
        variances = covariance.diagonal() + np.maximum(influence.smoothing, 0)
        if len(errors_of(fitted).clusters) > 1:
            variances, df = np.maximum(variances, found.std_error**2), np.minimum(df, found.df)
        np.fill_diagonal(covariance, variances)
        return OnTreated(Moments(found.estimate, covariance, df), codes, sums)

    @property
    def _sign(self) -> int:
        """The contrast, over the effect of treating. A dose's other differences are the model's."""
        low, high = (self.contrast.values[at] for at in self.contrast.pairs[0])
        variable = self.fitted.design.variables[self.contrast.term]
        if not variable.levels:
            return int(high is None)
        return 1 if variable.find(low) == self.cohorts.rollout.untreated else -1

    def _weights(self, fitted_rows: Selection | None) -> Array:
        """(fitted rows, subgroups). Those of new rows are spread over their cells."""
        design, population, mass = self.fitted.design, self.population, self.reweighting.mass
        if fitted_rows is not None:
            found, kind = np.zeros((len(design.frame), population.n_groups)), population.kind_of
            found[fitted_rows.rows, population.group[kind]] = (
                fitted_rows.population.weights * mass[kind]
            )
            return found
        frames = population.frame, design.frame
        new, cells = (self.cohorts.cells(Cases(frame, design.variables)) for frame in frames)
        totals = np.zeros((len(self.cohorts.since) + 1, population.n_groups))
        np.add.at(totals, (new, population.group), population.weights * mass)
        return np.asarray(totals[cells] / np.bincount(cells + 1)[cells + 1, None])


@dataclass(frozen=True, eq=False)
class WithTreated:
    """Some effects, of which those at `rows` have moments of their own."""

    whole: Estimand
    rows: Indices
    parts: list[OnTreated]

    def _replaced(self, found: Moments, joint: bool) -> Moments:
        estimate, covariance, df = (np.array(array) for array in found[:3])
        sums = [part.sums for part in self.parts if part.sums is not None]
        if (
            joint
            and len(sums) == len(self.parts)
            and len({len(part_sums) for part_sums in sums}) == 1
        ):
            assert self.parts[0].clusters is not None
            terms = summing(self.parts[0].clusters) @ self.whole.influence().terms
            terms[:, self.rows] = np.hstack(sums)
            covariance[self.rows] = terms[:, self.rows].T @ terms
            covariance[:, self.rows] = covariance[self.rows].T
        edges = np.cumsum([len(part.moments.df) for part in self.parts])
        for part, at in zip(self.parts, np.split(self.rows, edges), strict=False):
            estimate[at], covariance[np.ix_(at, at)], df[at] = part.moments[:3]
        return Moments(estimate, covariance, df)

    @cached_property
    def by_term(self) -> Moments:
        return self._replaced(self.whole.by_term, False)

    @cached_property
    def joint(self) -> Moments:
        return self._replaced(self.whole.joint, True)

    def combined(self, matrix: Matrix) -> Known:
        return Known(self.joint).combined(matrix)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.joint.draws(count, rng)

    def row_weights(self) -> pd.DataFrame | None:
        return self.whole.row_weights()

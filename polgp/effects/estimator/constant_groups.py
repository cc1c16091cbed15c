"""Averages over all rows, where absorbed effects fit some groups perfectly, at a bound of the
outcome.

Those rows left the fit. Their response is that bound whatever the predictors, so their effects are
zero. An average over the others alone would be about units chosen by their outcomes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Indices, Matrix
from polgp.data.columns import as_levels
from polgp.data.frames import as_rows, complete_rows
from polgp.effects.moments import Moments, Source
from polgp.effects.question.population import Selection, averaging_weights
from polgp.effects.question.scale import Scale
from polgp.fitting import Fitted
from polgp.indicators import Indicators
from polgp.linalg import dense
from polgp.messages import Message, on_effects


@dataclass(frozen=True, eq=False)
class OverAllRows:
    """Effects over the fitted rows and those of the constant groups together."""

    source: Source  # the fitted rows' part
    shift: Array  # the constant groups'
    root: Matrix  # (effects, clusters): of the covariance that comes from drawing their share

    def _completed(self, moments: Moments) -> Moments:
        covariance = moments.covariance + dense(self.root @ self.root.T)
        return moments._replace(
            estimate=moments.estimate + self.shift, covariance=covariance, mixture=None
        )

    @cached_property
    def by_term(self) -> Moments:
        return self._completed(self.source.by_term)

    @cached_property
    def joint(self) -> Moments:
        return self._completed(self.source.joint)

    def combined(self, matrix: Matrix) -> OverAllRows:
        return OverAllRows(self.source.combined(matrix), matrix @ self.shift, matrix @ self.root)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.joint.draws(count, rng)

    def row_weights(self) -> pd.DataFrame | None:
        return self.source.row_weights()


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A source times shares, without a second pass over its rows."""

    source: Source
    shares: Array

    def _scaled(self, moments: Moments) -> Moments:
        covariance = moments.covariance * np.outer(self.shares, self.shares)
        return moments._replace(estimate=moments.estimate * self.shares, covariance=covariance)

    @property
    def by_term(self) -> Moments:
        return self._scaled(self.source.by_term)

    @property
    def joint(self) -> Moments:
        return self._scaled(self.source.joint)

    def combined(self, matrix: Matrix) -> Source:
        return self.source.combined(matrix @ sparse.diags_array(self.shares))

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.source.draws(count, rng) * self.shares

    def row_weights(self) -> pd.DataFrame | None:
        return self.source.row_weights()


@dataclass(frozen=True, eq=False)
class AllRows:
    """A selection's rows, and after them the constant groups' rows in its subgroups."""

    fitted: Fitted
    data: pd.DataFrame
    group: Indices
    weights: Array
    bounds: Array  # NaN in the selection's own
    copies: Array

    @staticmethod
    def of(
        fitted: Fitted,
        selection: Selection,
        scale: Scale,
        moved: Collection[str],
        newdata: Any = None,
        weights: Any = None,
    ) -> AllRows | None:
        """None where no constant group counts. On the link's scale they have no value. Nor have
        they once the level of their group is `moved`."""
        design = fitted.design
        if design.constant_groups is None or scale.name != "response":
            return None
        given = design.data if newdata is None else as_rows(newdata, design.variables)
        rows = design.constant_groups.data if newdata is None else given
        bounds = (
            design.constant_groups.bounds if newdata is None else design.constant_groups.find(given)
        )
        names = list(selection.labels)
        counts = np.isfinite(bounds) & complete_rows(rows, [n for n in names if n in rows])
        counts &= complete_rows(rows, [n for n in design.variables if n in rows])
        for name in design.constant_groups.columns & set(moved):
            counts &= rows[name].isin(design.data[name]).to_numpy()
        data = pd.concat([given.iloc[selection.rows], rows[counts]], ignore_index=True)
        bounds = np.append(np.full(len(selection.rows), np.nan), bounds[counts])
        key = np.zeros(len(data), dtype=np.intp)
        for name in (name for name in names if name in data):
            codes = as_levels(data[name])[0]
            key = pd.factorize(key * (codes.max() + 1) + codes)[0]
        group_of = np.full(key.max() + 1, -1)
        group_of[key[: len(selection.rows)]] = selection.population.group
        kept = np.flatnonzero(group_of[key] >= 0)
        if len(kept) == len(selection.rows):
            return None
        row_weights = averaging_weights(fitted, data, kept, weights, [])
        frequency = newdata is None and fitted.options.weight_type == "frequency"
        copies = data[fitted.options.weights].to_numpy(float) if frequency else np.ones(len(data))
        group = group_of[key[kept]]
        return AllRows(fitted, data.iloc[kept], group, row_weights, bounds[kept], copies[kept])

    @property
    def nobs(self) -> Indices:
        return np.bincount(self.group, self.copies).round().astype(np.intp)

    @property
    def fitted_share(self) -> float:
        return float(np.average(np.isnan(self.bounds), weights=self.weights))

    @property
    def note(self) -> Message:
        count = round(self.copies[np.isfinite(self.bounds)].sum())
        return on_effects.perfectly_fitted_rows(count)

    def _mass(self, name: str | None) -> Array:
        """Overlap weights: the square of what the absorbed effects leave of a variable. Those of a
        staggered treatment are its doses."""
        if name is None or name not in self.data or self.fitted.design.constant_groups is None:
            return self.weights
        if cohorts := self.fitted.design.staggered.get(name):
            variable = self.fitted.design.variables[name]
            frame = pd.DataFrame({name: variable.clean(self.data[name])})
            dose = 1.0 if variable.levels else frame[name].to_numpy()
            return np.asarray(self.weights * cohorts.rollout.is_on(frame) * dose)
        codes, levels = as_levels(self.data[name])
        if self.fitted.design.variables[name].levels:
            values = np.eye(len(levels))[codes]
        else:
            values = self.fitted.design.variables[name].clean(self.data[name])[:, None]
        effects = Indicators(self.fitted.design.constant_groups.codes(self.data))
        return self.weights * (effects.fit(values - values.mean(axis=0))[1] ** 2).sum(axis=1)

    def complete(
        self, source: Source, groups: Indices, overlap: Sequence[str | None] | None, drawn: bool
    ) -> Source:
        """`groups` has each effect's subgroup, and `overlap` its variable if it has such weights.
        None is for average predictions. `drawn`: whether the rows stand for a population."""
        at_bound, count = np.isfinite(self.bounds), len(groups)
        bounds = np.nan_to_num(self.bounds) * (overlap is None)
        names, estimate = overlap or [None] * count, source.by_term.estimate
        unit, shares, shift = self._clusters(), np.ones(count), np.zeros(count)
        root: Matrix = sparse.csr_array((count, unit.max() + 1))
        for name in dict.fromkeys(names):
            mass, at = self._mass(name), np.flatnonzero([other == name for other in names])
            mass = mass / (np.bincount(self.group, mass) + 1e-300)[self.group]
            onto = sparse.csr_array(
                (np.ones(len(at)), (at, groups[at])), (count, self.group.max() + 1)
            )
            parts = np.array([~at_bound, bounds])
            means = np.array([np.bincount(self.group, mass * part) for part in parts])
            shares[at], shift[at] = means[:, groups[at]]
            gaps = (parts - means[:, self.group]) * mass
            gaps /= 1 if self.fitted.options.groups else np.sqrt(self.copies)
            of_share, of_shift = (sparse.csr_array((gap, (self.group, unit))) for gap in gaps)
            if drawn:
                root += sparse.diags_array(estimate) @ onto @ of_share + onto @ of_shift
        return OverAllRows(Rescaled(source, shares), shift, root)

    def _clusters(self) -> Indices:
        groups = self.fitted.options.groups
        if groups and groups[0] in self.data:
            return as_levels(self.data[groups[0]])[0]
        return np.arange(len(self.data))

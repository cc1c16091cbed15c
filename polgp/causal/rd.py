"""Regression discontinuity, sharp or fuzzy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from polgp import storage
from polgp.arrays import Array
from polgp.causal.bins import binned
from polgp.causal.jump import FEWEST_ROWS, FEWEST_VALUES, Jump, Side, has_room, jump
from polgp.causal.overlap import numeric_controls
from polgp.causal.reduced_form import WEAK
from polgp.causal.result import (
    DesignEffects,
    one_label,
    outcome_label,
    placebo_table,
    result_records,
    scalar,
)
from polgp.causal.sorting import density_jump
from polgp.causal.study import (
    SHARED_OPTIONS,
    STUDY_RECORD,
    Study,
    doubts_of,
    outcome_doubts,
    read_study,
    warned,
)
from polgp.causal.treatment import any_treatment
from polgp.design import Variable
from polgp.design.variables import learn_variable
from polgp.design.wording import count_rows, quoted, shown
from polgp.effects.effects import Effects
from polgp.effects.estimand import Known, Moments
from polgp.errors import ApproximationWarning, DataError, OptionError
from polgp.fitting import Doubt, checks
from polgp.fitting.assemble import value_rows
from polgp.report import Report, cells, plots
from polgp.storage.codec import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_VALUES = 30  # on a side, with which the cutoff is a visible step from the nearest
_PLACEBO_QUANTILES = (0.25, 0.5, 0.75)  # of each side


class Cutoff(NamedTuple):
    """Where the rows in use lie."""

    running: Variable
    value: float  # in the variable's own numbers, which for dates are days
    distance: Array

    def shown(self, distance: Any) -> Any:
        return self.running.display(np.asarray(distance) + self.value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DiscontinuityEffects(DesignEffects):
    """What `rd` returns."""

    study: Study
    cutoff: Cutoff
    plotted: Array  # the outcome, net of any controls
    curves: Jump  # of that
    controls: pd.DataFrame  # as numbers
    first: Moments | None  # the jump in a fuzzy design's treatment

    def summary(self) -> Report:
        """The table, with the test for sorting among its notes."""
        test = self.sorting_test()
        note = f"{self.cutoff.running.name} has too few values to test for sorting."
        if np.isfinite(test["p_value"]):
            note = (
                f"Sorting: the density just above the cutoff is {np.exp(test['estimate']):.2f} "
                f"times that just below (p: {cells.p_value(test['p_value'])})."
            ) + " So people may choose their side." * bool(test["p_value"] < self.alpha)
        return Effects.summary(replace(self, notes=[*self.notes, note]))

    @cached_property
    def _density(self) -> Moments:
        return density_jump(self.study, self.cutoff.distance)

    def sorting_test(self) -> pd.Series:
        """The jump in the log of the running variable's density, with its error and p-value. A
        jump suggests that people choose their side. Rows count equally, and as independent."""
        return self._density.statistics(self.alpha).iloc[0].rename("sorting")

    def first_stage(self) -> pd.Series:
        """A fuzzy design's jump in the treatment."""
        if self.first is None:
            raise OptionError("A sharp design has no first stage. Name a treatment= to get one.")
        return self.first.statistics(self.alpha).iloc[0].rename("first stage")

    def placebos(self, cutoffs: Sequence[Any] | None = None) -> pd.DataFrame:
        """Jumps that should be zero: the outcome's at other cutoffs, and each control's at the
        true one. The columns `kind` and `placebo` say which.

        Args:
            cutoffs: By default the quartiles of each side. Each uses its own side's rows alone.
        """
        distance, found = self.cutoff.distance, []
        sides = distance < 0, distance >= 0
        if cutoffs is None:
            places = [np.quantile(distance[s], _PLACEBO_QUANTILES, method="lower") for s in sides]
            offsets = list(np.unique(places))
        else:
            given = cutoffs if np.ndim(cutoffs) else [cutoffs]
            offsets = [_number(self.cutoff.running, own) - self.cutoff.value for own in given]
        for offset in offsets:
            rows, name = sides[int(offset >= 0)], self.cutoff.shown([offset])[0]
            if has_room(distance[rows] - offset):
                own = jump(self.study.only(rows), distance[rows] - offset, self.plotted[rows])
                found.append(("cutoff", name, own.moments))
            elif cutoffs is not None:
                raise OptionError(
                    f"The placebo cutoff {cells.label(name)} has too few rows between it and the "
                    "true cutoff, or beyond it. Choose one further inside a side."
                )
        for name, values in self.controls.items():
            found.append(("control", name, jump(self.study, distance, values.to_numpy()).moments))
        return placebo_table(found, self.alpha)

    def plot(self, ax: Axes | None = None, *, bins: int = 20) -> Axes:
        """The outcome's means in up to `bins` bins a side, under both curves and their bands."""
        count, cutoff = checks.whole("bins", bins, 1), self.cutoff
        bands, means = [], []
        for side in (self.curves.below, self.curves.above):
            own = cutoff.distance[side.rows]
            means.append(binned(own, self.plotted[side.rows], self.study.weights[side.rows], count))
            grid = np.linspace(min(means[-1]["x"].min(), 0), max(means[-1]["x"].max(), 0), 60)
            bands.append(side.at(grid).statistics(self.alpha).assign(x=cutoff.shown(grid)))
        points = pd.concat(means)
        return plots.binned_curves(
            bands,
            points.assign(x=cutoff.shown(points["x"])),
            xlabel=cutoff.running.name,
            ylabel=self.outcome + ", net of the controls" * bool(self.controls.shape[1]),
            cutoff=cutoff.shown([0.0])[0],
            ax=ax,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write it to one file that `polgp.load` opens."""
        storage.save(self, path, RECORDS)


RECORDS = [
    *result_records(
        "discontinuity effects", DiscontinuityEffects, "study cutoff plotted curves controls first"
    ),
    STUDY_RECORD,
    Record("cutoff", Cutoff, "running value distance"),
    Record("jump", Jump, "below above moments"),
    Record("side", Side, "rows fitted level"),
]


def rd(
    formula: str,
    data: Any,
    *,
    running: str,
    cutoff: Any,
    treatment: str | None = None,
    alpha: float = 0.05,
    **options: Any,
) -> DiscontinuityEffects:
    """The effect at a cutoff, from a GP on each side. There is no bandwidth to choose.

        polgp.rd("vote ~ 1", senate, running="margin", cutoff=0)

    Args:
        formula: The outcome on the controls, or `"y ~ 1"` for none. They only add precision, and
            must have been fixed before the treatment. The running variable is no control.
        data: As in `gp`.
        running: A column of numbers or dates.
        cutoff: Rows at it count as above it. The estimate is above less below.
        treatment: A binary or numeric column, which makes the design fuzzy.
        alpha: 0.05 gives 95% intervals.
        **options: `gp`'s `kernel`, `groups`, `weights`, `subset`, `missing`, `seed` and
            `progress`; and `family="binomial"`, for the jump in a chance.
    """
    alpha, roles = checks.significance(alpha), [("running variable", running)]
    roles += [] if treatment is None else [("treatment", treatment)]
    accepted = ("family", *SHARED_OPTIONS)
    study, design, notes = read_study("rd", formula, data, roles, options, accepted, [running])
    assert design.response is not None
    place, study = _read_cutoff(study, running, cutoff), study.under("gaussian")
    outcome, distance = outcome_label(design), place.distance
    controls = numeric_controls(design, leaving=running)
    others = [name for name in design.variables if name != running]

    y, inflation, doubts = design.response.values, 1.0, list[Doubt]()
    if others:
        y, inflation, doubts = _net_of_controls(study, place, y)
    curves = jump(study, distance, y, inflation)
    moments, first, doubts = curves.moments, None, outcome_doubts(design) + doubts + curves.doubts
    at = f"{running} = {cells.label(place.shown([0.0])[0])}"
    term, contrast = running, "above - below"
    statement = (
        f"This is the effect on {outcome} of being at or above the cutoff, for those at {at}, if "
        "nothing else jumps there and nobody can choose their side."
    )
    if treatment is not None:
        term, (dose, contrast) = treatment, any_treatment(study.used[treatment], "rd")
        first = jump(study, distance, dose).moments
        moments, weak = _fuzzy(study, distance, y, dose, curves.moments, first, inflation)
        statement = (
            f"This is the effect of {treatment} on {outcome}, for those at {at} whose {treatment} "
            "the cutoff moves, if it moves them all one way, nothing else jumps there and nobody "
            "can choose their side."
        )
        size, error = cells.number(first.estimate[0]), cells.number(first.std_error[0])
        notes, doubts = (
            [f"First stage: {treatment} jumps by {size} ({error}).", *notes],
            doubts + weak,
        )

    far = len(y) - curves.below.rows.sum() - curves.above.rows.sum()
    groups = " and ".join(study.options.groups)
    notes = [
        statement,
        f"Below the cutoff: {count_rows((distance < 0).sum())}. "
        f"At or above it: {count_rows((distance >= 0).sum())}.",
        f"Standard errors: {f'clustered by {groups}' if groups else 'robust'}, allowing for the "
        "curves' smoothing.",
        *_discreteness(place),
        *[f"Too far from the cutoff to bear on it: {count_rows(far)}."] * bool(far),
        *notes,
        *warned(doubts),
    ]
    return DiscontinuityEffects(
        one_label(term, contrast, len(y)),
        Known(moments),
        f"Effect at the cutoff: {outcome}",
        design.response.name,
        "response",
        len(y),
        alpha,
        notes,
        absorbed=design.absorbed_labels,
        study=study,
        cutoff=place,
        plotted=y,
        curves=curves,
        controls=controls,
        first=first,
    )


def _number(running: Variable, cutoff: Any) -> float:
    if np.ndim(cutoff) or not (running.is_date or checks.is_number(cutoff)):
        raise OptionError(f"cutoff must be one value of {running.name!r}, not {shown(cutoff)}.")
    return running.number(cutoff)


def _read_cutoff(study: Study, running: str, cutoff: Any) -> Cutoff:
    variable, values = learn_variable(study.used[running], "predictor", False)
    if variable.kind != "continuous":
        raise DataError(
            f"The running variable {running!r} is {variable.kind}. rd() needs the score itself: "
            "numbers or dates, with several values on each side of the cutoff."
        )
    value = _number(variable, cutoff)
    distance = np.asarray(values, dtype=float) - value
    # A value that was stored in single precision, or computed, may miss the cutoff by rounding.
    dtype = study.data[running].dtype
    precision = np.finfo(np.float32 if dtype.kind == "f" and dtype.itemsize == 4 else float).eps
    distance[np.abs(distance) <= precision * abs(value)] = 0
    place = Cutoff(variable, value, distance)
    low, high, given = map(cells.label, place.shown([distance.min(), distance.max(), 0.0]))
    if distance.min() >= 0 or distance.max() < 0:
        raise OptionError(
            f"The cutoff {given} is outside the range of {running!r}, {low} to {high}, so one side "
            "has no rows. Give it in that column's units."
        )
    if not has_room(distance):
        sides = distance[distance < 0], distance[distance >= 0]
        below, above = (f"{count_rows(len(s))} with {len(np.unique(s)):,} values" for s in sides)
        raise DataError(
            f"{running!r} has {below} below the cutoff {given}, and {above} above. rd() needs "
            f"{FEWEST_ROWS} rows and {FEWEST_VALUES} values on each side."
        )
    return place


def _discreteness(place: Cutoff) -> list[str]:
    values = np.unique(place.distance)
    below, above = (values < 0).sum(), (values >= 0).sum()
    note = (
        f"{place.running.name} takes {below:,} values below the cutoff and {above:,} above, so the "
        "last step to it is extrapolated."
    )
    return [note] * bool(min(below, above) <= _FEW_VALUES)


def _net_of_controls(study: Study, place: Cutoff, y: Array) -> tuple[Array, float, list[Doubt]]:
    """The outcome less the controls' part at the cutoff. Controls do not jump there, so taking out
    any function of them leaves the effect as it is (Noack, Olma and Rothe 2021).

    Returns also what the variance must be multiplied by, for having fitted that part.
    """
    name, running = place.running.name, quoted(place.running.name)
    outcome, above = map(study.unused_name, ("outcome", "above"))
    own = study.adding({outcome: y, above: place.distance >= 0})
    fitted = own.fit(f"{outcome} ~ {above} * {running} + {study.controls}")
    design, mode = fitted.design, fitted.posterior.mode
    frame = design.assign(design.frame, name, np.full(len(y), place.value))
    sides = (design.encode(design.assign(frame, above, side)) for side in (0, 1))
    part = sum(mode.mean(value_rows(encoded)) for encoded in sides) / 2
    spent = study.freedom_spent(fitted)
    adjusted = y - part + np.average(part, weights=study.weights)
    return adjusted, len(y) / max(len(y) - spent, 1), doubts_of("The controls' model", fitted)


def _fuzzy(
    study: Study,
    distance: Array,
    y: Array,
    dose: Array,
    second: Moments,
    first: Moments,
    inflation: float,
) -> tuple[Moments, list[Doubt]]:
    """The ratio of the two jumps, corrected by the jump that is left in y − ratio × dose. That one
    has the ratio's error, since it smooths both columns alike."""
    size = first.estimate[0]
    ratio = second.estimate[0] / size
    left = jump(study, distance, y - ratio * dose, inflation).moments
    moments = scalar(ratio + left.estimate[0] / size, left.covariance[0, 0] / size**2, left.df[0])
    strength = first.statistic[0] ** 2
    message = (
        f"The treatment hardly jumps at the cutoff (F = {strength:.1f}, under {WEAK:g}), so the "
        "estimate is biased and its interval cannot be trusted. Check the cutoff, or leave "
        "treatment= out for the effect of crossing it."
    )
    return moments, [Doubt(ApproximationWarning, message)] * bool(strength < WEAK)

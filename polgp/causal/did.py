"""Differences in differences by imputation: staggered adoption, one unit, or one series."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import fdtrc

from polgp import storage
from polgp.arrays import Mask
from polgp.causal.gaps import mean_gaps, row_forecasts
from polgp.causal.imputation import Imputation, PanelStudy, curved_controls, impute
from polgp.causal.result import (
    DesignEffects,
    one_label,
    outcome_label,
    placebo_table,
    result_records,
)
from polgp.causal.study import (
    SHARED_OPTIONS,
    STUDY_RECORD,
    doubts_of,
    outcome_doubts,
    read_study,
    refuse_absorbed,
    warned,
)
from polgp.causal.timing import Timing, comparable, dating_notes, read_timing
from polgp.design import Design, as_frame, read_groups
from polgp.design.columns import as_dates, plain, storage_of
from polgp.design.panel import Panel, Step, check_unique, read_panel
from polgp.design.wording import count_rows, suggest
from polgp.effects.effects import Effects
from polgp.effects.estimand import Known, Moments
from polgp.errors import DataError, FormulaError, OptionError, PolgpWarning
from polgp.fitting import Doubt, checks
from polgp.fitting.interpolation import INTERPOLATES
from polgp.linalg import is_nested
from polgp.report import Report, cells, plots
from polgp.runtime import progress_bar
from polgp.storage.codec import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEADS = 8
_MOST_PLACEBO_UNITS = 50  # each takes a fit
_FEWEST_CLUSTERS = 3  # among the treated, for a sandwich alone
_ONE_ROW_EACH = "Name a finer unit. For repeated cross-sections, average by group and period."
_ADDS_EFFECTS = "It adds the units' and the periods' effects itself. Write others as C(g)."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventStudy(Effects):
    """Effects by `event_time`, which is 0 in the first treated period."""

    step: str

    def plot(self, ax: Axes | None = None) -> Axes:
        """Dots and whiskers on a time axis."""
        if "event_time" not in self.by:  # as after differences()
            return super().plot(ax)
        band = self.to_frame().rename(columns={"event_time": "x"})
        size, measure = Step.parse(self.step)
        periods = f"Periods of {self.step.removesuffix(' units')}"
        if size == 1:
            periods = "Periods" if measure == "unit" else f"{measure.title()}s"
        xlabel = f"{periods} since {band['term'][0]} began"
        return plots.event_study(band, xlabel=xlabel, ylabel=f"Effect on {self.outcome}", ax=ax)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelEffects(DesignEffects):
    """What `did` returns."""

    study: PanelStudy
    imputation: Imputation

    @property
    def _target(self) -> Mask:
        return self.imputation.target

    @cached_property
    def _held_out(self) -> Imputation | None:
        """The model fitted again without the treated units' last untreated periods."""
        timing = self.study.timing
        own = timing.before & np.isin(timing.unit, timing.unit[self._target])
        counts = np.bincount(timing.unit, own)
        leads = np.clip(np.median(counts[counts > 0]) // 2, 1, _MOST_LEADS)
        # Each unit keeps at least half of its untreated rows.
        from_last = pd.Series(np.where(own, -timing.since, np.nan)).groupby(timing.unit).rank()
        held = own & (timing.since >= -leads) & (from_last <= counts[timing.unit] // 2).to_numpy()
        held &= timing.linked_to(timing.before & ~held)
        return impute(self.study, timing.before & ~held, held) if held.any() else None

    def summary(self) -> Report:
        """The table, with the pre-trend test among its notes."""
        note = "No earlier period can be held out to test for a pre-trend."
        if self._held_out:
            test = self.pretrend_test()
            note = (
                f"Pre-trend, in {test['df']:.0f} held-out period{'s' * bool(test['df'] > 1)} "
                f"(p: {cells.p_value(test['p_value'])})"
            )
            fails = test["p_value"] < self.alpha
            note += ": the forecast fails there, so doubt it later." if fails else "."
        return Effects.summary(replace(self, notes=[*self.notes, note]))

    def _by_event_time(self, model: Imputation) -> tuple[pd.DataFrame, Moments]:
        since = self.study.timing.since[model.target].astype(int)
        times, codes, counts = np.unique(since, return_inverse=True, return_counts=True)
        labels = pd.DataFrame({"event_time": times, "nobs": counts})
        return labels, mean_gaps(self.study, model, model.target, codes)

    def event_study(self) -> EventStudy:
        """The effect in each period since adoption. Those before it are forecasts of rows that
        were held out, and should be zero."""
        parts = [self._by_event_time(self._held_out)] if self._held_out else []
        parts.append(self._by_event_time(self.imputation))
        labels, found = pd.concat([own for own, _ in parts]), [own for _, own in parts]
        # A best forecast's error is uncorrelated with whatever the fitted rows show.
        moments = Moments(
            np.concatenate([own.estimate for own in found]),
            block_diag(*(own.covariance for own in found)),
            np.concatenate([own.df for own in found]),
        )
        note = "Periods before 0 were held out of a second fit, and are its errors of forecast."
        return EventStudy(
            self.labels[["term", "contrast"]].merge(labels, how="cross"),
            Known(moments),
            f"Effects by time since treatment: {self.outcome}",
            self.outcome,
            self.scale,
            self.nobs,
            self.alpha,
            [
                "N counts the treated units seen at each time.",
                *[note] * bool(self._held_out),
                *self.notes[2:],
            ],
            ["event_time"],
            absorbed=self.absorbed,
            step=self.study.timing.step,
        )

    def pretrend_test(self) -> pd.Series:
        """Whether the model forecasts the treated units' last untreated periods, having been fitted
        without them: Wald's `statistic` on `df` periods, and its `p_value` from F."""
        if self._held_out is None:
            raise DataError(
                "No earlier period can be held out. That needs a treated unit with two untreated "
                "periods, and other untreated units in the later one."
            )
        estimate, covariance, df, _ = self._by_event_time(self._held_out)[1]
        statistic = estimate @ np.linalg.pinv(covariance, hermitian=True) @ estimate
        count = np.linalg.matrix_rank(covariance, hermitian=True)
        p_value = fdtrc(count, df.min(), statistic / count)
        return pd.Series({"statistic": statistic, "df": count, "p_value": p_value}, name="pretrend")

    def counterfactual(self) -> pd.DataFrame:
        """Each treated unit's path without treatment, under the data's index: unit and time,
        whether `treated`, the outcome `observed`, and the `estimate` with its error and interval.
        Before treatment these are the fit's."""
        study, timing = self.study, self.study.timing
        rows = np.isin(timing.unit, timing.unit[self._target]) & (timing.before | self._target)
        places = study.base.used.loc[rows, list(filter(None, study.panel))]
        found = {"treated": self._target[rows], "observed": study.y[rows]}
        found |= row_forecasts(study, self.imputation, rows, self.alpha)
        places.columns = [f"by_{name}" if name in found else name for name in places]
        return places.assign(**found).iloc[np.lexsort((timing.period[rows], timing.unit[rows]))]

    def placebos(self) -> pd.DataFrame:
        """Effects that should be zero, each from a fit of its own. The columns `kind` and `placebo`
        say which: the treatment moved to an earlier `"time"`, or given to a never-treated `"unit"`
        (up to 50 of them, which take the real dates of adoption in turn)."""
        study, timing, found = self.study, self.study.timing, []
        if self._held_out:
            model, rows = self._held_out, self._held_out.target
            name = f"{-timing.since[rows].min():.0f} periods earlier"
            found.append(("time", name, mean_gaps(study, model, rows)))
        first = np.unique(timing.unit[self._target], return_index=True)[1]
        starts = (timing.period - timing.since)[self._target][first]
        never = np.unique(timing.unit[np.isinf(timing.since)])
        chosen = never[:: -(-len(never) // _MOST_PLACEBO_UNITS) or 1]
        bar = progress_bar(study.base.options.progress, "Placebos", chosen)
        for unit, start in zip(bar, np.resize(starts, len(chosen)), strict=True):
            pretended = (timing.unit == unit) & (timing.period >= start)
            source = timing.before & ~pretended
            if (rows := pretended & timing.linked_to(source)).any():
                gap = mean_gaps(study, impute(study, source, rows), rows)
                found.append(("unit", timing.units[unit], gap))
        return placebo_table(found, self.alpha)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The event study."""
        return self.event_study().plot(ax)

    def plot_counterfactual(self, unit: Any = None, ax: Axes | None = None) -> Axes:
        """A treated unit's outcome, and its path without treatment. By default the average over
        the treated units, in which a unit's untreated periods count as they were observed."""
        study, timing = self.study, self.study.timing
        treated = [timing.units[code] for code in np.unique(timing.unit[self._target])]
        if unit is not None and plain(unit) not in treated:
            hint = suggest(unit, treated, "treated units")
            raise OptionError(f"{unit!r} is not a treated unit. {hint}")
        chosen = treated if unit is None else [plain(unit)]
        rows = np.isin(timing.unit, [timing.units.index(own) for own in chosen])
        rows &= timing.before | self._target
        times = study.base.used[study.panel.time]
        x = as_dates(times) if storage_of(times) == "date" else pd.Index(times.astype(int))
        weights, period = study.base.weights, np.unique(timing.period, return_inverse=True)[1]
        totals, after = np.bincount(period, weights * rows), rows & self._target
        shown = np.flatnonzero(totals)
        observed = np.bincount(period, weights * rows * study.y)[shown] / totals[shown]
        later, codes = np.unique(period[after], return_inverse=True)
        gaps = mean_gaps(study, self.imputation, after, codes).statistics(self.alpha)
        shares = np.bincount(codes, weights[after]) / totals[later]
        gaps = gaps.mul(shares, axis=0).set_axis(later).reindex(shown, fill_value=0.0)
        band = {"estimate": "estimate", "conf_low": "conf_high", "conf_high": "conf_low"}
        band = {name: observed - gaps[own].to_numpy() for name, own in band.items()}
        x = x[np.unique(period, return_index=True)[1]]
        return plots.counterfactual(
            pd.DataFrame({"x": x[shown], "observed": observed, **band}),
            start=x[later[0]],
            xlabel=study.panel.time,
            ylabel=self.outcome,
            title=f"Average of {len(chosen):,} units" if chosen[1:] else cells.label(chosen[0]),
            ax=ax,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write it to one file that `polgp.load` opens."""
        storage.save(self, path, RECORDS)


RECORDS = [
    *result_records("panel effects", PanelEffects, "study imputation"),
    STUDY_RECORD,
    Record("panel study", PanelStudy, "base panel timing y curves"),
    Record("timing", Timing, "unit period clock since treated units step", shared=True),
    Record(
        "imputation", Imputation, "fitted timing source target frame y unit_column drifts n_factors"
    ),
]


def did(
    formula: str,
    data: Any,
    *,
    treatment: str,
    panel: tuple[str | None, str],
    alpha: float = 0.05,
    **options: Any,
) -> PanelEffects:
    """The average effect on the treated in a panel, against what the untreated rows forecast.

        polgp.did("log(homicides) ~ 1", states, treatment="law", panel=("state", "year"))

    The forecast has an effect for each unit and period, the controls, and each unit's own drift
    and GP over time. Effects may differ between units, and grow, in any way.

    Args:
        formula: The outcome on controls that the treatment does not move, or `"y ~ 1"` for none.
        data: As in `gp`, with a row for each unit and period. Rows may be missing.
        treatment: A column of two values, which is 1 in the periods of treatment alone.
        panel: The columns of unit and time. `(None, "month")` is one interrupted series.
        alpha: 0.05 gives 95% intervals.
        **options: `gp`'s `subset`, `missing`, `seed` and `progress`; `groups`, a column of
            clusters wider than the units; `weights`, for the averages; `family="binomial"`, for
            the effect on a chance; and `kernel`, for each unit's GP. It is
            `"exponential"` by default, and `"none"` gives plain imputation.
    """
    alpha, data = checks.significance(alpha), as_frame(data)
    places = read_panel(() if panel is None else panel, data)
    assert places is not None
    check_unique(places, data, _ONE_ROW_EACH)
    roles = [("treatment", treatment), *(("panel", name) for name in filter(None, places))]
    given, accepted = options | {"panel": places}, ("family", "panel", *SHARED_OPTIONS)
    base, design, notes = read_study("did", formula, data, roles, given, accepted, places)
    assert design.response is not None
    _check_controls(design, places, base.options.kernel)
    timing, contrast = read_timing(base, treatment, places)
    target, messages = comparable(timing, treatment)
    y, outcome = design.response.values, outcome_label(design)
    study = PanelStudy(base.under("gaussian"), places, timing, y, curved_controls(design, timing))
    _check_clusters(study, target)

    model = impute(study, timing.before, target)
    doubts = outcome_doubts(design) + [Doubt(PolgpWarning, message) for message in messages]
    # Where a series is smooth, each unit's own GP rightly passes through every row.
    own = doubts_of("The model of the untreated rows", model.fitted)
    doubts += [doubt for doubt in own if INTERPOLATES not in doubt.message]
    nobs = int((timing.before | target).sum())
    notes = [*_described(study, model, target, treatment, outcome), *notes, *warned(doubts)]
    return PanelEffects(
        one_label(treatment, contrast, nobs),
        Known(mean_gaps(study, model, target)),
        f"Average effect on the treated: {outcome}",
        outcome,
        "response",
        nobs,
        alpha,
        notes,
        absorbed=() if timing.is_series else (str(places.unit), places.time),
        study=study,
        imputation=model,
    )


def _check_controls(design: Design, panel: Panel, kernel: str) -> None:
    refuse_absorbed("did", design, _ADDS_EFFECTS)
    if panel.unit in design.variables:
        raise FormulaError(f"did() needs no {panel.unit!r} in the formula. {_ADDS_EFFECTS}")
    derived, reader = design.recipe.derived, design.recipe.response
    assert reader is not None
    outcomes = derived.sources([name for part in reader.parts for name in part.variables])
    for name in derived.shifts:
        if name in design.variables and set(derived.sources([name])) & set(outcomes):
            raise FormulaError(
                f"{name} is moved by the treatment, so it would hide part of the effect. Leave it "
                "out: each unit's own GP already follows its past."
            )
    if kernel == "anova":
        raise OptionError("In did(), kernel= is that of each unit's GP in time, so not 'anova'.")


def _check_clusters(study: PanelStudy, target: Mask) -> None:
    groups, unit = study.base.options.groups, study.timing.unit
    if len(groups) > 1 or (groups and study.timing.is_series):
        raise OptionError("In did(), groups= is one column of clusters that hold whole units.")
    for name in groups:
        codes = read_groups(study.base.used, name, "groups")[0]
        if not is_nested(unit, codes):
            raise DataError(f"Each unit must stay in one cluster of {name!r} (in groups).")
        count = len(np.unique(codes[target]))
        if study.clusters is not None and count < _FEWEST_CLUSTERS:
            raise DataError(
                f"The treated units lie in {count} of the clusters of {name!r}, and clustered "
                f"errors need {_FEWEST_CLUSTERS}. Average the data by {name} and period, and make "
                f"{name} the panel's unit."
            )


def _described(
    study: PanelStudy, model: Imputation, target: Mask, treatment: str, outcome: str
) -> list[str]:
    timing, options = study.timing, study.base.options
    count, own = len(np.unique(timing.unit[target])), options.kernel != "none"
    if timing.is_series:
        whom, assumed = "the series", "it would otherwise have gone on as before"
    else:
        whom = f"{study.panel.unit} {timing.named(target)}"
        assumed = "it would otherwise have moved with the untreated"
        assumed += ", or apart from them no more than they do from one another" * own
        if count > 1:
            whom = f"the {count:,} treated units"
            assumed = "as a group they would otherwise have moved in parallel with the untreated"
    errors = "the forecast's own" + ", if a unit's errors are independent over time" * (not own)
    if study.clusters is not None or (count > 1 and not own):
        errors = f"clustered by {(options.groups or [study.panel.unit])[0]}"
    elif count > 1:
        errors = f"the forecast's own, blended with those clustered by {study.panel.unit}"
    shocks = f"Units follow {model.n_factors} shared series, each to its own degree."
    return [
        f"This is the average effect of {treatment} on {outcome} for {whom} in the periods of "
        f"treatment, if {assumed}, and nobody acted on {treatment} before it began.",
        f"Treated: {count_rows(target.sum())}. Untreated: {count_rows(timing.before.sum())}.",
        f"Standard errors: {errors}.",
        *dating_notes(timing, target),
        *[shocks] * bool(model.n_factors),
        *[f"Averages are weighted by {options.weights}; the fit is not."] * bool(options.weights),
    ]

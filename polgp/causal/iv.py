"""Instrumental variables in a partially linear model: y = τ d + g(controls) + error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polgp import storage
from polgp.arrays import Array
from polgp.causal.bins import binned
from polgp.causal.reduced_form import ReducedForm, instrument_doubts
from polgp.causal.result import DesignEffects, fitted_by, one_label, outcome_label, result_records
from polgp.causal.study import (
    LEAST_FREE,
    SHARED_OPTIONS,
    SURVEY_OPTIONS,
    Study,
    doubts_of,
    outcome_doubts,
    read_study,
    warned,
)
from polgp.causal.treatment import any_treatment
from polgp.design import as_frame
from polgp.design.columns import as_levels, check_text
from polgp.design.samples import numbers
from polgp.design.variables import learn_variable
from polgp.design.wording import listing, quoted
from polgp.effects.captions import uncertainty
from polgp.effects.estimand import Known, Moments
from polgp.effects.margins import coefficients
from polgp.errors import DataError, OptionError, SizeError
from polgp.fitting import Fitted, checks
from polgp.fitting.sample import cluster_codes
from polgp.posterior.clusters import Clusters
from polgp.report import cells, plots
from polgp.storage.codec import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_INSTRUMENTS = 50  # each takes a fit
_LEAST_SHARE_LEFT = 1e-3  # of a column's variance, after the controls
_BINS = 20  # in the plot


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InstrumentEffects(DesignEffects):
    """What `iv` returns."""

    reduced_form: ReducedForm
    bins: pd.DataFrame

    def first_stage(self) -> pd.DataFrame:
        """Each instrument's effect on the treatment. `f_statistic` is the strength of all of them
        together: Montiel Olea and Pflueger's effective F, which for one is the robust F."""
        form = self.reduced_form
        table = form.first.statistics(self.alpha).set_axis(pd.Index(form.names, name="instrument"))
        return table.assign(f_statistic=form.strength)

    def anderson_rubin(self, alpha: float | None = None) -> pd.DataFrame:
        """The effects that the data do not reject, however weak the instruments: a row for each
        interval, with `conf_low` and `conf_high`.

        Weak instruments can give infinite limits, or two intervals. Several instruments that
        disagree give none.
        """
        alpha = self.alpha if alpha is None else checks.significance(alpha)
        limits = self.reduced_form.confidence_set(alpha)
        return pd.DataFrame(limits, columns=["conf_low", "conf_high"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The outcome against the treatment as the instruments move it, both net of the controls.
        The line's slope is the estimate."""
        x = np.linspace(self.bins["x"].min(), self.bins["x"].max(), 101)
        row = self.to_frame().iloc[0]
        edges = np.sort(np.outer(x, [row["conf_low"], row["conf_high"]]))
        band = {"x": x, "estimate": row["estimate"] * x}
        band |= {"conf_low": edges[:, 0], "conf_high": edges[:, 1]}
        return plots.binned_curves(
            [pd.DataFrame(band)],
            self.bins,
            xlabel=f"{row['term']} as the instruments move it, net of the controls",
            ylabel=f"{self.outcome}, net of the controls",
            ax=ax,
        )

    def save(self, path: str | PathLike[str], keep: str | Sequence[str] = ()) -> None:
        """Write it to one file that `polgp.load` opens. `keep="index"` stores rows' labels too."""
        storage.save(self, path, RECORDS, keep)


RECORDS = [
    *result_records("instrument effects", InstrumentEffects, "reduced_form bins"),
    Record("reduced form", ReducedForm, "names first second cross gram"),
]


def iv(
    formula: str,
    data: Any,
    *,
    treatment: str,
    instrument: str | Sequence[str],
    alpha: float = 0.05,
    **options: Any,
) -> InstrumentEffects:
    """Two-stage least squares, with a GP in place of the linear controls.

        polgp.iv("log(wage) ~ age + region", data, treatment="educ", instrument="near_college")

    Args:
        formula: The outcome on the controls, or `"y ~ 1"` for none. It may absorb fixed effects.
        data: As in `gp`.
        treatment: A numeric or binary column.
        instrument: One or more columns. A categorical one is an instrument for each level but
            the first.
        alpha: 0.05 gives 95% intervals.
        **options: `gp`'s `kernel`, `groups`, `weights`, `subset`, `missing`, `panel`, `seed`,
            `progress` and a survey's design; and `family="binomial"`, for the effect on a chance.
    """
    alpha, given = checks.significance(alpha), checks.names("instrument", instrument)
    if not given:
        raise OptionError("instrument must name at least one column.")
    roles = [("treatment", treatment), *(("instrument", name) for name in given)]
    accepted = ("family", "panel", *SHARED_OPTIONS, *SURVEY_OPTIONS)
    study, design, notes = read_study("iv", formula, as_frame(data), roles, options, accepted)
    assert design.response is not None
    dose, contrast = any_treatment(study.used[treatment], "iv")
    instruments, outcome = _instruments(study, given), outcome_label(design)
    study = study.under("gaussian")

    columns = [*instruments.items(), (treatment, dose), (outcome, design.response.values)]
    residuals, doubts = [], outcome_doubts(design)
    for name, values in columns:
        own, fitted = _net_of_controls(study, name, values)
        residuals.append(own)
        doubts += doubts_of(f"The model of {name}", fitted)
    *z, d, y = residuals
    form, linear = _reduced_form(study, dict(zip(instruments, z, strict=True)), d, y, fitted)
    limits = form.confidence_set(alpha)
    doubts += instrument_doubts(form, limits)

    statement = (
        f"This is the effect of {treatment} on {outcome} for those whose {treatment} is moved by "
        f"{' and '.join(given)}, if, given the controls, that is as good as random, moves "
        f"everybody's {treatment} the same way, and bears on {outcome} through {treatment} alone."
    )
    notes = [
        statement,
        f"First stage: F = {form.strength:,.1f}. {_robust_set(limits, alpha)}",
        f"Standard errors: {uncertainty(linear)}.",
        *notes,
        *warned(doubts),
    ]
    moved = np.column_stack(z) @ form.first.estimate
    centred = [own - np.average(own, weights=study.weights) for own in (moved, y)]
    return InstrumentEffects(
        one_label(treatment, contrast, len(y)),
        Known(form.two_stage()),
        f"Effect by instrumental variables: {outcome}",
        outcome,
        "response",
        len(y),
        alpha,
        notes,
        absorbed=design.absorbed_labels,
        predictors=design.kinds(design.variables),
        estimator="The outcome, the treatment and each instrument were fitted on the controls by "
        f"{fitted_by(study.options.kernel)}, and two-stage least squares was run on the residuals "
        "(Chernozhukov et al. 2018).",
        reduced_form=form,
        bins=binned(centred[0], centred[1], study.weights, _BINS),
    )


def _instruments(study: Study, names: Sequence[str]) -> dict[str, Array]:
    columns = dict[str, Array]()
    for name in names:
        series = study.used[name]
        if len(levels := tuple(as_levels(series)[1])) == 1:
            raise DataError(f"The instrument {name!r} is {levels[0]!r} in every row. It must vary.")
        check_text(series, levels, can_wrap=False)
        variable, cleaned = learn_variable(series, "predictor", False)
        values, levels = numbers(pd.Series(cleaned)), variable.levels
        if len(columns) + max(len(levels) - 1, 1) > _MOST_INSTRUMENTS:
            raise SizeError(
                f"With {name!r} there are over {_MOST_INSTRUMENTS} instruments, the limit. So many "
                "bias two-stage least squares. Combine them into one score."
            )
        if len(levels) <= 2:
            columns[name] = values
        else:
            others = list(enumerate(levels))[1:]
            columns |= {f"{name} = {cells.label(own)}": 1.0 * (values == j) for j, own in others}
    for name, codes in zip(
        study.options.groups, cluster_codes(study.used, study.options), strict=True
    ):
        if codes.max() <= len(columns):
            raise DataError(
                f"{codes.max() + 1} clusters of {name!r} are too few to measure the errors of "
                f"{len(columns)} instruments. Combine the instruments, or name smaller clusters."
            )
    return columns


def _net_of_controls(study: Study, name: str, values: Array) -> tuple[Array, Fitted]:
    """Leave-one-out residuals, so that no row's own error is in its prediction. A linear model's
    plain ones already are orthogonal to the controls, and give exactly two-stage least squares."""
    column = name if name in study.data else study.unused_name("outcome")
    fitted = study.adding({column: values}).fit(f"{quoted(column)} ~ {study.controls}")
    mode = fitted.posterior.mode
    residuals = values - mode.fitted
    if residuals.var() < _LEAST_SHARE_LEFT * _variance_within(fitted, values):
        raise DataError(
            f"The controls all but determine {name!r}, so none of its variation is left to use. "
            "Leave out the control or fixed effect that does."
        )
    clusters = cluster_codes(study.used, study.options)
    if fitted.model.is_smooth and clusters:  # or the GP would know a cluster by its controls
        residuals = Clusters(mode, clusters[0], None, power=1).scores / mode.sites.precision
    elif fitted.model.is_smooth:
        residuals /= np.maximum(1 - mode.leverage, LEAST_FREE)
    return residuals, fitted


def _variance_within(fitted: Fitted, values: Array) -> float:
    """Fixed effects may rightly take nearly all of a column's variance, but not all."""
    return max((fitted.model.within or values.std()) ** 2, 1e-9 * values.var())


def _reduced_form(
    study: Study, z: dict[str, Array], d: Array, y: Array, outcome: Fitted
) -> tuple[ReducedForm, Fitted]:
    """Linear fits on the instruments, whose errors follow the clusters and the survey's design."""
    names = [study.unused_name(f"z{j}") for j in range(len(z) + 1)]
    formula = f"{quoted(names[0])} ~ {' + '.join(names[1:])}"
    spent = study.freedom_spent(outcome)
    inflation, unit = len(y) / max(len(y) - spent + 1, 1), y.std() / d.std()
    found = []
    for values in (d, y, y + unit * d):
        own = study.adding(dict(zip(names, [values, *z.values()], strict=True)))
        fitted = own.fit(formula, kernel="none")
        if len(fitted.design.columns) <= len(z):
            raise DataError(f"The instruments {listing(z)} are collinear. Leave one out.")
        estimate, covariance, df, *_ = coefficients(fitted).source.joint
        found.append(Moments(estimate[1:], inflation * covariance[1:, 1:], df[1:]))
    first, second, both = found
    cross = (both.covariance - second.covariance - unit**2 * first.covariance) / (2 * unit)
    gram = np.atleast_2d(np.cov(list(z.values()), aweights=study.weights))
    return ReducedForm(tuple(z), first, second, cross, gram), fitted


def _robust_set(limits: Array, alpha: float) -> str:
    pieces = [
        f"{cells.number(low) if np.isfinite(low) else '−∞'} to "
        f"{cells.number(high) if np.isfinite(high) else '∞'}"
        for low, high in limits
    ]
    found = " and ".join(pieces) or "empty, since the instruments disagree"
    return f"Anderson–Rubin {100 * (1 - alpha):g}% interval: {found}."

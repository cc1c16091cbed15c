"""Which rows are left out together."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array, Indices
from polgp.data.columns import all_numbers, declared_order, plain, storage_of
from polgp.data.frames import numbers_rows
from polgp.design import Design, column, read_groups
from polgp.errors import DataError, OptionError
from polgp.fitting import Fitted
from polgp.fitting.rows.sample import check_clusters, cluster_codes
from polgp.linalg import members
from polgp.messages import Message, on_validation
from polgp.validation.nested_effects import effects_within
from polgp.wording import count_rows, shown

_USUAL_FOLDS = 10


class Fold(NamedTuple):
    omitted: Indices  # from training
    tested: Indices  # some or all of those


class Plan(NamedTuple):
    scheme: Message
    folds: list[Fold]
    clusters: Indices | None = None  # each row's group or period
    notes: tuple[Message, ...] = ()


class _Clusters(NamedTuple):
    name: str
    codes: Indices


def clusters_of(fitted: Fitted) -> Indices | None:
    """Each row's, from the first of `groups=`. None if they hold one row or subject each."""
    if not fitted.options.groups:
        return None
    design = fitted.design
    check_clusters(design.data, fitted.options)
    codes = np.unique(cluster_codes(design.data, fitted.options)[0], return_inverse=True)[1]
    units = fitted.nobs if design.subject_of is None else len(np.unique(design.subject_of))
    return codes if codes.max() + 1 < units else None


def plan_folds(
    fitted: Fitted, k: Any, groups: Any, time: Any, horizon: Any, start: Any, seed: Any
) -> Plan:
    """Random, grouped or forward folds of a fit's rows, from the arguments of `cv`."""
    data, response, subject = fitted.design.data, fitted.response, fitted.design.subject_of
    strata = response.values if response.levels and response.trials is None else None
    keys, fit_clusters = (
        _row_keys(fitted.design),
        _default_clusters(fitted) if groups is time is None else None,
    )
    groups = None if groups is False else groups
    if subject is None or fitted.design.subject_column is None:
        return _plan(data, keys, strata, fit_clusters, k, groups, time, horizon, start, seed)
    # A subject's rows stay together, in the group or period of its first.
    events, rows = np.bincount(subject, response.values), members(subject)
    first = np.unique(subject, return_index=True)[1]
    fit_clusters = fit_clusters and fit_clusters._replace(codes=fit_clusters.codes[first])
    plan = _plan(
        data.iloc[first],
        keys[:, first],
        events,
        fit_clusters,
        k,
        groups,
        time,
        horizon,
        start,
        seed,
    )
    return plan._replace(
        folds=[
            Fold(*(np.concatenate([rows[i] for i in subjects]) for subjects in f))
            for f in plan.folds
        ],
        clusters=None if plan.clusters is None else plan.clusters[subject],
    )


def _row_keys(design: Design) -> Array:
    """What rows are sorted by before they are dealt, the last first: the outcome, and then their
    numbers. Every model of the outcome has these, and so has every saved file."""
    response, index = design.response, design.data.index
    assert response is not None
    numbers = index.to_numpy() if numbers_rows(index) else np.flatnonzero(design.kept)
    parts = (response.trials, response.counts, response.times, response.values)
    return np.vstack([numbers, *(part for part in parts if part is not None)])


def _default_clusters(fitted: Fitted) -> _Clusters | None:
    """The fit's, unless its fixed effects leave no way to predict most of their rows."""
    if (codes := clusters_of(fitted)) is None:
        return None
    within = np.any(
        [codes < 0, *(e.place >= 0 for e in effects_within(fitted.design, codes))], axis=0
    )
    return None if within.mean() > 0.5 else _Clusters(fitted.options.groups[0], codes)


def _plan(
    data: pd.DataFrame,
    keys: Array,
    strata: Any,
    fit_clusters: _Clusters | None,
    k: Any,
    groups: Any,
    time: Any,
    horizon: Any,
    start: Any,
    seed: Any,
) -> Plan:
    horizon = checks.whole("horizon", horizon, 1)
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    if time is not None:
        if k is not None or groups is not None:
            raise OptionError("time= makes one fold for each period. Leave out k= and groups=.")
        return _forward(data, time, horizon, start)
    if horizon != 1 or start is not None:
        raise OptionError("horizon= and start= need time=, the column that holds the periods.")
    if groups is not None:
        return _grouped(_Clusters(groups, _read_codes(data, groups, "groups")[0]), k, rng)
    if fit_clusters is not None:
        k = checks.whole("k", _USUAL_FOLDS if k is None else k, 2)
        return _grouped(fit_clusters, min(k, len(np.unique(fit_clusters.codes))), rng)
    k = checks.whole("k", min(_USUAL_FOLDS, len(data)) if k is None else k, 2, len(data))
    order = rng.permutation(np.lexsort(keys))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    return Plan(on_validation.random_folds(k), [Fold(order[i::k], order[i::k]) for i in range(k)])


def _read_codes(data: pd.DataFrame, name: Any, argument: str) -> tuple[Indices, list[Any]]:
    codes, levels = read_groups(data, name, argument)
    if missing := np.count_nonzero(codes < 0):
        raise DataError(
            f"{name!r} (in {argument}) is missing in {count_rows(missing)}. Fill those values, "
            "or drop the rows before fitting."
        )
    if len(levels) < 2:
        raise DataError(f"{name!r} (in {argument}) has one value. Cross-validation needs several.")
    return codes, levels


def _grouped(clusters: _Clusters, k: Any, rng: np.random.Generator) -> Plan:
    name, (levels, codes) = clusters.name, np.unique(clusters.codes, return_inverse=True)
    fold_of, scheme = np.arange(len(levels)), on_validation.leave_each_out(name)
    if k is not None:
        k = checks.whole(f"With {len(levels):,} groups, k", k, 2, len(levels))
        fold_of, scheme = rng.permutation(fold_of) % k, on_validation.folds_of_groups(k, name)
    return Plan(scheme, [Fold(rows, rows) for rows in members(fold_of[codes])], codes)


def _forward(data: pd.DataFrame, name: Any, horizon: int, start: Any) -> Plan:
    series = column(data, name, "time")
    codes, periods = _read_codes(data, name, "time")
    if storage_of(series) == "label" and not (declared_order(series) or all_numbers(periods)):
        raise DataError(
            f"{name!r} (in time) holds labels, whose order is not known. Convert it to numbers, "
            "to dates with pd.to_datetime, or to an ordered categorical."
        )
    if not declared_order(series):  # an unordered categorical may list its numbers anyhow
        codes, periods = np.argsort(np.argsort(periods))[codes], sorted(periods)
    if horizon >= len(periods):
        raise OptionError(f"horizon must be less than the {len(periods):,} periods of {name!r}.")
    first = max(len(periods) // 2, horizon)
    if start is not None:
        first = _position(periods, start, name, bool(declared_order(series)))
    if not horizon <= first < len(periods):
        raise OptionError(
            f"With horizon={horizon}, start must lie between {_named(periods[horizon])} and "
            f"{_named(periods[-1])}, so that there are periods to train on and to score."
        )
    order = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[order], np.arange(len(periods) + 1))
    folds = [
        Fold(order[edges[t - horizon + 1] :], order[edges[t] : edges[t + 1]])
        for t in range(first, len(periods))
    ]
    scheme = on_validation.forward_in_time(name, _named(periods[first]), horizon)
    return Plan(scheme, folds, codes, (on_validation.early_rows_only_train(edges[first]),))


def _position(periods: list[Any], start: Any, name: str, labelled: bool) -> int:
    """Of the first period at or after `start`."""
    value, first = plain(start), periods[0]
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(first, pd.Timestamp) and isinstance(value, str | pd.Timestamp):
            value = pd.Timestamp(value)
            value = value if value.tz else value.tz_localize(first.tz)
        if labelled:
            return periods.index(value)
        if pd.api.types.is_scalar(value) and not pd.isna(value):
            return sum(period < value for period in periods)
    raise OptionError(
        f"start must be a value of {name!r}, such as {_named(periods[len(periods) // 2])}, "
        f"not {shown(start)}."
    )


def _named(period: Any) -> str:
    return repr(
        str(period).removesuffix(" 00:00:00") if isinstance(period, pd.Timestamp) else period
    )

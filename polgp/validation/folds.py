"""Which rows are left out together."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.design import column, read_groups
from polgp.design.columns import all_numbers, declared_order, plain, storage_of
from polgp.design.wording import count_rows, shown
from polgp.errors import DataError, OptionError
from polgp.fitting import Fitted, checks
from polgp.linalg import members

_USUAL_FOLDS = 10


class Fold(NamedTuple):
    omitted: Indices  # from training
    tested: Indices  # some or all of those


class Plan(NamedTuple):
    scheme: str
    folds: list[Fold]
    clusters: Indices | None = None  # each row's group or period
    notes: tuple[str, ...] = ()


def plan_folds(
    fitted: Fitted, k: Any, groups: Any, time: Any, horizon: Any, start: Any, seed: Any
) -> Plan:
    data, response, spells = fitted.design.data, fitted.response, fitted.design.spells
    strata = response.values if response.levels and response.trials is None else None
    if spells is None or spells.subject_column is None:
        return _plan(data, strata, k, groups, time, horizon, start, seed)
    # A subject's rows stay together, in the group or period of its first.
    events, rows = np.bincount(spells.subject, response.values), members(spells.subject)
    plan = _plan(data.iloc[spells.leaders], events, k, groups, time, horizon, start, seed)
    return plan._replace(
        folds=[Fold(*(np.concatenate([rows[i] for i in own]) for own in f)) for f in plan.folds],
        clusters=None if plan.clusters is None else plan.clusters[spells.subject],
    )


def _plan(
    data: pd.DataFrame,
    strata: Any,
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
        return _grouped(data, groups, k, rng)
    k = checks.whole("k", min(_USUAL_FOLDS, len(data)) if k is None else k, 2, len(data))
    order = rng.permutation(_order_by_values(data))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    return Plan(f"{k} folds", [Fold(order[i::k], order[i::k]) for i in range(k)])


def _order_by_values(data: pd.DataFrame) -> Indices:
    """Sorted by each column in turn: neither the formula nor a column added later changes it."""
    keys = np.zeros(len(data), dtype=np.intp)
    for _, series in data.items():
        with contextlib.suppress(TypeError, NotImplementedError):  # values that have no order
            codes = pd.factorize(series, sort=True)[0] + 1
            keys = np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]
        if keys.max() == len(data) - 1:
            break
    return np.argsort(keys, kind="stable")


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


def _grouped(data: pd.DataFrame, name: Any, k: Any, rng: np.random.Generator) -> Plan:
    codes, levels = _read_codes(data, name, "groups")
    fold_of, scheme = np.arange(len(levels)), f"leaving out each {name}"
    if k is not None:
        k = checks.whole(f"With {len(levels):,} groups, k", k, 2, len(levels))
        fold_of, scheme = rng.permutation(fold_of) % k, f"{k} folds of {name}"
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
    scheme = f"forward in {name} from {_named(periods[first])}, horizon {horizon}"
    return Plan(scheme, folds, codes, (f"The earlier {count_rows(edges[first])} only train.",))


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

"""Read the outcome as its family needs it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.design import columns, limits, surv
from polgp.design.codebook import VALUE_LABELS
from polgp.design.doubts import binary_doubts, total_doubts, unanswered_doubts
from polgp.design.expressions import Expression, State
from polgp.design.factors import check_row_wise
from polgp.design.frames import column
from polgp.design.spelling import check_spelling, check_typing, fold_text
from polgp.design.variables import Variable
from polgp.design.wording import count_rows, listing, quoted
from polgp.errors import DataError, FormulaError

KINDS = ("continuous", "binary", "share", "count", "amount", "ordinal", "nominal", "duration")
_ANSWERS = (("no", "yes"), ("false", "true"), ("n", "y"))


@dataclass(frozen=True, eq=False)
class Response:
    name: str  # as written
    values: Array  # numbers, 0 or 1, successes, counts, or the codes of ordered levels
    trials: Array | None = None  # for cbind
    levels: tuple[Any, ...] = ()  # binary: those coded 0 and 1; or else all, in order
    doubts: tuple[str, ...] = ()  # warnings about the values or their coding
    counts: Array | None = None  # (levels, rows), for a cbind of categories
    times: Array | None = None  # for Surv, (2, rows): starts and stops. The values mark events


@dataclass(frozen=True, eq=False)
class ResponseReader:
    name: str
    kind: str
    parts: tuple[Expression, ...]
    states: tuple[State, ...] = field(default_factory=lambda: ({}, {}, {}))

    def learn(self, data: pd.DataFrame) -> Response:
        """Check the outcome against its kind, and choose its coding."""
        parts = self._evaluate(data, learning=True)
        if self.kind == "duration":
            response = self._code(parts, surv.event_coding(parts))
            assert response.times is not None
            surv.check_events(self.name, response.values, response.times)
            return response
        levels: tuple[Any, ...] = ()
        if self.kind == "nominal":
            levels = _nominal_levels(self.name, parts)
        elif len(parts) == 2:
            levels = (self.parts[1].label, self.parts[0].label)
        elif self.kind == "binary":
            levels = _binary_levels(parts[0])
        elif self.kind == "ordinal":
            levels = _ordinal_levels(parts[0])
        response = self._code(parts, levels)
        values, trials = response.values, response.trials
        if trials is None and values.min() == values.max():
            raise _constant(self.name, columns.plain(values[0]))
        if response.counts is not None:
            if empty := [
                own for own, n in zip(levels, response.counts, strict=True) if not n.any()
            ]:
                raise DataError(f"Nobody is in {listing(empty)}. Take it out of {self.name}.")
        elif trials is not None and (not values.any() or (values == trials).all()):
            raise DataError(f"The outcome {self.name} needs some successes and some failures.")
        return replace(response, doubts=self._doubts(data, levels))

    def _doubts(self, data: pd.DataFrame, levels: tuple[Any, ...]) -> tuple[str, ...]:
        if len(self.parts) > 1 or not levels:
            names = (name for part in self.parts for name in part.variables)
            return next(filter(None, (total_doubts(data[name]) for name in names)), ())
        doubts = unanswered_doubts(self.name, levels)
        if self.kind == "binary" and not doubts:
            labels = data.attrs.get(VALUE_LABELS, {}).get(self.name, {})
            doubts = binary_doubts(self.name, levels, labels)
        return doubts

    def read(self, data: pd.DataFrame, levels: tuple[Any, ...]) -> Response:
        return self._code(self._evaluate(data, learning=False), levels)

    def _evaluate(self, data: pd.DataFrame, learning: bool) -> list[pd.Series]:
        if len(self.parts) > 2 and self.kind not in ("nominal", "duration"):
            raise FormulaError(
                f"{self.name} must have the form cbind(successes, failures), or else needs "
                "family='multinomial'."
            )
        if len(self.parts) == 2 and self.kind not in ("binary", "nominal", "duration"):
            raise FormulaError(f"The outcome {self.name} needs family='binomial'.")
        parts = []
        for part, state in zip(self.parts, self.states, strict=False):
            used = {name: _complete(column(data, name, "the outcome")) for name in part.variables}
            if part.is_variable:
                parts.append(used[part.label])
                continue
            operands = {name: _operand(series) for name, series in used.items()}
            value = part.evaluate(operands, state)
            if learning and check_row_wise(part, value, operands, state).shape[1] != 1:
                raise FormulaError(f"The outcome {part.label} must be one column.")
            series = pd.Series(value if isinstance(value, pd.Series) else np.ravel(value))
            bad = ~np.isfinite(series) if series.dtype.kind == "f" else series.isna()
            if bad.any():
                raise DataError(
                    f"The outcome {part.label} is not finite in {count_rows(int(bad.sum()))}. "
                    "Drop those rows or use another transform; counts with zeros suit "
                    "family='poisson' or 'negbinomial'."
                )
            parts.append(series.rename(part.label))
        return parts

    def _code(self, parts: list[pd.Series], levels: tuple[Any, ...]) -> Response:
        if self.kind == "duration":
            times, events = surv.read_times(parts), surv.read_events(parts, levels)
            return Response(self.name, events, levels=levels, times=times)
        if len(parts) > 1:
            whose = "in each category" if self.kind == "nominal" else "of successes and of failures"
            remedy = f"cbind takes the numbers {whose}, not shares or totals."
            counts = np.array([_counts(part, remedy) for part in parts])
            if empty := np.count_nonzero((trials := counts.sum(axis=0)) == 0):
                raise DataError(f"{self.name} has no trials in {count_rows(empty)}. Drop them.")
            if self.kind == "nominal":
                positions = np.arange(len(counts)) @ counts
                return Response(self.name, positions, trials, levels, counts=counts)
            return Response(self.name, counts[0], trials, levels)
        series = parts[0]
        if self.kind == "continuous":
            values = _numbers(series)
        elif self.kind == "count":
            values = _counts(
                series,
                "For a rate, model the count and add offset(log(exposure)); for an amount that "
                "cannot be negative, use family='poisson'.",
            )
        elif self.kind == "amount":
            values = _amounts(series)
        elif self.kind == "share":
            values = _shares(series)
        else:
            if self.kind == "binary" and _answers(levels):
                series = _respell(series, levels)
            storage = "date" if isinstance(levels[0], pd.Timestamp) else "label"
            coder = Variable(self.name, "categorical", levels, storage=storage)
            values = coder.codes(series).astype(float)
        return Response(self.name, values, None, levels)


def _complete(series: pd.Series) -> pd.Series:
    missing = np.count_nonzero(columns.is_missing(series))
    if missing:
        raise DataError(f"The outcome {series.name!r} is missing in {count_rows(missing)}.")
    return series


def _operand(series: pd.Series) -> Any:
    storage = columns.storage_of(series)
    if storage == "boolean":
        return series.to_numpy(dtype=bool)
    if storage == "label":
        codes, levels = _checked_levels(series)
        if not columns.all_numbers(levels):
            order = columns.declared_order(series)
            return pd.Categorical(levels, order or levels, ordered=bool(order))[codes]
    return columns.as_numbers(series)


def _checked_levels(series: pd.Series) -> tuple[Any, list[Any]]:
    codes, levels = columns.as_levels(series)
    if columns.storage_of(series) == "label":
        columns.check_text(series, levels, can_wrap=False)
        check_spelling(series.name, levels)
    return codes, levels


def _constant(name: object, value: Any) -> DataError:
    return DataError(
        f"The outcome {name!r} is constant: it is {value!r} in every row used, so there is "
        "nothing to explain. Check how it was coded and which rows were kept."
    )


def _numbers(series: pd.Series) -> Array:
    if columns.storage_of(series) == "label":
        levels = _checked_levels(series)[1]
        if not columns.all_numbers(levels):
            raise DataError(
                f"The outcome {series.name!r} holds {listing(levels)}, but this family needs "
                "numbers. Use family='binomial' for two categories, family='ordinal' for ordered "
                "ones and family='multinomial' for others, or convert it with pd.to_numeric."
            )
    return columns.as_numbers(series).copy()


def _counts(series: pd.Series, remedy: str) -> Array:
    values = _numbers(series)
    counts = np.round(values)
    # A count recovered as share * total is whole only up to rounding.
    bad = (counts < 0) | (np.abs(values - counts) > 1e-8)
    if bad.any():
        raise DataError(
            f"The outcome {series.name!r} must hold counts (0, 1, 2, ...), but does not in "
            f"{count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. {remedy}"
        )
    return counts


def _amounts(series: pd.Series) -> Array:
    values = _numbers(series)
    whole = np.round(values)
    if whole.any() and np.abs(values - whole).max() <= 1e-8:
        values = whole
    if (bad := values < 0).any():
        raise DataError(
            f"The outcome {series.name!r} must hold counts or amounts of 0 or more, but is "
            f"negative in {count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. Set codes for "
            "missing values to NaN, or use family='gaussian'."
        )
    return values


def _shares(series: pd.Series) -> Array:
    values = _numbers(series)
    # A share found as a sum of others may pass 1 by rounding, also in single precision.
    if (bad := np.abs(values - 0.5) > 0.5 + 1e-6).any():
        remedy = "Divide it by its total, and set codes for missing values to NaN."
        if values.min() >= 0 and values.max() <= 100:
            remedy = f"If it is a percentage, write {quoted(str(series.name))} / 100 ~ ..."
        raise DataError(
            f"The outcome {series.name!r} must hold shares from 0 to 1, but does not in "
            f"{count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. {remedy}"
        )
    return np.clip(values, 0, 1)


def _answers(levels: Any) -> tuple[Any, ...]:
    """The spellings of no and yes, if the levels are nothing else."""
    if not all(isinstance(level, str) for level in levels):
        return ()
    spellings = {fold_text(level): level for level in levels}
    pair = next((pair for pair in _ANSWERS if set(pair) == set(spellings)), ())
    return tuple(spellings[answer] for answer in pair)


def _respell(series: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    codes, values = columns.distinct(series)
    spellings = {fold_text(level): level for level in levels}
    respelt = [spellings.get(fold_text(str(value)), value) for value in values]
    return pd.Series(np.array(respelt, dtype=object)[codes], name=series.name)


def _binary_levels(series: pd.Series) -> tuple[Any, ...]:
    name, levels = series.name, columns.as_levels(series)[1]
    if answers := _answers(levels):
        return answers
    if len(levels) == 1:
        raise _constant(name, levels[0])
    if len(levels) == 2:
        # With two values it does not matter that only one of them has a label.
        if all(isinstance(level, str) for level in levels):
            _checked_levels(series)
        elif columns.storage_of(series) == "number":
            columns.as_numbers(series)
        return tuple(levels)
    _checked_levels(series)
    check_typing(name, levels)
    if columns.all_numbers(levels) and min(levels) >= 0 and max(levels) <= 1:
        remedy = (
            "For proportions, use family='fractional', or give the counts behind them: "
            "cbind(successes, failures) ~ ..."
        )
    else:
        remedy = (
            f"Choose the event, as in I({name} == {levels[-1]!r}) ~ ...; set codes for missing "
            "answers to NaN; or use family='ordinal' for ordered levels, family='multinomial' "
            "for others, and cbind(successes, failures) for counts."
        )
    raise DataError(
        f"A binomial outcome has two values, but {name!r} has {len(levels):,}: "
        f"{listing(levels)}. {remedy}"
    )


def _nominal_levels(name: str, parts: list[pd.Series]) -> tuple[Any, ...]:
    if len(parts) > 1:
        levels = [part.name for part in parts]
        if len(set(levels)) < len(levels):
            raise FormulaError(f"{name} names a category twice. Name each once.")
    else:
        levels = _checked_levels(parts[0])[1]
        check_typing(name, levels)
    if len(levels) == 1:
        raise _constant(name, levels[0])
    if len(levels) > limits.MAX_CATEGORIES:
        raise DataError(
            f"A multinomial outcome has at most {limits.MAX_CATEGORIES} categories, but {name!r} "
            f"has {len(levels):,}. Merge the rare ones."
        )
    return tuple(levels)


def _ordinal_levels(series: pd.Series) -> tuple[Any, ...]:
    name = series.name
    # An ordered categorical says all that is needed, even if only its ends have labels.
    ordered = bool(columns.declared_order(series))
    levels = (columns.as_levels if ordered else _checked_levels)(series)[1]
    check_spelling(name, levels)
    if len(levels) == 1:
        raise _constant(name, levels[0])
    if len(levels) == 2:
        raise DataError(
            f"An ordinal outcome needs at least 3 levels, but {name!r} has only "
            f"{listing(levels)}. Use family='binomial'."
        )
    if len(levels) > limits.MAX_CATEGORIES:
        raise DataError(
            f"An ordinal outcome has at most {limits.MAX_CATEGORIES} levels, but {name!r} has "
            f"{len(levels):,}. Use family='gaussian', or merge levels with pd.cut."
        )
    if not ordered and any(isinstance(level, str) for level in levels):
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        categories = [str(level) for level in (series.dtype.categories if declared else levels)]
        if not declared or categories in (sorted(categories), sorted(categories, key=str.casefold)):
            raise DataError(
                f"The order of the levels of {name!r} ({listing(levels)}) is not known. Give it, "
                f"lowest first: data[{name!r}] = pd.Categorical(data[{name!r}], "
                "categories=[...], ordered=True)."
            )
    return tuple(levels)

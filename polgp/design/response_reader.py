"""Read the outcome as its family needs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import columns
from polgp.data.frames import column
from polgp.data.outcome_columns import (
    binary_levels,
    checked_levels,
    constant_outcome,
    no_and_yes,
    nominal_levels,
    ordinal_levels,
    read_amounts,
    read_counts,
    read_numbers,
    read_shares,
    respelt_as,
)
from polgp.data.variables import Variable
from polgp.errors import DataError, FormulaError
from polgp.formula import surv
from polgp.formula.expressions import Expression, State, check_row_wise
from polgp.formula.whole_columns import state_from
from polgp.wording import count_rows, listing

KINDS = ("continuous", "binary", "share", "count", "amount", "ordinal", "nominal", "duration")


@dataclass(frozen=True, eq=False)
class Response:
    name: str  # as written
    values: Array  # numbers, 0 or 1, successes, counts, or the codes of ordered levels
    trials: Array | None = None  # for cbind
    levels: tuple[Any, ...] = ()  # binary: those coded 0 and 1; or else all, in order
    counts: Array | None = None  # (levels, rows), for a cbind of categories
    times: Array | None = None  # for Surv, (2, rows): starts and stops. The values mark events


@dataclass(frozen=True, eq=False)
class ResponseReader:
    name: str
    kind: str
    parts: tuple[Expression, ...]
    states: tuple[State, ...]  # one for each part

    def learn(self, data: pd.DataFrame, whole: pd.DataFrame) -> Response:
        """Check the outcome against its kind, and choose its coding. `data` are the rows of
        `whole` that are in use."""
        parts = self._evaluate(data, learning=True)
        if self.kind == "duration":
            event = self.parts[-1]
            every = whole[event.label] if event.is_variable else parts[-1]
            response = self._code(parts, surv.event_coding(parts, every))
            assert response.times is not None
            surv.check_events(self.name, response.values, response.times)
            return response
        levels: tuple[Any, ...] = ()
        if self.kind == "nominal":
            levels = nominal_levels(self.name, parts)
        elif len(parts) == 2:
            levels = (self.parts[1].label, self.parts[0].label)
        elif self.kind == "binary":
            levels = binary_levels(parts[0])
        elif self.kind == "ordinal":
            levels = ordinal_levels(parts[0])
        response = self._code(parts, levels)
        values, trials = response.values, response.trials
        if trials is None and values.min() == values.max():
            raise constant_outcome(self.name, columns.plain(values[0]))
        if response.counts is not None:
            if empty := [
                level for level, n in zip(levels, response.counts, strict=True) if not n.any()
            ]:
                raise DataError(f"Nobody is in {listing(empty)}. Take it out of {self.name}.")
        elif trials is not None and (not values.any() or (values == trials).all()):
            raise DataError(f"The outcome {self.name} needs some successes and some failures.")
        return response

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
            counts = np.array([read_counts(part, remedy) for part in parts])
            if empty := np.count_nonzero((trials := counts.sum(axis=0)) == 0):
                raise DataError(f"{self.name} has no trials in {count_rows(empty)}. Drop them.")
            if self.kind == "nominal":
                positions = np.arange(len(counts)) @ counts
                return Response(self.name, positions, trials, levels, counts=counts)
            return Response(self.name, counts[0], trials, levels)
        series = parts[0]
        if self.kind == "continuous":
            values = read_numbers(series)
        elif self.kind == "count":
            values = read_counts(
                series,
                "For a rate, model the count and add offset(log(exposure)); for an amount that "
                "cannot be negative, use family='poisson'.",
            )
        elif self.kind == "amount":
            values = read_amounts(series)
        elif self.kind == "share":
            values = read_shares(series)
        else:
            if self.kind == "binary" and no_and_yes(levels):
                series = respelt_as(series, levels)
            storage = "date" if isinstance(levels[0], pd.Timestamp) else "label"
            coder = Variable(self.name, "categorical", levels, storage=storage)
            values = coder.codes(series).astype(float)
        return Response(self.name, values, None, levels)


def outcome_state(part: Expression, data: pd.DataFrame, whole: pd.DataFrame) -> State:
    if part.is_variable:
        return {}
    return state_from(whole, part, {name: _operand(data[name]) for name in part.variables})


def _complete(series: pd.Series) -> pd.Series:
    missing = np.count_nonzero(columns.is_missing(series))
    if missing:
        raise DataError(f"The outcome {series.name!r} is missing in {count_rows(missing)}.")
    return series


def _operand(series: pd.Series) -> Any:
    if columns.storage_of(series) == "label":
        checked_levels(series)
    return columns.as_operand(series)

"""One column of an outcome, read as the numbers or the levels that a family takes."""

from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import columns, limits
from polgp.data.spelling import check_spelling, check_typing, fold_text
from polgp.errors import DataError, FormulaError
from polgp.wording import count_rows, listing, quoted

_ANSWERS = (("no", "yes"), ("false", "true"), ("n", "y"))
_WHOLE = 1e-8  # a count recovered as share * total is whole only up to rounding
_PAST_ONE = 1e-6  # a share found as a sum of others may pass 1 so far, in single precision


def checked_levels(series: pd.Series) -> tuple[Any, list[Any]]:
    """Each row's code (rows,) and the levels, once labels that look misread are refused."""
    codes, levels = columns.as_levels(series)
    if columns.storage_of(series) == "label":
        columns.check_text(series, levels, can_wrap=False)
        check_spelling(series.name, levels)
    return codes, levels


def constant_outcome(name: object, value: Any) -> DataError:
    return DataError(
        f"The outcome {name!r} is constant: it is {value!r} in every row used, so there is "
        "nothing to explain. Check how it was coded and which rows were kept."
    )


def read_numbers(series: pd.Series) -> Array:
    if columns.storage_of(series) == "label":
        levels = checked_levels(series)[1]
        if not columns.all_numbers(levels):
            raise DataError(
                f"The outcome {series.name!r} holds {listing(levels)}, but this family needs "
                "numbers. Use family='binomial' for two categories, family='ordinal' for ordered "
                "ones and family='multinomial' for others, or convert it with pd.to_numeric."
            )
    return columns.as_numbers(series).copy()


def read_counts(series: pd.Series, remedy: str) -> Array:
    values = read_numbers(series)
    counts = np.round(values)
    bad = (counts < 0) | (np.abs(values - counts) > _WHOLE)
    if bad.any():
        raise DataError(
            f"The outcome {series.name!r} must hold counts (0, 1, 2, ...), but does not in "
            f"{count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. {remedy}"
        )
    return counts


def read_amounts(series: pd.Series) -> Array:
    values = read_numbers(series)
    whole = np.round(values)
    if whole.any() and np.abs(values - whole).max() <= _WHOLE:
        values = whole
    if (bad := values < 0).any():
        raise DataError(
            f"The outcome {series.name!r} must hold counts or amounts of 0 or more, but is "
            f"negative in {count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. Set codes for "
            "missing values to NaN, or use family='gaussian'."
        )
    return values


def read_shares(series: pd.Series) -> Array:
    values = read_numbers(series)
    if (bad := np.abs(values - 0.5) > 0.5 + _PAST_ONE).any():
        remedy = "Divide it by its total, and set codes for missing values to NaN."
        if values.min() >= 0 and values.max() <= 100:
            remedy = f"If it is a percentage, write {quoted(str(series.name))} / 100 ~ ..."
        raise DataError(
            f"The outcome {series.name!r} must hold shares from 0 to 1, but does not in "
            f"{count_rows(int(bad.sum()))}, such as {values[bad][0]:g}. {remedy}"
        )
    return np.clip(values, 0, 1)


def no_and_yes(levels: Any) -> tuple[Any, ...]:
    """The spellings of no and yes, if the levels are nothing else."""
    if not all(isinstance(level, str) for level in levels):
        return ()
    spellings = {fold_text(level): level for level in levels}
    pair = next((pair for pair in _ANSWERS if set(pair) == set(spellings)), ())
    return tuple(spellings[answer] for answer in pair)


def respelt_as(series: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    codes, values = columns.distinct(series)
    spellings = {fold_text(level): level for level in levels}
    respelt = [spellings.get(fold_text(str(value)), value) for value in values]
    return pd.Series(np.array(respelt, dtype=object)[codes], name=series.name)


def binary_levels(series: pd.Series) -> tuple[Any, ...]:
    """The outcome's two levels: failure, then success."""
    name, levels = series.name, columns.as_levels(series)[1]
    if answers := no_and_yes(levels):
        return answers
    if len(levels) == 1:
        raise constant_outcome(name, levels[0])
    if len(levels) == 2:
        # With two values it does not matter that only one of them has a label.
        if all(isinstance(level, str) for level in levels):
            checked_levels(series)
        elif columns.storage_of(series) == "number":
            columns.as_numbers(series)
        return tuple(levels)
    checked_levels(series)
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


def nominal_levels(name: str, parts: list[pd.Series]) -> tuple[Any, ...]:
    if len(parts) > 1:
        levels = [part.name for part in parts]
        if len(set(levels)) < len(levels):
            raise FormulaError(f"{name} names a category twice. Name each once.")
    else:
        levels = checked_levels(parts[0])[1]
        check_typing(name, levels)
    if len(levels) == 1:
        raise constant_outcome(name, levels[0])
    if len(levels) > limits.MAX_CATEGORIES:
        raise DataError(
            f"A multinomial outcome has at most {limits.MAX_CATEGORIES} categories, but {name!r} "
            f"has {len(levels):,}. Merge the rare ones."
        )
    return tuple(levels)


def ordinal_levels(series: pd.Series) -> tuple[Any, ...]:
    name = series.name
    # An ordered categorical says all that is needed, even if only its ends have labels.
    ordered = bool(columns.declared_order(series))
    levels = (columns.as_levels if ordered else checked_levels)(series)[1]
    check_spelling(name, levels)
    if len(levels) == 1:
        raise constant_outcome(name, levels[0])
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

"""Lining up several results row by row, and refusing those whose scores mean different things."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from polgp.errors import DataError, OptionError
from polgp.messages import on_validation, warn


class Validated(Protocol):
    """What pairing reads of a `CrossValidation`."""

    @property
    def scheme(self) -> str: ...

    @property
    def outcome(self) -> str: ...

    @property
    def kind(self) -> str: ...

    @property
    def by_answer(self) -> bool: ...

    def to_frame(self) -> pd.DataFrame: ...


def paired_rows(results: Mapping[Any, Validated]) -> dict[Any, pd.DataFrame]:
    """Each result's `to_frame()`, in one order, on the rows that all of them scored."""
    first_name, first = next(iter(results.items()))
    frames = {
        name: _aligned(f"{first_name!r} and {name!r}", first, result)
        for name, result in results.items()
    }
    scored = np.array([frame["elpd"].notna() for frame in frames.values()])
    shared = scored.all(axis=0)
    if not shared.any():
        raise DataError("No row was scored under every model. Print each result to see why.")
    if lost := np.count_nonzero(scored.any(axis=0) & ~shared):
        warn([on_validation.rows_not_shared(lost, shared.sum())], stacklevel=3)
    return {name: frame[shared] for name, frame in frames.items()}


def _aligned(both: str, first: Validated, second: Validated) -> pd.DataFrame:
    def unless_irt(remedy: str) -> str:
        return "" if first.by_answer or second.by_answer else remedy

    if first.scheme != second.scheme:
        raise OptionError(
            f"{both} were validated differently ({first.scheme}; {second.scheme}), so they "
            "answer different questions. Call cv() on each with the same arguments."
            + unless_irt(
                " Its groups= may be False. Or give the fits the same groups= and the same fixed "
                "effects within them."
            )
        )
    if first.kind != second.kind and {first.kind, second.kind} & {"share", "amount"}:
        raise OptionError(
            f"{both} cannot be compared: one models only the outcome's mean, and its score is no "
            "density. Compare the rmse of their loo() instead."
        )
    if (first.kind == "continuous") != (second.kind == "continuous"):
        raise OptionError(
            f"{both} cannot be compared: one scores a density, which depends on the outcome's "
            "units, and the other a probability. Compare the rmse of their loo() instead."
        )
    mine = first.to_frame()
    theirs = _in_order(both, mine.index, second.to_frame())

    def differ(name: str) -> bool:
        left, right = mine.get(name, 1), theirs.get(name, 1)
        return not np.allclose(left, right, rtol=1e-9, atol=0)

    if differ("observed") or differ("trials") or differ("duration"):
        same_name = first.outcome == second.outcome
        raise DataError(
            f"{both} have different values of the outcome {first.outcome} in rows with the same "
            "index. Fit both to the same DataFrame."
            if same_name
            else f"{both} have different outcomes ({first.outcome} and {second.outcome}), and a "
            "score changes with the outcome's scale. Give both the same left-hand side."
        )
    if differ("weight"):
        raise OptionError(
            f"{both} have different sampling weights, so their scores describe different "
            "populations. Give both the same weights=."
        )
    if differ("fold"):
        raise OptionError(
            f"{both} were dealt different folds. Fit both to the same DataFrame and give cv() the "
            "same seed=." + unless_irt(" Or put the folds in a column and name it in groups=.")
        )
    return theirs


def _in_order(both: str, index: pd.Index, frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.equals(index):
        return frame
    if len(frame) == len(index) and frame.index.is_unique and index.is_unique:
        alike = frame.index.nlevels == index.nlevels
        if alike and ((positions := frame.index.get_indexer(index)) >= 0).all():
            return frame.iloc[positions].set_axis(index)
    raise DataError(
        f"{both} were fitted on different rows ({len(index):,} and {len(frame):,}, matched by "
        "the index), and scores are sums over rows. If missing values are the cause, fit both "
        "to data.dropna(subset=[every variable that either uses])."
    )

"""Checks on single arguments. Each takes the argument's name for its message, and returns the
value as a plain Python one or raises `OptionError`."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polgp.errors import OptionError
from polgp.wording import listing, shown


def choice(argument: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise OptionError(f"{argument} must be one of {listing(choices, 9)}, not {shown(value)}.")
    return bool(value) if isinstance(value, np.bool_) else value


def flag(argument: str, value: Any) -> bool:
    return choice(argument, value, (True, False))


def whole(argument: str, value: Any, least: int, most: float = np.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        reach = f"of at least {least}" if np.isinf(most) else f"from {least} to {most:,}"
        raise OptionError(f"{argument} must be a whole number {reach}, not {shown(value)}.")
    return int(value)


def job_count(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise OptionError(
            f"n_jobs must be a number of workers, or -1 for all, not {shown(n_jobs)}."
        )
    return int(n_jobs)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))


def significance(alpha: Any) -> float:
    if not (is_number(alpha) and 0 < alpha < 1):
        raise OptionError(f"alpha must lie between 0 and 1 (0.05 gives 95%), not {shown(alpha)}.")
    return float(alpha)


def mapping(argument: str, value: Any, example: str) -> dict[Any, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping | pd.Series):
        raise OptionError(f"{argument} must be a mapping such as {example}, not {shown(value)}.")
    return dict(value.items())


def names(argument: str, value: Any) -> tuple[str, ...]:
    """One name or several, without repeats."""
    if value is None:
        return ()
    listed = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    # A set has no order, so the same call would give different tables.
    unsuited = isinstance(value, pd.Series | pd.DataFrame | Mapping | set | frozenset)
    if unsuited or not all(isinstance(name, str) for name in listed):
        raise OptionError(
            f"{argument} takes a column's name or a list of names, not {type(value).__name__}. "
            "Put the values in a column of the data, and give its name."
        )
    return tuple(dict.fromkeys(listed))


def file_path(path: object, example: str) -> Path:
    """A path to save to or load from. `example` is a file's name, for the message."""
    wanted = f"path must name a file, such as {example!r}"
    if not isinstance(path, str | PathLike):
        raise OptionError(f"{wanted}, not {type(path).__name__}.")
    file = Path(path).expanduser()
    if file.is_dir():  # an empty name is the current folder
        raise OptionError(f"{wanted}, not the folder {str(path)!r}." if path else f"{wanted}.")
    return file

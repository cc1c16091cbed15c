"""Which rows a fit uses, what they weigh, and which clusters they are in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.data.columns import is_missing
from polgp.design import column, read_groups, read_weights
from polgp.errors import DataError, OptionError
from polgp.fitting.options import Options
from polgp.messages import Message, on_data
from polgp.wording import count_rows


def evaluated_subset(subset: Any, data: pd.DataFrame, scope: Mapping[str, Any]) -> Mask | None:
    """`scope` has the variables that `@name` may mean. A missing answer leaves the row out."""
    if subset is None:
        return None
    mask = subset
    if isinstance(subset, str):
        try:
            mask = data.eval(subset, local_dict=dict(scope), global_dict={}, engine="python")
        except Exception as error:  # it is the user's code, and may fail in any way
            cause = " ".join(str(error).split())
            raise OptionError(f"subset={subset!r} cannot be evaluated: {cause}.") from error
    if isinstance(mask, pd.Series) and not mask.index.equals(data.index):
        if not (mask.index.is_unique and data.index.isin(mask.index).all()):
            raise OptionError("subset has another index than the data. Pass its .to_numpy().")
        mask = mask.reindex(data.index)
    values = np.asarray(mask, dtype=None if hasattr(mask, "dtype") else object)
    if values.shape != (len(data),) or pd.api.types.infer_dtype(values) != "boolean":
        raise OptionError(
            "subset must be a condition such as 'age >= 18', or True or False for each of the "
            f"{len(data):,} rows."
        )
    chosen = np.where(pd.isna(values), False, values).astype(bool)
    if not chosen.any():
        raise DataError("subset leaves no row. Check the condition.")
    return chosen


def allowed_rows(
    data: pd.DataFrame, options: Options, subset: Mask | None
) -> tuple[Mask | None, list[Message]]:
    """The rows of the subset that have some weight, and notes on the others."""
    allowed, notes = subset, []
    if allowed is not None:
        notes.append(on_data.outside_subset(int((~allowed).sum())))
    if options.weights is not None:
        known = ~is_missing(column(data, options.weights, "weights"))
        known &= True if allowed is None else allowed
        zero = np.zeros(len(data), dtype=bool)
        zero[known] = read_weights(data[[options.weights]][known], options.weights, zeros=True) == 0
        if zero.any():
            allowed = ~zero if allowed is None else allowed & ~zero
            notes.append(on_data.zero_weights(int(zero.sum())))
    return allowed, notes


def read_row_weights(data: pd.DataFrame, options: Options, *types: str) -> Array | None:
    """The column of weights, if it is of one of these types."""
    if options.weights is None or options.weight_type not in types:
        return None
    weights = read_weights(data, options.weights)
    if options.weight_type == "frequency" and (broken := np.count_nonzero(weights % 1)):
        raise DataError(
            f"The frequencies {options.weights!r} are not whole in {count_rows(broken)}. If they "
            "are sampling weights, leave weight_type= out."
        )
    return weights


def nested(codes: Indices, strata: Indices) -> Indices:
    """Units with the same label in different strata are different units."""
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def read_strata(data: pd.DataFrame, options: Options) -> tuple[Indices, list[Any]]:
    """Each row's stratum (-1 where a column is missing), and the strata's labels."""
    read = [read_groups(data, name, "strata") for name in options.strata_columns]
    if len(read) == 1:
        return read[0]
    codes, stratum = (
        np.column_stack([column_codes for column_codes, _ in read]),
        np.full(len(data), -1),
    )
    known = (codes >= 0).all(axis=1)
    cells, inverse = np.unique(codes[known], axis=0, return_inverse=True)
    stratum[known] = inverse.ravel()
    labels = zip(
        *([levels[code] for code in cells[:, j]] for j, (_, levels) in enumerate(read)), strict=True
    )
    return stratum, list(labels)


def cluster_codes(data: pd.DataFrame, options: Options) -> list[Indices]:
    codes = [read_groups(data, name, "groups")[0] for name in options.groups]
    if options.strata is None or not codes:
        return codes
    return [nested(codes[0], read_strata(data, options)[0])]


def check_clusters(data: pd.DataFrame, options: Options) -> None:
    for name, codes in zip(options.groups, cluster_codes(data, options), strict=True):
        if codes.min() == codes.max():
            raise DataError(f"{name!r} (in groups) has one value. Clustering needs several.")


def effective_weights(weights: Array) -> Array:
    """Scaled to sum to Kish's effective sample size, so that their own scale does not matter."""
    weights = np.maximum(weights / weights.max(), 1e-30)  # less would overflow, and counts no less
    return weights * weights.sum() / (weights @ weights)

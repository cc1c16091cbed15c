"""Weights of no stated type: sampling weights, unless they may be the counts of a table."""

from dataclasses import replace
from math import prod

import pandas as pd

from polgp.design import Design, read_weights
from polgp.errors import OptionError
from polgp.fitting.options import Options

_LEAST_FILLED = 0.25  # of the cells. A sample that filled so many would have rows that are alike


def with_weight_type(options: Options, design: Design, remedy: str) -> Options:
    """`remedy` says what to do with counts."""
    if options.weight_type != "auto":
        return options
    assert options.weights is not None
    weights = read_weights(design.data, options.weights)
    if not (weights % 1).any() and weights.max() > 1 and _is_table(design, options.weights):
        raise OptionError(
            f"The weights {options.weights!r} are whole, and each row is a cell of a table. If "
            f"they count observations, so that N is {weights.sum():,.0f}, {remedy}. If the "
            f"{len(weights):,} rows are themselves the sample, give weight_type='sampling'."
        )
    return replace(options, weight_type="sampling")


def _is_table(design: Design, weights: str) -> bool:
    """Whether the outcome is tabulated against the predictors, and perhaps further columns."""
    data, reader = design.data, design.recipe.response
    assert reader is not None
    outcomes = list(dict.fromkeys(name for part in reader.parts for name in part.variables))
    used = list(dict.fromkeys([*outcomes, *(name for name in design.variables if name in data)]))
    counts = {name: _n_values(data[name]) for name in used}
    has_room = len(data) >= _LEAST_FILLED * prod(counts.values())
    if not has_room or max(counts[name] for name in outcomes) > max(len(data) // 2, 2):
        return False
    # A table may have dimensions that the model leaves out, and shares that follow its counts.
    further = {name: _n_values(data[name]) for name in data.columns.difference([*used, weights])}
    repeats = data.duplicated(used).sum()
    for name in sorted(further, key=further.__getitem__):
        if not repeats or prod(counts.values()) * further[name] * _LEAST_FILLED > len(data):
            break
        left = data.duplicated([*counts, name]).sum()
        if left < repeats and data.groupby(weights)[name].nunique().max() > 1:
            counts[name], repeats = further[name], left
    # In a panel, unit and time tell the rows apart. In a table, that takes the outcome too.
    others = [name for name in counts if name not in outcomes]
    return not repeats and (not others or data.duplicated(others).mean() >= _LEAST_FILLED)


def _n_values(series: pd.Series) -> int:
    try:
        return int(series.nunique(dropna=False))
    except TypeError:  # lists, which are no dimension of a table
        return len(series)

"""Designs for the first release's fits, built again from their formulas and data.

A "node" is a value as JSON; `decode` and `encode` turn one into a Python value and back.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.design import Design
from polgp.errors import PolgpError
from polgp.fitting import Options
from polgp.fitting.functionals import value_rows
from polgp.fitting.rows.designs import read_designs
from polgp.storage.codec import Decoder, Encoder
from polgp.storage.format_1_formulas import for_r
from polgp.storage.schema import DesignChanged, checksums, verified

Nodes = dict[str, Any]


class Function(NamedTuple):
    """What a file has of one latent function: the mean, or the noise."""

    fit: Nodes  # the fields of its "fit" record
    columns: list[str]  # of its trend
    checksums: Array  # (2, inputs + columns + 1), as `schema.checksums` gives them


def add_designs(
    functions: Mapping[str, Function],
    formula: str,
    data: pd.DataFrame,
    kept: Mask,
    decode: Decoder,
    encode: Encoder,
) -> None:
    """Give each function's record its design and its model's rows. The mean is named ""."""
    options = decode(functions[""].fit["options"])
    designs, orders = _first_that_matches(functions, formula, data, options)
    designs[""] = replace(designs[""], kept=kept)
    for name, (fit, columns, _) in functions.items():
        order = orders[name]
        design = replace(designs[name], data=data, columns=tuple(columns[j] for j in order))
        fit["design"] = encode(design)
        if "noise" in designs and fit["options"]["options"].get("noise"):
            fit["options"]["options"]["noise"] = designs["noise"].formula
        model = fit["posterior"]["posterior"]["mode"]["conditional"]["model"]["model"]
        first_of_each = np.unique(decode(model["row_of"]), return_index=True)[1]
        model["rows"] = encode(value_rows(design.encoded)[first_of_each])
        trend = model["trend"]["trend"]
        trend |= {part: encode(decode(trend[part])[order]) for part in ("mean", "root")}


def _first_that_matches(
    functions: Mapping[str, Function], formula: str, data: pd.DataFrame, options: Options
) -> tuple[dict[str, Design], dict[str, Indices]]:
    # The first release kept values apart that differ only by rounding, as objects still are.
    exact = data.astype(dict.fromkeys(data.select_dtypes("floating"), object))
    failure: Exception = DesignChanged()
    for text, reading in _readings(formula, data, options):
        for rows in (data, exact):
            try:
                design, further, *_ = read_designs(text, rows, reading)
                designs = {"": design, **further}
                return designs, {name: _order(designs[name], functions[name]) for name in functions}
            except (PolgpError, DesignChanged) as error:
                failure = error
    raise failure


def _readings(formula: str, data: pd.DataFrame, options: Options) -> Iterator[tuple[str, Options]]:
    """Most formulas mean what they meant, and are left as the user wrote them."""
    yield formula, options
    with suppress(PolgpError):
        noise = options.noise and for_r(options.noise, data)
        yield for_r(formula, data), replace(options, noise=noise)


def _order(design: Design, saved: Function) -> Indices:
    """Each trend column's place in the file. Raises unless the arrays are the fitted ones."""
    from scipy.optimize import linear_sum_assignment

    found, n_inputs = checksums(design.encoded), design.encoded.X.shape[1]
    if found.shape != saved.checksums.shape or len(design.columns) != len(saved.columns):
        raise DesignChanged
    trend = slice(n_inputs, -1)
    gaps = np.abs(found[0, trend, None] - saved.checksums[0, trend])
    order = linear_sum_assignment(gaps)[1]
    verified(design.encoded, saved.checksums[:, np.r_[:n_inputs, n_inputs + order, -1]])
    return order

"""The ties that the formula itself states: a treatment follows the columns of its product."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data.variables import Variable
from polgp.design.ties.following import Tie
from polgp.formula.derived import Product


def product_tie(product: Product, variables: Mapping[str, Variable]) -> Tie:
    return Tie(product.name, product.sources, partial(_values, product, variables))


def _values(product: Product, variables: Mapping[str, Variable], *given: Array) -> Array:
    operands = {}
    for name, values in zip(product.sources, given, strict=True):
        if (variable := variables[name]).levels:
            values = pd.Categorical.from_codes(values.astype(np.intp), dtype=variable.dtype)
        operands[name] = variable.operand(pd.Series(values))
    values, levels = product.of(operands), variables[product.name].levels
    return np.abs(values[:, None] - np.array(levels, float)).argmin(axis=1) if levels else values

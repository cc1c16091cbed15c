"""What a file leaves out: columns that the model does not use, and labels that it does not need."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Mask
from polgp.data.columns import plain
from polgp.data.frames import RENUMBERED, numbers_rows, only_columns
from polgp.design import Design, Variable
from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.formula.derived import Shift
from polgp.formula.parsing import Formula
from polgp.storage.formulas import formulas_of
from polgp.wording import suggest

_INDEX = "index"


class Keep:
    """One call's `keep=`, which each part of the result is trimmed by."""

    def __init__(self, keep: Any) -> None:
        self.everything = isinstance(keep, str) and keep == "all"
        self.names = () if self.everything else checks.names("keep", keep)
        self._offered: dict[Any, None] = {}
        self._counted: set[str] = set()  # columns whose unused categories the model needs too

    def check_found(self) -> None:
        """Once everything has been trimmed."""
        for name in self.names:
            if name not in self._offered and name != _INDEX:
                raise OptionError(
                    f"{name!r} (in keep) is not a column that this result holds. "
                    f"{suggest(name, self._offered)}"
                )

    def columns(
        self, data: pd.DataFrame, needed: Collection[str], formulas: Sequence[Formula] = ()
    ) -> pd.DataFrame:
        self._offered |= dict.fromkeys(data)
        self._counted |= {name for formula in formulas for name in _counted(formula, data)}
        wanted = {*needed, *self.names}
        names = [name for name in data if self.everything or name in wanted]
        data = only_columns(data, names, [name for formula in formulas for name in formula.named])
        for name in names:
            if name not in self._counted and (fewer := _without_unused(data[name])) is not None:
                data[name] = fewer
        return data.set_axis(used_labels(data.index))

    def rows(self, data: pd.DataFrame, used: Mask | None = None) -> pd.DataFrame:
        """Labels such as people's names give way to positions among the rows passed in, of which
        `used` marks these."""
        index = data.index
        self._offered |= dict.fromkeys(filter(None, index.names))
        in_columns = all(name in data or name in self.names for name in index.names)
        if self.everything or _INDEX in self.names or in_columns or numbers_rows(index):
            return data.set_axis(used_labels(index))
        data = data.set_axis(np.arange(len(data)) if used is None else np.flatnonzero(used))
        data.attrs = data.attrs | {RENUMBERED: True}
        return data

    def variable(self, variable: Variable) -> Variable:
        if not variable.order or variable.name in self._counted:
            return variable
        used = set(map(plain, variable.levels))
        return replace(variable, order=tuple(level for level in variable.order if level in used))


def _counted(formula: Formula, data: pd.DataFrame) -> set[str]:
    """The columns that it takes positions in, or that it may compare by their order."""
    shifts = [
        recipe.expression
        for recipe in formula.derived.recipes.values()
        if isinstance(recipe, Shift)
    ]
    every = [*formula.outcome, *(atom.expression for atom, _ in formula.uses), *shifts]
    every += [
        margin.expression for product in formula.derived.products for margin in product.margins
    ]
    compared = {
        name
        for expression in every
        if re.search(r"[<>]|between|clip", expression.code)
        for name in expression.variables
        if getattr(data.dtypes.get(name), "ordered", False)
    }
    return {*formula.counted, *compared, *formula.derived.sources(compared)}


def _without_unused(values: pd.Series | pd.Index) -> Any:
    """None for a dtype that lists no values of its own."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.remove_unused_categories()
    if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "index_type"):  # Arrow's dictionary
        decoded = values.array.__arrow_array__().cast(values.dtype.pyarrow_dtype.value_type)
        return pd.arrays.ArrowExtensionArray(decoded.dictionary_encode())
    return None


def used_labels(index: pd.Index) -> pd.Index:
    """Without those of rows that are gone, which pandas remembers."""
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([used_labels(level) for level in index.levels])
    fewer = _without_unused(index)
    return index if fewer is None else pd.Index(fewer, name=index.name)


def _needed(designs: Iterable[Design]) -> set[str]:
    names = set[str]()
    for design in designs:
        reader, derived = design.recipe.response, design.recipe.derived
        names |= {name for name, variable in design.variables.items() if variable.role != "time"}
        names |= {name for part in (reader.parts if reader else ()) for name in part.variables}
        names |= set(derived.columns)
    return names


def trimmed_fit(fitted: Fitted, keep: Keep) -> Fitted:
    """The fit with only those columns and labels of the data that it needs or `keep` names."""
    options, formulas = fitted.options, list(formulas_of(fitted)[0].values())
    designs = [fitted.design, *fitted.parts.values()]
    needed = _needed(designs) | {*options.row_columns, *options.replicates}
    needed |= {*options.strata_columns, *filter(None, [options.fpc])}
    data = keep.rows(keep.columns(fitted.design.data, needed, formulas), fitted.design.kept)
    if (constant_groups := fitted.design.constant_groups) is not None:
        rows = keep.columns(constant_groups.data.reset_index(drop=True), needed, formulas)
        constant_groups = replace(constant_groups, data=rows)
    return replace(
        fitted,
        design=replace(fitted.design, data=data, constant_groups=constant_groups),
        parts={name: replace(own, data=data) for name, own in fitted.parts.items()},
    )

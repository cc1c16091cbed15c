"""How the levels of a categorical factor become trend columns, by formulaic's contrasts."""

from dataclasses import replace
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    PolyContrasts,
    TreatmentContrasts,
)

from polgp.arrays import Array
from polgp.data.variables import Variable
from polgp.errors import FormulaError
from polgp.formula.atoms import FactorAtom
from polgp.wording import suggest

_NO_BASE = TreatmentContrasts().base


def _contrasts(atom: FactorAtom) -> Any:
    usual = PolyContrasts if atom.ordered else TreatmentContrasts
    contrasts = usual if atom.contrasts is None else atom.contrasts
    if isinstance(contrasts, type) and issubclass(contrasts, Contrasts):
        contrasts = contrasts()
    if not isinstance(contrasts, Contrasts) or isinstance(contrasts, CustomContrasts):
        raise FormulaError(
            f"{atom.label} has contrasts that polgp does not know. Write "
            "C(x, contr.treatment(base='a')), or use contr.sum, .helmert, .diff or .poly."
        )
    return contrasts


def reference_level(atom: FactorAtom, variable: Variable) -> Any:
    """The level that the factor's treatment contrasts leave out, or else the first."""
    contrasts = _contrasts(atom)
    if not isinstance(contrasts, TreatmentContrasts):
        return variable.levels[0]
    if contrasts.base is _NO_BASE:
        return contrasts.get_drop_field(variable.levels, reduced_rank=False)
    code = -1 if isinstance(contrasts.base, list | dict | set) else variable.find(contrasts.base)
    if code < 0:
        raise FormulaError(
            f"The base {contrasts.base!r} in {atom.label} is not a level in the rows used. "
            f"{suggest(contrasts.base, variable.levels, 'levels')}"
        )
    return variable.levels[code]


def coding(
    atom: FactorAtom, variable: Variable, reduced: bool, lenient: bool
) -> tuple[Array, list[str]]:
    """The matrix with a row for each level and a column for each contrast, and their names."""
    levels = list(variable.levels)
    if reduced and len(levels) == 1:
        return np.empty((1, 0)), []
    contrasts = _contrasts(atom)
    if isinstance(contrasts, TreatmentContrasts):
        gone = lenient and contrasts.base is not _NO_BASE and variable.find(contrasts.base) < 0
        contrasts = replace(contrasts, base=levels[0] if gone else reference_level(atom, variable))
    try:
        matrix = np.ascontiguousarray(contrasts.get_coding_matrix(levels, reduced), dtype=float)
    except (ValueError, TypeError) as error:
        raise FormulaError(
            f"The contrasts in {atom.label} do not fit its levels: {error}"
        ) from error
    form = contrasts.get_factor_format(levels, reduced)
    fields = contrasts.get_coding_column_names(levels, reduced)
    return matrix, [form.format(name=atom.label, field=field) for field in fields]

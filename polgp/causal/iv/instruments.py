"""Read instruments as columns of numbers, each with variation that the controls lack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.causal.study import Study
from polgp.data.bounded_sample import numbers
from polgp.data.columns import as_levels
from polgp.data.variables import learn_variable
from polgp.design import Design, build_design
from polgp.errors import DataError, OptionError, SizeError
from polgp.fitting.rows.sample import cluster_codes
from polgp.formula.parsing import parse_formula
from polgp.formula.syntax import CATEGORICAL
from polgp.messages import Message, on_designs
from polgp.report import cells

_MOST_INSTRUMENTS = 50  # each takes a fit
_MOST_LEVELS = 80  # of a factor, before the controls make some redundant
_NO_PART = 1e-5  # of a standardised column in a linear dependence


class Instrument(NamedTuple):
    column: str
    is_factor: bool  # by C(), whatever the column holds


def read_instrument(text: str, data: pd.DataFrame) -> Instrument:
    if text in data or "(" not in text:
        return Instrument(text, False)
    if text.partition("(")[0].strip() in CATEGORICAL:
        (atom, _), *others = parse_formula(f"~ {text}", data).uses
        if not others and atom.expression.is_variable:
            return Instrument(atom.expression.variables[0], True)
    raise OptionError(
        f"An instrument is a column, or C(column) for its levels. Make {text!r} a column first."
    )


def no_variation_left(name: str) -> DataError:
    return DataError(
        f"The controls all but determine {name!r}, so none of its variation is left to use. "
        "Leave out the control or fixed effect that does."
    )


def instrument_columns(
    study: Study, instruments: Sequence[Instrument]
) -> tuple[dict[str, Array], list[Message]]:
    """Returns also a note on the levels that add nothing, as one judge in each court does."""
    parts = {
        instrument.column: _as_columns(study.used[instrument.column], instrument.is_factor)
        for instrument in instruments
    }
    columns = {label: values for part in parts.values() for label, values in part.items()}
    redundant = _redundant(study, columns)
    for name, part in parts.items():
        if set(part) <= set(redundant):
            if len(parts) == 1 or len(_redundant(study, part)) == len(part):
                raise no_variation_left(name)
            raise DataError(
                f"Given the controls, {name!r} is collinear with the other instruments. Drop it."
            )
    columns = {label: values for label, values in columns.items() if label not in redundant}
    _check_count(study, len(columns))
    return columns, [on_designs.redundant_instruments(redundant)] * bool(redundant)


def _as_columns(series: pd.Series, is_factor: bool) -> dict[str, Array]:
    name = str(series.name)
    if len(levels := tuple(as_levels(series)[1])) == 1:
        raise DataError(f"The instrument {name!r} is {levels[0]!r} in every row. It must vary.")
    variable, cleaned = learn_variable(series, "predictor", is_factor)
    values, levels = numbers(pd.Series(cleaned)), variable.levels
    if len(levels) <= 2:
        return {name: values}
    if len(levels) > _MOST_LEVELS:
        raise _too_many(len(levels) - 1)
    others = list(enumerate(levels))[1:]
    return {f"{name} = {cells.label(level)}": 1.0 * (values == j) for j, level in others}


def _too_many(count: int) -> SizeError:
    return SizeError(
        f"There are {count:,} instruments, and the limit is {_MOST_INSTRUMENTS}. Merge rare "
        "levels, or combine the instruments into one score."
    )


def _check_count(study: Study, count: int) -> None:
    if count > _MOST_INSTRUMENTS:
        raise _too_many(count)
    clusters = cluster_codes(study.used, study.options)
    for name, codes in zip(study.options.groups, clusters, strict=True):
        if codes.max() <= count:
            raise DataError(
                f"{codes.max() + 1} clusters of {name!r} are too few to measure the errors of "
                f"{count} instruments. Combine the instruments, or name smaller clusters."
            )


def _redundant(study: Study, columns: dict[str, Array]) -> list[str]:
    """Those that the controls and earlier columns span. A kernel can also follow any function of
    the controls, and its residuals would then be only its own errors of approximation."""
    names = [study.unused_name(f"instrument{j}") for j in range(len(columns))]
    outcome = study.unused_name("outcome")  # a stand-in, since absorbed effects need one
    extended = study.adding(dict(zip(names, columns.values(), strict=True)))
    extended = extended.adding({outcome: np.sin(np.arange(study.rows.sum()))})
    design = build_design(
        f"{outcome} ~ {' + '.join([*names, study.controls])}",
        extended.data,
        outcome="continuous",
        joint_kernel=False,
        panel=study.options.panel,
        keep=study.rows,
    )
    found = _spanned(design, names)
    if study.options.kernel != "none" and not study.parsed_controls.has_smooths:
        found |= {n for n, tie in design.ties.made.items() if not {*tie.sources} & {*names}}
    return [label for label, name in zip(columns, names, strict=True) if name in found]


def _spanned(design: Design, names: Sequence[str]) -> set[str]:
    if (aliases := design.aliases) is None:
        return set()
    terms = [block.term for block in aliases.blocks for _ in block.names]
    found, parts = set(), np.empty((0, len(aliases.spreads)))
    for name in reversed([name for name in names if name in terms]):
        spread = numbers(design.frame[name]).std()
        more = np.vstack([parts, aliases.null[terms.index(name)] * spread / aliases.spreads])
        if np.linalg.matrix_rank(more, _NO_PART) == len(more):
            found.add(name)
            parts = more
    return found

"""The checks on a new fit's labels.

They stand apart from `build_design`, which also rebuilds saved fits and must take their data.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from polgp.data.columns import as_levels, storage_of
from polgp.data.non_answers import non_answers
from polgp.data.spelling import check_typing
from polgp.design.design import Design
from polgp.errors import DataError
from polgp.wording import listing, masking


def check_labels(design: Design, also: Iterable[str] = ()) -> None:
    """Refuse a label typed in two ways, in the formula's columns or in those named in `also`;
    and one for no answer that would be scored as an answer."""
    for name, variable in design.variables.items():
        check_typing(name, variable.levels)
    reader = design.recipe.response
    outcomes = [name for part in reader.parts for name in part.variables] if reader else []
    for name in [*outcomes, *also]:
        series = design.data[name]
        if name not in design.variables and storage_of(series) == "label":
            check_typing(name, series.unique().tolist())
    for name, levels in _scored(design):
        odd = non_answers(levels)
        if odd and (levels[0] in odd or levels[-1] in odd):
            raise DataError(
                f"{name!r} has {listing(odd)} at an end of its scale, which would count as the "
                f"lowest or highest answer. {masking(name, odd)} If not, rename it."
            )


def _scored(design: Design) -> Iterator[tuple[str, Sequence[Any]]]:
    """The columns whose labels count by their order, with those in use."""
    reader, expressions = (
        design.recipe.response,
        [f.expression for f in design.recipe.factors.values()],
    )
    if reader and design.response and reader.kind == "ordinal":
        yield reader.name, design.response.levels
    for expression in [*expressions, *(reader.parts if reader else ())]:
        for name, alias in zip(expression.variables, expression.aliases, strict=True):
            scored = re.search(rf"as_(numeric|double|integer)\((factor\()?{alias}", expression.code)
            if scored and storage_of(design.data[name]) == "label":
                yield name, as_levels(design.data[name])[1]

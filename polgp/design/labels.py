"""The checks on a new fit's labels.

They stand apart from `build_design`, which also rebuilds saved fits and must take their data.
"""

from collections.abc import Iterable
from numbers import Real

from polgp.design.columns import storage_of
from polgp.design.design import Design
from polgp.design.spelling import check_typing
from polgp.design.wording import quoted

_MOST_SCALE_POINTS = 11  # a rating from 0 to 10 may well be meant as categories


def check_labels(design: Design, also: Iterable[str] = ()) -> None:
    """Refuse a label typed in two ways, in the formula's columns or in those named in `also`."""
    for name, variable in design.variables.items():
        check_typing(name, variable.levels)
    reader = design.recipe.response
    outcomes = [name for part in reader.parts for name in part.variables] if reader else []
    for name in [*outcomes, *also]:
        series = design.data[name]
        if name not in design.variables and storage_of(series) == "label":
            check_typing(name, series.unique().tolist())


def numbers_as_levels(design: Design) -> list[str]:
    """Doubts about the ordered categories of plain numbers that pandas makes of a Stata variable
    whose only labels are on missing codes."""
    return [
        f"{name!r} is an ordered categorical of {len(own.levels)} numbers, so each gets an effect "
        f"of its own. For one slope, convert it with data[{name!r}].astype(float). To keep the "
        f"categories, write C({quoted(name)})."
        for name, own in design.variables.items()
        if name in design.recipe.factors
        and own.order
        and len(own.levels) > _MOST_SCALE_POINTS
        and all(isinstance(level, Real) for level in own.levels)
    ]

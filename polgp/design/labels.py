"""The check on a new fit's labels.

It stands apart from `build_design`, which also rebuilds saved fits and must take their data.
"""

from collections.abc import Iterable

from polgp.design.columns import storage_of
from polgp.design.design import Design
from polgp.design.spelling import check_typing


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

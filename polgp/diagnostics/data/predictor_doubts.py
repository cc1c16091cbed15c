"""Predictors that may not be read as the user means them to be."""

from numbers import Real

from polgp.design import Design
from polgp.design.panels.correlated import bias_of
from polgp.messages import Doubt, on_data

_MOST_SCALE_POINTS = 11  # a rating from 0 to 10 may well be meant as categories


def numbers_as_levels(design: Design) -> list[Doubt]:
    """Doubts about the ordered categories of plain numbers that pandas makes of a Stata variable
    whose only labels are on missing codes."""
    return [
        on_data.numbers_as_levels(name, len(variable.levels))
        for name, variable in design.variables.items()
        if name in design.recipe.factors
        and variable.order
        and len(variable.levels) > _MOST_SCALE_POINTS
        and all(isinstance(level, Real) for level in variable.levels)
    ]


def short_panel_doubts(design: Design) -> list[Doubt]:
    """Where the textbook's estimator was asked for by name."""
    if (panel := design.short_panel) is None or design.correlated:
        return []
    return [on_data.short_panel_bias(panel.unit, panel.each, bias_of(panel))]

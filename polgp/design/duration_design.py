"""A design of durations: with time as one more variable, and with a row for each piece."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polgp.data.variables import Variable, spread_of
from polgp.design.design import Design
from polgp.design.factors import Cases, variable_factor
from polgp.design.kernel_inputs import Input, InputRecipe
from polgp.design.response_reader import Response
from polgp.design.spells import Spells
from polgp.design.trend_matrix import ColumnBlock, Part


def with_time(design: Design, spells: Spells) -> Design:
    """Each interval gets a level of its own in the trend, and time joins the joint kernel."""
    name, count = spells.time, spells.clock.n_intervals
    names = tuple(f"{name}[interval {k + 1}]" for k in range(1, count))
    spread = spread_of(numbers := np.arange(float(count)))
    variable = Variable(name, "continuous", columns=names, role="time", spread=spread)
    levels = variable_factor(Variable(name, "categorical", tuple(range(count))), categorical=True)
    baseline = ColumnBlock(None, (Part(levels, names, np.eye(count)[:, 1:]),), names)
    recipe, inputs, terms = design.recipe, design.inputs, design.terms
    if count > 1:
        recipe = replace(recipe, blocks=(*recipe.blocks, baseline))
    if count > 1 and terms and not terms[0].label:
        (joint,), centre = terms[0].smooths, float(numbers.mean())
        joint = replace(joint, inputs=(*joint.inputs, len(inputs)))
        terms = (replace(terms[0], smooths=(joint,)), *terms[1:])
        inputs = (*inputs, Input(name, (name,), "continuous", centre, spread, count))
        source = InputRecipe(variable_factor(variable, categorical=False), centre, spread)
        recipe = replace(recipe, sources=(*recipe.sources, source))
    frame = design.frame.assign(**{name: spells.middle})
    variables = design.variables | {name: variable}
    return replace(
        design,
        frame=frame,
        variables=variables,
        inputs=inputs,
        terms=terms,
        columns=(*design.columns, *names),
        encoded=recipe.encode(Cases(frame, variables)),
        recipe=recipe,
        spells=spells,
    )


def in_pieces(design: Design, columns: Sequence[str]) -> Design:
    """What the model is fitted to: events, with the exposure in the offset. Its data have only
    these columns."""
    assert design.spells is not None and design.response is not None
    pieces, frame = design.pieces, design.frame.iloc[design.pieces.row].reset_index(drop=True)
    frame = design.assign(frame, design.spells.time, pieces.interval)
    encoded = design.encode(frame)
    return replace(
        design,
        data=design.data[list(dict.fromkeys(columns))].iloc[pieces.row],
        frame=frame,
        response=Response(design.response.name, pieces.event),
        encoded=replace(encoded, offset=encoded.offset + np.log(pieces.exposure)),
    )

"""Whether a duration has events enough, overall and at each level of its factors."""

import numpy as np

from polgp.arrays import Array
from polgp.design import Design
from polgp.messages import Doubt, on_data

_FEWEST_EVENTS, _EVENTS_A_SLOPE = 10, 3  # laxer than the usual ten a slope, so that few fits warn
_SEPARATED = 4.0  # the standard deviation of the log hazard


def few_event_doubts(design: Design, count: float) -> list[Doubt]:
    slopes = len(design.columns) - 1
    too_few = count < max(_FEWEST_EVENTS, _EVENTS_A_SLOPE * slopes)
    return [on_data.few_events(count, slopes)] * bool(too_few)


def separation_doubts(design: Design, events: Array, f: Array) -> list[Doubt]:
    """`events` (rows,) mark them, and `f` (rows,) has a Cox model's log relative hazards."""
    found = []
    for name, variable in design.variables.items():
        if variable.role == "predictor" and variable.levels:
            counts = np.bincount(design.frame[name].array.codes, events, len(variable.levels))
            if empty := [variable.levels[code] for code in np.flatnonzero(counts == 0)]:
                found.append(on_data.levels_without_events(name, empty))
    if not found and f.std() > _SEPARATED:
        found.append(on_data.events_in_order())
    return found

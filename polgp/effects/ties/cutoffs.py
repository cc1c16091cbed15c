"""Whether rows are near a discontinuity, where both of its sides can be compared."""

import contextlib
from collections.abc import Sequence

import numpy as np

from polgp.design import Design
from polgp.design.factors import Cases
from polgp.effects.contrasts import Settings
from polgp.effects.population import Population, numbers
from polgp.effects.ties.columns import Tie
from polgp.errors import DataError

_NEAR = 0.5  # standard deviations of the running variable: about as wide as bandwidths are chosen
MANY_FAR = 0.3  # of the rows: more would move an average noticeably


def share_far_from_cutoff(
    design: Design, tie: Tie, population: Population, tried: Sequence[Settings]
) -> float:
    """Of the rows, under the setting of the running variable that is furthest off."""
    (running,) = tie.sources
    given = [design.number(running, own[running]) for own in map(dict, tried) if running in own]
    x = np.array(given) if given else numbers(population.frame[running])
    distance = np.min([np.maximum(low - x, x - high) for low, high in tie.cutoffs], axis=0)
    far = distance > _NEAR * design.variables[running].spread
    return float(far.any() if given else np.average(far, weights=population.overall))


def is_at_jump(design: Design, ties: dict[str, Tie], name: str, value: float) -> bool:
    """Whether a dummy, or a step in the formula, changes near this value of a variable."""
    reach = _NEAR * design.variables[name].spread
    sides = (side for tie in ties.values() if tie.sources == (name,) for side in tie.cutoffs)
    if any(low - reach <= value <= high + reach for low, high in sides):
        return True
    steps = [factor for factor in design.recipe.factors.values() if name in factor.steps]
    if steps:
        ends = design.assign(design.frame.iloc[[0, 0]], name, value + np.array([-reach, reach]))
        rows = Cases(ends, design.variables)
        with contextlib.suppress(DataError):  # an end may be beyond the last bin
            own = (step for step in steps if step.variables == (name,))
            return any(np.any(rows[step][0] != rows[step][1]) for step in own)
    return False

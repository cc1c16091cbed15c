"""Whether rows are near a discontinuity, where both of its sides can be compared."""

import contextlib
from collections.abc import Sequence

import numpy as np

from polgp.data.bounded_sample import numbers
from polgp.design import Design
from polgp.design.factors import Cases
from polgp.effects.contrasts import Settings
from polgp.effects.population import Population
from polgp.errors import DataError

_NEAR = 0.5  # standard deviations of the running variable: about as wide as bandwidths are chosen
MANY_FAR = 0.3  # of the rows: more would move an average noticeably


def share_far_from_cutoff(
    design: Design, dummy: str, population: Population, tried: Sequence[Settings]
) -> float:
    """Of the rows, under the setting of the running variable that is furthest off."""
    (running,) = design.ties.made[dummy].sources
    given = [design.number(running, settings[running]) for settings in map(dict, tried) if running in settings]
    x = np.array(given) if given else numbers(population.frame[running])
    cuts = design.ties.cutoffs(dummy)
    distance = np.min([np.maximum(cut.low - x, x - cut.high) for cut in cuts], axis=0)
    far = distance > _NEAR * design.variables[running].spread
    return float(far.any() if given else np.average(far, weights=population.overall))


def is_at_jump(design: Design, name: str, value: float) -> bool:
    """Whether a dummy, or a step in the formula, changes near this value of a variable."""
    reach = _NEAR * design.variables[name].spread
    cuts = (cut for tie in design.ties.followers(name) if name in tie.sources for cut in tie.cuts)
    if any(cut.low - reach <= value <= cut.high + reach for cut in cuts):
        return True
    steps = [factor for factor in design.recipe.factors.values() if name in factor.steps]
    if steps:
        with contextlib.suppress(DataError):  # an end may be beyond the last bin
            ends = design.assign(design.frame.iloc[[0, 0]], name, value + np.array([-reach, reach]))
            rows = Cases(ends, design.variables)
            its_steps = (step for step in steps if step.variables == (name,))
            return any(np.any(rows[step][0] != rows[step][1]) for step in its_steps)
    return False

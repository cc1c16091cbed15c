"""Slopes that the data cannot show, because most rows sit on one value."""

from collections.abc import Sequence

import numpy as np

from polgp.effects.question.contrasts import Contrast
from polgp.effects.question.population import Population
from polgp.fitting import Fitted
from polgp.messages import Doubt, on_effects

# Shares of the rows at one value. Lower ones would warn of slopes that the other rows do show.
_HEAP, _HEAP_ON_A_SCALE = 0.5, 0.7
_SCALE = 12  # other distinct values, enough for a scale from 0 to 10


def unidentified_slopes(
    fitted: Fitted, population: Population, contrasts: Sequence[Contrast]
) -> list[Doubt]:
    """A doubt for each curve whose rows mostly sit on one value: they show its level there,
    and nothing of its slope."""
    design, doubts = fitted.design, []
    bent = {v for k in fitted.model.kernels for j in k.columns for v in design.inputs[j].variables}
    for name in (c.term for c in contrasts if not c.values and c.term in bent):
        observed, averaged = design.frame[name].to_numpy(), population.frame[name].to_numpy()
        heap = np.quantile(
            observed, 0.5, method="lower"
        )  # a value that most rows have is the median
        share = min(
            np.mean(observed == heap), np.average(averaged == heap, weights=population.overall)
        )
        if share <= _HEAP:
            continue
        others = observed[observed != heap]
        # On a short scale the next points are near, and have rows enough.
        if share > _HEAP_ON_A_SCALE or len(np.unique(others)) > _SCALE:
            ends = (heap, np.quantile(others, 0.5, method="lower"))
            variable = design.variables[name]
            shown = [variable.display(end) for end in sorted(ends)]
            doubts.append(
                on_effects.slope_at_heap(
                    name, share, variable.display(heap), shown, variable.is_date
                )
            )
    return doubts

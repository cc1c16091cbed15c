"""Which of the effects that were asked for rest on rows far from the data."""

from dataclasses import replace

import numpy as np

from polgp.arrays import Mask
from polgp.diagnostics.effects.heaped_slopes import unidentified_slopes
from polgp.diagnostics.effects.support import far_settings, lacking_subgroups, worst_settings
from polgp.effects.estimand import Estimand
from polgp.effects.estimator.averages import Averages
from polgp.effects.question.contrasts import EQUAL, OVERLAP
from polgp.effects.request import Request
from polgp.effects.weights.overlap import kernel_variables
from polgp.fitting import Fitted
from polgp.messages import Doubt, on_effects
from polgp.messages.on_effects import FarSetting


def extrapolation_doubts(
    request: Request, estimand: Estimand, withholds: bool
) -> tuple[list[Doubt], Mask]:
    """Doubts, and the effects (effects,) to leave blank.

    Overlap weights keep to rows that have
    counterparts, so only `at=` can take those far."""
    fitted, population, grid = request.fitted, request.selection.population, request.grid
    design = fitted.design_on(request.scale.name)  # a part extrapolates only in its variables
    contrasts = [*filter(None, request.contrasts)]
    weighted = {c.term for c in contrasts if c.estimand == OVERLAP and not c.chosen}
    weighted |= set(request.treated)
    assert isinstance(estimand.averages, Averages)
    tried = [
        tuple(
            setting
            for setting in (cell.shared if cell.variable in weighted else cell.settings)
            if setting[0] in design.variables and not callable(setting[1])
        )
        for block in estimand.averages.blocks
        for cell in block.cells
    ]
    part, shown, withheld = replace(fitted, design=design), list[FarSetting](), list[FarSetting]()
    blank = np.zeros(estimand.matrix.shape[0], bool)
    for finding in far_settings(part, population, tried):
        guessed = withholds and _guessed(part, request, finding)
        (withheld if np.any(guessed) else shown).append(finding)
        blank |= guessed
    far = [on_effects.extrapolation_left_blank(worst_settings(withheld))] if withheld else []
    far += [on_effects.extrapolation(worst_settings(shown))] if shown else []
    unset = [c for c in contrasts if c.estimand == EQUAL and c.term not in dict(grid[0])]
    return far + unidentified_slopes(fitted, population, unset), blank


def _guessed(fitted: Fitted, request: Request, finding: FarSetting) -> Mask | bool:
    """The effects that move most rows to a level that no row like them has. A kernel lets the
    effect differ there, and nothing in the data says by how much. A linear term assumes that it
    does not, and `at=` and `values=` ask for the move by name."""
    if finding.absent_level is None or request.grid[0]:
        return False
    name, level = finding.absent_level
    if name not in kernel_variables(fitted):
        return False
    moved = []
    for contrast in filter(None, request.contrasts):
        asked = contrast.term == name and contrast.estimand == EQUAL and not contrast.chosen
        ends = [[contrast.values[end] for end in pair] for pair in contrast.pairs] or [[]]
        moved += [asked and level in pair for pair in ends]
    subgroups = lacking_subgroups(fitted, request.selection.population, name, level)
    responses = request.scale.n_responses
    return np.outer(moved, subgroups).ravel().repeat(responses)

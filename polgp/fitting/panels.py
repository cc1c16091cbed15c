"""What a panel asks of `gp`: errors clustered by unit, and no two-way effect of a staggered law."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from polgp.arrays import Indices, Mask
from polgp.design import Design
from polgp.design.factors import Cases, Factor
from polgp.errors import FormulaError, PolgpWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options


def _fixed_effects(design: Design) -> list[Factor]:
    """Absorbed, or written as dummies."""
    alone = (block.parts[0].factor for block in design.recipe.blocks if len(block.parts) == 1)
    written = design.written_effects
    return [*(written.effects if written else ()), *(f for f in alone if f.coder)]


def with_unit_clusters(options: Options, design: Design) -> Options:
    """A unit's effect takes out its level, and leaves what persists in its errors."""
    unit = design.recipe.derived.panel and design.recipe.derived.panel.unit
    if not unit or options.cov_type != "auto" or design.spells or unit not in design.variables:
        return options
    own = [t for t in design.terms if t.group is not None]
    own = [t for t in own if unit in design.inputs[t.group or 0].variables]
    if any(term.smooths for term in own):  # the formula has its own model of what persists
        return options
    if own or any(unit in effect.variables for effect in _fixed_effects(design)):
        return replace(options, groups=(unit,), cov_type="cluster")
    return options


def staggered_doubts(design: Design) -> list[Doubt]:
    """Beside effects of units and periods, early adopters serve as controls for later ones. An
    effect that changes over time is then weighted negatively in some rows (Goodman-Bacon 2021).
    A linear term is that estimator, asked for by name. Under a kernel it is refused."""
    if len(effects := _fixed_effects(design)) < 2:
        return []
    rows, doubts, stop = Cases(design.frame, design.variables), [], 0
    smooths = (smooth for term in design.terms for smooth in term.smooths)
    curved = {name for own in smooths for j in own.inputs for name in design.inputs[j].variables}
    events = {own.name for own in design.recipe.derived.products if own.kind == "event"}
    for block in design.recipe.blocks:
        stop += len(block.columns)
        if len(block.columns) != 1 or not block.parts or block.term in events:
            continue
        values = design.encoded.H[:, stop - 1]
        if not ((on := values == values.max()) | (values == values.min())).all():
            continue
        for unit, time in permutations(sorted(effects, key=lambda e: -rows[e].max()), 2):
            if not any(_is_staggered(own, rows[unit], rows[time]) for own in (on, ~on)):
                continue
            fault = (
                f"{block.term} begins at different times in different units. Effects of "
                f"{unit.label} and {time.label} then make early adopters the controls of later "
                "ones, which is biased if the effect changes over time. polgp.did(formula, data, "
                "treatment=, panel=(unit, time)) gives the effect on the treated."
            )
            if curved & {name for part in block.parts for name in part.factor.variables}:
                raise FormulaError(
                    f"{fault} For two-way fixed effects, pass kernel='none'. If it is only a "
                    f"control, keep it linear beside gp() terms: y ~ gp(x) + {block.term}."
                )
            doubts.append(Doubt(PolgpWarning, fault))
            break
    return doubts


def _is_staggered(on: Mask, unit: Indices, period: Indices) -> bool:
    """Whether it stays on once it begins, and one adopter still lacks it when another has it."""
    first_on, last_off = np.full(unit.max() + 1, np.inf), np.full(unit.max() + 1, -np.inf)
    np.minimum.at(first_on, unit[on], period[on].astype(float))
    np.maximum.at(last_off, unit[~on], period[~on].astype(float))
    adopts = np.isfinite(first_on) & np.isfinite(last_off)
    if (last_off >= first_on).any() or not adopts.any():
        return False
    return bool(first_on[adopts].min() <= last_off[adopts].max())

"""The warning that an effect moves one tied column and holds another fixed."""

from collections.abc import Collection, Sequence

from polgp.effects.contrasts import Settings
from polgp.effects.population import Population
from polgp.effects.ties.columns import Tie
from polgp.effects.ties.cutoffs import MANY_FAR, share_far_from_cutoff
from polgp.effects.ties.rewriting import rewritten
from polgp.effects.ties.search import find_ties, origins
from polgp.fitting import Fitted


def tied_columns(
    fitted: Fitted, population: Population, asked: Collection[str], grid: Sequence[Settings] = ((),)
) -> list[str]:
    """A warning if a variable whose effect is `asked` for, or that `grid` sets, is tied."""
    moved = {*asked, *dict(grid[0])}
    ties = find_ties(fitted) if moved else {}

    def is_discontinuity(tie: Tie) -> bool:
        if not tie.cutoffs or tie.name not in moved or tie.sources[0] in asked:
            return False
        return share_far_from_cutoff(fitted.design, tie, population, grid) <= MANY_FAR

    broken = [t for t in ties.values() if moved & origins(t.name, ties) and not is_discontinuity(t)]
    if not broken:
        return []
    # One formula mends them all, but asks for a new column only if this result needs it.
    needed = {"", *(ties[n].preparation for t in broken for n in origins(t.name, ties) & set(ties))}
    ties = {name: tie for name, tie in ties.items() if tie.preparation in needed}
    formula = rewritten(fitted.design.formula, ties)
    preparations = dict.fromkeys(tie.preparation for tie in ties.values() if tie.preparation)
    remedy = f"Run [ {'; '.join(preparations)} ] and fit" if preparations else "Fit"
    facts = "; ".join(dict.fromkeys(_fact(tie, ties) for tie in broken))
    advice = "".join(f" {tie.advice}" for tie in broken if tie.advice)
    return [
        f"Tied columns: {facts}. Moving one while the others stay fixed has no meaning, so do "
        f"not report those results.{advice} {remedy} this instead: {formula}"
    ]


def _fact(tie: Tie, ties: dict[str, Tie]) -> str:
    if not tie.preparation:
        return f"{tie.name} is a function of {' and '.join(tie.sources)}"
    *others, last = (own.name for own in ties.values() if own.preparation == tie.preparation)
    return f"{', '.join(others)} and {last} are dummies of one factor"

"""What is said of columns that were made from one another, and what cannot be asked of them."""

from collections.abc import Iterable, Sequence
from typing import Any

from polgp.design.ties import Ties
from polgp.errors import OptionError
from polgp.messages import Message, on_effects
from polgp.wording import joined


def check_settable(ties: Ties, name: str) -> None:
    """Refuses a column that cannot be set while the others stay consistent with it."""
    if ties.can_set(name):
        return
    if name in ties.made and ties.made[name].function:
        sources = joined(ties.made[name].sources)
        raise OptionError(
            f"{name!r} is made from {sources}, so it cannot move alone and has no effect of its "
            f"own. Ask about {sources}, which it follows. For an interaction, use by= and "
            "differences(); its coefficient is in params."
        )
    unknown = next(t for t in [ties.made.get(name), *ties.followers(name)] if t and not t.function)
    raise OptionError(
        f"{name!r} cannot move alone: {unknown.name} is a function of {unknown.sources[0]}, of a "
        f"form that was not recognised. Write that transform in the formula, or drop that column."
    )


def consistent(ties: Ties, settings: Sequence[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    """Values to set together, in an order that keeps them all."""
    on = [name for name, value in settings if ties.is_on(name, value)]
    for name in on:
        if len(both := [other for other in on if other in dict(ties.dummies(name))]) > 1:
            raise OptionError(
                f"{joined(both)} are dummies of one factor, so no row can have more than one of "
                "them. Set one at a time."
            )
    return ties.in_order(settings)


def tie_notes(ties: Ties, moved: Iterable[str]) -> list[Message]:
    """One note on what moves with these variables, and on what has no effect to show."""
    moved = list(moved)
    following = {tie.name for name in moved for tie in ties.followers(name)}
    by_sources: dict[tuple[str, ...], list[str]] = {}
    for tie in ties.made.values():
        if tie.name in following:
            by_sources.setdefault(tie.sources, []).append(tie.name)
    factors = dict.fromkeys(filter(None, map(ties.dummies, moved)))
    dummies = [[name for name, _ in factor] for factor in factors]
    unknown = {tie.name: tie.sources[0] for tie in ties.made.values() if tie.function is None}
    if not (by_sources or dummies or unknown):
        return []
    return [on_effects.tied_columns(by_sources, dummies, unknown)]

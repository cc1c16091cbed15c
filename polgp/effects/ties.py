"""What is said of columns that were made from one another, and what cannot be asked of them."""

from collections.abc import Iterable, Sequence
from typing import Any

from polgp.design.ties import Ties
from polgp.errors import OptionError

_MOST_NAMED = 4


def check_settable(ties: Ties, name: str) -> None:
    if ties.can_set(name):
        return
    if name in ties.made and ties.made[name].function:
        sources = _names(ties.made[name].sources)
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
                f"{_names(both)} are dummies of one factor, so no row can have more than one of "
                "them. Set one at a time."
            )
    return ties.in_order(settings)


def tie_notes(ties: Ties, moved: Iterable[str]) -> list[str]:
    """One note on what moves with these variables, and on what has no effect to show."""
    moved = list(moved)
    following = {tie.name for name in moved for tie in ties.followers(name)}
    by_sources: dict[tuple[str, ...], list[str]] = {}
    for tie in ties.made.values():
        if tie.name in following:
            by_sources.setdefault(tie.sources, []).append(tie.name)
    facts = [
        f"{_names(names)} move{'s' * (len(names) == 1)} with {_names(sources)}"
        for sources, names in by_sources.items()
    ]
    facts += [
        f"{_names([name for name, _ in factor])} are one factor, each against its omitted level"
        for factor in dict.fromkeys(filter(None, map(ties.dummies, moved)))
    ]
    facts += [
        f"{tie.name} is an unknown function of {tie.sources[0]}, so neither has an effect"
        for tie in ties.made.values()
        if tie.function is None
    ]
    return [f"Tied columns: {'; '.join(facts)}."] * bool(facts)


def _names(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{names[0]}, {names[1]} and {len(names) - 2} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

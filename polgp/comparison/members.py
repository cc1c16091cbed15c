"""What `table` and `pool` both need of the results that they are given."""

from collections.abc import Iterable, Mapping
from typing import Any

from polgp.effects.effects import Effects


def effects_of(result: Any) -> Effects | None:
    """What stands for one of polgp's results; None for anything else."""
    if hasattr(result, "ame"):
        return result.ame()
    if hasattr(result, "as_effects"):
        return result.as_effects()
    return result if isinstance(result, Effects) else None


def merged_notes(notes: Mapping[Any, Iterable[str]], noun: str = "") -> list[str]:
    """Each note once, after the names of those that have it, unless all do."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(str(name))
    return [
        note if len(names) == len(notes) else f"[{noun}{', '.join(names)}] {note}"
        for note, names in owners.items()
    ]

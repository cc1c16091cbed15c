"""One name for a product, in whichever order each model wrote its factors."""

import re
from collections.abc import Collection, Iterable

_MARKS = re.compile(r"""`[^`]*`|"[^"]*"|[(\[]|[)\]]|[:^]""")


def _factors(name: str) -> list[str]:
    """Split at each : or ^ outside brackets."""
    depth, edges = 0, [-1]
    for mark in _MARKS.finditer(name):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] in ":^" and not depth:
            edges.append(mark.start())
    return [name[low + 1 : high] for low, high in zip(edges, [*edges[1:], None], strict=True)]


def _readings(name: str) -> set[tuple[str, ...]]:
    """A dot may end the prefix of a latent function, as in "zero.a:b", or be part of a name."""
    first, *others = _factors(name)
    cuts = [0, *(dot.end() for dot in re.finditer(r"\.", first))]
    return {(first[:cut], *sorted([first[cut:], *others])) for cut in cuts}


def respellings(names: Collection[str], known: Iterable[str]) -> dict[str, str]:
    """For each of `names` that is a `known` one in another order, that one."""
    spelt = {
        reading: name
        for name in map(str, known)
        if name not in names
        for reading in _readings(name)
    }
    return {
        name: spelt[reading]
        for name in names
        for reading in _readings(str(name))
        if reading in spelt and len(reading) > 2
    }

"""A heap at an end of a continuous input, such as zero income or a top code, as a separate state.

Without a step there, a jump between the heap and the values beside it passes for a steep slope.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array, Mask
from polgp.settings import SETTINGS

_BESIDE = 3  # values that a heap is compared with; the nearest alone may be rare by chance
_ROUNDING = 1e-6  # standard deviations: single precision may move a new row this far off a heap


@dataclass(frozen=True, eq=False)
class Step:
    """One centred function that is flat on each side of `cut`, scaled as a binary input's is."""

    column: int
    cut: float  # just inside the heap's value, so that all beyond the data goes with the heap
    at_top: bool
    share: float  # of the rows, in the heap

    @staticmethod
    def at_end(column: int, x: Array, at_top: bool) -> Step:
        outward = x.round(12) * (1 if at_top else -1)
        end = outward.max()
        gap = end - outward.max(where=outward < end, initial=end - 1)
        cut = (end - min(_ROUNDING, gap / 4)) * (1 if at_top else -1)
        return Step(column, float(cut), at_top, float(np.mean(outward == end)))

    @property
    def moments(self) -> Array:
        return np.array([4 * self.share * (1 - self.share)])

    def holds(self, x: Array) -> Mask:
        return x > self.cut if self.at_top else x < self.cut

    def __call__(self, x: Array, count: int) -> Array:
        return 2 * (self.holds(x)[None][:count] - self.share)

    def slopes(self, x: Array, count: int) -> Array:
        return np.zeros((count, len(x)))


def heaped_ends(counts: Array) -> tuple[bool, bool]:
    """Whether the least value is a heap, and the greatest, given each sorted value's rows."""
    if len(counts) <= SETTINGS.short_scale:
        return False, False
    rows, share = SETTINGS.least_heap
    least = max(rows, share * counts.sum())
    low, high = (
        bool(from_end[0] >= max(least, SETTINGS.heap_times * from_end[1 : 1 + _BESIDE].max()))
        for from_end in (counts, counts[::-1])
    )
    return low, high


def without_heaps(counts: Array) -> Array:
    """With each heaped end as common as the values beside it."""
    counts = counts.copy()
    for from_end, heaped in zip((counts, counts[::-1]), heaped_ends(counts), strict=True):
        if heaped:
            from_end[0] = from_end[1 : 1 + _BESIDE].mean()
    return counts

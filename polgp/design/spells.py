"""Time at risk: the clock that measures it, and the pieces that it is cut into.

The clock stands still between events. At each time of an event it steps by the baseline hazard
of a Cox model. So f, the log hazard per unit of the clock, changes slowly with time, and can be
held constant within each of a few intervals.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices

_NO_RISK = 1e-9  # the exposure of a row that no event falls in, which must still have a piece


class Pieces(NamedTuple):
    """One for each row and each interval that it is at risk in, in the rows' order."""

    row: Indices
    interval: Indices
    exposure: Array  # on the clock
    event: Array

    @property
    def first(self) -> Indices:
        """Each row's first piece."""
        return np.flatnonzero(np.diff(self.row, prepend=-1))


@dataclass(frozen=True, eq=False)
class Clock:
    """Arrays have an entry for each distinct time of an event, unless stated."""

    times: Array
    events: Array  # how many, by weight
    steps: Array
    spared: Array  # the part of the step that tied events miss on average, in Efron's method
    cuts: Indices  # (intervals + 1,): how many steps come before each interval
    origin: float  # the earliest entry
    end: float  # the latest exit
    horizon: float  # of the restricted mean, by default

    @property
    def n_intervals(self) -> int:
        return len(self.cuts) - 1

    @cached_property
    def readings(self) -> Array:
        """After 0, 1, 2, ... steps."""
        return np.append(0, np.cumsum(self.steps))

    def steps_by(self, times: Array) -> Indices:
        """How many steps are taken up to and at these times."""
        return np.searchsorted(self.times, times, side="right")

    def interval_of(self, steps: Indices) -> Indices:
        """That of the last step taken."""
        return np.maximum(np.searchsorted(self.cuts, steps) - 1, 0)

    def pieces(self, times: Array, events: Array) -> Pieces:
        """`times` is (2, rows): the starts and the stops."""
        before, by = self.steps_by(times[0]), self.steps_by(times[1])
        last = self.interval_of(by)
        counts = last - np.minimum(self.interval_of(before + 1), last) + 1
        row = np.repeat(np.arange(len(last)), counts)
        to_come = np.cumsum(counts)[row] - 1 - np.arange(len(row))
        interval, event = last[row] - to_come, events[row] * (to_come == 0)
        entry = np.maximum(before[row], self.cuts[interval])
        leaving = np.minimum(by[row], self.cuts[interval + 1])
        exposure = self.readings[leaving] - self.readings[entry] - event * self.spared[leaving - 1]
        return Pieces(row, interval, np.maximum(exposure, _NO_RISK * self.steps.min()), event)


@dataclass(frozen=True, eq=False)
class Spells:
    """What a design of durations knows besides. Each of its rows is one spell of a subject."""

    clock: Clock
    time: str  # the variable that numbers the intervals. It is named after the duration
    subject: Indices  # of each row
    subject_column: str | None = None  # if a subject may have several rows
    competing: str = ""  # in words, the several ways in which rows end without the event

    @cached_property
    def leaders(self) -> Indices:
        """Each subject's first row."""
        return np.unique(self.subject, return_index=True)[1]

    @property
    def middle(self) -> float:
        """The interval that a frame's rows are in until they are cut into pieces."""
        return float(self.clock.n_intervals // 2)

    def shares(self, times: Array) -> Array:
        """Each row's share of its subject's time at risk."""
        if self.subject_column is None:
            return np.ones(len(self.subject))
        return (times[1] - times[0]) / np.bincount(self.subject, times[1] - times[0])[self.subject]

"""Durations, as the events in pieces of time at risk."""

import numpy as np

from polgp.arrays import Array
from polgp.families.base import Outcomes
from polgp.families.counts import Poisson

_HIGHEST_F = 100  # survival is long since 0 there, and exp f stays finite in products


def hazard_at(f: Array) -> Array:
    return np.exp(np.minimum(f, _HIGHEST_F))


class Hazard(Poisson):
    """The hazard exp f is constant within a piece, and the offset holds the log of its length.

    A duration's likelihood is then that of a Poisson count, of 0 or 1, for each of its pieces.
    """

    name = "duration"
    outcome = "duration"
    reads = ""

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return False

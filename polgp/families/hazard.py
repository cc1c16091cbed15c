"""Durations, as the events in pieces of time at risk."""

from polgp.families.base import Outcomes
from polgp.families.counts import Poisson


class Hazard(Poisson):
    """The hazard exp f is constant within a piece, and the offset holds the log of its length.

    A duration's likelihood is then that of a Poisson count, of 0 or 1, for each of its pieces.
    """

    name = "duration"
    outcome = "duration"
    reads = ""

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        return False

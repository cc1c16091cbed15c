"""Whether `monotone=` agrees with the data, and could be kept."""

from polgp.inference.posterior.shape_constraints import Verdict
from polgp.messages import Doubt, on_fits

_MOST_CONFLICT = 4.0  # standard errors; high, since it is the worst of thousands of slopes


def constraint_doubts(verdict: Verdict) -> list[Doubt]:
    doubts = []
    if verdict.conflict > _MOST_CONFLICT:
        doubts.append(on_fits.data_contradict_monotone(verdict.conflict))
    if not verdict.held:
        doubts.append(on_fits.not_monotone())
    return doubts

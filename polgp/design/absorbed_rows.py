"""The rows that absorbed effects fit perfectly, and that so say nothing of the rest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polgp.arrays import Indices, Mask
from polgp.design import limits
from polgp.design.absorbed_formula import Crossing
from polgp.design.columns import as_levels
from polgp.design.response import Response
from polgp.design.wording import count_rows
from polgp.errors import DataError


def crossing_codes(crossing: Crossing, data: pd.DataFrame) -> Indices:
    codes = as_levels(data[crossing[0].label])[0]
    for atom in crossing[1:]:
        own, levels = as_levels(data[atom.label])
        codes = pd.factorize(codes * len(levels) + own)[0]
    return codes


def outcome_bounds(response: Response, kind: str | None) -> list[Mask]:
    """For each end of the outcome's range that a link cannot reach, the rows that lie on it."""
    if kind in ("binary", "share"):
        return [
            response.values == end for end in (0, 1 if response.trials is None else response.trials)
        ]
    return [response.values == 0] * (kind in ("count", "amount"))


def useless_rows(
    codes: Sequence[Indices], bounds: Sequence[Mask], singletons: Mask | bool = True
) -> tuple[Mask, Mask]:
    """The rows that are alone in a group, and those of groups that lie wholly on one bound.

    Their effects fit them perfectly. Dropping some can make others so, until none is left.
    `singletons` marks the rows that may count as alone.
    """
    alone, constant = np.zeros((2, len(codes[0])), dtype=bool)
    single = np.broadcast_to(singletons, len(alone))
    left: Indices | slice = slice(None)
    settled, turn = 0, 0
    while settled < len(codes):
        own = codes[turn % len(codes)][left]
        sizes = np.bincount(own)
        lone, same = sizes == 1, np.zeros(len(sizes), dtype=bool)
        lone[own[~single[left]]] = False
        for bound in bounds:
            same |= (np.bincount(own, bound[left]) == sizes) & (sizes > 0) & ~lone
        settled, turn = settled + 1, turn + 1
        if lone.any() or same.any():
            alone[left], constant[left] = lone[own], same[own]
            left, settled = np.flatnonzero(~(alone | constant)), 1
    return alone, constant


def useful_rows(
    crossings: Sequence[Crossing],
    data: pd.DataFrame,
    response: Response,
    kind: str | None,
    singletons: Mask,
) -> tuple[Mask, list[str]]:
    """With notes on the others."""
    codes = [crossing_codes(crossing, data) for crossing in crossings]
    alone, constant = useless_rows(codes, outcome_bounds(response, kind), singletons)
    outcome = "is always 0" if kind in ("count", "amount") else "never varies"
    outcome = "is always 0 or always 1" if kind == "share" else outcome
    causes = {
        "alone in an absorbed group (singletons)": alone,
        f"in absorbed groups whose outcome {outcome}": constant,
    }
    notes = [f"Dropped {count_rows(own.sum())} {why}." for why, own in causes.items() if own.any()]
    useful = ~(alone | constant)
    if useful.sum() < limits.MIN_ROWS:
        raise DataError(" ".join(["Too few rows are left.", *notes, "Absorb coarser groups."]))
    if constant.any():
        notes[-1] += " Average effects are over the other rows."
    return useful, notes

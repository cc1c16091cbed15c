"""Which rows are complete, and what to say of the others."""

import numpy as np
import pandas as pd

from polgp.arrays import Mask
from polgp.data.columns import is_missing
from polgp.data.frames import complete_rows
from polgp.errors import DataError
from polgp.wording import count_rows


def _missing_counts(data: pd.DataFrame, names: list[str], allowed: Mask) -> str:
    counts = {name: np.count_nonzero(is_missing(data[name]) & allowed) for name in names}
    worst = sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)
    return ", ".join(f"{name!r} in {count_rows(counts[name])}" for name in worst[:6])


def refuse_missing(data: pd.DataFrame, names: list[str], allowed: Mask) -> None:
    if gaps := _missing_counts(data, names, allowed):
        raise DataError(f"Values are missing: {gaps}. Fill them, or use missing='drop'.")


def usable_rows(data: pd.DataFrame, names: list[str], allowed: Mask, fewest: int) -> Mask:
    """(rows,): those `allowed` that are complete in the named columns. Raises `DataError` if there
    are not `fewest` of them."""
    kept = complete_rows(data, names) & allowed
    usable = int(kept.sum())
    if usable >= fewest:
        return kept
    gaps = _missing_counts(data, names, allowed)
    cause = f" Values are missing: {gaps}. Fill them, or leave those columns out." if gaps else ""
    if not allowed.all():
        cause += f" subset= allows {count_rows(allowed.sum())}."
    raise DataError(
        f"Too few rows: {usable} of {len(data):,} can be used, and a fit needs at least "
        f"{fewest}.{cause}"
    )

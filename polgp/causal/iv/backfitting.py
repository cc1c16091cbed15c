"""A second pass of the controls' fits, for several instruments.

Each instrument's fit misses a little of what the controls do, and those misses are alike, so they
add up in the first stage. And together the instruments are so much noise in the fits of the
treatment and the outcome. Both biases grow with their number.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from polgp.arrays import Array
from polgp.errors import DataError

_SHARED = 2  # combinations of the instruments that are fitted again; a third changed nothing
_NOTHING_LEFT = 1e-6  # of a variance, as under perfect compliance


def backfitted(values: Array, residuals: Array, net: Callable[[Array, bool], Array]) -> Array:
    """Columns are the instruments, then the treatment and the outcome. `net` gives a column's
    residuals from the controls, undersmoothed or not."""
    found, z = residuals.copy(), values[:, :-2]
    instruments = found[:, :-2]  # a view
    sd, (sizes, directions) = instruments.std(axis=0), np.linalg.eigh(np.corrcoef(instruments.T))
    if sizes[0] < _NOTHING_LEFT:
        return found
    # The combinations that the controls move most, beside their noise, are the easiest to fit.
    whitening = directions / np.sqrt(sizes) / sd[:, None]
    leading = np.linalg.eigh(np.cov(((z - instruments) @ whitening).T))[1][:, -_SHARED:]
    for mix, back in zip(
        (whitening @ leading).T, leading.T @ np.linalg.inv(whitening), strict=True
    ):
        with suppress(DataError):  # where nothing is left of it, the first pass stands
            instruments += np.outer(net(z @ mix, False) - instruments @ mix, back)
    slopes = (
        np.linalg.lstsq((instruments - instruments.mean(axis=0)) / sd, found[:, -2:])[0]
        / sd[:, None]
    )
    for column, slope in zip((-2, -1), slopes.T, strict=True):
        moved = instruments @ slope
        if (found[:, column] - moved).var() > _NOTHING_LEFT * found[:, column].var():
            with suppress(DataError):
                found[:, column] = moved + net(values[:, column] - z @ slope, True)
    return found

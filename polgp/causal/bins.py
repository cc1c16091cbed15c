"""Means of an outcome in bins, for plots."""

import numpy as np
import pandas as pd

from polgp.arrays import Array


def binned(x: Array, y: Array, weights: Array, count: int) -> pd.DataFrame:
    """`x` and `y` in up to `count` bins of about equally many rows. Equal values stay together."""
    values, place, sizes = np.unique(x, return_inverse=True, return_counts=True)
    if len(values) > count:
        middles = (np.cumsum(sizes) - sizes / 2) / len(x)
        place = np.unique((count * middles).astype(int), return_inverse=True)[1][place]
    totals = np.bincount(place, weights)
    means = {name: np.bincount(place, weights * values) / totals for name, values in (("x", x), ("y", y))}
    return pd.DataFrame(means)

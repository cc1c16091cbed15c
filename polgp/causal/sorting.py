"""Whether rows pile up on one side of a cutoff, as they do if people can choose their side."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.causal.jump import FEWEST_ROWS, jump
from polgp.causal.result import scalar
from polgp.causal.study import Study
from polgp.effects.estimand import Moments

_TAILS = 0.02  # of each side, left out so that a few far rows do not stretch the bins
_MOST_BINS = 60  # a side


def _counts(distance: Array) -> tuple[Array, Array]:
    """Middles and counts of bins of one width, none across the cutoff. On a grid, such as whole
    years, each bin has as many of its points as any other."""
    values = np.unique(distance)
    sides = -distance[distance < 0], distance[distance >= 0]
    reach = np.array([np.quantile(side, 1 - _TAILS, method="higher") for side in sides])
    wanted = np.clip(np.sqrt([len(side) for side in sides]), FEWEST_ROWS + 2, _MOST_BINS)
    width, origin = (reach / wanted).min(), 0.0
    step = np.diff(values).min()
    places = (values - values[values >= 0][0]) / step
    if step > 1e-3 * width and np.allclose(places, places.round(), rtol=0, atol=1e-3):
        width, origin = step * max(width // step, 1), values[values >= 0][0] - step / 2
        reach = reach + np.array([1, -1]) * origin + step / 2 * 1.001
    low, high = np.minimum(reach // width, 4 * _MOST_BINS).astype(int)
    edges = origin + width * np.arange(-low, high + 1)
    middles = edges[:-1] + width / 2
    return np.where(np.abs(middles) < 1e-6 * width, 0, middles), np.histogram(distance, edges)[0]


def density_jump(study: Study, distance: Array) -> Moments:
    """In the log of the density, as McCrary's (2008), from a Poisson GP of binned counts on each
    side. NaN where the running variable has too few values."""
    middles, counts = _counts(distance)
    sides = middles < 0, middles >= 0
    if min(side.sum() for side in sides) < 5:
        return scalar(np.nan, np.nan, np.inf)
    options = replace(study.options, weights=None, groups=(), cov_type="posterior", kernel="auto")
    bins = Study("", "", pd.DataFrame(index=range(len(counts))), counts >= 0, options)
    return jump(bins.under("poisson"), middles, 1.0 * counts).moments

"""Whether rows pile up on one side of a cutoff, as they do if people can choose their side."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.causal.rd.jump import JUST_BELOW, jump
from polgp.causal.result import scalar
from polgp.causal.study import Study
from polgp.effects.moments import Moments

_TAILS = 0.02  # of each side, left out so that a few far rows do not stretch the bins
# On the side with the narrower bins: √rows of them, within these. More show more of the shape,
# with noisier counts. The other side has bins of the same width, up to `_MOST_BINS`.
_WANTED_BINS, _MOST_BINS = (12, 60), 240
_FEWEST_BINS = 5  # on a side, for a curve that is then read at its edge
_ROUNDING = 1e-3  # of a step, by which values may miss a grid


def _counts(distance: Array) -> tuple[Array, Array]:
    """Middles and counts of bins of one width, none across the cutoff. On a grid, such as whole
    years, each bin has as many of its points as any other."""
    values = np.unique(distance)
    sides = -distance[distance < 0], distance[distance >= 0]
    reach = np.array([np.quantile(side, 1 - _TAILS, method="higher") for side in sides])
    wanted = np.clip(np.sqrt([len(side) for side in sides]), *_WANTED_BINS)
    width, origin = (reach / wanted).min(), 0.0
    step = np.diff(values).min()
    places = (values - values[values >= 0][0]) / step
    if step > 1e-3 * width and np.allclose(places, places.round(), rtol=0, atol=_ROUNDING):
        width, origin = step * max(width // step, 1), values[values >= 0][0] - step / 2
        reach = reach + np.array([1, -1]) * origin + step / 2 * (1 + _ROUNDING)
    low, high = np.minimum(reach // width, _MOST_BINS).astype(int)
    edges = origin + width * np.arange(-low, high + 1)
    middles = edges[:-1] + width / 2
    middles[np.abs(middles) < 1e-6 * width] = 0
    middles[:low] = np.minimum(middles[:low], JUST_BELOW)
    return middles, np.histogram(distance, edges)[0]


def density_jump(study: Study, distance: Array) -> Moments:
    """In the log of the density, as McCrary's (2008), from a Poisson GP of binned counts on each
    side. NaN where the running variable has too few values."""
    middles, counts = _counts(distance)
    sides = middles < 0, middles >= 0
    if min(side.sum() for side in sides) < _FEWEST_BINS:
        return scalar(np.nan, np.nan, np.inf)
    options = replace(study.options, weights=None, groups=(), cov_type="posterior", kernel="auto")
    bins = Study("", "", pd.DataFrame(index=range(len(counts))), counts >= 0, options)
    return jump(bins.under("poisson"), middles, 1.0 * counts).moments

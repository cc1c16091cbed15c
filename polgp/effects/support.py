"""Whether counterfactual rows still have data near them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from polgp.arrays import Array
from polgp.effects.averages import set_values
from polgp.effects.contrasts import Settings, predictors
from polgp.effects.population import Population, numbers
from polgp.fitting import Fitted
from polgp.fitting.probes import sample_frame
from polgp.report.cells import label

_DATA_ROWS, _TRIED_ROWS, _TRIED_SETTINGS = 1_500, 100, 40
_MOST_LEVELS = 12  # a sample would miss the rarer levels of a larger factor
_MANY = 0.3
_BEYOND_RANGE = 0.5  # standard deviations
_FAR = 1.25  # standard deviations from the nearest row; another level counts as 2


def extrapolations(fitted: Fitted, population: Population, tried: Sequence[Settings]) -> list[str]:
    """A warning if some setting takes many rows far from every row of the data."""
    design = fitted.design
    names = [n for n in predictors(fitted) if len(design.variables[n].levels) <= _MOST_LEVELS]
    tried = [s for s in dict.fromkeys(tried) if any(name in names for name, _ in s)]
    if not tried:
        return []
    spreads = {n: design.variables[n].spread for n in names if not design.variables[n].levels}
    own = design.frame[list(spreads)].to_numpy() / list(spreads.values())

    def coordinates(frame: pd.DataFrame) -> Array:
        levels = [
            np.sqrt(2) * (numbers(frame[n])[:, None] == range(len(design.variables[n].levels)))
            for n in names
        ]
        return np.hstack([frame[list(spreads)].to_numpy() / list(spreads.values()), *levels])

    data = coordinates(sample_frame(design, fitted.model, _DATA_ROWS))
    gaps = np.partition(cdist(data[:: max(len(data) // _TRIED_ROWS, 1)], data), 1)[:, 1]
    limit = max(_FAR, 1.25 * np.quantile(gaps, 0.95))
    sample = population.systematic(max(_TRIED_ROWS // population.n_groups, 2))
    shares = {}
    for index in np.unique(np.linspace(0, len(tried) - 1, _TRIED_SETTINGS).astype(int)):
        settings = tried[index]
        x = coordinates(set_values(design, sample.frame, settings))
        here = x[:, : len(spreads)]
        beyond = np.maximum(own.min(axis=0) - here, here - own.max(axis=0)) > _BEYOND_RANGE
        far = beyond.any(axis=1) | (cdist(x, data).min(axis=1) > limit)
        if (share := np.average(far, weights=sample.overall)) > _MANY:
            shares[" and ".join(f"{n} = {label(value)}" for n, value in settings)] = share
    if not shares:
        return []
    worst = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
    return [
        "Extrapolation: many rows are far from any in the data once set to "
        + "; ".join(f"{setting} ({shares[setting]:.0%})" for setting in worst)
        + ". Those results lean on the trend and the prior. Choose values nearer the data, or "
        "average over comparable rows with newdata= or by=."
    ]

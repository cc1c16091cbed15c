"""Bounded samples for the checks on effects. Neither the rows' order nor their units move them."""

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data.bounded_sample import MOST_LEVELS, Sample, by_value, sample_rows
from polgp.effects.population import Population
from polgp.fitting import Fitted


def small_factors(fitted: Fitted) -> list[str]:
    variables = fitted.design.variables.values()
    return [v.name for v in variables if v.role == "predictor" and 0 < len(v.levels) <= MOST_LEVELS]


def data_sample(fitted: Fitted) -> Sample:
    """Rows of the fitted data, with more from the rare levels of small factors."""
    design, weights = fitted.design, fitted.design.by_row(fitted.model.weights)
    return (
        sample_rows(design.frame, design.variables, weights) if np.ptp(weights) else design.sample
    )


def population_sample(
    fitted: Fitted, population: Population, size: int
) -> tuple[pd.DataFrame, Array]:
    """At most `size` of the rows that are averaged over, and their weights."""
    frame, weights = population.frame, population.overall
    if len(frame) <= size:
        return frame, weights
    order = by_value(frame, fitted.design.variables, weights)
    totals = weights[order].cumsum()
    picks = np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])
    return frame.iloc[order[picks]].reset_index(drop=True), np.ones(size)

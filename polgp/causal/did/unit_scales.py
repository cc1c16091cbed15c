"""How large each unit's errors are, beside those of the model that all the units share."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from polgp.arrays import Array, Mask
from polgp.causal.did.timing import Timing
from polgp.fitting import Fitted
from polgp.linalg import members

_MOST_PRIOR_DF = 200.0  # where units seem all alike, which would make it infinite
# Of the median variance. A unit that never moves must not pass for evidence that scales differ
# without bound.
_LEAST_VARIANCE = 1e-2
_MOST_PLACEBO_ROWS = 1_500  # their covariance is held as one dense matrix
_NEAREST = 10  # donors that count in a placebo forecast however unlike the treated they are
_FEW_TREATED, _FEWEST_DONORS = 15, 5  # with more treated units, the sandwich does this work


class PanelErrors(NamedTuple):
    """What a fit leaves of its `source` rows. The fields are those of an `Imputation`."""

    fitted: Fitted
    timing: Timing
    source: Mask
    target: Mask
    residuals: Array
    scores: Array


class Scales(NamedTuple):
    """Each unit's variance as a multiple of the model's, and the degrees of freedom behind it."""

    ratio: Array
    df: Array

    def total_df(self, inverse_df: Array) -> Array:
        """The kernel's shape is learned from all the units, as a variance between them would be."""
        units = len(self.df)
        return np.maximum(1 / (inverse_df + (1 / (units - 1) if units > 1 else 0)), 2)


class _Prior(NamedTuple):
    """Of the units' variances: a scaled inverse chi-squared."""

    typical: float
    df: float

    def updated(self, squares: Array, df: Array) -> Scales:
        return Scales((self.df * self.typical + squares) / (self.df + df), self.df + df)


def unit_scales(model: PanelErrors) -> Scales:
    if model.timing.is_series:
        df = max(model.source.sum() - len(model.fitted.design.columns), 2)
        return Scales(np.ones(1), np.array([df]))
    unit = model.timing.unit
    squares = np.maximum(np.bincount(unit, model.residuals * model.scores), 0)
    df = np.maximum(np.bincount(unit, model.source) - 1, 0)
    seen = (df > 0) & (squares > 0)
    if seen.sum() < 3:
        return Scales(np.ones(len(df)), np.maximum(df, 1))
    # Fitting the shared effects shrinks all the squares alike, and under the model they average 1.
    stretch = df.sum() / squares.sum()
    prior = _prior_of(stretch * squares[seen], df[seen])
    scales = prior.updated(stretch * squares, df)
    excess = _placebo_excess(model, prior, stretch * squares, df)
    return scales._replace(ratio=excess * scales.ratio)


def _prior_of(squares: Array, df: Array) -> _Prior:
    """By the moments of their logarithms (Smyth 2004)."""
    variances, half = np.maximum(squares / df, _LEAST_VARIANCE * np.median(squares / df)), df / 2
    logs = np.log(variances) - digamma(half) + np.log(half)
    middle = np.average(logs, weights=half)
    excess = np.average((logs - middle) ** 2 - polygamma(1, half), weights=half)
    prior_df = 1 + 2 / max(excess, 2 / _MOST_PRIOR_DF)
    return _Prior(np.exp(middle + digamma(prior_df / 2)) / (prior_df / 2), prior_df)


def _placebo_excess(model: PanelErrors, prior: _Prior, squares: Array, df: Array) -> float:
    """Forecasts untreated units over the same periods as the treated, at the same hyperparameters.

    Returns how many times their stated variance the errors have, among units of the treated's size,
    if that is plainly more than once. Real series turn in ways that no fitted kernel foresees.
    """
    timing, mode = model.timing, model.fitted.posterior.mode
    treated = np.unique(timing.unit[model.target])
    wanted = np.bincount(timing.period, model.target)[timing.period]
    later = model.source & (timing.period >= timing.period[model.target].min())
    left = df - np.bincount(timing.unit, later)
    able = (left > 0) & (np.bincount(timing.unit, later * wanted) > 0)
    donors = np.setdiff1d(np.flatnonzero(able), treated)
    if len(treated) > _FEW_TREATED or len(donors) < _FEWEST_DONORS:
        return 1.0
    size = np.log(prior.updated(squares, df).ratio)
    donors = donors[np.argsort(np.abs(size[donors] - size[treated].mean()), kind="stable")]
    donors = donors[np.cumsum((df - left)[donors]) <= _MOST_PLACEBO_ROWS]
    chosen = np.flatnonzero(later & np.isin(timing.unit, donors))
    observations = np.cumsum(model.source)[chosen] - 1
    rows, precision = mode.model.row_of[observations], mode.sites.precision[observations]
    root = mode.solver.data_root(rows)
    posterior = root @ root.T + mode.solver.data_covariance(rows)
    inverse = np.diag(precision) - posterior * np.outer(precision, precision)
    found = []
    for unit_rows in members(timing.unit[chosen]):
        # The errors of forecasting these rows from all others, and the covariance of those.
        covariance = np.linalg.pinv(inverse[np.ix_(unit_rows, unit_rows)], hermitian=True)
        at, code = chosen[unit_rows], timing.unit[chosen[unit_rows[0]]]
        errors = covariance @ model.scores[at]
        ratio = prior.updated(
            np.maximum(squares[code] - errors @ model.scores[at], 0), left[code]
        ).ratio
        stated = ratio * wanted[at] @ covariance @ wanted[at]
        found.append(((wanted[at] @ errors) ** 2 / stated, np.log(ratio), left[code]))
    ratios, sizes, freedom = np.array(found).T
    distance = np.abs(sizes - size[treated].mean())
    # Within about a factor of three in variance, or else the nearest.
    near = np.exp(-0.5 * (distance / max(1.0, np.sort(distance)[:_NEAREST][-1])) ** 2)
    # Each ratio is F on 1 and this many, which has a variance only past 4.
    total_df = np.maximum(np.average(freedom + prior.df, weights=near), 5)
    excess = np.average(ratios, weights=near) * (total_df - 2) / total_df
    chance = np.sqrt(2 * (total_df - 1) / (total_df - 4) * (near @ near)) / near.sum()
    return float(excess) if excess > 1 + chance else 1.0

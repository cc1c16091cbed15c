"""What an average stands for: these rows, or the population that they were drawn from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Indices, Matrix
from polgp.design import read_groups
from polgp.effects.averages import Averages
from polgp.effects.linear import LinearSums
from polgp.effects.population import Selection, read_rows
from polgp.effects.response import Lens
from polgp.errors import DataError, OptionError
from polgp.fitting import Fitted, checks
from polgp.fitting.sample import cluster_codes
from polgp.latent.laplace import laplace
from polgp.linalg import dense
from polgp.posterior.clusters import summing
from polgp.posterior.survey import Replicates

_NEGLIGIBLE = 1e-12  # the weight of a row that a replicate leaves out; solvers divide by it


class Draw(NamedTuple):
    """The averaged rows, as a sample from a population."""

    weights: Array
    copies: Array | float  # how many observations each row stands for
    observations: Indices | None  # their positions in the fit; None for new data
    units: Indices | None = None  # the clusters of new data


def read_target(fitted: Fitted, selection: Selection, target: Any, newdata: Any) -> Draw | None:
    """None for the sample."""
    target, options = (
        checks.choice("target", target, ("auto", "sample", "population")),
        fitted.options,
    )
    surveyed = options.is_survey or (options.weights and options.weight_type == "sampling")
    if target == "sample" or (target == "auto" and not (surveyed and newdata is None)):
        return None
    weights, copies = selection.population.overall, selection.copies
    if newdata is None:
        return Draw(
            weights, copies, fitted.by_row(np.arange(len(fitted.model.offset)))[selection.rows]
        )
    if options.is_survey:
        raise OptionError(
            "target='population' cannot place newdata= in the survey's design. Average over a "
            "subgroup of the fitted rows with by=, which keeps the design."
        )
    data, units = read_rows(fitted, newdata)[0].iloc[selection.rows], None
    if options.groups and options.groups[0] in data:
        if (read_groups(data, options.groups[0], "groups")[0] < 0).any():
            raise DataError(f"{options.groups[0]!r} (in groups) is missing in newdata. Fill it.")
        units = cluster_codes(data, replace(options, groups=options.groups[:1]))[0]
    return Draw(weights, copies, None, units)


def shares(averages: Averages, values: Sequence[Array], draw: Draw) -> Matrix:
    """(rows, averages): each row's weight in an average, times its own value's distance from it."""
    parts = []
    for block, own in zip(averages.blocks, values, strict=True):
        population = block.population
        means = _means(averages, own, population.group, population.overall)
        kind, group = population.kind_of, population.group[population.kind_of]
        weights = draw.weights / population.totals[kind]
        distances = (own[..., kind] - means.transpose(0, 2, 1)[..., group]) * weights
        places = np.arange(means.size).reshape(means.shape).transpose(0, 2, 1)[..., group]
        width = distances.size // len(kind)
        entries = (part.reshape(width, -1).T.ravel() for part in (distances, places))
        pointers = np.arange(0, distances.size + 1, width)
        parts.append(sparse.csr_array((*entries, pointers), (len(kind), means.size)))
    return sparse.hstack(parts, "csr")


def _means(averages: Averages, values: Array, group: Indices, weights: Array) -> Array:
    """By cell, group and response. NaN for a group with no weight."""
    weighted = summing(group) * weights
    sums = weighted @ values.reshape(-1, len(group)).T
    with np.errstate(invalid="ignore", divide="ignore"):
        sums /= weighted.sum(axis=1)[:, None]
    return sums.reshape(len(sums), -1, averages.responses).transpose(1, 0, 2)


def by_observation(own: Matrix, draw: Draw, n_observations: int) -> Matrix:
    """Shares for each of the fit's observations, zero where it is not averaged over."""
    assert draw.observations is not None
    entries = np.ones(len(draw.weights)), draw.observations, np.arange(len(draw.weights) + 1)
    return sparse.csc_array(entries, (n_observations, len(draw.weights))) @ own


def sampling_covariance(own: Matrix, draw: Draw) -> Array:
    """Of the averages over rows that were drawn independently of the fit's errors."""
    if draw.units is not None:
        own, count = summing(draw.units) @ own, len(np.unique(draw.units))
    else:
        own = own / np.sqrt(np.broadcast_to(draw.copies, own.shape[0]))[:, None]
        count = np.broadcast_to(draw.copies, own.shape[0]).sum()
    return dense(own.T @ own) * count / max(count - 1, 1)


def refits_replicates(fitted: Fitted) -> bool:
    """A linear model is fitted again to each replicate, as survey software does."""
    survey = fitted.survey
    plain = fitted.is_survey_glm and not fitted.model.stacking
    return isinstance(survey, Replicates) and plain and survey.ratios.min() >= 0


def replicate_deviations(averages: Averages | LinearSums, draw: Draw | None) -> Array:
    """(replicates, averages): distances from the estimate, times the roots of their scales."""
    fitted, found = averages.fitted, []
    mode, survey = fitted.posterior.mode, fitted.survey
    assert isinstance(survey, Replicates)
    for ratios in (np.ones(len(mode.model.weights)), *survey.ratios):
        model = replace(mode.model, weights=mode.model.weights * np.maximum(ratios, _NEGLIGIBLE))
        fit = laplace(replace(mode, model=model), mode.solution.latent, 1e-9).conditional
        if isinstance(averages, LinearSums) or draw is None or draw.observations is None:
            found.append(averages.sums(Lens(fit, None), lambda _: None)[0])
            continue
        weights, means = draw.weights * ratios[draw.observations], []
        for block, own in zip(averages.blocks, averages.row_values(Lens(fit, None)), strict=True):
            merged = np.bincount(block.population.kind_of, weights).astype(float)
            means.append(_means(averages, own, block.population.group, merged).ravel())
        found.append(np.concatenate(means))
    # A replicate that has none of a subgroup's rows says nothing of it.
    return np.sqrt(survey.scales)[:, None] * np.nan_to_num(np.subtract(found[1:], found[0]))

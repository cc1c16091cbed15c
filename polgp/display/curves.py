"""Average predictions and effects, drawn across one variable."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from polgp.arrays import Array
from polgp.design import Variable, column
from polgp.design.columns import as_numbers, is_missing, storage_of
from polgp.effects.averages import Averages, Block, is_linear, response_levels
from polgp.effects.captions import quantity
from polgp.effects.contrasts import SLOPE, Contrast, check_count, read_contrasts, variable_of
from polgp.effects.estimand import Estimand
from polgp.effects.margins import cells_of, marginal_effects
from polgp.effects.population import Population, Selection, select
from polgp.effects.predictions import bounded_interval, latent_draws
from polgp.errors import OptionError
from polgp.fitting import Fitted, checks
from polgp.report import plots
from polgp.report.cells import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS = 200  # averaged over at each point
_GRID_ROWS, _GRID = 6_000, (40, 300)
_BLOCK_ROWS = 400
_PRIOR_DRAWS, _SHOWN_DRAWS = 2_000, 5
_BINS = 8


def _grid(fitted: Fitted, variable: Variable, population: Population) -> Any:
    if variable.kind != "continuous":
        return list(variable.levels)
    own = fitted.design.frame[variable.name]
    count = int(np.clip(_GRID_ROWS // len(population), *_GRID))
    return np.linspace(own.min(), own.max(), min(count, max(1_500 // population.n_groups, 10)))


def _population(fitted: Fitted, selection: Selection, name: str) -> Population:
    states = len(fitted.posterior.states)
    return selection.population.collapsed([name]).thinned(_ROWS // (1 + (states > 20)), fitted)


def _band(
    fitted: Fitted,
    selection: Selection,
    variable: Variable,
    contrast: Contrast | None,
    scale: str,
    alpha: float,
) -> pd.DataFrame:
    """One row for each value of the variable, contrast, subgroup and outcome."""
    name, population = variable.name, _population(fitted, selection, variable.name)
    grid, outcomes = _grid(fitted, variable, population), response_levels(fitted, scale)
    names = contrast.labels if contrast and len(contrast.labels) > 1 else [""]
    by = [", ".join(map(label, row)) for row in selection.labels.to_numpy(dtype=object)]
    check_count(len(grid) * len(by) * (len(outcomes) or 1) * len(names))
    step = max(_BLOCK_ROWS // len(population), 1) if variable.kind == "continuous" else 1
    blocks, matrices, keys = [], [], []
    for some in (grid[start : start + step] for start in range(0, len(grid), step)):
        own, settings = population, ((name, some[0]),)
        if variable.kind == "continuous":
            own, settings = population.crossed(fitted, name, some), ()  # type: ignore[assignment]
        cells, matrix = cells_of(contrast, [settings])
        blocks.append(Block(own, cells))
        matrices.append(sparse.kron(matrix, sparse.eye_array(own.n_groups * (len(outcomes) or 1))))
        keys += [
            (x, ", ".join(filter(None, [own_name, group, label(outcome)])), code)
            for own_name in names
            for x in some
            for code, group in enumerate(by)
            for outcome in outcomes or [""]
        ]
    averages = Averages(fitted, blocks, scale)
    moments = Estimand(averages, sparse.block_diag(matrices, format="csr")).by_term
    low, high = moments.interval(alpha)
    if contrast is None and not averages.linear and moments.mixture is None:
        z = (high - low) / (2 * moments.std_error + 1e-300)
        kind = fitted.model.family.outcome
        low, high = bounded_interval(moments.estimate, moments.std_error, z, kind)
    band = pd.DataFrame(keys, columns=["x", "group", "code"])
    band = band.assign(estimate=moments.estimate, conf_low=low, conf_high=high)
    if variable.kind == "continuous":
        # Each subgroup is drawn only where it has data, give or take one step.
        own_x = selection.population.frame[name].groupby(selection.population.group)
        reach = grid[1] - grid[0]
        low, high = own_x.min()[band["code"]].to_numpy(), own_x.max()[band["code"]].to_numpy()
        band = band[(band["x"] > low - reach) & (band["x"] < high + reach)]
    return _shown(band.drop(columns="code"), variable)


def _shown(frame: pd.DataFrame, variable: Variable) -> pd.DataFrame:
    if "group" in frame and not any(frame["group"]):
        frame = frame.drop(columns="group")
    if variable.kind == "continuous":
        return frame.assign(x=variable.display(frame["x"].to_numpy()))
    return frame.assign(x=[label(level) for level in frame["x"]])


def _prior(
    fitted: Fitted, selection: Selection, variable: Variable, scale: str, alpha: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The band, and a few of the paths behind it."""
    if variable.kind != "continuous" or selection.labels.size or response_levels(fitted, scale):
        raise OptionError(
            "prior=True draws one curve across a continuous variable: leave by= out, and for "
            "an ordinal outcome give scale='link'."
        )
    population = selection.population.collapsed([variable.name]).thinned(25, fitted)
    grid = _grid(fitted, variable, population)[:: 1 + 2 * (len(population) > 5)]
    frame = population.crossed(fitted, variable.name, grid).frame
    draws: Array = latent_draws(fitted, frame, _PRIOR_DRAWS, True, seed)
    draws = draws if is_linear(fitted, scale) else fitted.model.family.link.inverse(draws)
    draws = draws.reshape(_PRIOR_DRAWS, len(grid), -1) @ population.weights
    mean, margin = draws.mean(axis=0), -ndtri(alpha / 2) * draws.std(axis=0)
    low, high = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0)
    if is_linear(fitted, scale):
        low, high = mean - margin, mean + margin
    band = pd.DataFrame({"x": grid, "estimate": mean, "conf_low": low, "conf_high": high})
    return _shown(band, variable), _shown(
        pd.DataFrame(draws[:_SHOWN_DRAWS].T).assign(x=grid), variable
    )


def prediction_curve(
    fitted: Fitted, name: str, by: Any, prior: bool, scale: str, alpha: float, seed: int, ax: Any
) -> Axes:
    variable, alpha = variable_of(fitted, name, "variable"), checks.significance(alpha)
    ylabel, selection = quantity(fitted, scale), select(fitted, None, by, None)
    legend = [
        *selection.labels,
        *([fitted.response.name] if response_levels(fitted, scale) else []),
    ]
    if prior:
        band, draws = _prior(fitted, selection, variable, scale, alpha, seed)
        return plots.curve(band, xlabel=name, ylabel=ylabel, draws=draws, title="Prior", ax=ax)
    family, points = fitted.model.family, None
    if family.outcome != "ordinal" and (scale == "response" or family.link.name == "identity"):
        by_names = [", ".join(map(label, row)) for row in selection.labels.to_numpy(dtype=object)]
        columns = {
            "x": selection.population.frame[name],
            "y": fitted.model.outcomes.observed[selection.rows],
            "group": np.array(by_names, dtype=object)[selection.population.group],
        }
        points = _shown(pd.DataFrame(columns), variable)
    return plots.curve(
        _band(fitted, selection, variable, None, scale, alpha),
        xlabel=name,
        ylabel=ylabel,
        legend_title=", ".join(legend) or None,
        points=points,
        rug=family.outcome == "binary" and fitted.response.trials is None,
        ax=ax,
    )


def slope_curve(
    fitted: Fitted, name: str, over: str, by: Any, scale: str, alpha: float, ax: Any
) -> Axes:
    variable_of(fitted, name, "variable")
    selection, alpha = select(fitted, None, by, None), checks.significance(alpha)
    (contrast,) = read_contrasts(fitted, selection.population, name, "reference", None)
    if over == name and contrast.values:
        raise OptionError(f"{name!r} has no slope to draw across itself. Use plot({name!r}).")
    target = quantity(fitted, scale)
    if isinstance(over, str) and over in fitted.design.variables:
        band = _band(fitted, selection, fitted.design.variables[over], contrast, scale, alpha)
    else:
        band = _across_subgroups(fitted, name, over, by, scale, alpha)
    several = len(contrast.labels) > 1
    which = "" if several or contrast.labels == [SLOPE] else f" ({contrast.labels[0]})"
    legend = [name] * several + [*selection.labels]
    legend += [fitted.response.name] * bool(response_levels(fitted, scale))
    return plots.curve(
        band,
        xlabel=over,
        ylabel=f"Effect of {name}{which} on {target}",
        legend_title=", ".join(legend) or None,
        zero_line=True,
        ax=ax,
    )


def _across_subgroups(
    fitted: Fitted, name: str, over: str, by: Any, scale: str, alpha: float
) -> pd.DataFrame:
    """A moderator outside the formula cannot be set, so its own subgroups or bins are used."""
    data = fitted.design.data
    own = column(data, over, "over")
    binned = storage_of(own) == "number" and own.nunique() > _BINS
    if binned:
        known, values = ~is_missing(own), np.full(len(own), np.nan)
        numbers = pd.Series(as_numbers(own[known]))
        values[known] = numbers.groupby(
            pd.qcut(numbers, _BINS, duplicates="drop", labels=False)
        ).transform("median")
        data = data.assign(**{over: values})
    groups = [over, *checks.names("by", by)]
    effects = marginal_effects(fitted, name, by=groups, scale=scale, newdata=data, alpha=alpha)[0]
    frame = effects.to_frame()
    others = ["contrast"] * (frame["contrast"].nunique() > 1) + [*effects.by[1:]]
    others += ["outcome"] * bool(response_levels(fitted, scale))
    band = frame[["estimate", "conf_low", "conf_high"]].assign(x=frame[effects.by[0]])
    if others:
        band["group"] = [", ".join(map(label, row)) for row in frame[others].to_numpy(dtype=object)]
    return band if binned else band.assign(x=[label(level) for level in band["x"]])

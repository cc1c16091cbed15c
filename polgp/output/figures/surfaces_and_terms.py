"""Surfaces, additive terms and traces."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array
from polgp.design import Design, Variable, WrittenTerm
from polgp.effects.by_row.coupled_predictions import joint_moments
from polgp.effects.by_row.duration_rows import row_moments
from polgp.effects.by_row.predictions import check_single
from polgp.effects.captions import quantity
from polgp.effects.components.additive_terms import (
    Component,
    band,
    centring_frame,
    decompose,
    term_label,
    term_variables,
)
from polgp.effects.components.random_effects import random_effects
from polgp.effects.estimator.response import Functional, encode, set_values
from polgp.effects.question.contrasts import variable_of
from polgp.effects.question.scale import Scale, read_scale
from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.report import plots
from polgp.report.cells import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIDE = 60
_MOST_CURVES = 8
_MOST_GRIDS = 30


def surface(fitted: Fitted, x: str, y: str, scale: Scale, ax: Any) -> Figure | Axes:
    """The average prediction over a grid of two variables."""
    design, name = fitted.design, quantity(fitted, scale)
    across, up = variable_of(fitted, x, "x"), variable_of(fitted, y, "y")
    if x == y or across.levels or up.levels:
        raise OptionError(
            "plot_surface needs two continuous variables. For a factor use by= in plot."
        )
    if scale.levels:
        raise OptionError(
            "There is one surface for each category. Use plot(x, by=), or for an ordinal "
            "outcome give scale='link'."
        )
    frame = design.frame.iloc[np.zeros(_SIDE**2, dtype=np.intp)].reset_index(drop=True)
    typical = [
        (other, column.mode()[0] if design.variables[other].levels else np.array(column.median()))
        for other, column in design.frame.items()
        if other not in design.ties.made
    ]
    frame = set_values(design, frame, design.ties.in_order(typical))
    sides = [np.linspace(design.frame[v].min(), design.frame[v].max(), _SIDE) for v in (x, y)]
    for variable_name, values in zip((x, y), np.meshgrid(*sides), strict=True):
        frame = design.assign(frame, variable_name, values.ravel())
    mean, variance = _moments(fitted, frame, scale)
    return plots.surface(
        across.display(sides[0]),
        up.display(sides[1]),
        mean.reshape(_SIDE, _SIDE),
        np.sqrt(variance).reshape(_SIDE, _SIDE),
        xlabel=x,
        ylabel=y,
        label=name,
        points=pd.DataFrame({"x": _values(across, design.frame), "y": _values(up, design.frame)}),
        ax=ax,
    )


def _moments(fitted: Fitted, frame: pd.DataFrame, scale: Scale) -> tuple[Array, Array]:
    if fitted.design.spells:
        moments = row_moments(
            fitted, fitted.posterior.components(), frame, None, scale, lambda _: None
        )
        return moments[0, 0, 0], moments[1, 0, 0]
    rows, offset = encode(fitted.design, frame)
    if fitted.model.stacking:
        mixture = joint_moments(fitted, [Functional(rows, offset)], scale)[0]
        return mixture.mean, mixture.variance
    latent, link = fitted.posterior.marginals(rows), fitted.model.family.link
    mean, variance = latent.mean + offset, latent.variance
    if scale.is_linear:
        return mean, variance
    return link.expected(mean, variance)[0], link.response_variance(mean, variance)


def _values(variable: Variable, frame: pd.DataFrame) -> Any:
    observed = frame[variable.name]
    return (
        [label(level) for level in observed]
        if variable.levels
        else variable.display(observed.to_numpy())
    )


def components(fitted: Fitted, alpha: float, seed: int) -> Figure:
    """Panels of the additive terms of f."""
    check_single(fitted, "Taking f apart")
    design, data, alpha = fitted.design, centring_frame(fitted), checks.significance(alpha)
    grids = {term_label(design, term): _between_rows(design, term, data) for term in design.terms}
    frame = pd.concat([data, *grids.values()], ignore_index=True)
    owner = np.repeat(["", *grids], [len(data), *map(len, grids.values())])
    panels, found = [], decompose(fitted, frame, seed)
    design, frame = _with_combinations(design, frame)
    for title, component in found.items():
        panels += _panels(design, frame[np.isin(owner, ["", title])], title, component, alpha)
    return plots.components(panels, ylabel=f"Contribution to {_latent(fitted)}")


def _latent(fitted: Fitted) -> str:
    return "log hazard" if fitted.design.spells else quantity(fitted, read_scale(fitted, "link"))


def _with_combinations(design: Design, frame: pd.DataFrame) -> tuple[Design, pd.DataFrame]:
    """With groups such as a:b as variables of their own."""
    X, variables, frame = design.encode(frame).X, dict(design.variables), frame.copy()
    for column in {term.group for term in design.terms if term.group is not None}:
        coder = design.recipe.sources[column].factor.coder
        if coder is not None and (name := design.inputs[column].name) not in variables:
            variables[name], frame[name] = coder, np.array(coder.levels)[X[:, column].astype(int)]
    return replace(design, variables=variables), frame


def _between_rows(design: Design, term: WrittenTerm, data: pd.DataFrame) -> pd.DataFrame:
    """A grid for each of a term's curves. Straight lines across gaps would hide the doubt there."""
    names = term_variables(design, term)
    if len(names) != 1 or design.variables[name := names[0]].levels:
        return data[:0]
    groups = [data]
    if term.group is not None:
        by = list(design.inputs[term.group].variables)
        groups = [rows for _, rows in data.groupby(by, observed=True)]
    if len(groups) > _MOST_GRIDS:
        return data[:0]
    return pd.concat(
        design.assign(
            rows.iloc[[0] * _SIDE], name, np.linspace(rows[name].min(), rows[name].max(), _SIDE)
        )
        for rows in groups
    )


def _panels(
    design: Design, frame: pd.DataFrame, title: str, component: Component, alpha: float
) -> list[plots.Panel]:
    """The term at the frame's distinct rows: against one variable, two, or each of many."""
    names = list(component.variables)
    few = [name for name in names if frame[name].nunique() <= _MOST_CURVES]
    group = component.group
    if group is None and len(names) == 2 and few:
        group = min(reversed(few), key=lambda name: not design.variables[name].levels)
        names.remove(group)
    elif group is not None and not names:
        names, group = [group], None
    if not names:
        return []
    grouping = [group] if group else []
    rows = frame.drop_duplicates([*grouping, *names])
    rows = _one_period(design, title, rows).sort_values([*grouping, names[0]])
    shown = band(component, alpha).iloc[component.point_of[rows.index]].set_axis(rows.index)

    def values(name: str) -> pd.Series:
        ordered = rows.sort_values(name, kind="stable")
        return pd.Series(_values(design.variables[name], ordered), ordered.index)

    if len(names) == 1:
        shown = shown.assign(x=values(names[0]))
        shown = shown.assign(group=values(group).map(label)) if group else shown
        return [plots.Panel(title, names[0], shown, group)]
    if len(names) == 2 and not group:
        shown = shown.assign(x=values(names[0]), y=values(names[1]))
        return [plots.Panel(title, names[0], shown, names[1])]
    return [
        plots.Panel(title, name, values(name).to_frame("x").assign(estimate=shown["estimate"]))
        for name in names
    ]


def _one_period(design: Design, title: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the input of a purely periodic term folded into its first period."""
    smooths = next((term.smooths for term in design.terms if term.label == title), ())
    if len(smooths) != 1 or not smooths[0].period:
        return rows
    name = design.inputs[smooths[0].inputs[0]].name
    if name not in rows:  # the period is in the units of a transform
        return rows
    start = rows[name].min()
    return rows.assign(**{name: start + (rows[name] - start) % smooths[0].period})


def group_effects(fitted: Fitted, alpha: float) -> Figure:
    xlabel = f"Group's own effect on {_latent(fitted)}"
    return plots.caterpillars(random_effects(fitted, alpha), xlabel=xlabel)


def sampled_hyperparameters(fitted: Fitted, method: str) -> dict[str, Any]:
    """Each free hyperparameter's draws (chains, draws), in the data's units."""
    chains, space = fitted.posterior.chains, fitted.posterior.model.space
    if chains is None:
        raise OptionError(f"{method}() needs draws. Fit with method='mcmc'.")
    values = fitted.model.in_data_units(chains[..., :-1])
    free = {space.names[index]: values[..., index] for index in np.flatnonzero(space.free)}
    return free or {"log_likelihood": chains[..., -1]}

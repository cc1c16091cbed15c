"""Surfaces, additive terms and traces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polgp.design import Variable
from polgp.effects.averages import encode, is_linear, response_levels
from polgp.effects.captions import quantity
from polgp.effects.components import Component, band, centring_frame, decompose
from polgp.effects.contrasts import variable_of
from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.report import plots
from polgp.report.cells import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIDE = 60
_MOST_CURVES = 8


def surface(fitted: Fitted, x: str, y: str, scale: str, ax: Any) -> Figure | Axes:
    design, name = fitted.design, quantity(fitted, scale)
    across, up = variable_of(fitted, x, "x"), variable_of(fitted, y, "y")
    if x == y or across.levels or up.levels:
        raise OptionError(
            "plot_surface needs two continuous variables. For a factor use by= in plot."
        )
    if response_levels(fitted, scale):
        raise OptionError("An ordinal outcome has one surface per category. Give scale='link'.")
    frame = design.frame.iloc[np.zeros(_SIDE**2, dtype=np.intp)].reset_index(drop=True)
    for other, variable in design.variables.items():
        own = design.frame[other]
        frame = design.assign(
            frame, other, own.mode()[0] if variable.levels else np.array(own.median())
        )
    sides = [np.linspace(design.frame[v].min(), design.frame[v].max(), _SIDE) for v in (x, y)]
    for variable_name, values in zip((x, y), np.meshgrid(*sides), strict=True):
        frame = design.assign(frame, variable_name, values.ravel())
    rows, offset = encode(design, frame)[0]
    latent, link = fitted.posterior.marginals(rows), fitted.model.family.link
    mean, variance = latent.mean + offset, latent.variance
    if not is_linear(fitted, scale):
        mean, variance = link.expected(mean, variance)[0], link.response_variance(mean, variance)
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


def _values(variable: Variable, frame: pd.DataFrame) -> Any:
    own = frame[variable.name]
    return [label(level) for level in own] if variable.levels else variable.display(own.to_numpy())


def components(fitted: Fitted, alpha: float, seed: int) -> Figure:
    frame = centring_frame(fitted)
    periods = {
        term.label: term.smooths[0].period
        for term in fitted.design.terms
        if len(term.smooths) == 1 and term.smooths[0].period
    }
    panels = {
        name: _panel(fitted, frame, component, alpha, periods.get(name))
        for name, component in decompose(fitted, None, seed).items()
        if component.variables or component.group
    }
    return plots.components(panels, ylabel=f"Contribution to {quantity(fitted, 'link')}")


def _panel(
    fitted: Fitted, frame: pd.DataFrame, component: Component, alpha: float, period: float | None
) -> tuple[str, pd.DataFrame]:
    """The term at the data's distinct rows, against its variables."""
    names = sorted(component.variables, key=lambda name: -frame[name].nunique())
    if len(names) == 2 and component.group is None and frame[names[1]].nunique() > _MOST_CURVES:
        names = list(component.variables)
    grouping = [component.group] if component.group and names else []
    names = names or [str(component.group)]
    if len(names) == 2 and not grouping and frame[names[1]].nunique() <= _MOST_CURVES:
        grouping = [names.pop()]
    first = frame.iloc[np.unique(component.point_of, return_index=True)[1]]
    first = first.reset_index(drop=True).sort_values([*grouping, names[0]])
    variables = fitted.design.variables
    if period and names[0] in (i.name for i in fitted.design.inputs):
        first = first[first[names[0]] <= first[names[0]].min() + period]
    shown = band(component, alpha).iloc[first.index].assign(x=_values(variables[names[0]], first))
    if len(names) > 1:
        return "\n".join(names[:2]), shown.assign(y=_values(variables[names[1]], first))
    if grouping:
        shown["group"] = [label(value) for value in _values(variables[grouping[0]], first)]
    return names[0], shown


def sampled_hyperparameters(fitted: Fitted, method: str) -> dict[str, Any]:
    """Each free hyperparameter's draws (chains, draws), in the data's units."""
    chains, space = fitted.posterior.chains, fitted.model.space
    if chains is None:
        raise OptionError(f"{method}() needs draws. Fit with method='mcmc'.")
    values = space.in_data_units(chains[..., :-1])
    free = {space.names[index]: values[..., index] for index in np.flatnonzero(space.free)}
    return free or {"log_likelihood": chains[..., -1]}

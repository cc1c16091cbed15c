"""The rows on which effects are watched while the rank grows, and slopes are held monotone."""

import contextlib

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.design import Design
from polgp.design.wording import suggest
from polgp.errors import DataError, OptionError
from polgp.fitting.assemble import has_slope, slope_move, slope_rows, value_move, value_rows
from polgp.hyper.rank import Probes
from polgp.latent.model import Model
from polgp.terms.basis import Move, Rows

_PROBE_ROWS = 1_000
_PROBE_LEVELS = 4
_MONOTONE_ROWS, _MONOTONE_SLOPES = 250, 6_000


def sample_positions(model: Model, size: int) -> Indices:
    """Observations evenly spaced in the model's order, which does not depend on the data's."""
    picks = ((np.arange(size) + 0.5) * len(model.order) / size).astype(int)
    return model.order[np.unique(picks)]


def sample_frame(design: Design, model: Model, size: int) -> pd.DataFrame:
    return design.frame.iloc[sample_positions(model, size)].reset_index(drop=True)


def effect_probes(design: Design, model: Model) -> Probes:
    frame = sample_frame(design, model, _PROBE_ROWS)
    encoded = design.encode(frame)
    effects: list[list[tuple[float, Move]]] = []
    subgroups = [np.ones(len(frame), dtype=bool)]
    for name, variable in design.variables.items():
        if variable.role != "predictor":
            continue
        if variable.kind == "continuous":
            values = list(np.quantile(frame[name], [[0.25], [0.75]]))
            upper = frame[name].to_numpy() > frame[name].median()
            subgroups += [upper, ~upper]
        else:
            values = list(variable.levels[:_PROBE_LEVELS])
            subgroups += [frame[name].array.codes == code for code in range(len(values))]
        with contextlib.suppress(DataError):  # an effect that does not exist needs no watching
            if has_slope(design, model, name):
                effects.append([(1.0, slope_move(design, frame, name)[0])])
            else:
                moves = [value_move(design, frame, name, value)[0] for value in values]
                effects += [[(1.0, other), (-1.0, moves[0])] for other in moves[1:]]
    members = np.array([group for group in subgroups if group.sum() >= min(30, len(frame))])
    return Probes(value_rows(encoded), effects, members / members.sum(axis=1, keepdims=True))


def monotone_terms(design: Design, model: Model, monotone: dict[str, str]) -> list[int]:
    """The terms whose slopes are constrained."""
    for name in monotone:
        if name not in design.variables:
            hint = suggest(name, design.variables, "variables")
            raise OptionError(f"{name!r} (in monotone) is not a variable of the formula. {hint}")
        if not has_slope(design, model, name) or design.variables[name].role != "predictor":
            raise OptionError(
                f"monotone= constrains a slope, and {name!r} has none. It needs a continuous "
                "predictor with no steps, and a kernel other than 'exponential'."
            )
    touched = {j for j, i in enumerate(design.inputs) if set(i.variables) & set(monotone)}
    return [term for term, kernel in enumerate(model.kernels) if touched & set(kernel.columns)]


def rising_rows(design: Design, model: Model, monotone: dict[str, str]) -> Rows:
    """Slopes that must be positive: at rows of the data, and across the range for each of them."""
    parts = []
    for name, direction in monotone.items():
        own = design.frame[name].to_numpy()
        others = design.assign(sample_frame(design, model, _MONOTONE_ROWS), name, own[:1])
        others = others.drop_duplicates()
        steps = min(_MONOTONE_SLOPES // len(others), 200)
        # Staggered, so that between them the rows visit the whole range and both its ends.
        shift = (np.arange(len(others)) * 0.618 % 1)[:, None]
        grid = np.clip((np.arange(-1, steps + 1) + shift) / steps, 0, 1).ravel()
        crossed = others.iloc[np.repeat(np.arange(len(others)), steps + 2)]
        crossed = design.assign(crossed, name, own.min() + grid * np.ptp(own))
        frame = pd.concat([crossed, sample_frame(design, model, 2_000)], ignore_index=True)
        frame = frame.drop_duplicates().reset_index(drop=True)
        slope, sign = design.derivative(frame, name), 1 if direction == "increasing" else -1
        signed = type(slope)(sign * slope.X, sign * slope.H, slope.offset)
        parts.append(slope_rows(design.encode(frame), signed))
    return Rows.stack(parts)

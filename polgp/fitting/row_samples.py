"""Small samples of the rows, such as that on which effects are monitored while the rank grows."""

import contextlib

import numpy as np
import pandas as pd

from polgp.arrays import Indices
from polgp.design import Design
from polgp.errors import DataError
from polgp.fitting.functionals import has_slope, slope_move, value_move, value_rows
from polgp.inference.latent.model import Model
from polgp.inference.search.rank_doubling import MonitoredEffects
from polgp.terms.basis import Move

# The effects are only compared between ranks, so a sample of rows and of levels will do.
_MONITORED_ROWS, _MONITORED_LEVELS = 1_000, 4


def sample_positions(model: Model, size: int) -> Indices:
    """Observations evenly spaced in the model's order, which does not depend on the data's."""
    picks = ((np.arange(size) + 0.5) * len(model.order) / size).astype(int)
    return model.order[np.unique(picks)]


def sample_frame(design: Design, model: Model, size: int) -> pd.DataFrame:
    return design.frame.iloc[sample_positions(model, size)].reset_index(drop=True)


def monitored_effects(design: Design, model: Model) -> MonitoredEffects:
    """The effects and subgroups, on a sample of rows, that must stop moving as the rank doubles."""
    frame = sample_frame(design, model, _MONITORED_ROWS)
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
            values = list(variable.levels[:_MONITORED_LEVELS])
            subgroups += [frame[name].array.codes == code for code in range(len(values))]
        with contextlib.suppress(DataError):  # an effect that does not exist needs no watching
            if has_slope(design, model, name):
                effects.append([(1.0, slope_move(design, frame, name)[0])])
            else:
                moves = [value_move(design, frame, name, value)[0] for value in values]
                effects += [[(1.0, other), (-1.0, moves[0])] for other in moves[1:]]
    members = np.array([group for group in subgroups if group.sum() >= min(30, len(frame))])
    return MonitoredEffects(
        value_rows(encoded), effects, members / members.sum(axis=1, keepdims=True)
    )

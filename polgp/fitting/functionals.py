"""A design's rows as functionals of f: its values, its slopes, and its values once moved."""

from typing import Any

import pandas as pd

from polgp.arrays import Array
from polgp.design import Design, Encoded
from polgp.inference.latent.model import Model
from polgp.kernels import Points
from polgp.terms.basis import Move, Rows


def value_rows(encoded: Encoded) -> Rows:
    return Rows(Points(encoded.X), encoded.H)


def slope_rows(encoded: Encoded, derivative: Encoded) -> Rows:
    return Rows(Points(encoded.X, derivative.X), derivative.H)


def slope_move(design: Design, frame: pd.DataFrame, name: str) -> tuple[Move, Array]:
    """The derivative in a variable, and the offset's."""
    return _move(design, frame, name, True)


def value_move(design: Design, frame: pd.DataFrame, name: str, value: Any) -> tuple[Move, Array]:
    """Setting a variable for everybody, and the offset that results."""
    return _move(design, design.assign(frame, name, value), name, False)


def _move(design: Design, frame: pd.DataFrame, name: str, slope: bool) -> tuple[Move, Array]:
    reach, encoded = design.reaches[name], design.encode_within_reach(frame, name, slope)
    return Move(reach.inputs, encoded.X, reach.columns, encoded.H, slope), encoded.offset


def has_slope(design: Design, model: Model, name: str) -> bool:
    """Whether the slope says all: f is differentiable in the variable, and has no steps."""
    variable = design.variables[name]
    return (
        variable.kind == "continuous"
        and not variable.stepped
        and kernels_are_differentiable(design, model, name)
    )


def kernels_are_differentiable(design: Design, model: Model, name: str) -> bool:
    """Whether every kernel that a variable moves, itself or through tied columns, has a slope."""
    moving = design.ties.moving_with(name)
    return all(
        factor.profile.differentiable
        for kernel in model.kernels
        for factor in kernel.factors
        if any(moving & {*design.inputs[j].variables} for j in factor.columns)
    )

"""A model with its priors, before anything is learned."""

from dataclasses import dataclass
from typing import NamedTuple

from polgp.design import Design
from polgp.fitting.options import Options
from polgp.fitting.rows.frame import ModelFrame
from polgp.inference.latent.model import Model
from polgp.messages import Message


class Latent(NamedTuple):
    """One latent function by itself, with a row for each observation. Its keys have no prefix."""

    name: str
    design: Design
    options: Options
    model: Model  # of one among several, it lacks the working data that the others decide


@dataclass(frozen=True, eq=False)
class Specification:
    frame: ModelFrame
    options: Options  # the frame's, with its kernel chosen
    model: Model
    latents: tuple[Latent, ...]  # the K ≥ 1 functions that the model's terms belong to
    messages: tuple[Message, ...]
    replaces_anova: bool  # as in `Fitted`

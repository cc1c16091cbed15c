"""A finished fit: the design, the options and the posterior that belong together."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data.columns import is_missing
from polgp.data.frames import complete_rows
from polgp.design import Design, Response, read_weights
from polgp.design.factors import Factor
from polgp.design.user_curve import Curve
from polgp.families import Outcomes
from polgp.families.nonlinear import Nonlinear
from polgp.fitting.functionals import value_rows
from polgp.fitting.options import Options
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.latent.predictor import Predictor
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.variances.survey import Survey
from polgp.messages import Doubt, Message

OVERDISPERSION = "overdispersion"


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that effects, validation and storage know of a fit. It never changes."""

    design: Design  # of the outcome; or, of coupled functions, all their columns side by side
    options: Options
    posterior: Posterior
    # Each formula's own design, other than `design`, by the prefix of its keys: "noise", "zero" or
    # a curve's parameters. The outcome's prefix is empty.
    parts: dict[str, Design] = field(default_factory=dict)
    further: dict[str, Posterior] = field(default_factory=dict)  # of the parts that have their own
    survey: Survey | None = None
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[Message, ...] = ()  # what the summary says of choices that the data decided
    # (columns, directions): moves of the coefficients along which the likelihood rises for ever.
    separation: Array | None = None
    replaces_anova: bool = False  # an option made kernel="auto" a stationary one

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def model(self) -> Model:
        """With an observation for each of the user's rows. The posterior's may be stacked."""
        return source_of(self.posterior.model)

    @property
    def designs(self) -> dict[str, Design]:
        """That of every formula, by its prefix."""
        return {"": self.design} | self.parts

    def clustered_by(self, groups: tuple[str, ...]) -> Fitted:
        """The same posterior, with these columns as the clusters of its options and designs."""
        return replace(
            self,
            options=replace(self.options, groups=groups),
            design=self.design.clustered_by(groups),
            parts={name: part.clustered_by(groups) for name, part in self.parts.items()},
        )

    @cached_property
    def curve(self) -> Factor | None:
        """A user's own curve at typical values of its parameters, to show where it jumps."""
        family = self.model.family
        if not isinstance(family, Nonlinear):
            return None
        assert isinstance(family.curve, Curve)
        return family.curve.factor_at(family.centres, self.design)

    def design_on(self, scale: str) -> Design:
        """That of the quantity on a scale: a part's own formula, if it has one."""
        of_counts = self.options.zero is not None and scale in ("count", "link")
        return self.parts.get("" if of_counts else scale, self.design)

    @property
    def response(self) -> Response:
        assert self.design.response is not None
        return self.design.response

    @property
    def copies(self) -> Array | float:
        """How many observations each row stands for. A subject's rows share one between them."""
        return self.design.by_row(self.model.outcomes.copies) * self.design.row_shares

    @property
    def nobs(self) -> int:
        return round(np.broadcast_to(self.copies, len(self.design.frame)).sum())

    @property
    def is_survey_glm(self) -> bool:
        """A linear model under a survey's design, which follows survey software."""
        return self.survey is not None and not self.model.kernels

    def hyperparameter_draws(self) -> tuple[Array, Array]:
        """Weights, and the hyperparameters at each point in the data's units."""
        posterior = self.posterior
        weights, thetas = np.ones(1), posterior.mode.theta[None]
        if posterior.chains is not None:
            thetas = np.concatenate(posterior.chains)[:, :-1]
            weights = np.full(len(thetas), 1 / len(thetas))
        elif self.options.method == "integrate":
            weights, thetas = posterior.weights, posterior.thetas
        return weights, self.model.in_data_units(thetas)

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The mode, or the posterior mean where they were integrated or sampled."""
        weights, values = self.hyperparameter_draws()
        by_name = dict(zip(self.model.space.names, map(float, weights @ values), strict=True))
        if self.model.overdispersion != 1 or OVERDISPERSION in self.options.hyperparameters:
            by_name[OVERDISPERSION] = self.model.overdispersion
        for prefix, other in self.further.items():
            names, at_mode = other.model.space.names, other.model.in_data_units(other.thetas)[0]
            by_name |= {f"{prefix}.{k}": float(v) for k, v in zip(names, at_mode, strict=True)}
        return by_name | {
            k: float(v) for k, v in self.options.hyperparameters.items() if k in by_name
        }

    def predictor(self, component: Conditional) -> Predictor:
        """One of the posterior's components, with the further latent functions."""
        return Predictor([component, *(other.mode for other in self.further.values())])

    def trials(self, data: pd.DataFrame) -> Array:
        """Of some rows of binomial counts; NaN where they do not give them."""
        reader, trials = self.design.recipe.response, np.full(len(data), np.nan)
        assert reader is not None
        needed = [name for part in reader.parts for name in part.variables]
        if set(needed) <= set(data) and (known := complete_rows(data, needed)).any():
            trials[known] = self.design.read_response(data[known]).trials
        return trials

    def outcomes(self, data: pd.DataFrame, known: Outcomes) -> Outcomes:
        """With all else that the likelihood needs to know about these rows of the user's."""
        further = [self._moments(name, data) for name in self.further]
        return replace(known, precision=self._precision(data), frequency=None).given(further)

    def _moments(self, name: str, data: pd.DataFrame) -> tuple[Array, Array]:
        """The mean and variance of a further function, or NaN where a row is incomplete."""
        frame, complete = self.parts[name].prepare(data)
        encoded = self.parts[name].encode(frame)
        mixture = self.further[name].marginals(value_rows(encoded))
        mean, variance = np.full((2, len(data)), np.nan)
        mean[complete], variance[complete] = mixture.mean + encoded.offset, mixture.variance
        return mean, variance

    def _precision(self, data: pd.DataFrame) -> Array | None:
        """NaN where new data do not give it."""
        name = self.options.weights
        if name is None or self.options.weight_type != "precision":
            return None
        precision = np.full(len(data), np.nan)
        if name in data and (known := ~is_missing(data[name])).any():
            precision[known] = read_weights(data[[name]][known], name)
        return precision

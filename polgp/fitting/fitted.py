"""A finished fit: the design, the options and the posterior that belong together."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array, Indices
from polgp.data.columns import is_missing
from polgp.data.frames import complete_rows
from polgp.design import Design, Response, read_weights
from polgp.design.factors import Factor
from polgp.design.user_curve import Curve
from polgp.errors import PolgpWarning
from polgp.families import Outcomes
from polgp.families.nonlinear import Nonlinear
from polgp.fitting.functionals import value_rows
from polgp.fitting.options import Options
from polgp.fitting.rows.sample import cluster_codes
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.latent.predictor import Predictor
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.variances.sandwich import Sandwich
from polgp.inference.variances.survey import Survey
from polgp.runtime import blas_threads

OVERDISPERSION = "overdispersion"


class Doubt(NamedTuple):
    """Raised as a warning by `gp`, and repeated in the summary."""

    category: type[PolgpWarning]
    message: str


class Asked(NamedTuple):
    """What the response of a duration model is: survival past `times`, or else the mean up to
    `horizon`."""

    times: tuple[float, ...] = ()
    several: bool = False  # the times came as a list, and label the results
    horizon: float | None = None


_BY_DEFAULT = Asked()


@dataclass(frozen=True, eq=False)
class Fitted:
    design: Design
    options: Options
    posterior: Posterior
    further: dict[str, Fitted] = field(default_factory=dict)  # latent functions beside f, by name
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()  # what the summary says of choices that the data decided
    survey: Survey | None = None
    # Where `design` joins those of several latent functions: each formula's own, by its prefix.
    written: dict[str, Design] = field(default_factory=dict)
    asked: Asked = _BY_DEFAULT  # other than the default only for the length of one call
    # (columns, directions): moves of the coefficients along which the likelihood rises for ever.
    separation: Array | None = None

    def __post_init__(self) -> None:
        # Here, so that a fit from a file that lacks them has them too.
        if self.design.clusters != self.options.groups:
            object.__setattr__(self, "design", replace(self.design, clusters=self.options.groups))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def model(self) -> Model:
        """With an observation for each of the user's rows. The posterior's may be stacked."""
        return source_of(self.posterior.model)

    def check_scale(self, scale: Any) -> str:
        return checks.choice("scale", scale, self.model.family.scales)

    @property
    def usual_scale(self) -> str:
        """That of the summary and of tables. One cause among several has only its hazard."""
        return "link" if self.design.spells and self.design.spells.competing else "response"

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
        return self.written.get("" if of_counts else self.check_scale(scale), self.design)

    @property
    def response(self) -> Response:
        assert self.design.response is not None
        return self.design.response

    def asked_for(self, asked: Asked) -> Fitted:
        other = replace(self, asked=asked)
        vars(other).update(sandwich=self.sandwich)
        return other

    def by_row(self, values: Any) -> Any:
        """From a value for each of the model's observations, or one for all, to those of the
        design's rows. They differ only for durations, where a row is cut into pieces."""
        return (
            values[self.design.pieces.first] if self.design.spells and np.ndim(values) else values
        )

    @property
    def copies(self) -> Array | float:
        """How many observations each row stands for. A subject's rows share one between them."""
        copies, spells = self.by_row(self.model.outcomes.copies), self.design.spells
        if spells is None or self.response.times is None:
            return copies
        return copies * spells.shares(self.response.times)

    @property
    def nobs(self) -> int:
        return round(np.broadcast_to(self.copies, len(self.design.frame)).sum())

    @property
    def clusters(self) -> list[Indices]:
        """Each observation's codes. A subject's pieces are never independent in their errors."""
        clusters, spells = cluster_codes(self.design.data, self.options), self.design.spells
        if spells is None:
            return clusters
        return [codes[self.design.pieces.row] for codes in clusters or [spells.subject]]

    @property
    def is_survey_glm(self) -> bool:
        """A linear model under a survey's design, which follows survey software."""
        return self.survey is not None and not self.model.kernels

    @cached_property
    def sandwich(self) -> Sandwich | None:
        if self.options.cov_type == "posterior":
            return None
        model, options = self.model, self.options
        weighted = options.is_sampled and np.ptp(model.weights) > 0
        sampling = model.weights * model.overdispersion if weighted else None
        with blas_threads(model.threaded_rows):
            return Sandwich(self.posterior.mode, self.clusters, sampling, self.survey)

    @property
    def posterior_inflation(self) -> float:
        """fixest's small-sample factor for the errors of a GLM with absorbed effects."""
        model = self.model
        if self.sandwich is not None or model.family.gaussian or not model.absorbed:
            return 1.0
        n = model.n_observations
        return (n - 1) / max(n - self.posterior.mode.solver.freedom, 1)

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
        own = dict(zip(self.model.space.names, map(float, weights @ values), strict=True))
        own |= {k: float(v) for k, v in self.options.hyperparameters.items() if k in own}
        if self.model.overdispersion != 1 or OVERDISPERSION in self.options.hyperparameters:
            own[OVERDISPERSION] = self.model.overdispersion
        for prefix, other in self.further.items():
            own |= {f"{prefix}.{name}": value for name, value in other.hyperparameters.items()}
        return own

    def predictor(self, component: Conditional) -> Predictor:
        """One of the posterior's components, with the further latent functions."""
        return Predictor([component, *(other.posterior.mode for other in self.further.values())])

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
        further = [other._moments(data) for other in self.further.values()]
        return replace(known, precision=self._precision(data), frequency=None).given(further)

    def _moments(self, data: pd.DataFrame) -> tuple[Array, Array]:
        """The mean and variance of f, or NaN where a row is incomplete."""
        frame, complete = self.design.prepare(data)
        encoded = self.design.encode(frame)
        mixture = self.posterior.marginals(value_rows(encoded))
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

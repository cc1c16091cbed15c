"""A finished fit: the design, the options and the posterior that belong together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices
from polgp.design import Design, Response, read_groups, read_weights
from polgp.errors import DataError, PolgpWarning
from polgp.families import Outcomes
from polgp.fitting.assemble import value_rows
from polgp.fitting.options import Options
from polgp.inference import Model, Posterior
from polgp.inference.sandwich import Sandwich
from polgp.runtime import blas_threads

OVERDISPERSION = "overdispersion"


class Doubt(NamedTuple):
    """Raised as a warning by `gp`, and repeated in the summary."""

    category: type[PolgpWarning]
    message: str


def sampling_weights(data: pd.DataFrame, options: Options) -> Array:
    return np.ones(len(data)) if options.weights is None else read_weights(data, options.weights)


def cluster_codes(data: pd.DataFrame, options: Options) -> list[Indices]:
    return [read_groups(data, name, "groups")[0] for name in options.groups]


def check_clusters(data: pd.DataFrame, options: Options) -> None:
    for name, codes in zip(options.groups, cluster_codes(data, options), strict=True):
        if codes.min() == codes.max():
            raise DataError(f"{name!r} (in groups) has one value. Clustering needs several.")


@dataclass(frozen=True, eq=False)
class Fitted:
    design: Design
    options: Options
    posterior: Posterior
    noise: Fitted | None = None  # the model of log σ
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()  # what the summary says of choices that the data decided

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def response(self) -> Response:
        assert self.design.response is not None
        return self.design.response

    @cached_property
    def sandwich(self) -> Sandwich | None:
        if self.options.cov_type == "posterior":
            return None
        return Sandwich(self.posterior.mode, cluster_codes(self.design.data, self.options))

    @cached_property
    def effect_posterior(self) -> Posterior:
        """What average effects, margins and slopes are read from."""
        with blas_threads(self.model.threaded_rows):
            return self.posterior.for_effects(cluster_codes(self.design.data, self.options))

    def hyperparameter_draws(self) -> tuple[Array, Array]:
        """Weights, and the hyperparameters at each point in the data's units."""
        posterior = self.posterior
        weights, thetas = np.ones(1), posterior.mode.theta[None]
        if posterior.chains is not None:
            thetas = np.concatenate(posterior.chains)[:, :-1]
            weights = np.full(len(thetas), 1 / len(thetas))
        elif self.options.method == "integrate":
            weights, thetas = posterior.weights, posterior.thetas
        return weights, self.model.space.in_data_units(thetas)

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The mode, or the posterior mean where they were integrated or sampled."""
        weights, values = self.hyperparameter_draws()
        own = dict(zip(self.model.space.names, map(float, weights @ values), strict=True))
        own |= {k: float(v) for k, v in self.options.hyperparameters.items() if k in own}
        if self.model.overdispersion != 1 or OVERDISPERSION in self.options.hyperparameters:
            own[OVERDISPERSION] = self.model.overdispersion
        noise = {} if self.noise is None else self.noise.hyperparameters
        return own | {f"noise.{name}": value for name, value in noise.items()}

    def outcomes(self, data: pd.DataFrame, y: Array, trials: Array | None = None) -> Outcomes:
        """What the likelihood needs to know about these rows of the user's."""
        if self.noise is None:
            return Outcomes(y, trials)
        frame, complete = self.noise.design.prepare(data)
        encoded = self.noise.design.encode(frame)
        mixture = self.noise.posterior.marginals(value_rows(encoded))
        mean, variance = np.full((2, len(data)), np.nan)
        mean[complete], variance[complete] = mixture.mean + encoded.offset, mixture.variance
        return Outcomes(y, trials, mean, variance)

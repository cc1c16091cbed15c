"""From answers and options to a posterior that faces the right way, with its diagnostics."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array, Indices
from polgp.errors import SizeError
from polgp.inference.sampling.mcmc import chain_diagnostics
from polgp.irt.answer_sheet import Layout
from polgp.irt.item_model import Basis, Model
from polgp.irt.likelihood import MISSING, Likelihood
from polgp.irt.posterior_draws import Draws, Stretch
from polgp.irt.responses import Responses
from polgp.irt.sampler import run_chains
from polgp.irt.starting_values import starting_states
from polgp.messages import Doubt, on_ideal_points
from polgp.runtime import blas_threads
from polgp.storage.codec import Record
from polgp.storage.trimming import Keep

MAX_DRAWN = 100_000_000  # people × draws × chains
KERNELS = "se", "matern52", "matern32", "none"
HIGHEST_R_HAT, LEAST_ESS = 1.05, 100  # 100 draws fix a mean to a tenth of its sd
_CLEAR_OF_ZERO = 0.025  # the share of an anchor's draws below 0: its 95% interval then reaches 0
_LEAST_END_SEPARATION = 0.6  # simulated chambers fall below it once about 80% of items are peaked


class Sampling(NamedTuple):
    kernel: str
    draws: int
    chains: int
    n_jobs: int
    seed: int
    progress: bool | str

    def checked(self) -> Sampling:
        return Sampling(
            checks.choice("kernel", self.kernel, KERNELS),
            checks.whole("draws", self.draws, 10, 100_000),
            checks.whole("chains", self.chains, 1, 64),
            checks.job_count(self.n_jobs),
            checks.whole("seed", self.seed, 0),
            checks.choice("progress", self.progress, ("auto", True, False)),
        )


@dataclass(frozen=True, eq=False)
class Scaling:
    """Everything that a fit found."""

    responses: Responses
    sampling: Sampling
    anchor: int | None  # a position among the people
    draws: Draws
    stretch: Stretch | None  # None if the curves are straight, or it was turned off
    r_hat: Array  # (n,), of the draws before they are stretched, whose noise would flatter them
    ess: Array  # (n,)

    @cached_property
    def points(self) -> Any:
        """(chains × draws, n): the ideal points as they are reported."""
        return self.stretch.forward(self.draws.pooled) if self.stretch else self.draws.pooled

    @property
    def converged(self) -> bool:
        return bool(self.r_hat.max() <= HIGHEST_R_HAT and self.ess.min() >= LEAST_ESS)

    @property
    def doubts(self) -> list[Doubt]:
        people, doubts = self.responses.people.index.tolist(), []
        if not self.converged:
            worst = people[self.r_hat.argmax()]
            unsettled = np.count_nonzero(~((self.r_hat <= HIGHEST_R_HAT) & (self.ess >= LEAST_ESS)))
            doubts.append(
                on_ideal_points.chains_not_mixed(
                    unsettled,
                    len(people),
                    self.r_hat.max(),
                    worst,
                    HIGHEST_R_HAT,
                    self.ess.min(),
                    LEAST_ESS,
                )
            )
        if self.draws.end_separation < _LEAST_END_SEPARATION:
            doubts.append(on_ideal_points.ends_alike())
        if self.anchor is not None and (self.points[:, self.anchor] < 0).mean() > _CLEAR_OF_ZERO:
            doubts.append(on_ideal_points.central_anchor(people[self.anchor]))
        return doubts


def sample_posterior(categories: Any, sizes: Indices, sampling: Sampling) -> Draws:
    """Draws given the answers' `categories` (n, J), and each item's number of them (J,). The scale
    may face either way."""
    kernel, draws, chains, n_jobs, seed, progress = sampling
    with blas_threads(0):  # so that no result depends on the number of threads
        model = Model(Likelihood(categories, sizes), Basis.of_kernel(kernel))
        starts = starting_states(model, categories)
        traces = run_chains(
            model, starts, draws=draws, chains=chains, n_jobs=n_jobs, seed=seed, progress=progress
        )
        return Draws.aligned(traces, model.basis, sizes)


def fit_scale(responses: Responses, sampling: Sampling, anchor: Any, stretched: bool) -> Scaling:
    """The whole fit. `anchor` is the label of a person on the positive side, or None."""
    _check_draws(len(responses.people), sampling.draws, sampling.chains)
    position = None if anchor is None else responses.person_position(anchor, "anchor")
    draws = sample_posterior(responses.categories, responses.sizes, sampling)
    estimates = draws.pooled.mean(axis=0, dtype=float)
    side = estimates @ _excess(responses) if position is None else estimates[position]
    draws = draws.reflected() if side < 0 else draws
    with blas_threads(0):
        stretch = (
            Stretch.drawn(draws, sampling.seed) if stretched and sampling.kernel != "none" else None
        )
    return Scaling(responses, sampling, position, draws, stretch, *chain_diagnostics(draws.theta))


def _check_draws(people: int, draws: int, chains: int) -> None:
    if people * draws * chains > MAX_DRAWN:
        raise SizeError(
            f"{chains} chains of {draws:,} draws for {people:,} people pass the limit of "
            f"{MAX_DRAWN:,} numbers. Lower draws= or chains=."
        )


def _excess(responses: Responses) -> Array:
    """How far each person's answers lie above the items' means, in all."""
    shares = np.ma.masked_equal(responses.categories, MISSING) / (responses.sizes - 1)
    return np.asarray((shares - shares.mean(axis=0)).sum(axis=1))


def _trimmed(responses: Responses, keep: Keep) -> Responses:
    """The people who were scaled keep their labels, since the results are by person."""
    return replace(
        responses,
        people=keep.columns(responses.people, responses.people.index.names),
        idle_people=pd.Index([None] * len(responses.idle_people), dtype=object),
    )


# How a fit is saved. The text in quotes is the format: see `polgp/storage/schema.py`.
RECORDS = [
    Record("ideal points", Scaling, "responses sampling anchor draws stretch r_hat ess"),
    Record(
        "item responses",
        Responses,
        "layout people items categories scores labels codes idle_people unanimous_items",
        trim=_trimmed,
    ),
    Record("response columns", Layout, "person item response"),
    Record("item sampling", Sampling, "kernel draws chains n_jobs seed progress"),
    Record(
        "item draws", Draws, "basis sizes theta log_likelihood kept centres units weights log_gaps"
    ),
    Record("item basis", Basis, "knots bends"),
    Record("stretch of a scale", Stretch, "knots images"),
]

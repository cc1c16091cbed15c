"""A fit's people and items as frames, and its people as `Effects`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array, Matrix
from polgp.effects.effects import Effects
from polgp.effects.moments import Moments
from polgp.errors import OptionError, SizeError
from polgp.inference.posterior.posterior import Mixture
from polgp.irt.likelihood import MISSING
from polgp.irt.scaling import Scaling
from polgp.messages import Message, on_ideal_points
from polgp.report import cells
from polgp.report.contrast_labels import NO_CONTRAST
from polgp.wording import shown

MAX_TABULATED = 3_000  # people in `table` and `pool`, which hold their covariance
INTERVAL = 0.025, 0.975


def ideal_points(scaling: Scaling) -> pd.DataFrame:
    theta = scaling.points
    estimates = theta.mean(axis=0, dtype=float)
    low, high = np.quantile(theta, INTERVAL, axis=0).astype(float)
    ranks = np.array([draw.argsort().argsort() + 1 for draw in theta], np.int32)
    rank_low, rank_high = np.quantile(ranks, INTERVAL, axis=0, method="inverted_cdf").astype(int)
    columns = {
        "estimate": estimates,
        "std_error": theta.std(axis=0, ddof=1, dtype=float),
        "conf_low": low,
        "conf_high": high,
        "rank": estimates.argsort().argsort() + 1,
        "rank_low": rank_low,
        "rank_high": rank_high,
        "nobs": (scaling.responses.categories != MISSING).sum(axis=1),
        "r_hat": scaling.r_hat,
        "ess": scaling.ess,
    }
    return pd.DataFrame(columns, scaling.responses.people.index)


def items(scaling: Scaling) -> pd.DataFrame:
    responses, (intercepts, slopes) = scaling.responses, scaling.draws.trends()
    columns = {
        "intercept": intercepts.mean(axis=0),
        "slope": slopes.mean(axis=0),
        "slope_std_error": slopes.std(axis=0, ddof=1),
        "p_nonmonotone": scaling.draws.nonmonotone(),
        "categories": responses.sizes,
        "nobs": (responses.categories != MISSING).sum(axis=0),
    }
    return pd.DataFrame(columns, responses.items)


def predictions(scaling: Scaling, answer: Any) -> pd.DataFrame:
    responses, draws = scaling.responses, scaling.draws
    if answer is None:
        scores = [curve_scores(item) for item in responses.scores]
        steps = np.concatenate([np.diff(item) for item in scores])
        values = draws.expected(steps) + [item[0] for item in scores]
    else:
        found = np.full(len(responses.items), MISSING)
        if pd.api.types.is_scalar(answer):
            found[:] = [responses.category_of(item, answer) for item in range(len(found))]
        if (found == MISSING).all():
            raise OptionError(
                f"answer must be one that the data have, such as {responses.labels[0][-1]!r}, "
                f"not {shown(answer)}."
            )
        chances = draws.chances(np.broadcast_to(found, responses.categories.shape))
        values = np.where(found == MISSING, np.nan, chances)
    return pd.DataFrame(values, responses.people.index, responses.items)


def curve_scores(scores: Array) -> Array:
    """A binary item's answers count as 0 and 1, so that their mean is a probability."""
    return scores if len(scores) > 2 else np.arange(2.0)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """The `Source` of a table that posterior draws (draws, rows) give directly."""

    values: Array

    @cached_property
    def joint(self) -> Moments:
        count, covariance = len(self.values), np.atleast_2d(np.cov(self.values, rowvar=False))
        mixture = Mixture(np.full(count, 1 / count), self.values, np.zeros_like(self.values))
        return Moments(mixture.mean, covariance, np.full(len(covariance), np.inf), mixture)

    @property
    def by_term(self) -> Moments:
        return self.joint

    def combined(self, matrix: Matrix) -> _Drawn:
        return _Drawn((matrix @ self.values.T).T)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.values, count, replace=count > len(self.values))

    def row_weights(self) -> None:
        return None


def spacing_notes(scaling: Scaling) -> list[Message]:
    if scaling.stretch:
        return [on_ideal_points.stretched()]
    if scaling.sampling.kernel == "none":
        return []
    return [on_ideal_points.not_stretched()]


def as_effects(scaling: Scaling) -> Effects:
    responses = scaling.responses
    if len(responses.people) > MAX_TABULATED:
        raise SizeError(
            f"A table of {len(responses.people):,} people is past the limit of "
            f"{MAX_TABULATED:,}. Use fit.ideal_points or fit.draws."
        )
    labels = {
        "term": [cells.label(label) for label in responses.people.index],
        "contrast": NO_CONTRAST,
        "nobs": (responses.categories != MISSING).sum(axis=1),
    }
    return Effects(
        pd.DataFrame(labels),
        _Drawn(scaling.points.astype(float)),
        title=on_ideal_points.title(),
        outcome=responses.layout.response or "answers",
        scale="latent",
        nobs=responses.count,
        notes=[
            on_ideal_points.standardised_scale(),
            *spacing_notes(scaling),
            *scaling.doubts,
        ],
    )

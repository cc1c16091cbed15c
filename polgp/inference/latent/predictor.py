"""Several latent functions behind one likelihood.

Fisher's curvature does not couple a location with its scale, so the posterior is a product, with
one `Conditional` for each function. Their joint mode is where each is at its own mode given the
others, and is found by fitting them in turns.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polgp.arrays import Array, Indices
from polgp.families import Likelihood
from polgp.families.base import Marginal, View
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.evidence import approximate
from polgp.inference.latent.model import Model

_MOST_TURNS = 30
_NEGLIGIBLE = 1e-20  # the weight of an omitted observation; solvers divide by it


def marginal(fit: Conditional) -> Marginal:
    return Marginal(fit.fitted, fit.variances, fit.leverage / fit.model.outcomes.copies)


def seen(model: Model, view: View, weights: Array) -> Model:
    """One function's model under a new view. `weights` are the rows' own."""
    return replace(
        model,
        family=view.family,
        outcomes=view.outcomes,
        weights=weights * view.share,
    )


@dataclass(frozen=True, eq=False)
class Predictor:
    """What the likelihood is given at each row: f, and then each of `Likelihood.further`."""

    latents: Sequence[Conditional]

    @property
    def family(self) -> Likelihood:
        return self.latents[0].model.family_at(self.latents[0].theta)

    def view(self, index: int) -> View:
        outcomes = self.latents[0].model.outcomes
        return self.family.view(index, outcomes, [marginal(fit) for fit in self.latents])

    def backfitted(
        self, refit: Callable[[int, Model], Conditional], tolerance: float
    ) -> tuple[Predictor, float]:
        """Refit each function given the others, f last, until none of the further ones moves by
        `tolerance` posterior standard deviations. Returns also the last move."""
        now, weights, move = self, self.latents[0].model.weights, 0.0
        for _ in range(_MOST_TURNS):
            before = now.latents
            for index in reversed(range(len(before))):
                fit = refit(index, seen(now.latents[index].model, now.view(index), weights))
                now = Predictor([*now.latents[:index], fit, *now.latents[index + 1 :]])
            moves = zip(before[1:], now.latents[1:], strict=True)
            move = max(np.max(abs(a.fitted - b.fitted) / b.variances**0.5) for a, b in moves)
            if move < tolerance:
                break
        return now, move

    def without(self, omitted: Indices) -> Predictor:
        """The posterior given the other observations alone, at the same hyperparameters."""

        def refit(index: int, model: Model) -> Conditional:
            blank = replace(self.latents[index], model=model)
            blank.prior = self.latents[index].prior
            return approximate(blank, self.latents[index].solution.latent, 1e-8).conditional

        main, *further = self.latents
        weights = main.model.weights.copy()
        weights[omitted] *= _NEGLIGIBLE
        rest = Predictor([refit(0, replace(main.model, weights=weights)), *further])
        return rest.backfitted(refit, 1e-3)[0] if further else rest

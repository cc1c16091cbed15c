"""The posterior that says how much each residual counts in an effect.

The prior that predicts best smooths too much for an average, whose noise averages out while its
bias does not. So an effect is the plug-in one, plus one step towards the posterior under larger
variances. That step is a weighted sum of residuals, and its weights are the effect's Riesz
representer, learned in the fit's basis (Hirshberg and Wager 2021).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from polgp.arrays import Array
from polgp.fitting import Fitted
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.projection import Functionals
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.search.anova_basis import (
    budget,
    budget_of,
    coarsened,
    share_of_products,
    undersmoothed_products,
)
from polgp.settings import SETTINGS, Undersmoothing
from polgp.solvers.prior import Representation
from polgp.terms import Products


class Undersmoothed(Conditional):
    """Projections on it have the `learned` posterior's mean, and the wider prior's covariance."""

    learned: Conditional

    @staticmethod
    def about(learned: Conditional, like: Conditional) -> Undersmoothed:
        undersmoothed = Undersmoothed(like.model, like.layout, learned.theta, learned.sites)
        undersmoothed.learned = learned
        return undersmoothed

    @cached_property
    def raw_weights(self) -> Array:
        """Each term's features begin with the learned ones."""
        weights = np.zeros(self.prior.size)
        for span, learned_span in zip(self.prior.spans, self.learned.prior.spans, strict=True):
            weights[span][: learned_span.stop - learned_span.start] = self.learned.raw_weights[
                learned_span
            ]
        return weights

    @property
    def local_weights(self) -> Array:
        return self.learned.local_weights

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        raw = self.prior.pull_back(self.weights) - self.raw_weights
        raw[self.prior.spans[0]] += self.model.trend.mean
        return raw, super().local_weights - self.local_weights


def step(functionals: Functionals) -> Array | float:
    """How far the undersmoothed posterior's mean of each is from the learned one's."""
    if not isinstance(conditional := functionals.conditional, Undersmoothed):
        return 0.0
    raw, local = conditional._steps
    return functionals.raw @ raw + functionals.cross @ local


def is_undersmoothed(fitted: Fitted) -> bool:
    """Under MCMC and a constraint, effects come from the fit's own posterior."""
    if fitted.options.method == "mcmc" or fitted.options.monotone:
        return False
    return fitted.model.has_anova or fitted.posterior.unshrunk_trend is not None


_MODES: WeakKeyDictionary[Posterior, dict[Undersmoothing, Undersmoothed]] = WeakKeyDictionary()


def effect_mode(fitted: Fitted, prior: Undersmoothing | None = None) -> Conditional:
    """Kept while the fit lives, and out of its pickles."""
    if not is_undersmoothed(fitted):
        return fitted.posterior.mode
    known, prior = _MODES.setdefault(fitted.posterior, {}), prior or SETTINGS.undersmoothing
    if prior not in known:
        known[prior] = _undersmoothed(fitted, prior)
    return known[prior]


def effect_components(fitted: Fitted, prior: Undersmoothing | None = None) -> Iterator[Conditional]:
    """One for each component of the posterior."""
    mode = effect_mode(fitted, prior)
    if not fitted.posterior.states:
        return iter([mode])
    components = fitted.posterior.components()
    return (
        (Undersmoothed.about(one, mode) for one in components)
        if isinstance(mode, Undersmoothed)
        else components
    )


def _undersmoothed(fitted: Fitted, prior: Undersmoothing) -> Undersmoothed:
    mode, trend = fitted.posterior.mode, fitted.posterior.unshrunk_trend
    model, shared = mode.model if trend is None else replace(mode.model, trend=trend), trend is None
    representations: list[Representation] = list(mode.layout.representations)
    for term, learned in enumerate(mode.layout.representations):
        if isinstance(learned, Products):
            representations[term] = wide = _products(fitted, term, prior)
            shared &= len(wide.members) == len(learned.members)
    layout = (mode.layout.rescaled if shared else model.layout)(representations)
    return Undersmoothed.about(mode, replace(mode, model=model, layout=layout))


def _products(fitted: Fitted, term: int, prior: Undersmoothing) -> Products:
    mode, source = fitted.posterior.mode, fitted.model
    kernel, learned = mode.prior.kernels[term], mode.layout.representations[term]
    assert isinstance(learned, Products)
    if (stacking := source.stacking) is None:
        allowance = budget(source, mode.theta, 0)
        wide = undersmoothed_products(kernel, allowance, source.spread, source, prior, learned)
        return coarsened(source, mode.theta, wide, allowance.information)
    # Some mixes of several functions are known from the prior alone, so these stay in double
    # precision.
    information = mode.solver.precision @ mode.model.rows.points.x[:, kernel.by] ** 2
    allowance = budget_of(source, kernel, float(information), 0)
    spread, share = stacking.units[stacking.of_term[term]], share_of_products(stacking.size)
    return undersmoothed_products(kernel, allowance, spread, source, prior, learned, share)

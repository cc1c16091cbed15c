"""What a fit of several latent functions must warn of, and say in its summary."""

import numpy as np

from polgp.design import Design
from polgp.errors import ApproximationWarning, PolgpWarning
from polgp.families.categories import Categories
from polgp.families.zeros import ZeroInflated
from polgp.fitting.checks.interpolation import interpolation_doubts, outlier_doubts
from polgp.fitting.fitted import Doubt
from polgp.fitting.model.coupled import Latent
from polgp.fitting.probes import sample_positions
from polgp.fitting.search.coupled import JointSearch
from polgp.fitting.search.one_function import Search, search_notes
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.posterior.arguments import family_of, fitted_means, fitted_moments, source_of
from polgp.wording import listing

_FEW_CASES = 10  # about what one coefficient of a logit needs
_CHECKED_ROWS = 300  # enough to tell a tenth of the rows from a twentieth
_UNLIKELY, _VAGUE, _SEPARATED = 0.02, 4.0, 0.1  # a chance; the variance of its log; a share of rows
_FEW_ZEROS = 0.01  # of the rows: the log odds of so few are held by the prior alone


def dependence_notes(own: list[Search], source: Model) -> list[str]:
    excess = 1.0 if source.is_quasi else source.overdispersion
    return [*dict.fromkeys(note for found in own for note in found.notes), *search_notes(0, excess)]


def joint_doubts(design: Design, latents: list[Latent], found: JointSearch) -> list[Doubt]:
    doubts = []
    for own, alone in zip(latents, found.own, strict=True):
        about = f"For {own.name}: " if own.name else ""
        doubts += outlier_doubts(own.design, own.model)
        for doubt in interpolation_doubts(own.design, own.options, alone.mode.fit.conditional):
            doubts.append(doubt._replace(message=about + doubt.message))
    fit = found.mode.fit.conditional
    family = family_of(fit)
    if isinstance(family, Categories):
        doubts += _category_doubts(design, family, fit)
    if isinstance(family, ZeroInflated):
        doubts += _zero_doubts(family, fit)
    return list(dict.fromkeys(doubts))


def _category_doubts(design: Design, family: Categories, fit: Conditional) -> list[Doubt]:
    source, doubts = source_of(fit.model), []
    assert design.response is not None
    levels = np.array(design.response.levels, dtype=object)
    cases = np.broadcast_to(source.outcomes.copies, len(source.offset)) @ family.counts(
        source.outcomes
    )
    if (rare := cases < _FEW_CASES).any():
        message = (
            f"Fewer than {_FEW_CASES} cases have {design.response.name} = {listing(levels[rare])}, "
            "too few to trust effects on that. Merge rare categories."
        )
        doubts.append(Doubt(PolgpWarning, message))
    if source.flat:
        return doubts
    # Unlikely and very uncertain: the posterior is too skewed for a Gaussian.
    mean, variance = fitted_moments(fit, sample_positions(source, _CHECKED_ROWS))
    logs = family.log_probabilities(mean)
    slopes = family.log_slopes(mean, logs)
    vague = (slopes @ variance * slopes).sum(axis=2) > _VAGUE * family.link.spread
    separated = (vague & (logs < np.log(_UNLIKELY))).mean(axis=0) > _SEPARATED
    if (separated & ~rare).any():
        message = (
            f"The predictors almost perfectly rule out {listing(levels[separated & ~rare])} in "
            "many rows. The prior keeps the results finite, but Laplace's approximation is poor "
            "there: merge categories, or use method='mcmc'."
        )
        doubts.append(Doubt(ApproximationWarning, message))
    return doubts


def _zero_doubts(family: ZeroInflated, fit: Conditional) -> list[Doubt]:
    certain = family.values_on("zero", fitted_means(fit))[0]
    share = np.average(certain, weights=source_of(fit.model).weights)
    message = (
        f"Only {share:.1%} of the rows are certain zeros, so the zero part is barely identified. "
        "The counts explain their zeros without it: leave zero= out."
    )
    return [Doubt(ApproximationWarning, message)] * bool(share < _FEW_ZEROS)

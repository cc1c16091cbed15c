"""What a fit of several latent functions constrains, and what it must warn of."""

from dataclasses import replace

import numpy as np

from polgp.arrays import Mask
from polgp.design import Design
from polgp.design.wording import listing
from polgp.errors import ApproximationWarning, PolgpWarning
from polgp.families.categories import Categories
from polgp.families.zeros import ZeroInflated
from polgp.fitting.fitted import Doubt
from polgp.fitting.interpolation import interpolation_doubts, outlier_doubts
from polgp.fitting.joint_model import Latent
from polgp.fitting.joint_search import JointSearch
from polgp.fitting.learning import Search, search_notes
from polgp.fitting.options import Options
from polgp.fitting.probes import rising_rows, sample_positions
from polgp.latent.conditional import Conditional
from polgp.latent.model import Model
from polgp.latent.stacked import parts_of
from polgp.posterior.arguments import family_of, fitted_means, fitted_moments, source_of
from polgp.terms import Anova
from polgp.terms.basis import Rows

_FEW_CASES = 10
_CHECKED_ROWS = 300
_UNLIKELY, _VAGUE, _SEPARATED = 0.02, 4.0, 0.1  # a chance; the variance of its log; a share of rows
_FEW_ZEROS = 0.01


def with_kernels(options: Options, latents: list[Latent]) -> Options:
    """The kernel stays "auto" where it came to different ones."""
    smooth = [own.options for own in latents if own.model.is_smooth] or [latents[0].options]
    if len({own.kernel for own in smooth}) > 1:
        return options
    return replace(options, kernel=smooth[0].kernel, kernel_cause=smooth[0].kernel_cause)


def dependence_notes(own: list[Search], source: Model) -> list[str]:
    excess = 1.0 if source.is_quasi else source.overdispersion
    return [*dict.fromkeys(note for found in own for note in found.notes), *search_notes(0, excess)]


def held_while_sampling(source: Model, options: Options) -> tuple[Mask, list[str]]:
    """An ANOVA kernel's shape has too many coordinates to sample for every function. With groups=,
    sampling any smooth term without the clusters' intercepts would turn them into roughness."""
    space, held = source.space, np.zeros(len(source.space.names), dtype=bool)
    for term, kernel in enumerate(source.kernels):
        first, last = source.parameter_edges[term : term + 2]
        if isinstance(kernel, Anova) or (kernel.factors and options.groups):
            held[first + (not options.groups) : last] = True
    held &= ~np.isin(space.names, list(options.priors)) & space.free
    what = "sizes and shapes" if options.groups else "shapes, but not their sizes,"
    return held, [f"The kernels' {what} are held at their mode."] * bool(held.any())


def joint_rising_rows(design: Design, source: Model, latents: list[Latent]) -> Rows:
    """The slopes that monotone= holds positive, as rows of the stacked model."""
    family, stacking = parts_of(source)
    shown = np.eye(stacking.size) - family.centred / stacking.size
    return Rows.stack(
        [
            stacking.mixed(rising_rows(design, source, own.options.monotone), mix[None])
            for own, mix in zip(latents, shown, strict=True)
            if own.options.monotone
        ]
    )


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
            "so effects on that rest mostly on the prior. Merge rare categories."
        )
        doubts.append(Doubt(PolgpWarning, message))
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

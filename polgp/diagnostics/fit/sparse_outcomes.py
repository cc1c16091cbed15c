"""Outcomes that say too little of some part of the model: rare categories, few zeros, and levels
at which the outcome never varies."""

import numpy as np

from polgp.design import Design
from polgp.design.panels.absorbed_rows import outcome_bounds
from polgp.families.categories import Categories
from polgp.families.zeros import ZeroInflated
from polgp.fitting.row_samples import sample_positions
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.model import Model
from polgp.inference.posterior.arguments import family_of, fitted_means, fitted_moments, source_of
from polgp.messages import Doubt, on_fits

_FEW_CASES = 10  # about what one coefficient of a logit needs
_CHECKED_ROWS = 300  # enough to tell a tenth of the rows from a twentieth
_UNLIKELY, _VAGUE, _SEPARATED = 0.02, 4.0, 0.1  # a chance; the variance of its log; a share of rows
_FEW_ZEROS = 0.01  # of the rows: the log odds of so few are held by the prior alone


def outcome_doubts(design: Design, fit: Conditional) -> list[Doubt]:
    family = family_of(fit)
    if isinstance(family, Categories):
        return _category_doubts(design, family, fit)
    if isinstance(family, ZeroInflated):
        return _zero_doubts(family, fit)
    return [] if source_of(fit.model).stacking else _bound_doubts(design, fit.model)


def _bound_doubts(design: Design, model: Model) -> list[Doubt]:
    """Levels at which a share, a count or an amount never leaves an end of its range."""
    if model.flat or design.response is None or model.family.outcome not in ("share", "count"):
        return []
    doubts = []
    for end, on_it in enumerate(outcome_bounds(design.response, model.family.outcome)):
        for name, variable in design.variables.items():
            if variable.role != "predictor" or not variable.levels:
                continue
            others = np.bincount(design.frame[name].array.codes, ~on_it, len(variable.levels))
            if stuck := [variable.levels[code] for code in np.flatnonzero(others == 0)]:
                doubts.append(on_fits.outcome_at_bound(end, name, stuck))
    return doubts


def _category_doubts(design: Design, family: Categories, fit: Conditional) -> list[Doubt]:
    source, doubts = source_of(fit.model), []
    assert design.response is not None
    levels = np.array(design.response.levels, dtype=object)
    cases = np.broadcast_to(source.outcomes.copies, len(source.offset)) @ family.counts(
        source.outcomes
    )
    if (rare := cases < _FEW_CASES).any():
        doubts.append(on_fits.rare_categories(_FEW_CASES, design.response.name, list(levels[rare])))
    if source.flat:
        return doubts
    # Unlikely and very uncertain: the posterior is too skewed for a Gaussian.
    mean, variance = fitted_moments(fit, sample_positions(source, _CHECKED_ROWS))
    logs = family.log_probabilities(mean)
    slopes = family.log_slopes(mean, logs)
    vague = (slopes @ variance * slopes).sum(axis=2) > _VAGUE * family.link.spread
    separated = (vague & (logs < np.log(_UNLIKELY))).mean(axis=0) > _SEPARATED
    if (separated & ~rare).any():
        doubts.append(on_fits.categories_ruled_out(list(levels[separated & ~rare])))
    return doubts


def _zero_doubts(family: ZeroInflated, fit: Conditional) -> list[Doubt]:
    certain = family.values_on("zero", fitted_means(fit))[0]
    share = np.average(certain, weights=source_of(fit.model).weights)
    return [on_fits.few_certain_zeros(share)] * bool(share < _FEW_ZEROS)

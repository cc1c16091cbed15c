"""The steps of a fit, in order."""

from dataclasses import replace
from functools import partial

import pandas as pd

from polgp.design import Design
from polgp.design.labels import check_labels, numbers_as_levels
from polgp.errors import (
    ConvergenceWarning,
    OptionError,
    PolgpWarning,
    SizeError,
)
from polgp.fitting.averaging import joint_posterior_over_theta, posterior_over_theta
from polgp.fitting.checks.approximation import (
    bound_doubts,
    monotone_doubts,
    sampling_doubts,
    search_doubts,
)
from polgp.fitting.checks.interpolation import interpolation_doubts, outlier_doubts
from polgp.fitting.checks.outcome import dependence_notes, joint_doubts
from polgp.fitting.checks.parallel_lines import parallel_remarks
from polgp.fitting.cov_type import with_tied_clusters
from polgp.fitting.fitted import Doubt, Fitted
from polgp.fitting.maximum_likelihood.flat_prior import is_textbook, maximum_likelihood
from polgp.fitting.model.build import build_designs, check_further_keys, further_options, mean_model
from polgp.fitting.model.coupled import Latent, joint_model, with_kernels
from polgp.fitting.monotone import joint_rising_rows, rising_rows
from polgp.fitting.options import Options
from polgp.fitting.priors.absorbed import check_absorbed
from polgp.fitting.priors.default_kernel import kernel_doubts, with_cov_type, with_kernel
from polgp.fitting.priors.terms import inputs_within_clusters
from polgp.fitting.rows.designs import JointDesigns, joint_designs
from polgp.fitting.rows.durations import observations, survey_by_piece, timed
from polgp.fitting.rows.panels import staggered_treatments, with_unit_clusters
from polgp.fitting.rows.sample import allowed_rows, check_clusters, cluster_codes
from polgp.fitting.rows.survey import read_survey
from polgp.fitting.rows.weight_type import with_weight_type
from polgp.fitting.search.coupled import search_joint
from polgp.fitting.search.one_function import posterior_at, search_jointly
from polgp.fitting.short_panels import short_panel_doubts, weights_notes, with_correlated_effects
from polgp.inference.latent.model import Model
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.monotone import constrain_posterior
from polgp.inference.search.optimiser import Tick
from polgp.inference.search.representation import check_group_sizes
from polgp.linalg import NotPositiveDefinite
from polgp.runtime import blas_threads, progress_bar
from polgp.terms.basis import Rows

MOST_SAMPLED_ROWS = 100_000  # each of hundreds of values of θ takes a pass over them


def fit_formula(
    formula: str,
    data: pd.DataFrame,
    options: Options,
    like: Fitted | None = None,
    as_panel: bool = False,
) -> Fitted:
    """`like` is a fit to more rows, whose reading of the variables is kept (and nothing else).
    `as_panel` applies `fitting.panels` and `fitting.tied_clusters`, which a research design has
    its own rules for."""
    allowed, notes = allowed_rows(data, options)
    options = asked = replace(options, subset=None)
    joint = joint_designs(formula, data, options, like, allowed) if options.joint_causes else None
    if joint is None:
        design, further = build_designs(formula, data, options, like, allowed, True, as_panel)
    else:
        design, further = joint.joined.whole, {}
    options = with_weight_type(options, design, "give weight_type='frequency'")
    survey, doubts = None, list[Doubt]()
    if options.family == "duration":
        design, doubts = timed(design, options, like.design if like else None)
    check_absorbed(design, options)
    options = with_correlated_effects(options, design)
    if as_panel:
        rollouts, two_way = staggered_treatments(design, options)
        if rollouts:
            design, further = build_designs(
                formula, data, options, keep=allowed, as_panel=True, rollouts=rollouts
            )
        options, doubts = with_unit_clusters(options, design), doubts + two_way
    if like is None:
        survey, lone_units = read_survey(data, design.kept, options)
        survey, doubts = survey_by_piece(survey, design), doubts + lone_units
        check_clusters(design.data, options)
        check_labels(design, [*options.groups, *options.strata_columns])
        doubts += [Doubt(PolgpWarning, message) for message in numbers_as_levels(design)]
        for own in further.values():
            check_labels(own)
    if options.method in ("integrate", "mcmc") and len(design.frame) > MOST_SAMPLED_ROWS:
        raise SizeError(
            f"method={options.method!r} takes up to {MOST_SAMPLED_ROWS:,} rows, not "
            f"{len(design.frame):,}. So many rows pin the hyperparameters down: use method='map'."
        )
    if joint is None:
        options = with_kernel(options, design)
        observed = observations(design, options)
        model = mean_model(observed, options)
        fit = partial(_fit, observed, further, options=options, may_cluster=as_panel)
    else:
        model, latents = joint_model(joint, options)
        fit = partial(
            _fit_jointly,
            joint,
            latents,
            options=with_kernels(options, latents),
            may_cluster=as_panel,
        )
    check_group_sizes(model, [own.name for own in design.inputs])
    for name, own in further.items():
        check_further_keys(name, own, options)
    doubts += short_panel_doubts(design)
    notes += weights_notes(design, options)
    with blas_threads(model.threaded_rows), progress_bar(options.progress, "Fitting") as bar:
        try:
            fit = partial(fit, tick=bar.update)
            textbook = is_textbook(design, options)
            fitted = maximum_likelihood(fit, model, design, options) if textbook else fit(model)
        except NotPositiveDefinite as error:
            raise OptionError(
                "The model cannot be computed at these hyperparameters: the noise is too small "
                "beside the signal, or a value is extreme. Fix milder values with "
                "hyperparameters=, narrow beta_prior=, or check the outcome for wild values."
            ) from error
    return replace(
        fitted,
        design=design,
        survey=survey,
        doubts=(*kernel_doubts(asked, fitted.options), *doubts, *fitted.doubts),
        notes=(*notes, *fitted.notes),
    )


def with_proper_prior(fitted: Fitted) -> Fitted:
    """For scoring new rows. A flat prior gives no distribution to those that the others leave
    open, as in a rare level, so maximum likelihood is scored under the trend's usual prior."""
    if not fitted.model.flat:
        return fitted
    options = replace(fitted.options, flat_trend=False, progress=False)
    proper = fit_formula(fitted.design.formula, fitted.design.data, options, like=fitted)
    return replace(fitted, options=options, posterior=proper.posterior, separation=None)


def _fit(
    design: Design,
    further: dict[str, Design],
    model: Model,
    options: Options,
    tick: Tick,
    may_cluster: bool,
) -> Fitted:
    found, *others = search_jointly([design, *further.values()], model, options, tick)
    posterior = posterior_over_theta(design, found, options, tick)
    doubts = search_doubts(found.mode, options)
    doubts += interpolation_doubts(design, options, posterior.mode) + outlier_doubts(design, model)
    doubts += bound_doubts(design, model)
    warnings, notes = parallel_remarks(design, options, posterior.mode)
    fits, doubts = {}, doubts + warnings
    for (name, own), other in zip(further.items(), others, strict=True):
        fits[name] = Fitted(own, further_options(options, name), posterior_at(other.mode))
        for doubt in search_doubts(other.mode, fits[name].options):
            doubts.append(doubt._replace(message=f"{name.title()} model: {doubt.message}"))
    rising = rising_rows(design, model, options.monotone) if options.monotone else None
    fitted = Fitted(design, options, posterior, fits, tuple(doubts), (*found.notes, *notes))
    return _finished(with_tied_clusters(fitted, found.tied, may_cluster), rising, tick)


def _fit_jointly(
    designs: JointDesigns,
    latents: list[Latent],
    model: Model,
    options: Options,
    tick: Tick,
    may_cluster: bool,
) -> Fitted:
    design, found = designs.joined.whole, search_joint(model, latents, options, tick)
    posterior, held = joint_posterior_over_theta(found.mode, model, options, tick)
    posterior = replace(posterior, unshrunk_trend=found.unshrunk_trend)
    notes = dependence_notes(found.own, source_of(posterior.model)) + held
    doubts = search_doubts(found.mode, options) + joint_doubts(design, latents, found)
    rising = joint_rising_rows(design, model, latents) if options.monotone else None
    fitted = Fitted(design, options, posterior, {}, tuple(doubts), (*notes,), None, designs.written)
    tied = [each for own in found.own for each in own.tied]
    return _finished(with_tied_clusters(fitted, tied, may_cluster), rising, tick)


def _finished(fitted: Fitted, rising: Rows | None, tick: Tick) -> Fitted:
    """With its constraint, its kind of errors, and what is said of any fit."""
    design, options, posterior, model = (
        fitted.design,
        fitted.options,
        fitted.posterior,
        fitted.model,
    )
    doubts = [*fitted.doubts, *sampling_doubts(posterior)]
    doubts += [Doubt(PolgpWarning, message) for message in fitted.response.doubts]
    if any(doubt.category is ConvergenceWarning for doubt in doubts):
        posterior = replace(posterior, converged=False)
    if rising is not None:
        posterior, verdict = constrain_posterior(posterior, rising, tick)
        doubts += monotone_doubts(verdict)
    options, notes = with_cov_type(options, posterior)
    if model.is_quasi and model.family.outcome == "count":
        notes.append(
            "The outcome is not whole, so only its mean is modelled (Poisson pseudo-likelihood)."
        )
    if linear := inputs_within_clusters(design, cluster_codes(design.data, options)):
        names = ", ".join(design.inputs[j].name for j in linear)
        notes.append(
            f"{names} lies within the clusters, so it shifts the level alone: other effects are "
            "the same at each of its levels."
        )
    notes = [*fitted.notes, *notes]
    return replace(fitted, options=options, posterior=posterior, doubts=(*doubts,), notes=(*notes,))

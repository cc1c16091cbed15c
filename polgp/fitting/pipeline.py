"""The steps of a fit, in order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.covariance import NotPositiveDefinite
from polgp.design import Design, as_frame, build_design, formula_columns
from polgp.errors import ApproximationWarning, ConvergenceWarning, OptionError, SizeError
from polgp.families import FAMILIES, LINKS, LogScale, Outcomes, UnequalGaussian
from polgp.fitting.assemble import assemble, effective_weights
from polgp.fitting.doubts import sampling_doubts, search_doubts
from polgp.fitting.fitted import Doubt, Fitted, cluster_codes, sampling_weights
from polgp.fitting.options import Options
from polgp.fitting.probes import effect_probes, monotone_terms, rising_rows
from polgp.inference import Model, Posterior
from polgp.inference.integration import integrate, integrate_marked
from polgp.inference.mcmc import run_chains
from polgp.inference.monotone import constrain_posterior
from polgp.inference.representation import Policy
from polgp.inference.search import Mode, find_mode
from polgp.runtime import blas_threads, progress_bar

MOST_SAMPLED_ROWS = 100_000
_NOISE_ROUNDS = 30

Tick = Callable[[], object]


def build_designs(
    formula: str, data: Any, options: Options, like: Fitted | None = None
) -> tuple[Design, Design | None]:
    """The design of the mean, and of the noise model if there is one."""
    also = [*options.groups, *filter(None, [options.weights])]
    if options.noise is not None:
        data = as_frame(data)
        also += formula_columns(options.noise, data)
    design = build_design(
        formula,
        data,
        outcome=FAMILIES[options.family].outcome,
        mean=options.mean,
        joint_kernel=options.kernel != "none",
        also=also,
        missing=options.missing,
        like=like and like.design,
    )
    if options.noise is None:
        return design, None
    earlier = like.noise.design if like and like.noise else None
    return design, build_design(options.noise, design.data, outcome=None, like=earlier)


def mean_model(design: Design, options: Options) -> Model:
    """With `noise=`, the model's outcomes still lack their log σ."""
    response = design.response
    assert response is not None
    kind = FAMILIES[options.family] if options.noise is None else UnequalGaussian
    family = kind(LINKS[options.link], categories=len(response.levels))
    weights = effective_weights(sampling_weights(design.data, options))
    own = replace(
        options,
        hyperparameters=_of_noise(options, options.hyperparameters, False),
        priors=_of_noise(options, options.priors, False),
    )
    return assemble(design, own, family, Outcomes(response.values, response.trials), weights)


def noise_options(options: Options) -> Options:
    return replace(
        options,
        mean="linear",
        kernel="se" if options.kernel == "none" else options.kernel,
        interactions="auto",
        method="ml" if options.method == "ml" else "map",
        approx="auto",
        rank=None,
        hyperparameters=_of_noise(options, options.hyperparameters, True),
        priors=_of_noise(options, options.priors, True),
        beta_prior=None,
        noise=None,
    )


def _of_noise(options: Options, given: dict[str, Any], wanted: bool) -> dict[str, Any]:
    """The entries that belong to the noise model, or those that do not."""
    if options.noise is None:
        return given
    chosen = {k: v for k, v in given.items() if str(k).startswith("noise.") == wanted}
    return {k.removeprefix("noise.") if wanted else k: v for k, v in chosen.items()}


def fit_formula(formula: str, data: Any, options: Options, like: Fitted | None = None) -> Fitted:
    """`like` is a fit to more rows, whose reading of the variables is kept (and nothing else)."""
    design, noise_design = build_designs(formula, data, options, like)
    if like is None:
        cluster_codes(design.data, options)
    if options.method in ("integrate", "mcmc") and len(design.frame) > MOST_SAMPLED_ROWS:
        raise SizeError(
            f"method={options.method!r} takes up to {MOST_SAMPLED_ROWS:,} rows, not "
            f"{len(design.frame):,}. So many rows pin the hyperparameters down: use method='map'."
        )
    with blas_threads(len(design.frame)), progress_bar(options.progress, "Fitting") as bar:
        try:
            return _fit(design, noise_design, options, bar.update)
        except NotPositiveDefinite as error:
            raise OptionError(
                "The model cannot be computed at these hyperparameters: the noise is too small "
                "beside the signal, or a value is extreme. Fix milder values with "
                "hyperparameters=, narrow beta_prior=, or check the outcome for wild values."
            ) from error


def _search(
    design: Design, model: Model, options: Options, tick: Tick, start: Array | None = None
) -> Mode:
    policy = Policy(options.approx, options.rank, monotone_terms(design, model, options.monotone))
    return find_mode(model, policy, lambda: effect_probes(design, model), tick, start)


def _posterior(mode: Mode) -> Posterior:
    searched = {"searched_rows": float(mode.searched_rows)} if mode.searched_rows else {}
    return Posterior(mode.fit.conditional, mode.fit.evidence, mode.converged, diagnostics=searched)


def _fit(design: Design, noise_design: Design | None, options: Options, tick: Tick) -> Fitted:
    model, noise = mean_model(design, options), None
    if noise_design is None:
        mode = _search(design, model, options, tick)
    else:
        mode, noise = _alternate(design, noise_design, model, options, tick)
    posterior, doubts = _posterior(mode), search_doubts(mode, options)
    if options.method == "mcmc":
        posterior = run_chains(
            posterior,
            draws=options.draws,
            chains=options.chains,
            n_jobs=options.n_jobs,
            seed=options.seed,
            progress=options.progress,
            tick=tick,
        )
    elif options.method == "integrate" and model.space.free.any():
        posterior = integrate(posterior, options.seed, tick)
    else:
        posterior = integrate_marked(posterior)
    doubts += sampling_doubts(posterior)
    if any(doubt.category is ConvergenceWarning for doubt in doubts):
        posterior = replace(posterior, converged=False)
    if options.monotone:
        rising = rising_rows(design, model, options.monotone)
        posterior, held = constrain_posterior(posterior, rising, tick)
        if not held:
            message = (
                "The posterior mean is not monotone everywhere: the data resist the constraint. "
                "Check its direction, or give the variable a gp() term of its own."
            )
            doubts.append(Doubt(ApproximationWarning, message))
    if noise is not None:
        doubts += [d._replace(message=f"Noise model: {d.message}") for d in noise.doubts]
    return Fitted(design, options, posterior, noise, tuple(doubts))


def _alternate(
    design: Design, noise_design: Design, model: Model, options: Options, tick: Tick
) -> tuple[Mode, Fitted]:
    """Fit the mean given the noise, then log σ to the residuals, until σ stops moving.

    A squared residual has expectation σ²(1 − leverage), and is worth 1 − leverage of a row.
    """
    own, y = noise_options(options), model.outcomes.y
    equal = replace(options, noise=None, hyperparameters={}, priors={})
    fit = _search(design, mean_model(design, equal), equal, tick).fit.conditional
    log_sigma, theta, noise_theta = np.full(len(y), np.inf), None, None
    for _ in range(_NOISE_ROUNDS):
        free = 1 - np.minimum(fit.leverage, 0.99)
        squares = (y - fit.fitted) ** 2 / free
        squares += 1e-6 * squares.mean() + 1e-300
        noise_model = assemble(
            noise_design, own, LogScale(LINKS["log"]), Outcomes(squares), model.weights * free
        )
        noise_mode = _search(noise_design, noise_model, own, tick, noise_theta)
        scale = noise_mode.fit.conditional
        change = np.max(np.abs(scale.fitted - log_sigma) / np.sqrt(scale.variances))
        log_sigma, noise_theta = scale.fitted, scale.theta
        model = replace(model, outcomes=Outcomes(y, None, log_sigma, scale.variances))
        mode = _search(design, model, options, tick, theta)
        fit, theta = mode.fit.conditional, mode.fit.conditional.theta
        if change < 0.05:
            break
    noise_mode = noise_mode._replace(converged=noise_mode.converged and change < 0.3)
    doubts = tuple(search_doubts(noise_mode, own))
    return mode, Fitted(noise_design, own, _posterior(noise_mode), doubts=doubts)

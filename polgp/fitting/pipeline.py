"""The steps of a fit, in order."""

from dataclasses import replace
from typing import Any

from polgp.covariance import NotPositiveDefinite
from polgp.design import Design
from polgp.errors import ConvergenceWarning, OptionError, SizeError
from polgp.fitting.doubts import monotone_doubts, sampling_doubts, search_doubts
from polgp.fitting.fitted import Fitted, cluster_codes
from polgp.fitting.models import build_designs, mean_model, posterior_at, search
from polgp.fitting.noise import fit_with_noise
from polgp.fitting.options import Options
from polgp.fitting.probes import rising_rows
from polgp.inference import Model
from polgp.inference.integration import integrate, integrate_marked
from polgp.inference.mcmc import run_chains
from polgp.inference.monotone import constrain_posterior
from polgp.inference.optimiser import Tick
from polgp.runtime import blas_threads, progress_bar

MOST_SAMPLED_ROWS = 100_000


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
    model = mean_model(design, options)
    with blas_threads(len(model.rows)), progress_bar(options.progress, "Fitting") as bar:
        try:
            return _fit(design, noise_design, model, options, bar.update)
        except NotPositiveDefinite as error:
            raise OptionError(
                "The model cannot be computed at these hyperparameters: the noise is too small "
                "beside the signal, or a value is extreme. Fix milder values with "
                "hyperparameters=, narrow beta_prior=, or check the outcome for wild values."
            ) from error


def _fit(
    design: Design, noise_design: Design | None, model: Model, options: Options, tick: Tick
) -> Fitted:
    noise = None
    if noise_design is None:
        mode = search(design, model, options, tick)
    else:
        mode, noise = fit_with_noise(design, noise_design, model, options, tick)
    posterior, doubts = posterior_at(mode), search_doubts(mode, options)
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
        posterior, verdict = constrain_posterior(posterior, rising, tick)
        doubts += monotone_doubts(verdict)
    if noise is not None:
        doubts += [d._replace(message=f"Noise model: {d.message}") for d in noise.doubts]
    return Fitted(design, options, posterior, noise, tuple(doubts))

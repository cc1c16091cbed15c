"""From the mode of θ to the posterior that `method=` asks for."""

from dataclasses import replace

import numpy as np

from polgp.arrays import Array, Mask
from polgp.design import Design
from polgp.fitting.options import Options
from polgp.fitting.priors.anova import SMOOTHNESS
from polgp.fitting.search.one_function import Search, posterior_at
from polgp.fitting.short_panels import over_unit_variance
from polgp.inference.latent.model import Model
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.sampling.importance import integrate, integrate_marked, states_at
from polgp.inference.sampling.mcmc import draws_at, run_chains
from polgp.inference.search.mode import Mode
from polgp.inference.search.optimiser import Tick
from polgp.terms import Anova


def posterior_over_theta(design: Design, found: Search, options: Options, tick: Tick) -> Posterior:
    posterior, teacher = posterior_at(found.mode), found.teacher
    integrating = options.method == "integrate" and posterior.model.space.free.any()
    if not (integrating or options.method == "mcmc"):
        if design.has_lag_beside_units:
            return over_unit_variance(design, posterior, tick)
        return integrate_marked(posterior)
    posterior = _with_smoothness_held(posterior, options)
    if teacher is None:
        return _sampled(posterior, options, tick)

    # θ must be sampled where it was learned, or dependence would turn into roughness again.
    taught = _with_smoothness_held(posterior_at(teacher.mode(tick)), options)
    sampled, mode = _sampled(taught, options, tick), posterior.mode
    shift = mode.theta - sampled.mode.theta[teacher.shared]

    def carried(thetas: Array) -> Array:
        return mode.model.space.clip(thetas[..., teacher.shared] + shift)

    thetas, chains = carried(sampled.thetas), sampled.chains
    if chains is not None:
        chains = np.concatenate([carried(chains[..., :-1]), chains[..., -1:]], axis=-1)
    return replace(
        posterior,
        states=draws_at(mode, thetas, options.seed, tick)
        if sampled.has_draws
        else states_at(mode, sampled.weights, thetas),
        chains=chains,
        diagnostics=sampled.diagnostics | posterior.diagnostics,
    )


def joint_posterior_over_theta(
    mode: Mode, source: Model, options: Options, tick: Tick
) -> tuple[Posterior, list[str]]:
    """The same for several latent functions, with a note on what is not sampled."""
    posterior = posterior_at(mode)
    if options.method not in ("integrate", "mcmc"):
        return integrate_marked(posterior), []
    (held, note), fit = _held_while_sampling(source, options), posterior.mode
    posterior = replace(posterior, mode=fit.of(fit.model.holding(fit.theta, held)))
    return _sampled(posterior, options, tick), note


def _held_while_sampling(source: Model, options: Options) -> tuple[Mask, list[str]]:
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


def _with_smoothness_held(posterior: Posterior, options: Options) -> Posterior:
    """At its mode, as a choice of kernel is, unless it was given a prior. It trades off against
    every length-scale along a curved ridge, on which chains mix several times more slowly."""
    mode, model = posterior.mode, posterior.model
    held = np.array(model.space.names) == SMOOTHNESS
    if not model.is_anova or SMOOTHNESS in options.priors:
        return posterior
    return replace(posterior, mode=mode.of(model.holding(mode.theta, held)))


def _sampled(posterior: Posterior, options: Options, tick: Tick) -> Posterior:
    if options.method == "integrate":
        free = posterior.model.space.free.any()
        return integrate(posterior, options.seed, tick) if free else posterior
    return run_chains(
        posterior,
        draws=options.draws,
        chains=options.chains,
        n_jobs=options.n_jobs,
        seed=options.seed,
        progress=options.progress,
        tick=tick,
    )

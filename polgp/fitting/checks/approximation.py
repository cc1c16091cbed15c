"""Whether the search, the approximation and the sampling did their jobs."""

import numpy as np

from polgp.arrays import Array
from polgp.errors import ApproximationWarning, ConvergenceWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.sampling.mcmc import chain_diagnostics
from polgp.inference.search.mode import Mode

HIGHEST_R_HAT, LEAST_ESS = 1.01, 100  # the usual bounds for trusting a chain's intervals
_LEAST_EFFECTIVE_POINTS = 30  # with fewer, the Monte Carlo error is a fifth of a posterior sd


def search_doubts(mode: Mode, options: Options) -> list[Doubt]:
    doubts = []
    if not mode.converged:
        message = (
            "The search for the hyperparameters or the posterior mode did not converge. Simplify "
            "the model, fix some with hyperparameters=, or give them priors=."
        )
        doubts.append(Doubt(ConvergenceWarning, message))
    if mode.rank_too_low:
        when = f"at rank={options.rank}" if options.rank else "when the rank reached its cap"
        other = "'auto'" if options.approx == "hsgp" else "'exact' on up to 10,000 rows"
        message = (
            f"The effects had not settled {when}, so they may differ from the exact GP's. Give a "
            f"higher rank=, use approx={other}, or split the kernel into gp() terms with fewer "
            "inputs."
        )
        doubts.append(Doubt(ApproximationWarning, message))
    fit = mode.fit.conditional
    bounded = fit.model.family.outcome == "binary" or fit.model.family.n_responses > 1
    if bounded and options.latent == "laplace" and options.method != "mcmc" and not fit.model.flat:
        # Far from zero and very uncertain: the posterior of f is too skewed for a Gaussian.
        skewed = (np.abs(fit.fitted) > 3) & (fit.variances > 4 * fit.model.family.link.spread)
        if skewed.mean() > 0.1:
            message = (
                "The outcome is almost perfectly separated in many rows. The prior keeps the "
                "results finite, but Laplace's approximation is poor there: use latent='ep'."
            )
            doubts.append(Doubt(ApproximationWarning, message))
    return doubts


def sampling_doubts(posterior: Posterior) -> list[Doubt]:
    if posterior.chains is not None:
        return _chain_doubts(posterior, posterior.chains)
    points = posterior.diagnostics.get("effective_points", np.inf)
    if points >= _LEAST_EFFECTIVE_POINTS:
        return []
    message = (
        f"The integration over hyperparameters rests on {points:.0f} effective points, "
        f"fewer than {_LEAST_EFFECTIVE_POINTS}. Use method='mcmc'."
    )
    return [Doubt(ApproximationWarning, message)]


def _chain_doubts(posterior: Posterior, chains: Array) -> list[Doubt]:
    r_hat, ess = chain_diagnostics(chains)
    worst, least = np.nanmax([1, *r_hat]), np.nanmin([np.inf, *ess])
    faults = []
    if worst > HIGHEST_R_HAT:
        faults.append(f"R-hat reaches {worst:.3f} (it should be under {HIGHEST_R_HAT})")
    if least < LEAST_ESS:
        faults.append(
            f"the effective sample size falls to {least:.0f} (it should be over {LEAST_ESS})"
        )
    if posterior.model.space.free.any() and posterior.diagnostics["acceptance"] == 0:
        faults.append("no proposal was accepted")
    if not faults:
        return []
    message = (
        f"The chains have not mixed: {' and '.join(faults)}. Raise draws=, and look at "
        "fit.plot_trace()."
    )
    return [Doubt(ConvergenceWarning, message)]

"""What a user must be told about a fit before trusting it."""

import numpy as np

from polgp.arrays import Array
from polgp.design import Design
from polgp.design.panels.absorbed_rows import outcome_bounds
from polgp.errors import ApproximationWarning, ConvergenceWarning, PolgpWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options
from polgp.inference.latent.model import Model
from polgp.inference.posterior.monotone import Verdict
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.sampling.mcmc import chain_diagnostics
from polgp.inference.search.mode import Mode
from polgp.wording import listing

HIGHEST_R_HAT, LEAST_ESS = 1.01, 100  # the usual bounds for trusting a chain's intervals
_LEAST_EFFECTIVE_POINTS = 30  # with fewer, the Monte Carlo error is a fifth of a posterior sd
_MOST_CONFLICT = 4.0  # standard errors; high, since it is the worst of thousands of slopes


def search_doubts(mode: Mode, options: Options) -> list[Doubt]:
    doubts = []
    if not mode.converged:
        message = (
            "The search for the hyperparameters or the posterior mode did not converge. Simplify "
            "the model, fix some with hyperparameters=, or give them priors=."
        )
        doubts.append(Doubt(ConvergenceWarning, message))
    if mode.unsettled:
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


def bound_doubts(design: Design, model: Model) -> list[Doubt]:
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
                message = (
                    f"The outcome is always {end} where {name} is {listing(stuck)}, so only the "
                    "prior keeps the coefficients finite, and their errors rest on it. Merge "
                    "levels, or leave those rows out with subset=."
                )
                doubts.append(Doubt(PolgpWarning, message))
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


def monotone_doubts(verdict: Verdict) -> list[Doubt]:
    messages = []
    if verdict.conflict > _MOST_CONFLICT:
        messages.append(
            "The data contradict monotone=: without it, a slope runs the other way by "
            f"{verdict.conflict:.0f} standard errors. The effects and their intervals then reflect "
            "the constraint, not the data. Check its direction, and plot the fit without it."
        )
    if not verdict.held:
        messages.append(
            "The posterior mean is not monotone everywhere. Give the variable a gp() term of its "
            "own, which is easier to constrain."
        )
    return [Doubt(ApproximationWarning, message) for message in messages]

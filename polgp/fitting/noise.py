"""Unequal noise: a second GP for log σ, fitted in turns with the mean."""

from dataclasses import replace

import numpy as np

from polgp.design import Design
from polgp.design.wording import suggest
from polgp.errors import OptionError
from polgp.families import LINKS, LogScale, Outcomes
from polgp.fitting.assemble import assemble
from polgp.fitting.doubts import search_doubts
from polgp.fitting.fitted import Fitted
from polgp.fitting.learning import Search, posterior_at, search
from polgp.fitting.models import mean_model, noise_options
from polgp.fitting.options import Options
from polgp.fitting.terms import read_terms
from polgp.hyper.optimiser import Tick
from polgp.latent.model import Model

_MOST_ROUNDS = 30
# How far log σ moved in the last round, in its posterior standard deviations.
_SETTLED, _CONVERGED = 0.05, 0.3


def _check_names(noise_design: Design, options: Options) -> None:
    """Here, because the noise model knows its hyperparameters without their prefix."""
    parameters = read_terms(noise_design, noise_options(options), 1.0)[1]
    names = [f"noise.{parameter.name}" for parameter in parameters]
    for name in (*options.hyperparameters, *options.priors):
        if str(name).startswith("noise.") and name not in names:
            hint = suggest(name, names, "hyperparameters")
            raise OptionError(f"{name!r} is not a hyperparameter of the noise model. {hint}")


def fit_with_noise(
    design: Design, noise_design: Design, model: Model, options: Options, tick: Tick
) -> tuple[Search, Fitted]:
    """Fit the mean given the noise, then log σ to the residuals, until σ stops moving.

    A squared residual has expectation σ²(1 − leverage), and is worth 1 − leverage of a row.
    """
    _check_names(noise_design, options)
    own, y = noise_options(options), model.outcomes.y
    equal = replace(options, noise=None, hyperparameters={}, priors={})
    fit = search(design, mean_model(design, equal), equal, tick).mode.fit.conditional
    log_sigma, theta, noise_theta = np.full(len(y), np.inf), None, None
    for _ in range(_MOST_ROUNDS):
        free = 1 - np.minimum(fit.leverage, 0.99)
        squares = (y - fit.fitted) ** 2 / free
        squares += 1e-6 * squares.mean() + 1e-300  # an exact zero would pull log σ to −∞
        noise_model = assemble(
            noise_design, own, LogScale(LINKS["log"]), Outcomes(squares), model.weights * free
        )
        noise_mode = search(noise_design, noise_model, own, tick, noise_theta).mode
        scale = noise_mode.fit.conditional
        change = np.max(np.abs(scale.fitted - log_sigma) / np.sqrt(scale.variances))
        log_sigma, noise_theta = scale.fitted, scale.theta
        model = replace(model, outcomes=Outcomes(y, None, log_sigma, scale.variances))
        found = search(design, model, options, tick, theta)
        fit = found.mode.fit.conditional
        theta = fit.theta
        if change < _SETTLED:
            break
    noise_mode = noise_mode._replace(converged=noise_mode.converged and change < _CONVERGED)
    doubts = tuple(search_doubts(noise_mode, own))
    return found, Fitted(noise_design, own, posterior_at(noise_mode), doubts=doubts)

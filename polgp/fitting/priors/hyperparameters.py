"""The hyperparameters' space, once the user's fixed values and priors have had their say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polgp.errors import OptionError
from polgp.families import Nuisance
from polgp.fitting.options import Options
from polgp.inference.latent.hyperpriors import Distribution, Normal, UserPrior
from polgp.inference.latent.space import Parameter, Space
from polgp.wording import suggest


def family_parameter(nuisance: Nuisance) -> Parameter:
    """A parameter of the likelihood as a coordinate of θ."""
    values = np.array([nuisance.typical, nuisance.lowest, nuisance.highest])
    start, lower, upper = values if nuisance.transform == "identity" else np.log(values)
    return Parameter(
        nuisance.name,
        "family",
        start,
        lower,
        upper,
        Normal(start, nuisance.prior_sd),
        transform=nuisance.transform,
        information=nuisance.information,
        integrated=nuisance.integrated,
    )


def build_space(defaults: Sequence[Parameter], options: Options) -> Space:
    """The space of θ, from the default parameters and the call's `hyperparameters=` and
    `priors=`."""
    names, fixed = [parameter.name for parameter in defaults], options.hyperparameters
    for argument, given in (("hyperparameters", fixed), ("priors", options.priors)):
        for name in given:
            if name not in names:
                hint = suggest(name, names, "hyperparameters")
                raise OptionError(f"{name!r} (in {argument}) is not in this model. {hint}")
    parameters = []
    for index, parameter in enumerate(defaults):
        if parameter.role == "correlation" and parameter.name in fixed:
            pass  # its term has fixed it, together with the others
        elif parameter.name in fixed:
            theta = _coordinate(parameter, fixed, names[index - 1])
            parameter = replace(parameter, start=theta, lower=theta, upper=theta)
        elif parameter.name in options.priors:
            parameter = _with_prior(parameter, options.priors[parameter.name])
        parameters.append(parameter)
    return Space(parameters, use_prior=options.method != "ml")


def _coordinate(parameter: Parameter, fixed: dict[str, float], previous: str) -> float:
    name, value = parameter.name, fixed[parameter.name] / parameter.unit
    if parameter.transform == "identity":
        return value
    if parameter.transform == "gap":
        if previous not in fixed or value <= fixed[previous]:
            raise OptionError(f"To fix {name!r}, fix {previous!r} too, at a smaller value.")
        value -= fixed[previous]
    if value <= 0:
        raise OptionError(f"hyperparameters[{name!r}] must be positive, not {fixed[name]!r}.")
    return float(np.log(value))


def _with_prior(parameter: Parameter, distribution: Distribution) -> Parameter:
    """The prior's own range replaces the default bounds."""
    if parameter.transform != "log":
        raise OptionError(f"{parameter.name!r} takes no prior. Fix it, or leave it free.")
    negative = float(distribution.cdf(0))
    if not negative < 1 - 1e-6:
        raise OptionError(f"priors[{parameter.name!r}] must put its mass on positive values.")
    shares = negative + (1 - negative) * np.array([1e-12, 0.5, 1 - 1e-12])
    with np.errstate(divide="ignore", invalid="ignore"):
        low, middle, high = np.log(np.maximum(distribution.ppf(shares), 0) / parameter.unit)
        edges = np.log(np.maximum(distribution.support(), 0) / parameter.unit)
    lower = max(min(low, parameter.lower), min(middle, parameter.lower) - 5, edges[0] + 1e-5)
    upper = min(max(high, parameter.upper), max(middle, parameter.upper) + 5, edges[1] - 1e-5)
    prior = UserPrior(distribution, parameter.unit)
    return replace(parameter, start=float(middle), lower=lower, upper=upper, prior=prior)

"""The model of a likelihood of one function, f, and the options of the noise's beside it."""

from dataclasses import replace
from typing import Any

from polgp.design import Design
from polgp.errors import OptionError
from polgp.fitting.fitted import OVERDISPERSION
from polgp.fitting.model.assemble import assemble, given_overdispersion, read_outcomes
from polgp.fitting.options import Options
from polgp.fitting.priors.anova_prior import AnovaPrior, read_anova
from polgp.fitting.priors.terms import read_terms
from polgp.fitting.rows.sample import cluster_codes
from polgp.inference.latent.model import Model
from polgp.inference.search.dispersion import pearson
from polgp.kernels import PROFILES
from polgp.wording import suggest


def mean_model(design: Design, options: Options, anova: AnovaPrior = read_anova) -> Model:
    """The model of f. Its outcomes still lack any further latent functions."""
    family, outcomes, weights = read_outcomes(design, options)
    fixed = _keys_of("", options, options.hyperparameters)
    excess = given_overdispersion(options)
    if family.may_be_overdispersed(outcomes):
        fixed.pop(OVERDISPERSION, None)
    mean_options = replace(
        options, hyperparameters=fixed, priors=_keys_of("", options, options.priors)
    )
    clusters = cluster_codes(design.data, options)
    model = assemble(design, mean_options, family, outcomes, weights, clusters, anova)
    if model.is_quasi and OVERDISPERSION not in options.hyperparameters:
        excess = pearson(model, model.space.start, model.prior_mean, 1)  # free of y's units
    return model.tempered(float(excess))


def further_options(options: Options, name: str) -> Options:
    """A further latent function has a stationary kernel, and hyperparameters at their mode."""
    return replace(
        options,
        mean="linear",
        kernel=options.kernel if options.kernel in PROFILES else "se",
        interactions="auto",
        method="ml" if options.method == "ml" else "map",
        approx="auto",
        rank=None,
        hyperparameters=_keys_of(name, options, options.hyperparameters),
        priors=_keys_of(name, options, options.priors),
        beta_prior=None,
        noise=None,
        monotone={},
        latent="laplace",
    )


def check_further_keys(name: str, design: Design, options: Options) -> None:
    """Here, because a further function's model knows its hyperparameters without their prefix."""
    part_options = further_options(options, name)
    names = [f"{name}.{parameter.name}" for parameter in read_terms(design, part_options, 1.0)[1]]
    for key in (f"{name}.{key}" for key in (*part_options.hyperparameters, *part_options.priors)):
        if key not in names:
            hint = suggest(key, names, "hyperparameters")
            raise OptionError(f"{key!r} is not a hyperparameter of the {name} model. {hint}")


def _keys_of(name: str, options: Options, given: dict[str, Any]) -> dict[str, Any]:
    """One latent function's entries, without their prefix. f's name is empty."""
    if name:
        keys = [key for key in given if str(key).startswith(f"{name}.")]
        return {key.removeprefix(f"{name}."): given[key] for key in keys}
    prefixes = tuple(f"{other}." for other in options.further)
    return {key: value for key, value in given.items() if not str(key).startswith(prefixes)}

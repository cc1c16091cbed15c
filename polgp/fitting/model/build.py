"""The models of f, and of any further latent functions such as the noise's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polgp.arrays import Array, Mask
from polgp.design import Design, as_frame, build_design, formula_columns, with_derived_columns
from polgp.design.panels.staggered import Rollout
from polgp.errors import OptionError
from polgp.families import FAMILIES, LINKS, Likelihood, Outcomes
from polgp.fitting.fitted import OVERDISPERSION, Fitted
from polgp.fitting.model.assemble import assemble
from polgp.fitting.options import Options
from polgp.fitting.priors.terms import read_terms
from polgp.fitting.rows.sample import cluster_codes, effective_weights, read_row_weights
from polgp.inference.latent.model import Model
from polgp.inference.search.dispersion import pearson
from polgp.kernels import PROFILES
from polgp.wording import suggest


def outcome_design(
    formula: str,
    data: Any,
    options: Options,
    also: Sequence[str],
    like: Design | None,
    keep: Mask | None,
    as_r: bool = True,
    short_panels: str | None = None,
    rollouts: Sequence[Rollout] = (),
) -> Design:
    """The design of the formula that has the outcome. See `build_design`."""
    return build_design(
        formula,
        data,
        outcome=FAMILIES[options.family].reads or FAMILIES[options.family].outcome,
        mean=options.mean,
        joint_kernel=options.kernel != "none",
        also=[*options.row_columns, *also],
        frequency=options.weights if options.weight_type == "frequency" else None,
        missing=options.missing,
        like=like,
        panel=options.panel,
        keep=keep,
        as_r=as_r,
        short_panels=short_panels,
        rollouts=rollouts,
    )


def build_designs(
    formula: str,
    data: Any,
    options: Options,
    like: Fitted | None = None,
    keep: Mask | None = None,
    as_r: bool = True,
    as_panel: bool = False,
    rollouts: Sequence[Rollout] = (),
) -> tuple[Design, dict[str, Design]]:
    """The design of f, and of each further latent function. `as_panel` looks for a short panel."""
    also = []
    for own in options.further.values():
        data = with_derived_columns(own, as_frame(data), options.panel)
        also += formula_columns(own, data, options.panel)
    short = None
    if as_panel and options.family != "duration":
        short = "find" if options.kernel == "none" else "correlate"
    earlier = like.design if like else None
    design = outcome_design(formula, data, options, also, earlier, keep, as_r, short, rollouts)
    further = {}
    for name, own in options.further.items():
        earlier = like.further[name].design if like else None
        further[name] = build_design(
            own, design.data, outcome=None, like=earlier, panel=options.panel, whole=data, as_r=as_r
        )
    return design, further


def read_outcomes(design: Design, options: Options) -> tuple[Likelihood, Outcomes, Array]:
    """The family that the call names, what it is told of each row, and the rows' weights."""
    response = design.response
    assert response is not None
    family = FAMILIES[options.family](
        LINKS[options.link], categories=len(response.levels), further=tuple(options.further)
    )
    sampling, frequency, precision = (
        read_row_weights(design.data, options, kind)
        for kind in ("sampling", "frequency", "precision")
    )
    weights = np.ones(len(design.data)) if frequency is None else frequency
    # A weight on a unit's rows would change how far its effect is shrunk, and so bias a lag's.
    if sampling is not None and not design.has_lag_beside_units:
        weights = effective_weights(sampling)
    outcomes = Outcomes(
        response.values, response.trials, None, precision, frequency, response.counts
    )
    return family, outcomes, weights


def given_overdispersion(options: Options) -> float:
    excess = options.hyperparameters.get(OVERDISPERSION, 1.0)
    if excess <= 0:
        raise OptionError(f"hyperparameters[{OVERDISPERSION!r}] must be positive, not {excess!r}.")
    return float(excess)


def mean_model(design: Design, options: Options) -> Model:
    """The model of f. Its outcomes still lack any further latent functions."""
    family, outcomes, weights = read_outcomes(design, options)
    fixed = _keys_of("", options, options.hyperparameters)
    excess = given_overdispersion(options)
    if family.may_be_overdispersed(outcomes):
        fixed.pop(OVERDISPERSION, None)
    own = replace(options, hyperparameters=fixed, priors=_keys_of("", options, options.priors))
    clusters = cluster_codes(design.data, options)
    model = assemble(design, own, family, outcomes, weights, clusters)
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
    own = further_options(options, name)
    names = [f"{name}.{parameter.name}" for parameter in read_terms(design, own, 1.0)[1]]
    for key in (f"{name}.{key}" for key in (*own.hyperparameters, *own.priors)):
        if key not in names:
            hint = suggest(key, names, "hyperparameters")
            raise OptionError(f"{key!r} is not a hyperparameter of the {name} model. {hint}")


def _keys_of(name: str, options: Options, given: dict[str, Any]) -> dict[str, Any]:
    """One latent function's entries, without their prefix. f's name is empty."""
    if name:
        own = [key for key in given if str(key).startswith(f"{name}.")]
        return {key.removeprefix(f"{name}."): given[key] for key in own}
    prefixes = tuple(f"{other}." for other in options.further)
    return {key: value for key, value in given.items() if not str(key).startswith(prefixes)}

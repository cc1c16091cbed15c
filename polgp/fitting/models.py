"""The models of the mean and of the noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from polgp.arrays import Mask
from polgp.design import Design, as_frame, build_design, formula_columns, with_derived_columns
from polgp.errors import OptionError
from polgp.families import FAMILIES, LINKS, Outcomes, UnequalGaussian
from polgp.fitting.assemble import assemble, effective_weights
from polgp.fitting.fitted import OVERDISPERSION, Fitted
from polgp.fitting.options import Options
from polgp.fitting.sample import cluster_codes, read_row_weights
from polgp.kernels import PROFILES
from polgp.latent.model import Model


def build_designs(
    formula: str,
    data: Any,
    options: Options,
    like: Fitted | None = None,
    keep: Mask | None = None,
    as_r: bool = True,
) -> tuple[Design, Design | None]:
    """The design of the mean, and of the noise model if there is one. See `build_design`."""
    also = [*options.groups, *filter(None, [options.weights])]
    if options.noise is not None:
        data = with_derived_columns(options.noise, as_frame(data), options.panel)
        also += formula_columns(options.noise, data, options.panel)
    design = build_design(
        formula,
        data,
        outcome=FAMILIES[options.family].outcome,
        mean=options.mean,
        joint_kernel=options.kernel != "none",
        also=also,
        missing=options.missing,
        like=like.design if like else None,
        panel=options.panel,
        keep=keep,
        as_r=as_r,
    )
    if options.noise is None:
        return design, None
    earlier = like.noise.design if like and like.noise else None
    return design, build_design(
        options.noise, design.data, outcome=None, like=earlier, panel=options.panel, as_r=as_r
    )


def mean_model(design: Design, options: Options) -> Model:
    """With `noise=`, the model's outcomes still lack their log σ."""
    response = design.response
    assert response is not None
    kind = FAMILIES[options.family] if options.noise is None else UnequalGaussian
    family = kind(LINKS[options.link], categories=len(response.levels))
    sampling, frequency, precision = (
        read_row_weights(design.data, options, kind)
        for kind in ("sampling", "frequency", "precision")
    )
    weights = np.ones(len(design.data)) if frequency is None else frequency
    weights = weights if sampling is None else effective_weights(sampling)
    outcomes = Outcomes(response.values, response.trials, precision=precision, frequency=frequency)
    fixed = dict(_of_noise(options, options.hyperparameters, False))
    excess = fixed.pop(OVERDISPERSION, 1.0) if family.may_be_overdispersed(outcomes) else 1.0
    if excess <= 0:
        raise OptionError(f"hyperparameters[{OVERDISPERSION!r}] must be positive, not {excess!r}.")
    own = replace(options, hyperparameters=fixed, priors=_of_noise(options, options.priors, False))
    clusters = cluster_codes(design.data, options)
    return assemble(design, own, family, outcomes, weights, clusters).tempered(float(excess))


def noise_options(options: Options) -> Options:
    return replace(
        options,
        mean="linear",
        kernel=options.kernel if options.kernel in PROFILES else "se",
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

"""What correlated random effects ask of a fit, and what fixed effects in their place risk."""

from dataclasses import replace

from polgp.design import Design
from polgp.design.correlated import bias_of
from polgp.errors import ApproximationWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options
from polgp.hyper.optimiser import Tick
from polgp.hyper.profile import integrate_deviation
from polgp.posterior.posterior import Posterior
from polgp.terms import Grouped


def with_correlated_effects(options: Options, design: Design) -> Options:
    """Errors are clustered by unit, since the effects' model is a working one. Beside a few binary
    outcomes Laplace's method finds their variance too small, and a lag's effect takes up the rest.
    """
    if design.correlated is None or (panel := design.short_panel) is None:
        return options
    coarse = options.family in ("binomial", "ordinal") and options.method != "mcmc"
    if coarse and options.latent == "laplace":
        options = replace(options, latent="ep")
    if options.cov_type == "auto" and options.method != "mcmc" and len(panel.short[0]) == 1:
        options = replace(options, groups=panel.short[0], cov_type="cluster")
    return options


def over_unit_variance(design: Design, posterior: Posterior, tick: Tick) -> Posterior:
    """A lag and the units' effects explain the same persistence. So doubt about their variance is
    doubt about the lag's effect, and is integrated even at the mode of the rest."""
    model, space = posterior.model, posterior.model.space
    others, index = space.has_role("family"), None
    starts = model.parameter_edges[:-1]
    for term, kernel, start in zip(design.terms, model.kernels, starts, strict=True):
        others[start : start + kernel.n_parameters] = isinstance(kernel, Grouped)
        index = start if index is None and design.rivals_a_lag(term) else index
    if index is None or not space.free[index]:
        return posterior
    return integrate_deviation(posterior, index, others, tick)


def weights_notes(design: Design, options: Options) -> list[str]:
    note = (
        f"{options.weights} weights the averages, and not the fit: beside effects of the units, "
        "weights on rows would bias the effect of a lagged outcome."
    )
    return [note] * (options.is_sampled and design.has_lag_beside_units)


def short_panel_doubts(design: Design) -> list[Doubt]:
    """Where the textbook's estimator was asked for by name."""
    if (panel := design.short_panel) is None or design.correlated:
        return []
    message = (
        f"With effects of {panel.unit} that rest on {panel.each:,.1f} outcomes each, "
        f"{bias_of(panel)}, and intervals do not allow for that. Leave kernel='none' out: the "
        "default has correlated random effects instead."
    )
    return [Doubt(ApproximationWarning, message)]

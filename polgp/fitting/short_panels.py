"""What correlated random effects ask of a fit, and what fixed effects in their place risk."""

from dataclasses import replace

from polgp.design import Design
from polgp.design.correlated import bias_of
from polgp.errors import ApproximationWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options
from polgp.hyper.integration import integrate_marked
from polgp.hyper.optimiser import Optimum, Tick, maximise
from polgp.latent.evidence import Evidence
from polgp.posterior.posterior import Posterior
from polgp.terms import Grouped

_CLOSE = 1e-3  # nats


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


def over_unit_variances(posterior: Posterior, tick: Tick) -> Posterior:
    """A lag and the units' effects explain the same persistence. So doubt about their variance,
    and the noise's, is doubt about the lag's effect: they are fitted closely, and integrated."""
    mode, model = posterior.mode, posterior.model
    marked = model.space.has_role("family")
    for term, start in zip(model.kernels, model.parameter_edges, strict=False):
        marked[start : start + term.n_parameters] = isinstance(term, Grouped)
    if not (marked & model.space.free).any():
        return posterior
    evidence = Evidence(model.holding(mode.theta, ~marked), mode.layout, mode.solution.latent)
    found = evidence(maximise(evidence, Optimum(mode.theta), _CLOSE, tick).theta)
    height = found.evidence if model.overdispersion == 1 else posterior.log_evidence
    posterior = replace(posterior, mode=found.conditional.of(model), log_evidence=height)
    return integrate_marked(posterior, marked)


def short_panel_doubts(design: Design) -> list[Doubt]:
    """Where the textbook's estimator was asked for by name."""
    if (panel := design.short_panel) is None or design.correlated:
        return []
    message = (
        f"The effects of {panel.unit} rest on {panel.each:,.1f} outcomes each, so "
        f"{bias_of(panel)}. Intervals do not allow for that. Leave kernel='none' out: the default "
        "takes them as correlated random effects."
    )
    return [Doubt(ApproximationWarning, message)]

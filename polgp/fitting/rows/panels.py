"""What a panel asks of a fit: errors clustered by unit, a staggered law's effects by cohort, and
correlated random effects where it is short."""

from dataclasses import replace

from polgp.design import Design
from polgp.design.panels.rollouts import find_rollouts, fixed_effects
from polgp.design.panels.short_panels import ShortPanels
from polgp.design.panels.staggered import Rollout
from polgp.diagnostics.data.predictor_doubts import short_panel_doubts
from polgp.errors import FormulaError
from polgp.fitting.options import Options
from polgp.messages import Doubt, Message, on_data

_FAMILIES = ("gaussian", "student_t", "binomial", "fractional", "poisson", "negbinomial")


def may_choose_clusters(options: Options, design: Design) -> bool:
    """Not where the call has chosen its errors, as a survey's does, or its rows have subjects."""
    return options.cov_type == "auto" and design.subject_of is None


def with_unit_clusters(options: Options, design: Design) -> Options:
    """A unit's effect takes out its level, and leaves what persists in its errors."""
    unit = design.recipe.derived.panel and design.recipe.derived.panel.unit
    unit = next((cohorts.rollout.unit[0] for cohorts in design.staggered.values()), unit)
    if not unit or not may_choose_clusters(options, design) or unit not in design.variables:
        return options
    unit_terms = [t for t in design.terms if t.group is not None]
    unit_terms = [t for t in unit_terms if unit in design.inputs[t.group or 0].variables]
    if any(term.smooths for term in unit_terms):  # the formula has its own model of what persists
        return options
    if unit_terms or any(unit in effect.variables for effect in fixed_effects(design)):
        return replace(options, groups=(unit,), cov_type="cluster")
    return options


def staggered_treatments(design: Design, options: Options) -> tuple[list[Rollout], list[Doubt]]:
    """Those that get an effect for each cohort and period. `kernel="none"` asks for two-way fixed
    effects by name, and gets doubts in their place."""
    is_plain, rollouts, doubts = options.kernel == "none", [], []
    for rollout, is_variable in find_rollouts(design, options.groups, not is_plain):
        facts = rollout.name, rollout.unit, rollout.time
        if is_plain:
            doubts.append(on_data.two_way_effects_biased(*facts))
        elif remedy := _remedy(options, rollout, is_variable):
            raise FormulaError(
                f"{on_data.staggered_adoption(*facts)} For the effect on the treated, {remedy}, or "
                "use polgp.did. For two-way fixed effects, pass kernel='none'."
            )
        else:
            rollouts.append(rollout)
    return rollouts, doubts


def _remedy(options: Options, rollout: Rollout, is_variable: bool) -> str:
    """For what keeps a treatment from having effects by cohort, if anything does."""
    causes = {
        "make it a column of 0 and 1, or one for each kind of treatment": not is_variable,
        "fit a continuous, binary or count outcome": options.family not in _FAMILIES,
        "leave out zero= and parameters=": options.coupled_by,
        "leave out mean=": options.mean != "linear",
        "leave out beta_prior=": options.beta_prior is not None,
        "leave it out of monotone=": rollout.name in options.monotone,
    }
    return next((remedy for remedy, holds in causes.items() if holds), "")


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


def short_panel_rule(options: Options) -> ShortPanels:
    """`kernel="none"` asks for fixed effects by name. Durations and coupled functions have no
    correlated effects."""
    if options.family == "duration" or options.coupled_by:
        return ShortPanels.IGNORE
    return ShortPanels.REPORT if options.kernel == "none" else ShortPanels.CORRELATE


def short_panel_messages(design: Design, options: Options) -> list[Message]:
    return [*short_panel_doubts(design), *_weights_notes(design, options)]


def _weights_notes(design: Design, options: Options) -> list[Message]:
    return [on_data.weights_beside_a_lag(options.weights)] * (
        options.is_sampled and design.has_lag_beside_units
    )

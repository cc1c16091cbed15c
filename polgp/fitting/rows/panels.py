"""What a panel asks of `gp`: errors clustered by unit, and a staggered law's effects by cohort."""

from dataclasses import replace

from polgp.design import Design
from polgp.design.panels.rollouts import find_rollouts, fixed_effects
from polgp.design.panels.staggered import Rollout
from polgp.errors import FormulaError, PolgpWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options

_FAMILIES = ("gaussian", "student_t", "binomial", "fractional", "poisson", "negbinomial")


def with_unit_clusters(options: Options, design: Design) -> Options:
    """A unit's effect takes out its level, and leaves what persists in its errors."""
    unit = design.recipe.derived.panel and design.recipe.derived.panel.unit
    unit = next((own.rollout.unit[0] for own in design.staggered.values()), unit)
    if not unit or options.cov_type != "auto" or design.spells or unit not in design.variables:
        return options
    own = [t for t in design.terms if t.group is not None]
    own = [t for t in own if unit in design.inputs[t.group or 0].variables]
    if any(term.smooths for term in own):  # the formula has its own model of what persists
        return options
    if own or any(unit in effect.variables for effect in fixed_effects(design)):
        return replace(options, groups=(unit,), cov_type="cluster")
    return options


def staggered_treatments(design: Design, options: Options) -> tuple[list[Rollout], list[Doubt]]:
    """Those that get an effect for each cohort and period. `kernel="none"` asks for two-way fixed
    effects by name, and gets doubts in their place."""
    is_plain, rollouts, doubts = options.kernel == "none", [], []
    for rollout, is_variable in find_rollouts(design, options.groups, not is_plain):
        fault = (
            f"{rollout.name} begins at different times in different units. Effects of "
            f"{'^'.join(rollout.unit)} and {rollout.time} then make early adopters the controls "
            "of later ones, which is biased if the effect changes over time."
        )
        if is_plain:
            remedy = "The default kernel and polgp.did give the effect on the treated."
            doubts.append(Doubt(PolgpWarning, f"{fault} {remedy}"))
        elif remedy := _remedy(options, rollout, is_variable):
            raise FormulaError(
                f"{fault} For the effect on the treated, {remedy}, or use polgp.did. For two-way "
                "fixed effects, pass kernel='none'."
            )
        else:
            rollouts.append(rollout)
    return rollouts, doubts


def _remedy(options: Options, rollout: Rollout, is_variable: bool) -> str:
    """For what keeps a treatment from having effects by cohort, if anything does."""
    causes = {
        "make it a column of 0 and 1, or one for each kind of treatment": not is_variable,
        "fit a continuous, binary or count outcome": options.family not in _FAMILIES,
        "leave out zero= and parameters=": options.joint_causes,
        "leave out mean=": options.mean != "linear",
        "leave out beta_prior=": options.beta_prior is not None,
        "leave it out of monotone=": rollout.name in options.monotone,
    }
    return next((remedy for remedy, holds in causes.items() if holds), "")

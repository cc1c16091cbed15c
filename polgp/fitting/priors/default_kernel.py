"""What `kernel="auto"` and `cov_type="auto"` come to."""

from dataclasses import replace

from polgp.design import Design
from polgp.errors import OptionError, PolgpWarning
from polgp.fitting.fitted import Doubt
from polgp.fitting.options import Options
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.search.dispersion import FEW_RESIDUALS

_STATIONARY_DEFAULTS = {"ard": True, "interactions": "auto", "approx": "auto", "rank": None}


def with_kernel(options: Options, design: Design) -> Options:
    """ANOVA, unless the call has terms or options that only a stationary kernel has a use for."""
    if options.kernel not in ("auto", "anova"):
        return options
    written = any(term.label and term.smooths for term in design.terms)
    causes = [
        f"{name}={getattr(options, name)!r}"
        for name, default in _STATIONARY_DEFAULTS.items()
        if getattr(options, name) != default
    ]
    causes += ["mean='zero'"] * (options.mean == "zero")  # the ANOVA kernel's parts have no level
    if not (written or causes):
        return replace(options, kernel="anova")
    if options.kernel == "anova":
        raise OptionError(
            f"kernel='anova' has no use for {'gp() terms' if written else causes[0]}. Leave that "
            "out, or use kernel='se'."
        )
    is_joint = any(not term.label for term in design.terms)
    return replace(options, kernel="se", kernel_cause=causes[0] if is_joint else "")


def kernel_doubts(asked: Options, used: Options) -> list[Doubt]:
    """An option has chosen the model, so the call is asked to name it."""
    message = (
        f"{used.kernel_cause} belongs to a stationary kernel, so this fit has kernel='se' in place "
        "of the default one. Name that kernel in the call, or leave the option out."
    )
    return [Doubt(PolgpWarning, message)] * bool(asked.kernel == "auto" and used.kernel_cause)


def with_cov_type(options: Options, posterior: Posterior) -> tuple[Options, list[str]]:
    """Robust where the likelihood's own variance is in doubt. Returns also any note on that."""
    if options.cov_type != "auto":
        return options, []
    model, robust, notes = source_of(posterior.model), options.method != "mcmc", []
    if model.is_quasi and not options.monotone:  # there is no likelihood to trust instead
        return replace(options, cov_type="robust"), []
    # Robust errors would be no safer than a model of the noise, nor keep within a constraint.
    robust &= options.is_sampled or not (options.further or options.monotone)
    if robust and not (options.is_sampled or model.family.outcome == "continuous"):
        # A negative binomial's dispersion fits the typical row, and heavier tails exceed it.
        family = model.family
        robust = family.outcome == "count" or family.may_be_overdispersed(model.outcomes)
        if (
            robust
            and (left := model.n_observations - posterior.mode.solver.freedom) < FEW_RESIDUALS
        ):
            robust = False
            notes.append(
                f"Only {max(left, 0):.0f} residual degrees of freedom are left, too few for robust "
                "errors. These assume that the counts are not overdispersed."
            )
    return replace(options, cov_type="robust" if robust else "posterior"), notes

"""What `cov_type="auto"` comes to once the model is fitted. `effects/standard_errors.py` computes
the errors themselves."""

from collections.abc import Sequence
from dataclasses import replace

from polgp.design.kernel_inputs import Input
from polgp.fitting.model.specification import Specification
from polgp.fitting.options import Options
from polgp.fitting.priors.terms import inputs_within_clusters
from polgp.fitting.rows.sample import cluster_codes
from polgp.fitting.search.one_function import SearchResult
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.search.dispersion import FEW_RESIDUALS
from polgp.messages import Message, on_fits

_MOST_WAYS = 2  # that errors can be clustered in


def choose_errors(
    spec: Specification, search: SearchResult, posterior: Posterior
) -> tuple[Options, list[Message]]:
    """The options with their `cov_type` and `groups` chosen, and what is said of that."""
    options, messages = _with_tied_clusters(
        spec, [tied_input for one in search.by_function for tied_input in one.tied]
    )
    options, notes = _with_cov_type(options, posterior)
    return options, [*messages, *notes]


def _with_tied_clusters(
    spec: Specification, tied: Sequence[Input]
) -> tuple[Options, list[Message]]:
    """Rows that share the value of a predictor, and an error with it, are a cluster. The kernel was
    learned beside an effect for each value, so only the errors are left to change."""
    if not tied:
        return spec.options, []
    if options := _clustered(spec, tied):
        return options, [on_fits.tied_values_as_clusters(options.groups)]
    return spec.options, [
        on_fits.tied_values_share_errors(
            list(dict.fromkeys(tied_input.name for tied_input in tied))
        )
    ]


def _clustered(spec: Specification, tied: Sequence[Input]) -> Options | None:
    """None where the call has chosen its errors, where no column of the data names the clusters,
    and where naming them would change the model."""
    design, names = (
        spec.frame.design,
        tuple(dict.fromkeys(tied_input.variables[0] for tied_input in tied)),
    )
    if not spec.frame.possible_clusters.issuperset(names) or len(names) > _MOST_WAYS:
        return None
    if any(
        design.data[tied_input.variables[0]].nunique() != tied_input.n_levels for tied_input in tied
    ):
        return None
    options = replace(spec.options, groups=names, cov_type="cluster")
    return None if inputs_within_clusters(design, cluster_codes(design.data, options)) else options


def _with_cov_type(options: Options, posterior: Posterior) -> tuple[Options, list[Message]]:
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
            notes.append(on_fits.too_few_residuals(left))
    return replace(options, cov_type="robust" if robust else "posterior"), notes

"""Rows that share the value of a predictor, and an error with it, are a cluster."""

from collections.abc import Sequence
from dataclasses import replace

from polgp.design import Design
from polgp.design.kernel_inputs import Input
from polgp.errors import ApproximationWarning
from polgp.fitting.fitted import Doubt, Fitted
from polgp.fitting.options import Options
from polgp.fitting.priors.terms import inputs_within_clusters
from polgp.fitting.rows.sample import cluster_codes

_MOST_WAYS = 2  # that errors can be clustered in


def with_tied_clusters(fitted: Fitted, tied: Sequence[Input], may_cluster: bool) -> Fitted:
    """The kernel was learned beside an effect for each value of these inputs, so only the errors
    are left to change."""
    if not tied:
        return fitted
    if may_cluster and (options := _clustered(fitted.options, fitted.design, tied)):
        note = (
            f"Rows with the same {' or '.join(options.groups)} share errors, so each value is a "
            "cluster. If you know the clusters themselves, name them with groups=."
        )
        return replace(fitted, options=options, notes=(note, *fitted.notes))
    message = (
        f"The rows at each value of {' or '.join(dict.fromkeys(own.name for own in tied))} share "
        "an error, but these standard errors take them as independent. Name their clusters with "
        "groups=."
    )
    return replace(fitted, doubts=(*fitted.doubts, Doubt(ApproximationWarning, message)))


def _clustered(options: Options, design: Design, tied: Sequence[Input]) -> Options | None:
    """None where the call has chosen its errors, where no column of the data names the clusters,
    and where naming them would change the model."""
    if options.cov_type != "auto" or options.is_survey or design.spells:
        return None
    names = tuple(dict.fromkeys(own.variables[0] for own in tied))
    named = all(design.data[own.variables[0]].nunique() == own.n_levels for own in tied)
    if not named or len(names) > _MOST_WAYS:
        return None
    options = replace(options, groups=names, cov_type="cluster")
    return None if inputs_within_clusters(design, cluster_codes(design.data, options)) else options

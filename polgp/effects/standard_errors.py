"""How a fit's errors are computed, by its `cov_type`, and what they are called.

`fitting/cov_type.py` settles `"auto"`. The sandwiches are in `inference/variances/`, and `Estimand`
applies them.
"""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from polgp.arrays import Indices
from polgp.design import Design
from polgp.fitting import Fitted, Options
from polgp.fitting.rows.sample import cluster_codes
from polgp.inference.posterior.arguments import source_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.variances.sandwich import Sandwich
from polgp.inference.variances.survey import Strata, Survey
from polgp.runtime import blas_threads


@dataclass(frozen=True, eq=False)
class StandardErrors:
    """A fit's clusters and sandwich, each built when it is first needed. See `errors_of`."""

    design: Design
    options: Options
    posterior: Posterior
    survey: Survey | None

    @cached_property
    def clusters(self) -> list[Indices]:
        """Each observation's code, for each of `groups=`. A subject's are never independent."""
        clusters, subjects = cluster_codes(self.design.data, self.options), self.design.subject_of
        if subjects is None:
            return clusters
        return [codes[self.design.row_of] for codes in clusters or [subjects]]

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """None where the errors are the posterior's."""
        if self.options.cov_type == "posterior":
            return None
        model = source_of(self.posterior.model)
        weighted = self.options.is_sampled and np.ptp(model.weights) > 0
        sampling = model.weights * model.overdispersion if weighted else None
        with blas_threads(model.threaded_rows):
            return Sandwich(self.posterior.mode, self.clusters, sampling, self.survey)

    @property
    def inflation(self) -> float:
        """Of posterior variances: fixest's small-sample factor for a GLM with absorbed effects."""
        model = source_of(self.posterior.model)
        if self.sandwich is not None or model.family.gaussian or not model.absorbed:
            return 1.0
        n = model.n_observations
        return (n - 1) / max(n - self.posterior.mode.solver.freedom, 1)

    @property
    def holds_prior_variance(self) -> bool:
        """Whether a sandwich has, beside the textbook's part, the variance left by the prior."""
        return bool(self.design.learned_terms) or self.options.beta_prior is not None

    @property
    def description(self) -> str:
        """As a table prints it."""
        return self.described_as(None)

    def described_as(self, adjustment: str | None) -> str:
        """With the name of another `adjustment` for leverage than the sandwich's own."""
        options, sandwich = self.options, self.sandwich
        if sandwich is None:
            return "posterior" + " at the weights' effective sample size" * options.is_sampled
        if options.replicates:
            return f"design-based ({len(options.replicates)} replicates)"
        if isinstance(survey := self.survey, Strata):
            parts = [f"{len(np.unique(survey.stratum)):,} strata"] * (options.strata is not None)
            parts += [f"{count:,} primary units" for count in sandwich.n_clusters]
            parts += ["finite population"] * (options.fpc is not None)
            return f"design-based ({', '.join(parts)})"
        name = (adjustment or sandwich.name) + " + prior" * self.holds_prior_variance
        if not options.groups:
            return f"{'design-based' if options.is_sampled else 'robust'} ({name})"
        counts = zip(options.groups, sandwich.n_clusters, strict=True)
        by = " and ".join(f"{column} ({count:,})" for column, count in counts)
        return f"clustered ({name}) by {by}"


_KNOWN: WeakKeyDictionary[Fitted, StandardErrors] = WeakKeyDictionary()


def errors_of(fitted: Fitted) -> StandardErrors:
    """Kept while the fit lives, and out of its pickles."""
    if fitted not in _KNOWN:
        _KNOWN[fitted] = StandardErrors(
            fitted.design, fitted.options, fitted.posterior, fitted.survey
        )
    return _KNOWN[fitted]

"""The checks that every fit goes through, in the order in which they are reported."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from polgp.errors import PolgpWarning
from polgp.fitting.checks.approximation import sampling_doubts, search_doubts
from polgp.fitting.checks.interpolation import interpolation_doubts, outlier_doubts
from polgp.fitting.checks.outcome import outcome_doubts
from polgp.fitting.checks.parallel_lines import parallel_remarks
from polgp.fitting.fitted import Doubt, Remark
from polgp.fitting.model.single import further_options
from polgp.fitting.model.specification import Specification
from polgp.fitting.priors.terms import inputs_within_clusters
from polgp.fitting.rows.sample import cluster_codes
from polgp.fitting.search.one_function import Found
from polgp.inference.posterior.posterior import Posterior


class Work(NamedTuple):
    """What a check may look at. A finished fit no longer holds each function's own search."""

    spec: Specification
    found: Found
    posterior: Posterior  # before any constraint


Check = Callable[[Work], Iterator[Remark]]


def convergence(work: Work) -> Iterator[Remark]:
    yield from search_doubts(work.found.mode, work.spec.options)


def interpolation(work: Work) -> Iterator[Remark]:
    for own, alone in zip(work.spec.latents, work.found.own, strict=True):
        for doubt in interpolation_doubts(own.design, own.options, alone.mode.fit.conditional):
            yield _about(f"For {own.name}", doubt) if own.name else doubt


def outlying_inputs(work: Work) -> Iterator[Remark]:
    each = (doubt for own in work.spec.latents for doubt in outlier_doubts(own.design, own.model))
    yield from dict.fromkeys(each)


def thin_outcomes(work: Work) -> Iterator[Remark]:
    yield from outcome_doubts(work.spec.frame.observed, work.found.mode.fit.conditional)


def parallel_lines(work: Work) -> Iterator[Remark]:
    yield from parallel_remarks(work.spec.frame.observed, work.spec.options, work.posterior.mode)


def noise_convergence(work: Work) -> Iterator[Remark]:
    for name, mode in work.found.further.items():
        for doubt in search_doubts(mode, further_options(work.spec.options, name)):
            yield _about(f"{name.title()} model", doubt)


def sampling(work: Work) -> Iterator[Remark]:
    yield from sampling_doubts(work.posterior)


def outcome_values(work: Work) -> Iterator[Remark]:
    model, response = work.spec.model, work.spec.frame.observed.response
    assert response is not None
    yield from (Doubt(PolgpWarning, message) for message in response.doubts)
    if model.is_quasi and model.family.outcome == "count":
        yield "The outcome is not whole, so only its mean is modelled (Poisson pseudo-likelihood)."


def factors_within_clusters(work: Work) -> Iterator[Remark]:
    design = work.spec.frame.observed
    if linear := inputs_within_clusters(design, cluster_codes(design.data, work.spec.options)):
        names = ", ".join(design.inputs[j].name for j in linear)
        yield (
            f"{names} lies within the clusters, so it shifts the level alone: other effects are "
            "the same at each of its levels."
        )


def _about(what: str, doubt: Doubt) -> Doubt:
    return doubt._replace(message=f"{what}: {doubt.message}")


CHECKS: Sequence[Check] = (
    convergence,
    interpolation,
    outlying_inputs,
    thin_outcomes,
    parallel_lines,
    noise_convergence,
    sampling,
    outcome_values,
    factors_within_clusters,
)

"""The checks that every fit goes through, in the order in which they are reported."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from polgp.diagnostics.fit.approximation import sampling_doubts, search_doubts
from polgp.diagnostics.fit.interpolation import interpolation_doubts, outlier_doubts
from polgp.diagnostics.fit.parallel_lines import parallel_messages
from polgp.diagnostics.fit.sparse_outcomes import outcome_doubts
from polgp.fitting.model.single import further_options
from polgp.fitting.model.specification import Specification
from polgp.fitting.priors.terms import inputs_within_clusters
from polgp.fitting.rows.sample import cluster_codes
from polgp.fitting.search.one_function import Found
from polgp.inference.posterior.posterior import Posterior
from polgp.messages import Message, on_fits


class Work(NamedTuple):
    """What a check may look at. A finished fit no longer holds each function's own search."""

    spec: Specification
    found: Found
    posterior: Posterior  # before any constraint


Check = Callable[[Work], Iterator[Message]]


def convergence(work: Work) -> Iterator[Message]:
    yield from search_doubts(work.found.mode, work.spec.options)


def interpolation(work: Work) -> Iterator[Message]:
    for latent, alone in zip(work.spec.latents, work.found.own, strict=True):
        for doubt in interpolation_doubts(latent.design, latent.options, alone.mode.fit.conditional):
            yield doubt.about(f"For {latent.name}") if latent.name else doubt


def outlying_inputs(work: Work) -> Iterator[Message]:
    each = (doubt for latent in work.spec.latents for doubt in outlier_doubts(latent.design, latent.model))
    yield from dict.fromkeys(each)


def thin_outcomes(work: Work) -> Iterator[Message]:
    yield from outcome_doubts(work.spec.frame.observed, work.found.mode.fit.conditional)


def parallel_lines(work: Work) -> Iterator[Message]:
    yield from parallel_messages(work.spec.frame.observed, work.spec.options, work.posterior.mode)


def noise_convergence(work: Work) -> Iterator[Message]:
    for name, mode in work.found.further.items():
        for doubt in search_doubts(mode, further_options(work.spec.options, name)):
            yield doubt.about(f"{name.title()} model")


def sampling(work: Work) -> Iterator[Message]:
    yield from sampling_doubts(work.posterior)


def outcome_values(work: Work) -> Iterator[Message]:
    model = work.spec.model
    yield from work.spec.frame.outcome_doubts
    if model.is_quasi and model.family.outcome == "count":
        yield on_fits.pseudo_likelihood()


def factors_within_clusters(work: Work) -> Iterator[Message]:
    design = work.spec.frame.observed
    if linear := inputs_within_clusters(design, cluster_codes(design.data, work.spec.options)):
        yield on_fits.factors_within_clusters([design.inputs[j].name for j in linear])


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

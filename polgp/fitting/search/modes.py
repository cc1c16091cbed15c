"""The third step of a fit. The likelihood decides how its functions' searches are combined."""

from polgp.arrays import Array
from polgp.fitting.model.specification import Specification
from polgp.fitting.search.coupled_search import search_coupled
from polgp.fitting.search.noise_search import search_in_turns
from polgp.fitting.search.one_function import SearchResult, search_one
from polgp.inference.search.optimiser import Tick


def search_hyperparameters(
    spec: Specification, tick: Tick, start: Array | None = None
) -> SearchResult:
    """`start` is for a model of one function, as in `search_one`."""
    frame, model, options = spec.frame, spec.model, spec.options
    if model.stacking:
        return search_coupled(model, spec.latents, options, tick)
    if options.further:
        designs = [frame.observed, *(frame.designs.parts[name] for name in options.further)]
        search, *others = search_in_turns(designs, model, options, tick)
    else:
        search, others = search_one(frame.observed, model, options, tick, start), []
    further = {name: other.mode for name, other in zip(options.further, others, strict=True)}
    return SearchResult(search.mode, [search], search.notes, further, search.pilot)

"""Rules for the parts of a fit.

A record is stored as its fields, by name. So a field that is added to one of these classes needs
a default, and a class or field that is renamed needs its old name translated here.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from polgp import errors
from polgp.families import FAMILIES, LINKS, LogScale, Outcomes, UnequalGaussian
from polgp.fitting import Doubt, Options
from polgp.hyper.priors import HalfNormal, Normal, UserPrior
from polgp.hyper.widening import Adaptation, WiderPrior
from polgp.kernels import PROFILES, Circle, Kernel, PairwiseProducts, Sphere, Stationary
from polgp.latent.conditional import Sites, WeightSites
from polgp.latent.space import Parameter, Space
from polgp.posterior.posterior import State
from polgp.posterior.survey import Replicates, Strata
from polgp.solvers.exact import Exact
from polgp.solvers.sparse import Sparse
from polgp.storage.codec import Rule, Unsupported
from polgp.terms import Anova, Covariate, Curves, Grouped, Levels, Products, Waves
from polgp.terms.basis import Trend
from polgp.terms.inducing import InducingRows
from polgp.terms.spectral import Harmonics, Sines

_RECORDS = (
    *(Options, Outcomes, State, Sites, WeightSites),
    *(Trend, PairwiseProducts, Kernel, Stationary, Circle, Sphere),
    *(Anova, Curves, Waves, Levels, Products, WiderPrior, Adaptation),
    *(Strata, Replicates),
    *(Grouped, Covariate, Sparse),
    *(Exact, InducingRows, Harmonics, Sines),
    *(Parameter, Normal, HalfNormal, UserPrior),
    *(*FAMILIES.values(), UnequalGaussian, LogScale),
)


def fields_of(record: Any, *omitted: str) -> dict[str, Any]:
    names = getattr(record, "_fields", None) or [f.name for f in dataclasses.fields(record)]
    return {name: getattr(record, name) for name in names if name not in omitted}


def _record(kind: type) -> Rule:
    return Rule(
        kind.__name__,
        kind,
        lambda record: [list(item) for item in fields_of(record).items()],
        lambda *items: kind(**dict(items)),
    )


def _named(tag: str, table: Mapping[str, Any]) -> Rule:
    names = {type(value): name for name, value in table.items()}
    return Rule(tag, tuple(names), lambda value: [names[type(value)]], table.__getitem__)


def _standard(name: str) -> Any:
    from scipy import stats

    found = getattr(stats, name, None)
    if not isinstance(found, stats.rv_continuous):
        raise Unsupported(f"the prior {name!r}, which is not a named scipy.stats distribution")
    return found


def _split_prior(prior: Any) -> list[Any]:
    if type(_standard(prior.dist.name)) is not type(prior.dist):
        raise Unsupported(f"a prior of your own class {type(prior.dist).__name__}")
    return [prior.dist.name, prior.args, prior.kwds]


def record_rules() -> list[Rule]:
    from scipy.stats.distributions import rv_frozen

    # A subclass comes before its base, whose rule would fit it too.
    records = sorted(_RECORDS, key=lambda kind: -len(kind.__mro__))
    return [
        *map(_record, records),
        _named("link", LINKS),
        _named("profile", PROFILES),
        Rule("Space", Space, lambda space: [space.parameters, space.use_prior], Space),
        Rule(
            "Doubt",
            Doubt,
            lambda doubt: [doubt.category.__name__, doubt.message],
            lambda category, message: Doubt(getattr(errors, category), message),
        ),
        Rule(
            "distribution",
            rv_frozen,
            _split_prior,
            lambda name, args, kwds: _standard(name)(*args, **kwds),
        ),
    ]

"""Each group's own coefficients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polgp import checks
from polgp.design.joining import prefixed
from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.inference.posterior.posterior import Mixture
from polgp.linalg import row_dot
from polgp.messages import Message, on_effects
from polgp.runtime import blas_threads


def random_effects(fitted: Fitted, alpha: float) -> pd.DataFrame:
    alpha, design = checks.significance(alpha), fitted.design
    terms = {number: term for number, term in enumerate(design.terms) if term.coefficients}
    if not terms:
        raise OptionError(
            "This model has no random effects. Add a term such as (1 | g) or (x | g); for curves "
            "by group, use components()."
        )
    found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {number: [] for number in terms}
    with blas_threads(fitted.model.threaded_rows):
        for conditional in fitted.posterior.components():
            for number, moments in found.items():
                term = conditional.prior.kernels[number]
                u, covariance = conditional.solver.group_moments(number, conditional.solution)
                root = term.standardiser @ term.root
                variance = [row_dot(row @ covariance, row[None]) for row in root]
                moments.append(((root @ u.T).ravel(), np.ravel(variance).clip(0)))
    mixtures = (
        Mixture(fitted.posterior.weights, *map(np.array, zip(*moments, strict=True)))
        for moments in found.values()
    )
    tables = [_table(fitted, *pair, alpha) for pair in zip(terms, mixtures, strict=True)]
    return pd.concat(tables, ignore_index=True)


def random_groupings(fitted: Fitted) -> list[str]:
    """The groupings that have random intercepts or slopes."""
    design = fitted.design
    columns = [term.group for term in design.learned_terms if term.coefficients]
    return list(dict.fromkeys(design.inputs[j].name for j in columns if j is not None))


def own_group_notes(fitted: Fitted, variables: Sequence[str]) -> list[Message]:
    """An average in the groups at hand is far surer than lme4's fixed effect. Say so. With no
    `variables` it is an average of predictions."""
    if not variables:
        groupings = random_groupings(fitted)
        return [on_effects.within_these_groups(groupings)] * bool(groupings)
    inputs = fitted.design.inputs
    varying = [
        (name, inputs[term.group].name)
        for term in fitted.design.terms
        if term.group is not None
        for coefficient in term.coefficients
        for column in (*coefficient.numeric, *dict(coefficient.levels))
        for name in inputs[column].variables
        if name in variables
    ]
    if not varying:
        return []
    names, groupings = (list(dict.fromkeys(side)) for side in zip(*varying, strict=True))
    return [on_effects.within_these_groups(groupings, names)]


def _table(fitted: Fitted, number: int, mixture: Mixture, alpha: float) -> pd.DataFrame:
    term, stacking = fitted.design.terms[number], fitted.model.stacking
    prefix = stacking.names[stacking.of_term[number]] if stacking else ""
    assert term.group is not None
    coder = fitted.design.recipe.sources[term.group].factor.coder
    assert coder is not None
    levels = pd.Series(coder.levels, dtype=object).to_numpy()
    return pd.DataFrame(
        {
            "grouping": fitted.design.inputs[term.group].name,
            "group": pd.Series(np.tile(levels, len(term.coefficients))).infer_objects(),
            "term": np.repeat(
                [prefixed(prefix, coefficient.name) for coefficient in term.coefficients], len(levels)
            ),
            "estimate": mixture.mean,
            "std_error": np.sqrt(mixture.variance),
            "conf_low": mixture.quantile(alpha / 2),
            "conf_high": mixture.quantile(1 - alpha / 2),
        }
    )

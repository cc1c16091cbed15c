"""Each group's own coefficients."""

import numpy as np
import pandas as pd

from polgp import checks
from polgp.design.joining import prefixed
from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.inference.posterior.posterior import Mixture
from polgp.linalg import row_dot
from polgp.runtime import blas_threads


def random_effects(fitted: Fitted, alpha: float) -> pd.DataFrame:
    """A row for each group and coefficient: its posterior mean, error and interval."""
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
                [prefixed(prefix, coefficient.name) for coefficient in term.coefficients],
                len(levels),
            ),
            "estimate": mixture.mean,
            "std_error": np.sqrt(mixture.variance),
            "conf_low": mixture.quantile(alpha / 2),
            "conf_high": mixture.quantile(1 - alpha / 2),
        }
    )

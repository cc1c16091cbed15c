"""A term such as (1 + x | g), with its hyperparameters' names, units and default priors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from polgp.arrays import Array
from polgp.design import Design, WrittenTerm
from polgp.errors import OptionError
from polgp.fitting.options import Options
from polgp.inference.latent.hyperpriors import Normal
from polgp.inference.latent.space import Parameter
from polgp.kernels import Points
from polgp.terms import Covariate, Grouped

# On the inverse tanh of each partial correlation. The prior is close to uniform on (−1, 1).
_CORRELATION = Parameter("", "correlation", 0.0, -6.0, 6.0, Normal(0.0, 1.0), transform="identity")
_FEW_TRIALS = 30  # in a group, on average


def moves_coefficients(design: Design, term: WrittenTerm) -> bool:
    """Whether doubt about a term's variance is doubt about the trend: where groups are small, a
    logit's coefficients grow with it. Beside a kernel they are not the result, and average
    effects hardly feel it."""
    if any(other.smooths for other in design.terms):
        return False
    reader, response = design.recipe.response, design.response
    if not (term.coefficients and reader and response and reader.kind in ("binary", "ordinal")):
        return False
    assert term.group is not None
    trials = len(design.frame) if response.trials is None else response.trials.sum()
    return bool(trials < _FEW_TRIALS * design.inputs[term.group].n_levels)


def read_grouped(
    design: Design, term: WrittenTerm, options: Options, amplitude: Parameter
) -> tuple[Grouped, list[Parameter]]:
    """`amplitude` is the parameter for the standard deviation of a group's intercept."""
    assert term.group is not None
    sources, names = design.recipe.sources, [coefficient.name for coefficient in term.coefficients]
    covariates = tuple(
        Covariate(
            tuple((j, sources[j].origin, sources[j].unit) for j in coefficient.numeric),
            coefficient.levels,
        )
        for coefficient in term.coefficients
    )
    pairs = list(zip(*np.tril_indices(len(names) * term.correlated, -1), strict=True))
    keys = [f"{term.label}.sd[{name}]" for name in names]
    keys += [f"{term.label}.corr[{names[j]}, {names[i]}]" for i, j in pairs]

    # With free correlations, centring the slopes changes only the prior: it then does not depend
    # on where a slope's zero lies. The user's values and priors are for the slopes as they are.
    z = np.column_stack([covariate(Points(design.encoded.X)) for covariate in covariates])
    given = set(keys) & {*options.hyperparameters, *options.priors}
    centred = term.correlated and covariates[0] == Covariate() and not given
    centres = np.append(0, z[:, 1:].mean(axis=0) * centred)
    scales = np.sqrt(((z - centres) ** 2).mean(axis=0))
    # An indicator keeps its scale, or a rare level's effects would be expected to be huge.
    scales[(scales == 0) | [not covariate.numeric for covariate in covariates]] = 1.0
    standardiser = np.diag(1 / scales)
    standardiser[0] -= centres / scales

    parameters = [replace(amplitude, unit=1 / scale) for scale in scales]
    parameters += [_CORRELATION] * len(pairs)
    parameters = [
        replace(parameter, name=key) for parameter, key in zip(parameters, keys, strict=True)
    ]
    for at, theta in _fixed_correlations(keys[len(names) :], len(names), options.hyperparameters):
        correlation = parameters[len(names) + at]
        parameters[len(names) + at] = replace(correlation, start=theta, lower=theta, upper=theta)
    values = np.append(np.ones(len(names)), np.zeros(len(pairs)))
    return Grouped(term.group, values, covariates, standardiser), parameters


def _fixed_correlations(
    keys: list[str], size: int, fixed: Mapping[str, float]
) -> list[tuple[int, float]]:
    """The positions among the keys of those that the user fixed, and their coordinates."""
    given = [at for at, key in enumerate(keys) if key in fixed]
    for key in (keys[at] for at in given):
        if not -1 < fixed[key] < 1:
            raise OptionError(
                f"hyperparameters[{key!r}] must lie between -1 and 1, not {fixed[key]!r}."
            )
    rows, columns = np.tril_indices(size, -1)
    if not columns[given].any():  # those with the first coefficient are their own partial ones
        return [(at, float(np.arctanh(fixed[keys[at]]))) for at in given]
    if len(given) < len(keys):
        missing = next(key for key in keys if key not in fixed)
        raise OptionError(
            f"A correlation between two slopes can be fixed only with all the term's others, such "
            f"as {missing!r}. For none at all, write || in place of |."
        )
    matrix: Array = np.eye(size)
    matrix[rows, columns] = matrix[columns, rows] = [fixed[key] for key in keys]
    if np.linalg.eigvalsh(matrix)[0] < 1e-14:
        raise OptionError(
            f"No coefficients can have all the correlations given for {keys[0]!r} and the others "
            "of its term. Give values nearer to zero."
        )
    factor = np.linalg.cholesky(matrix)
    left = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1)[:, ::-1])
    return list(enumerate(np.arctanh(factor[rows, columns] / left[rows, columns]).tolist()))

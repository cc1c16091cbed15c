"""Average marginal effects and leave-one-out elpd of statsmodels results.

statsmodels' `get_margeff` moves one design column at a time, so x and I(x**2) are unrelated to
it. Here the data's variable moves and the design is rebuilt, as it is for a polgp fit.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.comparison.foreign_design import changes
from polgp.errors import OptionError, PolgpWarning
from polgp.report.cells import STATISTICS

# Past this leverage one Newton step is no longer close to a refit.
_MOST_LEVERAGE = 0.5


def effects_frame(result: Any, levels: Mapping[str, Sequence[str]] | None = None) -> pd.DataFrame:
    """Response-scale AMEs, with delta-method errors from the result's own `cov_params()`.

    Rows count equally, or by a GLM's frequency weights. `levels` gives the levels of factors,
    by which the dummies of a model fitted from arrays are recognised.
    """
    from scipy import stats

    model = result.model
    link = _family(model).link
    if model.exog is None:
        raise OptionError(
            "its data were removed, by remove_data() or save(remove_data=True), and effects are "
            "averages over the data. Fit it again, and keep them."
        )
    k = model.exog.shape[1]  # the negative binomial's dispersion comes after these
    beta = np.asarray(result.params)[:k]
    covariance = np.asarray(result.cov_params())[:k, :k]
    weights = getattr(model, "freq_weights", np.ones(len(model.exog)))
    offset = _offset(model)
    if _leverage(model.exog).sum() < k - 0.5:
        warnings.warn(
            "A statsmodels model has collinear columns, so some of its effects may be arbitrary. "
            "Drop the redundant columns and refit.",
            PolgpWarning,
            stacklevel=2,
        )

    rows = []
    for term, contrast, high, low, step in changes(model, levels or {}):
        share = weights / weights.sum() / step
        above, below = high @ beta + offset, low @ beta + offset
        estimate = share @ (link.inverse(above) - link.inverse(below))
        gradient = share @ (
            link.inverse_deriv(above)[:, None] * high - link.inverse_deriv(below)[:, None] * low
        )
        rows.append((term, contrast, estimate, np.sqrt(gradient @ covariance @ gradient)))
    frame = pd.DataFrame(rows, columns=["term", "contrast", *STATISTICS[:2]])
    estimate, error = frame["estimate"].astype(float), frame["std_error"].astype(float)
    df = getattr(result, "df_resid_inference", None) or result.df_resid
    null = stats.t(df) if result.use_t else stats.norm()
    return frame.assign(
        statistic=estimate / error,
        p_value=2 * null.sf(np.abs(estimate / error)),
        conf_low=estimate - null.ppf(0.975) * error,
        conf_high=estimate + null.ppf(0.975) * error,
        nobs=nobs(result),
    )


def nobs(result: Any) -> int:
    return round(getattr(result.model, "wnobs", len(result.model.exog)))


def is_weighted(result: Any) -> bool:
    """Whether it has weights that are not frequencies, which the averages therefore ignore."""
    model = getattr(result, "model", None)
    return bool(np.ptp(getattr(model, "var_weights", getattr(model, "weights", 1))))


def pointwise_elpd(result: Any) -> Array | None:
    """Each row's log predictive density when left out, or None where there is no sound shortcut.

    Least squares: the exact Student-t prediction from the other rows. Binary and Poisson models:
    the likelihood at coefficients one Fisher scoring step towards the fit without the row.
    """
    import statsmodels.api as sm

    model = result.model
    family = _family(model)
    X, y = model.exog, np.asarray(model.endog, dtype=float)
    counts = [getattr(model, name, 1) for name in ("freq_weights", "var_weights", "n_trials")]
    if any(np.any(count != 1) for count in counts) or len(result.params) != X.shape[1]:
        return None
    eta = X @ np.asarray(result.params) + _offset(model)
    if isinstance(family, sm.families.Gaussian) and type(family.link) is sm.families.links.Identity:
        precision = model.weights if isinstance(model, sm.WLS) else np.ones(len(y))
        return _least_squares_elpd(X, y - eta, np.asarray(precision, dtype=float))

    is_binary = isinstance(family, sm.families.Binomial) and np.isin(y, [0, 1]).all()
    is_count = isinstance(family, sm.families.Poisson) and np.all(y == np.round(y))
    if not (is_binary or is_count):
        return None
    mean, slope = family.link.inverse(eta), family.link.inverse_deriv(eta)
    leverage = _leverage(X * (slope / np.sqrt(family.variance(mean)))[:, None])
    if leverage.max() > _MOST_LEVERAGE or not slope.all():
        return None
    left_out = eta - leverage / (1 - leverage) * (y - mean) / slope
    return family.loglike_obs(y, family.link.inverse(left_out))


def _least_squares_elpd(X: Array, residual: Array, precision: Array) -> Array | None:
    from scipy import stats

    leverage = _leverage(X * np.sqrt(precision)[:, None])
    df = len(X) - round(leverage.sum()) - 1
    if df < 1 or leverage.max() > 1 - 1e-8 or precision.min() <= 0:
        return None
    squares = precision * residual**2
    variance = (squares.sum() - squares / (1 - leverage)) / df
    scale = np.sqrt(variance / (precision * (1 - leverage)))
    return stats.t.logpdf(residual / (1 - leverage), df, scale=scale)


def _leverage(X: Array) -> Array:
    """The diagonal of the hat matrix. It sums to the rank."""
    from scipy.linalg import orth

    lengths = np.linalg.norm(X, axis=0)
    return np.sum(orth(X / np.where(lengths > 0, lengths, 1)) ** 2, axis=1)


def _offset(model: Any) -> Array | float:
    # statsmodels stores the exposure as its logarithm.
    parts = [getattr(model, name, None) for name in ("offset", "exposure")]
    return sum((np.asarray(part, dtype=float) for part in parts if part is not None), 0.0)


def _family(model: Any) -> Any:
    """The GLM family with the model's mean function."""
    import statsmodels.api as sm

    families = sm.families
    if type(model) is sm.GLM:
        return model.family
    if type(model) in (sm.OLS, sm.WLS):
        return families.Gaussian()
    if type(model) is sm.Logit:
        return families.Binomial()
    if type(model) is sm.Probit:
        return families.Binomial(families.links.Probit())
    if type(model) in (sm.Poisson, sm.NegativeBinomial):
        return (
            families.Poisson() if type(model) is sm.Poisson else families.NegativeBinomial(alpha=1)
        )
    raise OptionError(
        f"statsmodels' {type(model).__name__} is not supported. "
        "Use OLS, WLS, GLM, Logit, Probit, Poisson or NegativeBinomial."
    )

"""Several models' average marginal effects in one table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from polgp.effects import foreign
from polgp.effects.foreign_design import formula_spec
from polgp.errors import OptionError, PolgpError
from polgp.report import ModelColumn, Report, side_by_side
from polgp.report.cells import effect_names


def table(
    models: Mapping[str, Any],
    *,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    elpd: bool = True,
    title: str | None = None,
) -> Report:
    """Set models side by side, with one row for each average marginal effect.

        polgp.table({"Logit": logit, "GP": fit}, labels={"educ": "Education"}).save("table.tex")

    A statsmodels column shows effects on the outcome's scale, never coefficients: for a logit,
    changes in probability. With a formula they run through every transform and interaction. A
    model fitted from arrays has no formula, so each of its columns counts as a variable, except
    for dummies named like `party[T.Labour]`, or like `party_Labour` beside a model with `party`.
    Its standard errors come from its own covariance, robust or clustered if it was fitted so.
    Rows count equally in its averages, whatever the weights of a WLS.

    Args:
        models: Column headings, each with a polgp fit, an `Effects` such as
            `fit.ame(by="region")`, or a fitted statsmodels OLS, WLS, GLM, Logit, Probit,
            Poisson or NegativeBinomial.
        labels: Names to print in place of the data's variable names.
        stars: `True` marks p < 0.05, 0.01 and 0.001. Or give the limits: `(0.1, 0.05, 0.01)`.
        digits: Decimal places. By default each number has at least three significant digits.
        elpd: Whether to show the leave-one-out expected log predictive density. It is exact for
            least squares, and a one-step approximation for statsmodels' binary and Poisson models.
        title: A line above the table.

    Returns:
        A `Report`. Print it, or `save` it as .txt, .md, .html, .tex, .csv or .docx.
    """
    if not isinstance(models, Mapping) or not models:
        raise OptionError('Give the models with their headings: table({"OLS": ols, "GP": fit}).')
    if digits is not None and (not isinstance(digits, Integral) or not 0 <= digits <= 15):
        raise OptionError(f"digits must be a whole number from 0 to 15, or None, not {digits!r}.")
    if labels is not None and not isinstance(labels, Mapping):
        raise OptionError('labels must map variables to names: {"educ": "Education"}.')
    limits = _star_limits(stars)

    # Models fitted from arrays go last, to learn the levels of factors from the others.
    from_arrays = [name for name, model in models.items() if _is_from_arrays(model)]
    columns: dict[str, ModelColumn] = {}
    for name in sorted(models, key=from_arrays.__contains__):
        try:
            columns[name] = _column(models[name], _levels(columns.values()))
        except PolgpError as error:
            raise type(error)(f"Model {name!r}: {error}") from error

    notes = ["Cells are average marginal effects, with standard errors in parentheses."]
    if any(set(c.effects.get("contrast", ())) - {"dy/dx"} for c in columns.values()):
        notes[0] += ' A row "a - b" is the difference between two values; the others are slopes.'
    if not all({"term", "contrast"} <= set(c.effects) for c in columns.values()):
        notes = ["Cells are estimates, with standard errors in parentheses."]
    if from_arrays:
        notes.append(
            f"{', '.join(map(str, from_arrays))}: fitted without a formula, so any squares and "
            "products count as variables of their own."
        )
    if elpd:
        columns = {name: _with_elpd(columns[name], model) for name, model in models.items()}
        notes += _elpd_notes(columns)
    return side_by_side(
        {name: columns[name] for name in models},
        labels=labels or {},
        stars=limits,
        digits=digits,
        title=title or "",
        notes=notes,
    )


def _star_limits(stars: Any) -> tuple[float, ...]:
    if isinstance(stars, bool):
        return (0.05, 0.01, 0.001) if stars else ()
    limits = tuple(stars) if isinstance(stars, Iterable) else (stars,)
    if not all(isinstance(limit, Real) and 0 < float(limit) < 1 for limit in limits):
        raise OptionError(f"stars must be True, False or p-values like (0.1, 0.05), not {stars!r}.")
    return tuple(set(limits))


def _is_statsmodels(model: Any) -> bool:
    return hasattr(model, "cov_params") and hasattr(getattr(model, "model", None), "exog")


def _is_from_arrays(model: Any) -> bool:
    return _is_statsmodels(model) and formula_spec(model.model) is None


def _column(model: Any, levels: Mapping[str, Sequence[str]]) -> ModelColumn:
    if _is_statsmodels(model):
        return ModelColumn(foreign.effects_frame(model, levels), foreign.nobs(model))
    if hasattr(model, "ame"):
        return ModelColumn(model.ame().to_frame(), model.nobs)
    if hasattr(model, "to_frame") and hasattr(model, "nobs"):
        return ModelColumn(model.to_frame(), model.nobs)
    remedy = " Call its fit() first." if hasattr(model, "fit") else ""
    raise OptionError(
        f"expected a polgp fit, Effects or statsmodels results, not {type(model).__name__}.{remedy}"
    )


def _levels(columns: Iterable[ModelColumn]) -> dict[str, list[str]]:
    levels: dict[str, set[str]] = {}
    for column in columns:
        for term, contrast in effect_names(column.effects):
            if contrast.count(" - ") == 1:
                levels.setdefault(term, set()).update(contrast.split(" - "))
    return {term: sorted(found) for term, found in levels.items()}


def _with_elpd(column: ModelColumn, model: Any) -> ModelColumn:
    if hasattr(model, "loo"):
        loo = model.loo()
        return replace(column, elpd=loo.elpd, elpd_se=loo.se)
    pointwise = foreign.pointwise_elpd(model) if _is_statsmodels(model) else None
    if pointwise is None or not np.isfinite(pointwise).all():
        return column
    se = np.sqrt(len(pointwise)) * pointwise.std(ddof=1)
    return replace(column, elpd=pointwise.sum(), elpd_se=se)


def _elpd_notes(columns: Mapping[str, ModelColumn]) -> list[str]:
    missing = [str(name) for name, column in columns.items() if np.isnan(column.elpd)]
    if len(missing) == len(columns):
        return []
    note = (
        "elpd is the leave-one-out log predictive density; higher is better. It compares only "
        "models of the same outcome on the same rows, and never a density (OLS) with a "
        "probability (logit)."
    )
    return [note + (f" It is not available for {', '.join(missing)}." if missing else "")]

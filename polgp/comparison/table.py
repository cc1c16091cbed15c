"""Several models' average marginal effects in one table."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from polgp.comparison import foreign
from polgp.comparison.libraries import is_from_arrays, library_of, read_result
from polgp.design.surv import is_surv
from polgp.design.wording import count_rows, shown
from polgp.effects.captions import ABSORBED_EFFECTS, AVERAGE_EFFECTS
from polgp.effects.effects import Effects
from polgp.errors import OptionError, PolgpError
from polgp.fitting import checks
from polgp.report import ModelColumn, Report, side_by_side
from polgp.report.cells import effect_names


def table(
    models: Mapping[str, Any],
    *,
    variables: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    elpd: bool = True,
    title: str | None = None,
    caption: str | None = None,
    label: str | None = None,
    rows: Mapping[str, Any] | None = None,
) -> Report:
    """Set models side by side, with one row for each average marginal effect.

        polgp.table({"Logit": logit, "GP": fit}, labels={"educ": "Education"}).save("table.tex")

    A statsmodels column shows effects on the outcome's scale, never coefficients: for a logit,
    changes in probability. With a formula they run through every transform and interaction. A
    model fitted from arrays has no formula, so each of its columns counts as a variable, except
    for dummies named like `party[T.Labour]`, or like `party_Labour` beside a model with `party`.
    Its standard errors come from its own covariance, robust or clustered if it was fitted so.
    Its averages have its weights. pyfixest and linearmodels results are read in the same way.

    Args:
        models: Column headings, each with a polgp fit, an `Effects` such as
            `fit.ame(by="region")`, a fitted statsmodels OLS, WLS, GLM, Logit, Probit, Poisson,
            NegativeBinomial, MNLogit or OrderedModel, a pyfixest `feols`, or a linearmodels panel
            or IV fit.
        variables: The variables to show, in order, as when fixed effects are of no interest.
            A note names the others.
        labels: Names to print in place of the data's variable names.
        stars: `True` marks p < 0.05, 0.01 and 0.001. Or give the limits: `(0.1, 0.05, 0.01)`.
        digits: Decimal places. By default each number has at least three significant digits.
        elpd: Whether to show the leave-one-out expected log predictive density. It is exact for
            least squares, and a one-step approximation for statsmodels' binary and Poisson models.
        title: A line above the table.
        caption: In LaTeX it makes the table a numbered float. Elsewhere it stands above the table.
        label: LaTeX's key for that caption, such as `"tab:main"`.
        rows: Further rows at the foot, with a value for each model: `{"Sample": ["All", "Men"]}`,
            or `{"F": {"IV": 16.8}}`.

    Returns:
        A `Report`. Print it, or `save` it as .txt, .md, .html, .tex, .csv or .docx.
    """
    if not isinstance(models, Mapping) or not models:
        raise OptionError('Give the models with their headings: table({"OLS": ols, "GP": fit}).')
    if digits is not None:
        digits = checks.whole("digits", digits, 0, 15)
    for argument, text in {"title": title, "caption": caption, "label": label}.items():
        if not isinstance(text, str | None):
            raise OptionError(f"{argument} must be text, not {shown(text)}.")
    if label is not None and not (caption and re.fullmatch(r"[\w:./+-]+", label, re.ASCII)):
        raise OptionError(
            "label is LaTeX's key for a caption=, such as 'tab:main': letters, digits and :./+-_. "
            "To rename variables, use labels=."
        )
    elpd = checks.flag("elpd", elpd)
    if labels is not None and not isinstance(labels, Mapping):
        raise OptionError('labels must map variables to names: {"educ": "Education"}.')
    further = _further_rows(rows, list(models))
    limits, wanted = _star_limits(stars), checks.names("variables", variables)

    # Models fitted from arrays go last, to learn the levels of factors from the others.
    from_arrays = [name for name, model in models.items() if is_from_arrays(model)]
    effects: dict[str, Effects] = {}
    columns: dict[str, ModelColumn] = {}
    weighted: list[str] = []
    for name in sorted(models, key=from_arrays.__contains__):
        model = models[name]
        try:
            if library_of(model):
                read = read_result(model)
                frame = foreign.effects_frame(read, _levels(columns.values()))
                columns[name] = ModelColumn(frame, read.nobs, read.nobs, read.absorbed)
                weighted += [str(name)] * bool(np.ptp(read.weights))
            else:
                own = effects[name] = _effects(model)
                nobs, averaged = own.fit_nobs or own.nobs, own.nobs if own.fit_nobs else math.nan
                columns[name] = ModelColumn(own.to_frame(), nobs, averaged, own.absorbed)
        except PolgpError as error:
            raise type(error)(f"Model {name!r}: {error}") from error

    terms = list(dict.fromkeys(t for column in columns.values() for t in column.effects["term"]))
    order = [checks.choice("variables", name, terms) for name in wanted]
    footing = _effect_rows({name: columns[name] for name in models}, order, labels or {}) | further
    if order:
        columns = {name: _only(column, order) for name, column in columns.items()}
    notes = _cell_notes(columns, effects)
    if order and (hidden := [term for term in terms if term not in order]):
        notes.append(f"Not shown: {', '.join(str((labels or {}).get(t, t)) for t in hidden)}.")
    if weighted:
        notes.append(f"[{', '.join(weighted)}] Averages have the fit's weights.")
    if from_arrays:
        notes.append(
            f"{', '.join(map(str, from_arrays))}: fitted without a formula, so any squares and "
            "products count as variables of their own."
        )
    if elpd:
        loos = {name: model.loo() for name, model in models.items() if hasattr(model, "loo")}
        columns = {name: _with_elpd(columns[name], models[name], loos.get(name)) for name in models}
        notes += _elpd_notes(columns)
        notes += [
            f"[{name}] The elpd is doubtful in {count_rows(loo.doubtful.sum())}; see its loo()."
            for name, loo in loos.items()
            if loo.doubtful.any()
        ]
    return side_by_side(
        {name: columns[name] for name in models},
        order=order,
        labels=labels or {},
        stars=limits,
        digits=digits,
        title=title or "",
        notes=notes,
        footing=footing,
        caption=caption or "",
        latex_key=label or "",
    )


def _only(column: ModelColumn, terms: Sequence[str]) -> ModelColumn:
    return replace(column, effects=column.effects[column.effects["term"].isin(terms)])


def _star_limits(stars: Any) -> tuple[float, ...]:
    if isinstance(stars, bool):
        return (0.05, 0.01, 0.001) if stars else ()
    limits = tuple(stars) if isinstance(stars, list | tuple) else (stars,)
    if not all(isinstance(limit, Real) and 0 < float(limit) < 1 for limit in limits):
        raise OptionError(
            f"stars must be True, False or p-values like (0.1, 0.05), not {shown(stars)}."
        )
    return tuple(set(limits))


def _further_rows(rows: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    example = '{"Controls": ["No", "Yes"]}'
    found = {}
    for label, values in checks.mapping("rows", rows, example).items():
        if isinstance(values, Mapping):
            for name in values:
                checks.choice(f"A model in rows[{label!r}]", name, names)
            values = [values.get(name, "") for name in names]
        if np.ndim(values) != 1 or len(values) != len(names):
            raise OptionError(
                f"rows[{label!r}] must have a value for each of the {len(names)} models, as in "
                f"{example}, or be a mapping from their headings."
            )
        found[label] = list(values)
    return found


def _effect_rows(
    columns: Mapping[str, ModelColumn], shown: Sequence[str], labels: Mapping[str, str]
) -> dict[str, list[Any]]:
    """Which models have each fixed effect: absorbed, or a factor that is not shown."""
    having = []
    for column in columns.values():
        counts = column.effects.drop_duplicates(["term", "contrast"])["term"].value_counts(
            sort=False
        )
        hidden = [term for term in counts.index[counts > 1] if shown and term not in shown]
        having.append([*column.absorbed, *hidden])
    every = dict.fromkeys(name for own in having for name in own)
    return {
        f"{labels.get(name, name)} effects": ["Yes" if name in own else "No" for own in having]
        for name in every
    }


def _effects(model: Any) -> Effects:
    if isinstance(model, Effects):
        return model
    if hasattr(model, "ame"):
        return model.ame()
    if hasattr(model, "as_effects"):
        return model.as_effects()
    remedy = " Call its fit() first." if hasattr(model, "fit") else ""
    raise OptionError(
        f"expected a polgp fit, Effects or statsmodels results, not {type(model).__name__}.{remedy}"
    )


def _cell_notes(columns: Mapping[str, ModelColumn], effects: Mapping[str, Effects]) -> list[str]:
    """What the cells hold, and then each polgp column's own notes."""
    unusual = {
        name: own.title
        for name, own in effects.items()
        if own.scale != "response" or not own.title.startswith(AVERAGE_EFFECTS)
    }
    held = "estimates" if unusual else "average marginal effects"
    notes = [f"Cells are {held}, with standard errors in parentheses."]
    if any(set(column.effects["contrast"]) - {"dy/dx", ""} for column in columns.values()):
        notes[0] += ' A row "a - b" is the difference between two values'
        notes[0] += "." if unusual else "; the others are slopes."
    owners: dict[str, list[str]] = {}
    for name in columns:
        own = list(effects[name].notes) if name in effects else []
        own = [note for note in own if not note.startswith(ABSORBED_EFFECTS)]  # they have rows
        if unusual:
            own.insert(0, unusual.get(name, f"{AVERAGE_EFFECTS} the outcome's scale") + ".")
        elif name in effects and is_surv(effects[name].outcome):  # whose horizon must be told
            own.insert(0, f"{effects[name].title}.")
        for note in own:
            owners.setdefault(note, []).append(str(name))
    return notes + [
        note if len(names) == len(columns) else f"[{', '.join(names)}] {note}"
        for note, names in owners.items()
    ]


def _levels(columns: Iterable[ModelColumn]) -> dict[str, list[str]]:
    levels: dict[str, set[str]] = {}
    for column in columns:
        for term, contrast in effect_names(column.effects):
            if contrast.count(" - ") == 1:
                high, low = contrast.split(" - ")
                low = low[1:-1] if low.startswith("(-") else low
                levels.setdefault(term, set()).update((high, low))
    return {term: sorted(found) for term, found in levels.items()}


def _with_elpd(column: ModelColumn, model: Any, loo: Any) -> ModelColumn:
    if loo is not None:
        return replace(column, elpd=loo.elpd, elpd_se=loo.se)
    pointwise = foreign.pointwise_elpd(model) if library_of(model) == "statsmodels" else None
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
        "models of the same outcome, rows and weights, and never a density (OLS) with a "
        "probability (logit)."
    )
    return [note + (f" It is not available for {', '.join(missing)}." if missing else "")]

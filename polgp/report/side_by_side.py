"""The layout of a journal's table: one column per model, standard errors beneath."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polgp.errors import OptionError
from polgp.report import cells
from polgp.report.blocks import Row, Table
from polgp.report.contrast_labels import NO_CONTRAST, SLOPE, ContrastLabel, contrasts_of
from polgp.report.document import Report

Key = tuple[str, ContrastLabel, str]  # term, contrast, group


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """One model: an effects frame, its rows, and its elpd where there is one."""

    effects: pd.DataFrame
    nobs: float
    averaged: float = math.nan  # the rows that its effects are averaged over
    elpd: float = math.nan
    elpd_se: float = math.nan


def side_by_side(
    models: Mapping[str, ModelColumn],
    *,
    labels: Mapping[str, str],
    stars: Sequence[float],
    digits: int | None,
    title: str,
    notes: Sequence[str],
    order: Sequence[str] = (),
    footing: Mapping[str, Sequence[Any]] | None = None,
    caption: str = "",
    latex_key: str = "",
) -> Report:
    """Effects share a row if their term, contrast and group agree. `stars` are p-value limits."""
    effects = [_by_key(name, model.effects, labels) for name, model in models.items()]
    keys = _ordered(effects, order)
    rows = []
    with_differences = {term for term, contrast, _ in keys if contrast != SLOPE}
    for key in keys:
        estimates, errors = zip(*(_cells(e.get(key), stars, digits) for e in effects), strict=True)
        term, contrast, group = key
        # A slope is the default reading of a row, so it needs a label only among differences.
        detail = ", ".join(filter(None, [str(contrast) * (term in with_differences), group]))
        rows.append(Row((cells.label(labels.get(term, term)), detail), estimates, errors))
    if not any(row.labels[0] for row in rows):
        rows = [Row((row.labels[1], ""), row.cells, row.beneath) for row in rows]

    columns = models.values()
    facts: list[tuple[str, Iterable[str]]] = [
        (name, [_fact(value, digits) for value in values])
        for name, values in (footing or {}).items()
    ]
    facts.append(("N", (cells.fixed(m.nobs, 0) for m in columns)))
    if any(pd.notna(m.averaged) and m.averaged != m.nobs for m in columns):
        facts.append(("Rows averaged", (cells.fixed(m.averaged, 0) for m in columns)))
    for at, (name, values) in enumerate(facts):
        rows.append(Row((cells.label(name), ""), tuple(values), ruled=not at, footing=True))
    if any(pd.notna(m.elpd) for m in columns):
        elpds = tuple(cells.fixed(m.elpd, 1) for m in columns)
        errors = tuple(_bracketed(cells.fixed(m.elpd_se, 1)) for m in columns)
        rows.append(Row(("elpd (LOO)", ""), elpds, errors, footing=True))

    if stars:
        limits = enumerate(sorted(stars, reverse=True), start=1)
        notes = [*notes, ", ".join(f"{'*' * count} p < {limit:g}" for count, limit in limits) + "."]
    names = tuple(map(cells.label, models))
    table = Table("", ("", ""), names, tuple(rows), _long_form(models, labels))
    return Report(title, [table.nested()], list(dict.fromkeys(notes)), caption, latex_key)


def _fact(value: Any, digits: int | None) -> str:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if not isinstance(value, float):
        return cells.label(value)
    return cells.number(value) if digits is None else _rounded(value, digits)


def _by_key(name: str, frame: pd.DataFrame, labels: Mapping[str, str]) -> dict[Key, pd.Series]:
    """Rows that are given one label as a whole share a key, whatever each model calls them."""
    effects = [
        (cells.label(labels[whole]), NO_CONTRAST)
        if (whole := f"{term}: {contrast}") in labels
        else (term, contrast.line)
        for term, contrast in contrasts_of(frame)
    ]
    names = zip(effects, cells.group_labels(frame, labels), strict=True)
    rows = {(*effect, group): frame.iloc[i] for i, (effect, group) in enumerate(names)}
    if len(rows) < len(frame):
        raise OptionError(f"Two effects of {name!r} have the same labels. Ask for each once.")
    return rows


def _ordered(effects: Sequence[Mapping[Key, pd.Series]], order: Sequence[str]) -> list[Key]:
    """Keys by the `order` of terms and then by first appearance, with each term's rows together."""
    keys = {key: cells.label(row["term"]) for model in effects for key, row in model.items()}
    terms = list(dict.fromkeys([*map(cells.label, order), *keys.values()]))
    return sorted(keys, key=lambda key: terms.index(keys[key]))


def _cells(row: pd.Series | None, stars: Sequence[float], digits: int | None) -> tuple[str, str]:
    if row is None:
        return "", ""
    estimate, error = row["estimate"], row["std_error"]
    marks = "*" * sum(row["p_value"] < limit for limit in stars)
    if digits is None:
        return cells.number(estimate, error=error) + marks, _bracketed(cells.number(error))
    return _rounded(estimate, digits) + marks, _bracketed(_rounded(error, digits))


def _rounded(value: float, decimals: int) -> str:
    """A value too small for these decimals keeps one digit rather than pass for zero."""
    vanishes = value != 0 and abs(value) <= 0.5 * 10.0**-decimals
    return cells.number(value, 1) if vanishes else cells.fixed(value, decimals)


def _bracketed(cell: str) -> str:
    return f"({cell})" if cell else ""


def _long_form(models: Mapping[str, ModelColumn], labels: Mapping[str, str]) -> pd.DataFrame:
    """One row per model and effect, which is what a spreadsheet or a script can use."""
    frames = []
    for name, model in models.items():
        names = [(labels.get(term, term), str(how)) for term, how in contrasts_of(model.effects)]
        frame = pd.DataFrame(names, columns=["term", "contrast"])
        frame.insert(0, "model", name)
        frame["group"] = cells.group_labels(model.effects)
        for column in cells.STATISTICS:
            frame[column] = model.effects[column].to_numpy()
        estimand = np.asarray(model.effects.get("estimand", ""))
        frames.append(frame.assign(elpd=model.elpd, elpd_se=model.elpd_se, estimand=estimand))
    return pd.concat(frames, ignore_index=True)

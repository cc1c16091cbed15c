"""Average marginal effects, average predictions and trend coefficients, as `Effects`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.effects.averages import CellBatch, chosen_levels, response_key, response_levels
from polgp.effects.captions import AVERAGE_EFFECTS, absorbed_note, quantity, uncertainty
from polgp.effects.contrasts import (
    Contrast,
    Settings,
    check_count,
    predictors,
    read_at,
    read_contrasts,
)
from polgp.effects.durations import averages_of
from polgp.effects.effects import Effects
from polgp.effects.estimand import Estimand, Source
from polgp.effects.heaps import unidentified_slopes
from polgp.effects.identification import PartlyIdentified, average_gaps, unidentified_warning
from polgp.effects.linear import LinearSums
from polgp.effects.population import Population, Selection, select
from polgp.effects.random_effects import own_group_notes, random_groupings
from polgp.effects.response import Cell
from polgp.effects.support import extrapolations
from polgp.effects.target import Draw, read_target
from polgp.effects.ties import tie_notes
from polgp.fitting import Fitted, checks
from polgp.latent.stacked import parts_of
from polgp.linalg import picking
from polgp.report.cells import STATISTICS

# A factor with more levels than this is averaged over a sample, so that its cost is linear in rows.
_FEW_LEVELS = 12
_LEAST_ROWS_BY_LEVELS = 50_000  # so little work is done in full, whatever the levels


def marginal_effects(
    fitted: Fitted,
    variables: Any = None,
    *,
    by: Any = None,
    at: Any = None,
    scale: str = "response",
    contrast: str = "reference",
    values: Any = None,
    weights: Any = None,
    newdata: Any = None,
    target: str = "auto",
    outcome: Any = None,
    alpha: float = 0.05,
) -> tuple[Effects, list[str]]:
    """Returns also the warnings about extrapolation, which are among the notes too."""
    selection, grid = select(fitted, newdata, by, weights), read_at(fitted, at)
    contrasts = read_contrasts(fitted, selection.population, variables, contrast, values, scale)
    title = f"{AVERAGE_EFFECTS} {quantity(fitted, scale)}"
    draw = read_target(fitted, selection, target, newdata)
    return _tabulate(fitted, selection, draw, grid, contrasts, scale, outcome, alpha, title)


def average_predictions(
    fitted: Fitted,
    *,
    by: Any,
    at: Any,
    scale: str,
    weights: Any,
    newdata: Any,
    alpha: float,
    target: str = "auto",
    outcome: Any = None,
) -> tuple[Effects, list[str]]:
    selection, grid = select(fitted, newdata, by, weights), read_at(fitted, at)
    title = f"Average predictions of {quantity(fitted, scale)}"
    draw = read_target(fitted, selection, target, newdata)
    return _tabulate(fitted, selection, draw, grid, [None], scale, outcome, alpha, title)


def coefficients(fitted: Fitted) -> Effects:
    names, nobs = fitted.design.coefficients, fitted.nobs
    labels = pd.DataFrame({"term": names, "contrast": "", "nobs": nobs})
    shown = picking(fitted.design.shown, len(fitted.design.columns))
    if (stacking := fitted.model.stacking) and parts_of(fitted.model)[0].centred:
        centring = np.eye(stacking.size) - 1 / stacking.size
        shown = sparse.kron(centring, sparse.eye_array(len(names) // stacking.size), "csr")
    source = Estimand(LinearSums.of_trend(fitted), shown)
    notes = [f"Standard errors: {uncertainty(fitted)}."]
    if fitted.model.is_smooth:
        notes.append("The kernel carries a part of every slope, so these are not the effects.")
    title, outcome = "Trend coefficients", fitted.response.name
    return _of_fit(Effects(labels, source, title, outcome, "link", nobs, notes=notes), fitted)


def cells_of(contrast: Contrast | None, grid: Sequence[Settings]) -> tuple[list[Cell], Any]:
    """The cells, and the matrix that turns them into effects, both ordered by contrast first."""
    if contrast is None or not contrast.values:
        return [Cell(s, contrast and contrast.term) for s in grid], sparse.eye_array(len(grid))
    cells = [Cell(s, contrast.term, (value,)) for value in contrast.values for s in grid]
    levels = sparse.eye_array(len(contrast.values), format="csr")
    low, high = np.array(contrast.pairs).T
    return cells, sparse.kron(levels[high] - levels[low], sparse.eye_array(len(grid)))


def _population_for(
    fitted: Fitted, shared: Population, contrast: Contrast | None, grid: Sequence[Settings]
) -> tuple[Population, list[str]]:
    count = len(contrast.values) if contrast else len(grid)
    if count <= _FEW_LEVELS:
        return shared, []
    set_here = [name for name, _ in grid[0]] + ([contrast.term] if contrast else [])
    own = shared.collapsed(set_here)
    thin = own.thinned(max(_FEW_LEVELS * len(shared), _LEAST_ROWS_BY_LEVELS) // count, fitted)
    note = (
        f"{', '.join(set_here)} takes {count:,} values, so each average is over a systematic "
        f"sample of {len(thin):,} of the {len(own):,} distinct rows."
    )
    return thin, [note] * (len(thin) < len(own))


def _tabulate(
    fitted: Fitted,
    selection: Selection,
    draw: Draw | None,
    grid: list[Settings],
    contrasts: Sequence[Contrast | None],
    scale: str,
    categories: Any,
    alpha: float,
    title: str,
) -> tuple[Effects, list[str]]:
    alpha, outcomes = checks.significance(alpha), response_levels(fitted, scale)
    chosen = chosen_levels(fitted, scale, categories)
    each = len(selection.labels) * (len(outcomes) or 1)
    sizes = [max(len(c.values), len(c.pairs), 1) if c else 1 for c in contrasts]
    check_count(sum(sizes) * len(grid) * each)
    shared = selection.population.collapsed([name for name, _ in grid[0]])
    blocks, matrices, notes = [], [], [f"Standard errors: {uncertainty(fitted)}."]
    if absorbed := fitted.design.absorbed_labels:
        notes.append(absorbed_note(absorbed))
    notes += selection.notes
    for contrast in contrasts:
        cells, matrix = cells_of(contrast, grid)
        population, sampled = _population_for(fitted, shared, contrast, grid)
        blocks.append(CellBatch(population, cells))
        matrices.append(sparse.kron(matrix, sparse.eye_array(each)))
        notes += sampled + ([contrast.note] if contrast and contrast.note else [])
    if draw is not None and not all(len(block.population.kind_of) for block in blocks):
        draw = None
        notes.append("So errors leave out that of drawing the rows from a population.")
    elif draw is not None:
        same_groups = random_groupings(fitted) and not fitted.options.groups
        within = ", but within these groups" if same_groups else ""
        notes.append(f"Errors allow for having drawn these rows from a population{within}.")
    if draw is None or not fitted.options.groups:
        notes += own_group_notes(fitted, [c.term for c in contrasts if c])
    averages = averages_of(fitted, blocks, scale)
    combining = sparse.block_diag(matrices, format="csr")
    source: Source = Estimand(averages, combining, draw)
    source.by_term  # noqa: B018 - computed now, so that a bad value fails in the call that gave it
    own = fitted.design_on(scale)  # a part of the model extrapolates only in its own variables
    tried = [
        tuple(setting for setting in cell.settings if setting[0] in own.variables)
        for block in blocks
        for cell in block.cells
    ]
    notes += tie_notes(fitted.design.ties, [*(c.term for c in contrasts if c), *dict(grid[0])])
    far = extrapolations(replace(fitted, design=own), selection.population, tried)
    unset = [c for c in contrasts if c and c.term not in dict(grid[0])]
    far += unidentified_slopes(fitted, selection.population, unset)

    outcome = fitted.response.name
    names = [(c.term, label) for c in contrasts if c for label in c.labels] or [(outcome, "")]
    labels, by, at = effect_labels(names, grid, selection, outcomes, response_key(fitted))
    if fitted.asked.several:  # the times are compared as `at` values are
        at.append(response_key(fitted))
    if gaps := average_gaps(averages, combining):
        source = PartlyIdentified(source, gaps)
        blank = labels["term"][gaps.remain].tolist()
        far += unidentified_warning(blank if contrasts[0] else [*dict(grid[0])] or blank)
    if len(chosen) < len(outcomes):
        rows = np.flatnonzero(labels["outcome"].isin(chosen))
        source = source.combined(picking(rows, len(labels)))
        labels = labels.iloc[rows].reset_index(drop=True)
    nobs = round(np.broadcast_to(selection.copies, len(selection.rows)).sum())
    effects = Effects(labels, source, title, outcome, scale, nobs, alpha, notes + far, by, at)
    return _of_fit(effects, fitted, predictors(fitted) if contrasts[0] else ()), far


def _of_fit(effects: Effects, fitted: Fitted, controls: Sequence[str] = ()) -> Effects:
    """With what a table must say of the fit behind them."""
    return replace(
        effects,
        fit_nobs=fitted.nobs,
        absorbed=fitted.design.absorbed_labels,
        predictors=fitted.design.kinds(controls),
        doubts=tuple(doubt.message for doubt in fitted.doubts),
    )


def effect_labels(
    names: list[tuple[str, str]],
    grid: list[Settings],
    selection: Selection,
    outcomes: Sequence[Any],
    key: str = "outcome",
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """One row for each effect, `at` value, subgroup and outcome; the `by` and `at` columns."""
    taken = {"term", "contrast", *STATISTICS, *([key] if outcomes else [])}
    at = _renamed(pd.DataFrame([dict(s) for s in grid], index=range(len(grid))), taken)
    by = _renamed(selection.labels, taken | set(at.columns))
    labels = pd.DataFrame(names, columns=["term", "contrast"])
    labels = labels.merge(at, how="cross").merge(by.assign(nobs=selection.nobs), how="cross")
    if outcomes:
        labels = labels.merge(pd.DataFrame({key: outcomes}), how="cross")
    return labels, list(by), list(at)


def _renamed(columns: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    names = []
    for name in columns:
        own = name
        while own in taken or own in names or (own != name and own in columns):
            own = f"by_{own}"
        names.append(own)
    return columns.set_axis(names, axis=1)

"""The additive terms of f, one at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from polgp.arrays import Array, Indices
from polgp.covariance import Rows
from polgp.design import Design, Term
from polgp.effects.averages import encode
from polgp.effects.population import read_rows
from polgp.errors import DataError, SizeError
from polgp.fitting import Fitted, checks
from polgp.fitting.probes import sample_frame, sample_positions
from polgp.inference import distinct_rows
from polgp.kernels import Points

INTERCEPT, OFFSET, NOISE = "Intercept", "offset", "noise"
MOST_COMPONENT_ROWS = 50_000
_CENTRING_ROWS = 10_000
_DRAWS = 1_000
_GRID = 100


class Component(NamedTuple):
    variables: tuple[str, ...]
    group: str | None
    values: Array  # (distinct points, 1 + draws): the mean, then the draws
    point_of: Indices  # for each row


class _Placement(NamedTuple):
    """Where a term is drawn: at its distinct points, then at `shared` for every group."""

    points: Points
    point_of: Indices
    first: Indices  # a row at each distinct point
    shared: Array | None = None


def _distinct(x: Array) -> tuple[Indices, Indices]:
    point_of = distinct_rows(Rows(Points(x), np.empty((len(x), 0))))[1]
    return np.unique(point_of, return_index=True)[1], point_of


def _inputs(term: Term) -> list[int]:
    return sorted({j for smooth in term.smooths for j in smooth.inputs})


def _shared_curve(design: Design, term: Term) -> int | None:
    """The ungrouped term on the same inputs, of which a grouped one is the deviation."""
    alike = [
        i for i, t in enumerate(design.terms) if t.group is None and _inputs(t) == _inputs(term)
    ]
    return alike[0] if alike and term.group is not None else None


def _place(design: Design, term: Term, X: Array) -> _Placement:
    own = _inputs(term)
    first, point_of = _distinct(X[:, own + ([] if term.group is None else [term.group])])
    if term.group is None or (term.smooths and _shared_curve(design, term) is None):
        return _Placement(Points(X[first]), point_of, first)
    shared, levels = X[_distinct(X[:, own])[0]], design.inputs[term.group].n_levels
    if len(own) == 1 and len(shared) > _GRID and design.inputs[own[0]].kind == "continuous":
        shared = np.linspace(shared.min(axis=0), shared.max(axis=0), _GRID)
    if len(shared) * levels > 4 * MOST_COMPONENT_ROWS:
        raise SizeError(
            f"Centring {term.label} needs every group at every value of its inputs, which is "
            f"past the limit of {4 * MOST_COMPONENT_ROWS:,} points. Use predict() instead."
        )
    crossed = np.repeat(shared, levels, axis=0)
    crossed[:, term.group] = np.tile(np.arange(levels), len(shared))
    return _Placement(Points(np.vstack([X[first], crossed])), point_of, first, shared)


def _group_mean(term: Term, placement: _Placement, drawn: Array, X: Array) -> Array:
    """The mean over groups of a term's draws, at the inputs X."""
    shared, own = placement.shared, _inputs(term)
    assert shared is not None
    means = drawn[len(placement.first) :].reshape(len(shared), -1, drawn.shape[1]).mean(axis=1)
    if len(own) == 1 and len(shared) > 1:
        order = np.argsort(shared[:, own[0]])
        grid, x = shared[order, own[0]], X[:, own[0]]
        return np.column_stack([np.interp(x, grid, column) for column in means[order].T])
    point_of = _distinct(np.vstack([shared, X])[:, own])[1]
    return means[np.argsort(point_of[: len(shared)])[point_of[len(shared) :]]]


def decompose(fitted: Fitted, frame: pd.DataFrame | None, seed: int) -> dict[str, Component]:
    """At the frame's rows, or at those that the terms are centred on. They sum to f."""
    design = fitted.design
    encoded = [
        encode(design, part)[0] for part in (centring_frame(fitted), frame) if part is not None
    ]
    rows, reference = Rows.stack([part.rows for part in encoded]), slice(0, len(encoded[0].rows))
    X, H = rows.points.x, rows.H
    placements = [_place(design, term, X) for term in design.terms]
    joint = [p.first for p, term in zip(placements, design.terms, strict=True) if not term.label]
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    at = rows[joint[0] if joint else slice(0, 1)]
    paths = fitted.posterior.paths(at, _DRAWS, rng, [p.points for p in placements])

    values = [d[: len(p.first)].copy() for d, p in zip(paths.terms, placements, strict=True)]
    constant, claimed = np.zeros(_DRAWS + 1), set[int]()
    for index, (term, placement) in enumerate(zip(design.terms, placements, strict=True)):
        columns = list(term.trend_columns)
        if not term.label:
            columns = [j for own in design.plain_terms.values() for j in own]
            values[index] += paths.pairs
        claimed.update(columns)
        values[index] += H[placement.first][:, columns] @ paths.beta[columns]
        if placement.shared is not None:
            drawn, target = paths.terms[index], _shared_curve(design, term)
            values[index] -= _group_mean(term, placement, drawn, X[placement.first])
            if target is None:
                constant += _group_mean(term, placement, drawn, X[:1])[0]
            else:
                values[target] += _group_mean(term, placement, drawn, X[placements[target].first])

    found, centred = {}, set()
    for label, own in design.plain_terms.items():
        if columns := [j for j in own if j not in claimed]:
            first, point_of = _distinct(H[:, columns])
            names = {design.columns[j] for j in columns}
            used = tuple(v.name for v in design.variables.values() if names & set(v.columns))
            found[label] = Component(
                used, None, H[first][:, columns] @ paths.beta[columns], point_of
            )
            claimed.update(columns)
    for term, placement, own_values in zip(design.terms, placements, values, strict=True):
        used = tuple(dict.fromkeys(v for j in _inputs(term) for v in design.inputs[j].variables))
        group = None if term.group is None else design.inputs[term.group].variables[0]
        label = term.label or f"gp({', '.join(used)})"
        found[label] = Component(used, group, own_values, placement.point_of)
        if placement.shared is not None:
            centred.add(label)
    for label, component in found.items():
        if label not in centred:
            counts = np.bincount(component.point_of[reference], minlength=len(component.values))
            level = counts @ component.values / counts.sum()
            component.values[:] -= level
            constant += level
    rest = [j for j in range(H.shape[1]) if j not in claimed]
    constant += H[0, rest] @ paths.beta[rest]
    found = {INTERCEPT: Component((), None, constant[None], np.zeros(len(H), np.intp))} | found
    offset = np.concatenate([part.offset for part in encoded])
    if offset.any():
        known = np.broadcast_to(offset[:, None], (len(H), _DRAWS + 1))
        found[OFFSET] = Component((), None, known, np.arange(len(H)))
    wanted = reference if frame is None else slice(reference.stop, None)
    return {label: c._replace(point_of=c.point_of[wanted]) for label, c in found.items()}


def centring_frame(fitted: Fitted) -> pd.DataFrame:
    return sample_frame(fitted.design, fitted.model, _CENTRING_ROWS)


def band(component: Component, alpha: float) -> pd.DataFrame:
    """One row for each distinct point."""
    mean = component.values[:, 0]
    sd = np.sqrt(((component.values[:, 1:] - mean[:, None]) ** 2).mean(axis=1))
    margin = -ndtri(checks.significance(alpha) / 2) * sd
    columns = {
        "estimate": mean,
        "std_error": sd,
        "conf_low": mean - margin,
        "conf_high": mean + margin,
    }
    return pd.DataFrame(columns)


def component_table(fitted: Fitted, newdata: Any, alpha: float, seed: int) -> pd.DataFrame:
    data, frame, rows = read_rows(fitted, newdata)
    if len(frame) > MOST_COMPONENT_ROWS:
        raise SizeError(
            f"components() takes up to {MOST_COMPONENT_ROWS:,} rows, not {len(frame):,}. "
            "Pass a sample or a grid as newdata."
        )
    if not len(frame):
        raise DataError("newdata has no complete row. Fill the missing values.")
    tables = []
    for label, component in decompose(fitted, frame, seed).items():
        table = band(component, alpha).iloc[component.point_of].set_axis(rows)
        table = table.reindex(range(len(data))).set_axis(data.index)
        table.insert(0, "term", label)
        tables.append(table)
    return pd.concat(tables)


def relevance(fitted: Fitted, seed: int) -> pd.Series:
    """As in lgpr (Timonen and others 2021): the noise takes its share, the terms split the rest."""
    components, model = decompose(fitted, None, seed), fitted.model
    rows = sample_positions(model, _CENTRING_ROWS)
    weights = model.weights[rows] / model.weights[rows].sum()

    def variance(draws: Array) -> Array:
        return weights @ (draws - weights @ draws) ** 2

    draws = slice(1, 201)
    parts = {label: c.values[:, draws][c.point_of] for label, c in components.items()}
    family, f = model.family_at(fitted.posterior.mode.theta), np.sum(list(parts.values()), axis=0)
    mean = np.column_stack([family.expected_outcome(own, 0 * own) for own in f.T])
    noise = weights @ (model.outcomes.observed[rows, None] - mean) ** 2
    noise = noise / (noise + variance(mean))
    shares = {label: variance(v) for label, v in parts.items() if label not in (INTERCEPT, OFFSET)}
    total = sum(shares.values())
    shares = {label: (1 - noise) * own / total for label, own in shares.items()} | {NOISE: noise}
    return pd.Series({label: own.mean() for label, own in shares.items()}, name="relevance")

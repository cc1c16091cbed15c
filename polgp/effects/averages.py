"""Averages of f, of the response, or of their slopes, each as a linear functional of f.

On the response scale the posterior mean comes from each row's own Gaussian marginal. For the
variance, the response is linearised with its *expected* derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from polgp.arrays import Array, Matrix
from polgp.covariance import Rows
from polgp.design import Design
from polgp.effects.contrasts import Settings
from polgp.effects.population import Population
from polgp.families import Family
from polgp.fitting import Fitted
from polgp.fitting.assemble import slope_rows, value_rows
from polgp.inference import Conditional, Projection
from polgp.inference.conditional import SketchedProjection
from polgp.inference.paths import draw_paths
from polgp.inference.sums import Sums
from polgp.kernels import Points

_ENCODED_CELLS = 4_000_000
_MOST_SIMULATED_ROWS = 60_000
_SIMULATED_CELLS = 20_000_000

Advance = Callable[[int], object]  # told of each batch of rows done, out of `n_rows`


class Cell(NamedTuple):
    """The response, or its slope in one variable, after setting some variables for everybody."""

    settings: Settings
    slope: str | None = None


class Block(NamedTuple):
    """Averages whose covariance is computed together, ordered by cell, group and response."""

    population: Population
    cells: Sequence[Cell]


class Functional(NamedTuple):
    rows: Rows
    offset: Array

    def part(self, part: slice) -> Functional:
        return Functional(self.rows[part], self.offset[part])


class Slab(NamedTuple):
    """Consecutive rows of a population under one setting, and the cells that they serve."""

    population: Population
    start: int
    value: Functional
    uses: list[tuple[int, int, Functional | None]]  # block, cell, and the slope if it is one


def set_values(design: Design, frame: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    for name, value in settings:
        frame = design.assign(frame, name, value)
    return frame


def encode(
    design: Design, frame: pd.DataFrame, slopes: Sequence[str | None] = ()
) -> tuple[Functional, list[Functional | None]]:
    encoded = design.encode(frame)
    derivatives = [name and design.derivative(frame, name) for name in slopes]
    return Functional(value_rows(encoded), encoded.offset), [
        Functional(slope_rows(encoded, d), d.offset) if d else None for d in derivatives
    ]


class Linearised(NamedTuple):
    """A quantity's mean (responses, rows), and its coefficients on some projections."""

    mean: Array
    parts: list[tuple[Projection, Array]]


class Response:
    """A chunk of rows on the link scale, or on the response scale of a `family`."""

    def __init__(
        self,
        conditional: Conditional,
        family: Family | None,
        value: Functional,
        projection: type[Projection] = Projection,
    ) -> None:
        self.family, self.functional = family, value
        self._base = projection(conditional, value.rows)

    @cached_property
    def _expected(self) -> Array:
        assert self.family is not None
        return self.family.expected(self._base.mean + self.functional.offset, self._base.variance)

    def __call__(self, slope: Functional | None) -> Linearised:
        own = self._base if slope is None else self._base.slopes(slope.rows)
        mean = own.mean + (slope or self.functional).offset
        if self.family is None:
            return Linearised(mean[None], [(own, np.ones((1, len(mean))))])
        value, first, second, third = self._expected
        if slope is None:
            return Linearised(value, [(own, first)])
        # Stein's lemma: E[μ′(f) f′] = E[f′] E[μ′] + Cov(f, f′) E[μ″], and likewise for μ″.
        covariance = self._base.covariance(own)
        parts = [(own, first), (self._base, mean * second + covariance * third)]
        return Linearised(mean * first + covariance * second, parts)


def is_linear(fitted: Fitted, scale: str) -> bool:
    return scale == "link" or fitted.model.family.link.name == "identity"


def response_levels(fitted: Fitted, scale: str) -> tuple[Any, ...]:
    """The categories that each get a response of their own, if any do."""
    several = fitted.model.family.outcome == "ordinal" and scale == "response"
    return fitted.response.levels if several else ()


def response_family(fitted: Fitted, conditional: Conditional, scale: str) -> Family | None:
    return None if is_linear(fitted, scale) else fitted.model.family_at(conditional.theta)


@dataclass(eq=False)
class Averages:
    fitted: Fitted
    blocks: Sequence[Block]
    scale: str

    def __post_init__(self) -> None:
        self.linear = is_linear(self.fitted, self.scale)
        self.responses = len(response_levels(self.fitted, self.scale)) or 1
        self.counts = [len(b.cells) * b.population.n_groups * self.responses for b in self.blocks]
        self.n_rows = sum(len(b.cells) * len(b.population) for b in self.blocks)
        design = self.fitted.design
        self._width = 2 * len(design.inputs) + len(design.columns) + 1

    def _encode(self) -> Iterator[Slab]:
        shared: dict[tuple[Population, Settings], list[tuple[int, int, str | None]]] = {}
        for b, block in enumerate(self.blocks):
            for c, cell in enumerate(block.cells):
                shared.setdefault((block.population, cell.settings), []).append((b, c, cell.slope))
        design = self.fitted.design
        for (population, settings), uses in shared.items():
            step = max(_ENCODED_CELLS // self._width // len(uses), 256)
            for start in range(0, len(population), step):
                frame = set_values(design, population.frame.iloc[start : start + step], settings)
                value, slopes = encode(design, frame, [name for _, _, name in uses])
                served = [(b, c, slope) for (b, c, _), slope in zip(uses, slopes, strict=True)]
                yield Slab(population, start, value, served)

    @cached_property
    def _kept(self) -> list[Slab]:
        return list(self._encode())

    def _slabs(self) -> Iterator[Slab]:
        reused = self.fitted.posterior.states and self.n_rows * self._width < 5 * _ENCODED_CELLS
        return iter(self._kept) if reused else self._encode()

    def _spread(self, slab: Slab, block: int, cell: int, part: slice, values: Array) -> Matrix:
        """The matrix that averages rows into the block, each row times its `values`."""
        population, own = slab.population, slice(slab.start + part.start, slab.start + part.stop)
        first = (cell * population.n_groups + population.group[own]) * self.responses
        where = (first[:, None] + np.arange(self.responses)).ravel()
        entries = (values * population.weights[own]).T.ravel()
        pointers = np.arange(0, len(where) + 1, self.responses)
        return sparse.csc_array((entries, where, pointers), (self.counts[block], len(first)))

    def sums(self, conditional: Conditional, advance: Advance) -> tuple[Array, list[Sums]]:
        """The posterior means, and the linear functionals that carry the uncertainty."""
        family = response_family(self.fitted, conditional, self.scale)
        means = [np.zeros(count) for count in self.counts]
        batch = [Sums(conditional, count) for count in self.counts]
        for slab in self._slabs():
            # A sketch's errors cancel only in a long average, so the smallest group decides.
            sketched = SketchedProjection.suits(conditional, slab.population.smallest_group)
            kind = SketchedProjection if sketched else Projection
            for part in conditional.chunks(len(slab.value.rows)):
                response = Response(conditional, family, slab.value.part(part), kind)
                for block, cell, slope in slab.uses:
                    mean, parts = response(slope and slope.part(part))
                    means[block] += self._spread(slab, block, cell, part, mean).sum(axis=1)
                    for projection, values in parts:
                        batch[block].add(projection, self._spread(slab, block, cell, part, values))
                    advance(mean.shape[1])
        return np.concatenate(means), batch

    def simulate(self, count: int, rng: np.random.Generator) -> Array | None:
        """Draws (count, averages) from joint draws of f and its slopes; None if rows are many."""
        posterior = self.fitted.posterior
        if self.n_rows > _MOST_SIMULATED_ROWS or (self.linear and not posterior.states):
            return None
        slabs, draws = list(self._slabs()), []
        step = max(_SIMULATED_CELLS // (2 * self.n_rows + len(self.fitted.model.rows)), 20)
        shares = zip(posterior.components(), posterior.allocate(count, rng), strict=True)
        for conditional, share in shares:
            for done in range(0, share, step):
                draws.append(self._draw(conditional, slabs, min(step, share - done), rng))
        return rng.permutation(np.vstack(draws))

    def _draw(
        self, conditional: Conditional, slabs: list[Slab], count: int, rng: np.random.Generator
    ) -> Array:
        parts = [f for s in slabs for f in (s.value, *(slope for _, _, slope in s.uses)) if f]
        rows = Rows.stack([part.rows for part in parts])
        latent = draw_paths(conditional, rows, count, rng).total(rows)[:, 1:].T
        latent = latent + np.concatenate([part.offset for part in parts])
        pieces = iter(np.split(latent, np.cumsum([len(part.rows) for part in parts]), axis=1))
        family = response_family(self.fitted, conditional, self.scale)
        totals = [np.zeros((size, count)) for size in self.counts]
        for slab in slabs:
            f, whole = next(pieces), slice(0, len(slab.value.rows))
            value, rate = (f[None], np.ones((1, 1, 1))) if family is None else family.response(f)
            for block, cell, slope in slab.uses:
                quantity = value if slope is None else rate * next(pieces)
                for own, unit in zip(quantity, np.eye(self.responses), strict=True):
                    totals[block] += self._spread(slab, block, cell, whole, unit[:, None]) @ own.T
        return np.vstack(totals).T


@dataclass(frozen=True, eq=False)
class Coefficients:
    """β as functionals: rows that ask nothing of the GP, and pick one column of the trend."""

    fitted: Fitted

    @property
    def n_rows(self) -> int:
        return len(self.fitted.design.columns)

    def sums(self, conditional: Conditional, advance: Advance) -> tuple[Array, list[Sums]]:
        x = conditional.model.rows.points.x[np.zeros(self.n_rows, dtype=np.intp)]
        identity, sums = np.eye(self.n_rows), Sums(conditional, self.n_rows)
        rows = Rows(Points(x, np.zeros_like(x)), identity)
        sums.add(Projection(conditional, rows), sparse.csc_array(identity))
        advance(self.n_rows)
        return sums.mean, [sums]

    def simulate(self, count: int, rng: np.random.Generator) -> None:
        return None

"""Several latent functions as one: Σₖ mixₖ fₖ(x), where the mix is K further inputs.

Each term is multiplied by its own function's input. An observation's K × K curvature is diagonal
for the K mixes that are its eigenvectors, so with those as rows it is K ordinary sites, and every
solver serves. Such a *stacked* model has K consecutive rows for each row of its *source*.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polgp.arrays import Array, Indices
from polgp.kernels import Points
from polgp.terms.basis import Move, Rows


@dataclass(frozen=True, eq=False)
class Stacking:
    names: tuple[str, ...]  # of the K functions: the prefixes of their coefficients and keys
    units: Array  # (K,): the size that each is expected to have
    of_column: Indices  # the function that each column of the trend belongs to
    of_term: Indices
    known: Indices  # the inputs that the likelihood takes beside the functions

    @property
    def size(self) -> int:
        return len(self.names)

    def terms(self, plain: tuple[Any, ...], n_inputs: int) -> tuple[Any, ...]:
        pairs = zip(plain, self.of_term, strict=False)
        return tuple(replace(term, by=n_inputs + int(owner)) for term, owner in pairs)

    def mixed(self, rows: Rows, mix: Array) -> Rows:
        """`mix` is (rows, mixes, K), or (mixes, K) for every row alike."""
        mix = np.broadcast_to(mix, (len(rows), *mix.shape[-2:]))
        each = rows.points[np.arange(len(rows)).repeat(mix.shape[1])]
        x, direction = np.hstack([each.x, mix.reshape(-1, self.size)]), each.direction
        direction = None if direction is None else np.pad(direction, [(0, 0), (0, self.size)])
        H = mix.take(self.of_column, axis=2)
        H *= rows.H[:, None]
        return Rows(Points(x, direction, each.level), H.reshape(len(x), len(self.of_column)))

    def apart(self, rows: Rows) -> Rows:
        """Each function by itself, at each row."""
        return self.mixed(rows, np.eye(self.size))

    def together(self, apart: Rows) -> Rows:
        """The reverse of `apart`."""
        first = apart.points[:: self.size]
        x = first.x[:, : -self.size]
        direction = None if first.direction is None else first.direction[:, : -self.size]
        H = apart.H.reshape(len(first), self.size, -1).sum(axis=1)
        return Rows(Points(x, direction, first.level), H)

    def move(self, move: Move) -> Move:
        """As a move of the rows `apart`."""
        belongs = self.of_column[move.columns] == np.arange(self.size)[:, None]
        H = (move.H[:, None] * belongs).reshape(len(move.H) * self.size, len(move.columns))
        return replace(move, x=move.x.repeat(self.size, axis=0), H=H)

    def arguments(self, latent: Array, x: Array, offset: Array) -> Array:
        """What the likelihood takes, from the functions (rows, K) and the plain inputs."""
        arguments = np.hstack([latent, x[:, self.known]])
        arguments[:, 0] += offset
        return arguments

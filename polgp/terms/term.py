"""What an additive part of a latent function must provide, and the two ways to hold one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, Self

from polgp.arrays import Array
from polgp.terms.basis import TermBasis


class Term(Protocol):
    """A zero-mean Gaussian process with some hyperparameters, such as a `Kernel` or an `Anova`."""

    @property
    def n_parameters(self) -> int: ...

    @property
    def group(self) -> int | None:
        """The input whose groups it is independent between, if any."""

    @property
    def factors(self) -> Sequence[Any]:
        """Its stationary kernels, whose length-scales decide the rank that it needs."""

    def at(self, values: Array) -> Self:
        """With these hyperparameters, of shape (n_parameters,)."""


class Features(Protocol):
    """Holds a term as features with standard normal weights."""

    def basis(self, kernel: Any) -> TermBasis: ...

    def describe(self, kernel: Any) -> str:
        """For the summary."""

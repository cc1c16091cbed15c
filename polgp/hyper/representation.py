"""Which representation suits each additive term."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from polgp.arrays import Array
from polgp.errors import SizeError
from polgp.kernels import Circle, Kernel
from polgp.latent.model import Model
from polgp.solvers.exact import Exact
from polgp.solvers.prior import Layout, Representation
from polgp.terms.inducing import InducingRows
from polgp.terms.spectral import Harmonics, Sines

MOST_EXACT_ROWS = 10_000
MOST_RANK = 4_096
_MOST_BLOCK_ENTRIES = 30_000_000
_MOST_INDICATORS = 2_000
_CANDIDATES_PER_PIVOT = 12


@dataclass(frozen=True)
class Policy:
    """What the user asked for. Terms in `as_features` may not be kept in a block."""

    approx: str = "auto"
    rank: int | None = None
    as_features: Collection[int] = ()


def block_group(model: Model, policy: Policy) -> int | None:
    """The grouping column, if any, whose terms cost less as blocks than as features."""
    x, savings = model.rows.points.x, {}
    for column in sorted({kernel.group for kernel in model.kernels if kernel.group is not None}):
        terms = [i for i, kernel in enumerate(model.kernels) if kernel.group == column]
        sizes = np.unique(x[:, column], return_counts=True)[1].astype(float)
        width = len(sizes) * sum(12 if model.kernels[i].factors else 1 for i in terms)
        entries = sizes @ sizes
        if entries <= _MOST_BLOCK_ENTRIES and not set(terms) & set(policy.as_features):
            # Rough nanoseconds for one evaluation of the evidence, either way.
            savings[column] = len(x) * width * (15 + 0.14 * width) - 300 * entries
    column = max(savings, key=savings.__getitem__, default=-1)
    return column if savings.get(column, 0) > 0 else None


def is_periodic(kernel: Kernel) -> bool:
    alone = len(kernel.factors) == 1 and kernel.group is None
    return alone and isinstance(kernel.factors[0].geometry, Circle)


def is_plain(kernel: Kernel) -> bool:
    """One ungrouped smooth over ordinary coordinates."""
    return len(kernel.factors) == 1 and kernel.group is None and kernel.factors[0].geometry is None


def check_exact_size(n_rows: int) -> None:
    if n_rows > MOST_EXACT_ROWS:
        raise SizeError(
            f"approx='exact' on {n_rows:,} distinct rows would need about "
            f"{n_rows**2 * 40 / 2**30:,.0f} GiB; its limit is {MOST_EXACT_ROWS:,} rows. "
            "Use approx='auto', which raises the rank until the effects have settled."
        )


def exact_layout(model: Model, theta: Array, policy: Policy) -> Layout:
    x = model.rows.points.x
    return model.layout(
        [
            InducingRows.choose(kernel.shortened(4), x, np.ones(len(x)), min(len(x), MOST_RANK))
            if term in policy.as_features
            else Exact()
            for term, kernel in enumerate(model.kernels_at(theta))
        ]
    )


def ranked_layout(
    model: Model, theta: Array, policy: Policy, rank: int, headroom: float = 1.5
) -> Layout:
    """At most `rank` features a term, chosen for length-scales `headroom` times shorter."""
    group = block_group(model, policy)
    sample = model.subset(max(_CANDIDATES_PER_PIVOT * rank, 4_000))
    importance = sample.collapse(sample.weights)

    def represent(kernel: Kernel) -> Representation:
        if kernel.group is not None and (kernel.group == group or not kernel.factors):
            return intercept_representation(model, kernel.group, group)
        if is_periodic(kernel):
            return Harmonics.choose(kernel.shortened(2 * headroom), rank)
        if policy.approx == "hsgp" and is_plain(kernel):
            return Sines.choose(kernel, model.box, rank)
        return InducingRows.choose(
            kernel.shortened(headroom), sample.rows.points.x, importance, rank
        )

    return model.layout([represent(kernel) for kernel in model.kernels_at(theta)])


def intercept_representation(model: Model, column: int, blocked: int | None) -> Representation:
    """Blocks for the one grouping column that has them, and otherwise an indicator a level."""
    if column == blocked:
        return Exact()
    x = model.rows.points.x
    one_row_per_level = x[np.unique(x[:, column], return_index=True)[1]]
    _check_indicators("g", x[:, column])
    return InducingRows(one_row_per_level)


def check_intercept_sizes(model: Model, policy: Policy, names: Sequence[str]) -> None:
    """Refuse now the random intercepts that no layout could hold. `names` are the inputs'."""
    x = model.rows.points.x
    groups = [k.group for k in model.kernels if k.group is not None and not k.factors]
    large = [column for column in groups if x[:, column].max() >= _MOST_INDICATORS]
    if large and policy.approx != "exact":
        blocked = block_group(model, policy)
        for column in large:
            if column != blocked:
                _check_indicators(names[column], x[:, column])


def _check_indicators(name: str, codes: Array) -> None:
    sizes = np.bincount(codes.astype(np.intp))
    if (levels := np.count_nonzero(sizes)) > _MOST_INDICATORS:
        raise SizeError(
            f"(1 | {name}) has {levels:,} levels, the largest with {sizes.max():,} distinct rows. "
            f"Only one grouping variable may have more than {_MOST_INDICATORS:,}, and only if the "
            f"squares of its groups' sizes sum to {_MOST_BLOCK_ENTRIES:,} or less. Merge levels, "
            "sample rows from the largest groups, or use groups= for clustered errors instead."
        )

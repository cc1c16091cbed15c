"""Which of the ANOVA kernel's countless products to keep: those with the most prior variance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polgp.arrays import Indices
from polgp.terms.anova import Anova
from polgp.terms.axes import Curves
from polgp.terms.products import Products

# A feature's strength is its prior variance over the sampling variance of its coefficient.
_NEGLIGIBLE = 0.05
_NEGLIGIBLE_WIDE = 0.2
_MAIN_BONUS = 50
_WORTH_A_SPARE, _MOST_SPARES = 3.0, 1_000
_PAIRED, _TRIPLED = 120, 60  # the strongest functions, which alone are tried in products
_MOST_LEVELS_HELD = 12


@dataclass(frozen=True)
class Widening:
    """The wider prior: variances times `inflation`, plus `floor` on products of straight lines."""

    inflation: float = 1.0
    floor: float = 0.0
    main_inflation: float = 1.0


def leading_functions(kernel: Anova) -> Indices:
    """Each curve's first function, which is nearly straight, and each small factor's contrasts."""
    counts = [
        min(len(axis.moments), 1)
        if isinstance(axis, Curves)
        else len(axis.moments) * (len(axis.moments) < _MOST_LEVELS_HELD)
        for axis in kernel.axes
    ]
    return np.concatenate([e + np.arange(c) for e, c in zip(kernel.edges, counts, strict=False)])


def pairs_among(kernel: Anova, functions: Indices) -> Indices:
    """Every product of two of these sorted functions that belong to different inputs."""
    owner = kernel.owner[functions]
    first, second = np.nonzero(owner[:, None] < owner)
    return np.column_stack(
        [functions[first], functions[second], np.full_like(first, kernel.edges[-1])]
    )


def _candidates(kernel: Anova, least: float, most: int) -> Indices:
    """Products whose log prior variance over the data may pass `least`."""
    constant, owner = kernel.edges[-1], kernel.owner[:-1]
    sizes = (kernel.functions.values + np.log(kernel.moments))[:-1]
    mains = np.flatnonzero(~np.array(kernel.in_trend)[owner])
    found = [np.column_stack([mains, np.full((len(mains), 2), constant)])]
    strongest = np.argsort(-sizes.round(6), kind="stable")
    if kernel.highest_order > 1:
        found.append(
            pairs_among(kernel, np.union1d(strongest[:_PAIRED], leading_functions(kernel)))
        )
    if kernel.highest_order > 2:
        functions = np.sort(strongest[:_TRIPLED])
        own, before = sizes[functions], owner[functions, None] < owner[functions]
        total = own[:, None, None] + own[:, None] + own + kernel.orders.values[2]
        allowed = before[:, :, None] & before & (total > least)
        if allowed.sum() > most:
            allowed &= total >= np.partition(total[allowed], -most)[-most] - 1e-6
        found.append(functions[np.argwhere(allowed)])
    return np.vstack(found)


def choose(
    kernel: Anova,
    information: float,
    most: int,
    widening: Widening | None = None,
    favoured: Indices | None = None,
) -> Products:
    """Up to `most` products, and the `favoured` ones. `information` is the rows' total precision.

    Under a `widening`, the next strongest are kept as spares.
    """
    wider, spares = widening or Widening(), _MOST_SPARES if widening else 0
    negligible = _NEGLIGIBLE_WIDE if widening else _NEGLIGIBLE
    least = np.log(negligible / information / wider.inflation)
    members = _candidates(kernel, least, most + spares)
    held = np.zeros(len(kernel.owner), dtype=bool)
    held[leading_functions(kernel)] = True
    order = kernel.order_of(members)
    floor = wider.floor * ((order == 2) & held[members[:, :2]].all(axis=1))
    inflation = np.where(order == 1, wider.main_inflation, wider.inflation)
    variances = inflation * np.exp(kernel.log_variances(members)) + floor
    strength = information * variances * kernel.moments[members].prod(axis=1)
    # Main effects are few, and a slope leans on its own input's finest ones.
    strength = np.where(order == 1, _MAIN_BONUS * strength, strength)
    ranked = np.argsort(-np.log(strength + 1e-300).round(6), kind="stable")
    ranked = ranked[strength[ranked] > negligible]

    def products(chosen: Indices, spare: Products | None = None) -> Products:
        chosen = np.sort(chosen)
        return Products(members[chosen], inflation[chosen], floor[chosen], spare)

    left_out = ranked[most : most + spares]
    left_out = left_out[strength[left_out] > _WORTH_A_SPARE]
    kept = products(ranked[:most], products(left_out) if len(left_out) else None)
    if favoured is None or not len(favoured):
        return kept
    both = np.unique(np.vstack([kept.members, favoured]), axis=0)
    return Products(both[np.argsort(kernel.order_of(both), kind="stable")])

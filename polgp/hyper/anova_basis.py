"""How many of an ANOVA model's products to use. The choice rests on the data and θ alone, so the
same θ always gives the same fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from polgp.arrays import Array
from polgp.latent.laplace import sites_at
from polgp.latent.model import Model
from polgp.solvers.prior import Layout
from polgp.solvers.sparse import Sparse
from polgp.terms import Products
from polgp.terms.selection import Budget, Widening, choose, straight_functions

# In the search's first stage, and in the later ones. A Gram matrix costs their square, and each
# step their cube. The wider prior is not searched over, so it can afford more.
FEW_PRODUCTS, MOST_PRODUCTS = 150, 350
_MOST_WIDE_PRODUCTS, _MOST_SPARES = 600, 1_000
_NEGLIGIBLE, _NEGLIGIBLE_WIDE = 0.05, 0.2  # strengths: leaving one out costs 0.0006 or 0.01 nats
_ROWS, _COSTS = (200, 1_000, 5_000, 50_000, 500_000), (0.1, 1, 1, 3, 10)  # what multiplies them
_SHARED = 1.3  # where the wider prior needs no more products than this times as many, both use them

# The wider prior's starting variances over the learned. More gives less bias and wider intervals.
MAIN_INFLATION, INTERACTION_INFLATION = 30.0, 3.0
_PAIR_SCALE = 0.14  # times the spread of f
_ROWS_A_PAIR, _FLOORED_PAIRS = 10, (66, 200)  # each costs up to a degree of freedom

_COARSE_ROWS = 2_000  # with fewer, a Gram matrix is cheap in any precision
_COARSE_STRENGTH = 5e3  # times √rows: the greatest strength that single precision is trusted with


def budget(model: Model, theta: Array, most: int) -> Budget:
    precision = sites_at(model, model.family_at(theta), np.zeros(len(model.offset))).precision
    # A weak product gains the same however many rows there are, but costs more.
    cost = np.interp(np.log(len(model.rows)), np.log(_ROWS), _COSTS)
    precedence = np.argsort(model.input_places[list(model.kernels[0].columns)], kind="stable")
    return Budget(float(precision.sum()), _NEGLIGIBLE * cost, most, precedence=precedence)


def coarsened(model: Model, theta: Array, products: Products, information: float) -> Products:
    """Single precision halves the cost of a Gram matrix. It serves where the matrix is solved
    with once, not iterated on, and where its rounding is nothing beside the prior's precision."""
    n, scale = len(model.rows), products.basis(model.anova_at(theta)).scale
    strongest = information * max(scale.max(initial=0), model.spread / 10) ** 2
    return replace(
        products, coarse=bool(n > _COARSE_ROWS and strongest < _COARSE_STRENGTH * n**0.5)
    )


def _widening(model: Model) -> Widening:
    """A learned prior can switch a moderate interaction off. So each product of two straight lines
    gets a fixed variance besides, which is smaller where there are more of them."""
    kernel = model.kernels[0]
    inputs = len(np.unique(kernel.owner[straight_functions(kernel)]))
    pairs = max(inputs * (inputs - 1) / 2, 3)
    floor = (_PAIR_SCALE * model.spread) ** 2 * np.sqrt(3 / pairs)
    floored = int(np.clip(len(model.offset) / _ROWS_A_PAIR, *_FLOORED_PAIRS))
    return Widening(MAIN_INFLATION, INTERACTION_INFLATION, floor, floored)


def anova_layouts(model: Model, theta: Array, share: float = 1.0) -> tuple[Layout, Layout]:
    """Of the learned prior, and of the wider one that effects start from. Each may have a `share`
    of the usual number of products."""
    kernel, own = model.anova_at(theta), budget(model, theta, int(share * MOST_PRODUCTS))
    negligible = own.negligible * _NEGLIGIBLE_WIDE / _NEGLIGIBLE
    most = int(share * _MOST_WIDE_PRODUCTS), int(share * _MOST_SPARES)
    larger = Budget(own.information, negligible, *most, own.precedence)
    learned, wide = choose(kernel, own), choose(kernel, larger, _widening(model))
    if len(wide.members) <= _SHARED * len(learned.members):
        learned = Products(wide.members)
    else:
        wide = coarsened(model, theta, wide, own.information)
    grouped = [Sparse()] * (len(model.kernels) - 1)
    return model.layout([learned, *grouped]), model.layout([wide, *grouped])

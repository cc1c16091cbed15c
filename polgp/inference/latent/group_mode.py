"""The mode of the features' weights once the groups' effects are integrated out.

A group with few rows leaves its effects uncertain, and the joint mode of weights and effects then
shrinks the weights of a logit towards zero. So the weights maximise Laplace's approximation to the
integral over the effects, as in lme4's glmer: they feel its log determinant.

The evidence's gradient in θ takes that determinant's slope in the weights as fixed. What it misses
does not grow with the rows or the groups.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array
from polgp.families import Likelihood
from polgp.inference.latent.conditional import Conditional, Sites
from polgp.inference.latent.conjugate import NEAR_ENOUGH
from polgp.solvers.solver import Solution
from polgp.terms import Grouped

_MOST_STEPS = 100
_LONGEST_MOVE = 1.5  # of a row's f in one step, since a link's curvature holds only nearby


class Expansion(NamedTuple):
    """Where Laplace's approximation is taken."""

    conditional: Conditional  # whose sites are the likelihood's expansion at `latent`
    latent: Array  # (distinct rows,)
    mode: Solution  # one Newton step on from there
    converged: bool
    skew: Array | float = 0.0  # the log determinant's slope in each observation's f
    weight_skew: Array | float = 0.0  # and its slope in the weights

    @property
    def posterior(self) -> Conditional:
        """With the skew in the sites. That keeps the weights at the mode, and moves the groups'
        effects from their modes to their means, to first order."""
        if not np.any(self.skew):
            return self.conditional
        precision, location = self.conditional.sites
        return self.conditional.given(Sites(precision, location + self.skew / precision))


def has_random_effects(conditional: Conditional) -> bool:
    """Whether the block holds some, or a smooth that would share their block if it were exact.
    Never beside absorbed effects, whose estimate is the joint mode."""
    learned = [term.learned for term in conditional.model.grouped]
    held = (conditional.model.kernels[term] for term in conditional.layout.local)
    in_block = any(isinstance(term, Grouped) or term.group is None for term in held)
    return in_block and bool(learned) and all(learned)


def integrate_groups(
    joint: Expansion, family: Likelihood, expand: Callable[[Array], Sites], tolerance: float
) -> Expansion:
    """From near the joint mode. `expand` gives the sites at each observation's f."""
    conditional, latent = joint.conditional, joint.latent
    model, share, last_move = conditional.model, 1.0, 0 * latent
    for _ in range(_MOST_STEPS):
        solver, f = conditional.solver, model.prior_mean + latent[model.row_of]
        skew = -0.5 * model.weights * family.derivatives(model.outcomes, f)[2]
        skew *= (solver.local_variances() + 0 * latent)[model.row_of]
        weight_skew = solver.onto_weights(model.collapse(skew))
        mode = conditional.tilted(weight_skew)
        move = mode.latent - latent
        distance = float(solver.precision @ move**2)
        found = Expansion(
            conditional, latent, mode, distance < max(tolerance, NEAR_ENOUGH), skew, weight_skew
        )
        if distance < tolerance:
            break
        if solver.precision @ (move * last_move) < -0.5 * solver.precision @ last_move**2:
            share = max(share / 2, 0.1)  # the steps have begun to oscillate
        latent, last_move = latent + share * move / max(np.abs(move).max() / _LONGEST_MOVE, 1), move
        conditional = conditional.given(expand(latent[model.row_of]))
    return found

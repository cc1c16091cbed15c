"""Hamiltonian Monte Carlo on all ideal points, curves and amplitudes at once.

Updating them in turn is slow to move someone at an end of the scale, since the curves there have
bent to fit her.
"""

from typing import Any

import numpy as np

from polgp.irt.landscape import Landscape
from polgp.irt.model import State


def glide(
    landscape: Landscape, state: State, step: float, leaps: int, rng: np.random.Generator
) -> tuple[State, float]:
    """One trajectory. Returns the next state, and the chance that it had of being accepted."""
    position, steps = landscape.position_of(state), float(step) * landscape.metric.sd
    momentum = rng.standard_normal(len(position), np.float32)
    before = landscape.height(position) - _kinetic_energy(momentum)
    momentum += steps / 2 * landscape.gradient(position)
    for leap in range(1, leaps + 1):
        position += steps * momentum
        momentum += (steps if leap < leaps else steps / 2) * landscape.gradient(position)
    gain = landscape.height(position) - _kinetic_energy(momentum) - before
    chance = float(np.exp(min(gain, 0))) if np.isfinite(gain) else 0.0
    return (landscape.state_at(position) if rng.random() < chance else state), chance


def _kinetic_energy(momentum: Any) -> float:
    return float(np.square(momentum).sum(dtype=float)) / 2

"""Simulated legislatures whose ideal points and curves are known. None is drawn from the prior."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Chamber(NamedTuple):
    votes: pd.DataFrame  # 1, 0 or NaN, for members by roll calls
    fresh: pd.DataFrame  # the same roll calls, voted on again
    theta: np.ndarray  # with mean 0 and standard deviation 1
    chances: np.ndarray


def chamber(
    seed: int,
    members: int = 100,
    calls: int = 200,
    bent: float = 0.0,
    shape: str = "parabola",
    parties: bool = False,
) -> Chamber:
    """The first share `bent` of the roll calls have one of these shapes.

    "parabola": support peaks near the middle. "tent": the same, with a sharp peak.
    "revolt": an ordinary vote, but for the far end of the side that is in favour.
    """
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=members) + 1.8 * parties * rng.choice([-1, 1], members)
    theta = (theta - theta.mean()) / theta.std()
    x, side = theta[:, None], rng.choice([-1, 1], calls)
    odds = side * rng.lognormal(0.8, 0.5, calls) * (x - rng.normal(0, 0.7, calls))
    off_centre, width = x - rng.uniform(-0.4, 0.4, calls), rng.uniform(0.8, 1.4, calls)
    steepness = rng.uniform(1.5, 3.5, calls)
    shapes = {
        "parabola": steepness * (width**2 - off_centre**2),
        "tent": 1.5 * steepness * (width - np.abs(off_centre)),
        "revolt": steepness * (side * x - 4 * np.maximum(side * x - 0.8 * width, 0)),
    }
    count = round(bent * calls)
    odds[:, :count] = (rng.choice([-1, 1], calls) * shapes[shape])[:, :count]
    chances = expit(odds)

    def vote() -> pd.DataFrame:
        yeas = pd.DataFrame(rng.random(chances.shape) < chances, dtype=float)
        return yeas.mask(rng.random(chances.shape) < 0.05).add_prefix("call ")

    return Chamber(vote(), vote(), theta, chances)

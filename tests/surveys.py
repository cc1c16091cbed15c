"""A small simulated survey with one variable of each kind and one outcome for each family."""

import numpy as np
import pandas as pd


def survey(n=60, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "d": rng.integers(0, 2, n),
            "party": rng.permutation(np.resize(["a", "b", "c"], n)),
            "region": rng.permutation(np.resize(["north", "south"], n)),
            "state": rng.permutation(np.resize(list("ABCDEF"), n)),
            "lon": rng.uniform(-20, 20, n),
            "lat": rng.uniform(30, 60, n),
            "w": rng.uniform(0.5, 3, n),
        }
    )
    f = np.sin(2 * data.x) + 0.6 * data.z * data.d + 0.5 * (data.party == "b")
    return data.assign(
        y=f + 0.5 * rng.normal(size=n),
        vote=(f + rng.logistic(size=n) > 0).astype(int),
        count=rng.poisson(np.exp(f / 2) * data.w),
        rating=np.digitize(f + rng.logistic(size=n), [-0.7, 0.9]),
    )

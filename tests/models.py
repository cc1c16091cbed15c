"""Small simulated data, with an outcome for each family."""

import numpy as np
import pandas as pd
from scipy.special import expit


def simulate(n=60, seed=0):
    """One column for each kind of outcome, named for its family. A sixth of the rows repeat."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(-2, 2, n),
            "z": rng.normal(size=n),
            "party": rng.choice(list("abc"), n),
            "g": rng.choice(list("pqrstuvw"), n),
            "h": rng.choice(list("ijklm"), n),
        }
    )
    data.iloc[: n // 6] = data.iloc[n // 6 : 2 * (n // 6)].to_numpy()
    f = np.sin(2 * data.x) + 0.5 * data.z + 0.6 * data.g.isin(list("pqr"))
    trials, exposure = rng.integers(1, 12, n), rng.uniform(0.5, 3, n)
    yes = rng.binomial(trials, expit(f))
    return data.assign(
        w=rng.uniform(0.3, 3, n),
        exposure=exposure,
        gaussian=f + rng.normal(0, 0.5, n),
        student_t=f + 0.4 * rng.standard_t(3, n),
        binomial=rng.binomial(1, expit(f)),
        yes=yes,
        no=trials - yes,
        poisson=rng.poisson(exposure * np.exp(f)),
        negbinomial=rng.poisson(exposure * np.exp(f) * rng.gamma(2, 0.5, n)),
        ordinal=np.digitize(f + rng.logistic(size=n), [-1, 0.3, 1.5]),
    )

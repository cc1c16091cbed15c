import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def people():
    rng, n = np.random.default_rng(0), 90
    data = pd.DataFrame(
        {
            "x": rng.uniform(-3, 3, n),
            "z": rng.normal(size=n),
            "age": rng.uniform(18, 80, n),
            "party": rng.choice(["Con", "Lab", "Lib"], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )
    f = np.sin(data.x) + 0.3 * data.x * data.z + 0.5 * (data.party == "Lab")
    wins = rng.binomial(8, expit(f))
    return data.assign(
        y=f + 0.3 * rng.normal(size=n),
        vote=np.where(2 * f + rng.logistic(size=n) > 0, "yes", "no"),
        events=rng.poisson(np.exp(f)),
        answer=pd.cut(2 * f + rng.logistic(size=n), [-99, -1, 1, 99], labels=["lo", "mid", "hi"]),
        wins=wins,
        losses=8 - wins,
    )

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = 120
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 9, n),
            "z": rng.normal(size=n),
            "age": rng.integers(60, 71, n),
            "female": rng.integers(0, 2, n),
            "party": rng.choice(["Con", "Lab", "Lib"], n),
            "state": rng.choice(list("ABCD"), n),
            "year": rng.integers(2000, 2004, n),
        }
    )

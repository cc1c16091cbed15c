"""The order of a formula's terms changes nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp

PREDICTORS = {
    "more rows than the search takes": lambda rng: rng.normal(size=(6_000, 5)),
    "balanced treatments": lambda rng: rng.permuted(np.indices((600, 30))[0] % 2, axis=0),
    "ranks": lambda rng: rng.permuted(np.indices((300, 20))[0] / 100, axis=0),
}


@pytest.mark.parametrize("kind", PREDICTORS)
def test_effects_are_the_same_under_other_places_and_names(kind):
    rng = np.random.default_rng(0)
    x = PREDICTORS[kind](rng)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(size=len(x))
    first, second = (
        gp("y ~ .", pd.DataFrame(own).add_prefix("x").assign(y=y)).ame().to_frame()
        for own in (x, x[:, ::-1])
    )
    gaps = (first.estimate - second.estimate[::-1].to_numpy()) / first.std_error
    assert gaps.abs().max() < 1e-3
    assert_allclose(first.std_error, second.std_error[::-1], rtol=1e-3)

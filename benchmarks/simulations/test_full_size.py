"""What the tests run in part: whole vignettes with their claims, and more generated models."""

import matplotlib.pyplot as plt
import pytest
from hypothesis import HealthCheck, given, settings
from test_examples import SMALLER, run_vignette
from test_properties import assert_works_or_is_refused, frame_of, problems


@pytest.mark.parametrize("name", SMALLER)
def test_vignette(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    run_vignette(name)


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning", "error::RuntimeWarning")
@settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(problems())
def test_generated_models(problem):
    formula, family, *frame = problem
    assert_works_or_is_refused(formula, frame_of(*frame), family)

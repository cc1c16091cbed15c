import gc
import os

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever local modules are imported, and has no setting
# against it. The examples would then depend on which tests ran before, and on unrelated edits.
providers._get_local_constants = lambda: providers._local_constants


def pytest_addoption(parser):
    parser.addoption(
        "--full-grid",
        action="store_true",
        help="in tests/test_grid.py, run each triple of choices and all cells of the plain formula",
    )


def pytest_configure(config):
    # Workers inherit this. With a thread for each core in each of them, BLAS would spin idly.
    if config.getoption("numprocesses", None):
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection imports lives to the end, so no sweep for garbage need visit it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture
def brief_sampling():
    """For tests of what MCMC and integration work with. Those of their precision go without."""
    import inside  # only now, as NumPy reads the threads' limits on import

    with inside.brief_sampling():
        yield

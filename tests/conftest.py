import os


def pytest_addoption(parser):
    parser.addoption(
        "--full-grid",
        action="store_true",
        help="run every cell of tests/test_grid.py, not only each pair of choices",
    )


def pytest_configure(config):
    # Workers inherit this. With a thread for each core in each of them, BLAS would spin idly.
    if config.getoption("numprocesses", None):
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")

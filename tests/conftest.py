def pytest_addoption(parser):
    parser.addoption(
        "--full-grid",
        action="store_true",
        help="run every cell of tests/test_grid.py, not only each pair of choices",
    )

"""Checks that need many samples, long chains or a whole vignette: too slow for the test suite.

    python -m benchmarks simulations [pytest's options, such as -k chains or -n 2]

Each passes or fails. They need the extra `test`, and take their data from the tests of one sample.
"""

import sys
from pathlib import Path

import pytest


def main() -> None:
    sys.exit(pytest.main([str(Path(__file__).parent), *sys.argv[1:]]))

"""Progress bars and the use of cores."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_SECONDS_BEFORE_A_BAR = 3.0  # a quick fit then prints nothing
_ROWS_WORTH_THREADS = 5_000  # with fewer, products are too small to repay waking threads


def progress_bar(
    progress: bool | str, label: str, items: Iterable[Any] | None = None, total: int | None = None
) -> tqdm:
    """A bar on stderr. With `progress="auto"` it appears only once the work has proved long."""
    delay = _SECONDS_BEFORE_A_BAR if progress == "auto" else 0
    return tqdm(items, label, total, leave=False, disable=not progress, delay=delay, unit=" steps")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads(n_rows: int) -> AbstractContextManager[Any]:
    """One thread for small jobs: NumPy's and SciPy's idle threads slow each other's products."""
    return nullcontext() if n_rows > _ROWS_WORTH_THREADS else _thread_pools().limit(limits=1)

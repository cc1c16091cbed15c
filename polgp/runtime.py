"""Progress bars and the use of cores."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_SECONDS_BEFORE_A_BAR = 3.0  # a quick fit then prints nothing
_SECONDS_BETWEEN_LOGGED_BARS = 60.0  # a file keeps every one
_ROWS_WORTH_THREADS = 5_000  # with fewer, products are too small to repay waking threads


def progress_bar(
    progress: bool | str, label: str, items: Iterable[Any] | None = None, total: int | None = None
) -> tqdm:
    """A bar on stderr. With `progress="auto"` it appears only once the work has proved long, and
    only where it can be redrawn."""
    # tqdm takes from the environment, as TQDM_DISABLE, only the arguments that are not given.
    options: dict[str, Any] = {"delay": _SECONDS_BEFORE_A_BAR} if progress == "auto" else {}
    if not progress or (progress == "auto" and not _is_watched()):
        options["disable"] = True
    elif not _is_watched():
        options["mininterval"] = options["maxinterval"] = _SECONDS_BETWEEN_LOGGED_BARS
    return tqdm(items, label, total, leave=False, unit=" steps", **options)


def _is_watched() -> bool:
    """Whether stderr is a terminal or a notebook."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or bool(getattr(sys.stderr, "isatty", bool)())


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The limit is the whole process's. So the first job sets it and the last one lifts it: a job
    that restored what it had found would restore another's limit."""

    def __init__(self) -> None:
        self._lock, self._limit, self._jobs = Lock(), ExitStack(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._jobs:
                self._limit.enter_context(_thread_pools().limit(limits=1))
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if not self._jobs:
                    self._limit.close()


_ONE_THREAD = _OneThread()


def blas_threads(n_rows: int) -> AbstractContextManager[Any]:
    """One thread for small jobs: NumPy's and SciPy's idle threads slow each other's products."""
    return nullcontext() if n_rows > _ROWS_WORTH_THREADS else _ONE_THREAD.held()

"""Whether the text being read is the user's, or came from a file that nobody vouched for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TRUSTED = ContextVar("trusted", default=True)


class NeedsTrust(Exception):
    """No `ValueError`, so that code which tries another reading after one cannot swallow it."""


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    token = _TRUSTED.set(trust)
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def is_trusted() -> bool:
    return _TRUSTED.get()


def require_trust(reason: str) -> None:
    if not is_trusted():
        raise NeedsTrust(reason)

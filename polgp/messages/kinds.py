"""What a note and a doubt are, and how a function of facts becomes a kind of them."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec, Self

import numpy as np

from polgp.errors import PolgpWarning

Facts = ParamSpec("Facts")
Count = int | np.integer


class Message(str):
    """A note or a title. It never changes, and to users it is a string.

    Attributes:
        kind: The function that worded it, such as `on_effects.standard_errors`.
        facts: That function's arguments, by name. A saved file keeps the words without them.
    """

    kind: Callable[..., Message]
    facts: Mapping[str, Any]

    def __new__(cls, text: str, **attributes: Any) -> Self:
        made = super().__new__(cls, text)
        vars(made).update(attributes)
        return made

    @property
    def text(self) -> str:
        return str(self)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A message's {name} cannot be changed.")


class Doubt(Message):
    """A note that is also raised as a warning of its `category`."""

    category: type[PolgpWarning]

    def about(self, part: str) -> Doubt:
        """The same doubt, of one among several models or latent functions."""
        facts = {**self.facts, "about": part}
        return Doubt(f"{part}: {self}", kind=self.kind, facts=facts, category=self.category)


def message(words: Callable[Facts, str]) -> Callable[Facts, Message]:
    """Makes a kind of note or title from a function that words its facts."""
    return _kind(words, Message)


def doubt(
    category: type[PolgpWarning],
) -> Callable[[Callable[Facts, str]], Callable[Facts, Doubt]]:
    """Makes a kind of doubt from a function that words its facts."""
    return lambda words: _kind(words, Doubt, category=category)


def _kind(words: Callable[..., str], made: type[Message], **attributes: Any) -> Any:
    signature = inspect.signature(words)

    @wraps(words)
    def kind(*args: Any, **kwargs: Any) -> Message:
        facts = signature.bind(*args, **kwargs).arguments
        return made(words(*args, **kwargs), kind=kind, facts=facts, **attributes)

    return kind


def warn(doubts: Iterable[Doubt], stacklevel: int) -> None:
    """Raises each as a warning. `stacklevel` is what the caller would give `warnings.warn`."""
    for each in doubts:
        warnings.warn(str(each), each.category, stacklevel=stacklevel + 1)


@message
def saved_text(text: str) -> str:
    """From a file that does not name its kind."""
    return text

"""Python values as JSON and arrays, by a fixed table of rules.

Numbers, text, None and lists stand for themselves. Anything else is `{tag: parts}`, and reading
it calls that tag's `build` and no other code.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """`build(*split(value))` gives the value back. The parts are encoded in their turn."""

    tag: str
    kind: Any  # what `isinstance` takes
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


class Unsupported(TypeError):
    """No rule covers the value."""


class Encoder:
    """The first rule that fits a value is used."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.arrays: list[np.ndarray] = []
        self.stand_ins: set[str] = set()  # types in object arrays that were kept as text

    def __call__(self, value: Any) -> Any:
        if value is None or type(value) in (str, bool, int):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT":
                return {"objects": [list(value.shape), [self._cell(v) for v in value.flat]]}
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        for rule in self.rules:
            if isinstance(value, rule.kind):
                return {rule.tag: [self(part) for part in rule.split(value)]}
        raise Unsupported(type(value).__name__)

    def _cell(self, value: Any) -> Any:
        try:
            return self(value)
        except (Unsupported, RecursionError):
            self.stand_ins.add(type(value).__name__)
            return str(value)


class Decoder:
    def __init__(self, rules: Sequence[Rule], arrays: Sequence[np.ndarray]) -> None:
        self.builders, self.arrays = {rule.tag: rule.build for rule in rules}, arrays

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, parts),) = node.items()
        if tag == "float":
            return float(parts)
        if tag == "array":
            return self.arrays[parts]
        if tag == "objects":
            return np.fromiter(map(self, parts[1]), object, len(parts[1])).reshape(parts[0])
        return self.builders[tag](*self(parts))

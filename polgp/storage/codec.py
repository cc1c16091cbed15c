"""Python values as JSON and arrays, by a fixed table of records and rules.

Numbers, text, None and lists stand for themselves. A record is `{name: {field: value}}`, and any
other value `{tag: [parts]}`. Reading either calls its `build` and no other code.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polgp.formula.trust import require_trust

# Equal arrays are stored once, so an untrusted file's copies are limited to so many bytes, and so
# many times its arrays.
_FREE_BYTES, _MOST_COPIES = 2**30, 20


class Rule(NamedTuple):
    """`build(*split(value))` gives the value back. The parts are encoded in their turn."""

    tag: str
    kind: Any  # what `isinstance` takes
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


class Reduced(NamedTuple):
    """An attribute of which only `reduce(value)` is stored. `build` gets that, by stored name."""

    attribute: str
    reduce: Callable[[Any], Any]


class Record:
    """How one class is stored. Its subclasses need records of their own.

    `fields` lists the stored names that are also the attributes' names, and a keyword gives the
    attribute of any other. Each object of a `shared` record is stored once and keeps its identity.
    `trim(value, keep)` gives what is stored in a value's place, and `check(value)` raises if one
    that was read must not be used.
    """

    def __init__(
        self,
        name: str,
        kind: type,
        fields: str = "",
        /,
        *,
        build: Callable[..., Any] | None = None,
        shared: bool = False,
        trim: Callable[[Any, Any], Any] | None = None,
        check: Callable[[Any], object] | None = None,
        **others: str | Reduced,
    ) -> None:
        self.name, self.kind, self.shared, self._build = name, kind, shared, build or kind
        self.trim, self._check = trim, check
        self.sources: dict[str, str | Reduced] = {field: field for field in fields.split()}
        self.sources |= others

    def split(self, value: Any) -> dict[str, Any]:
        return {
            field: getattr(value, source)
            if isinstance(source, str)
            else source.reduce(getattr(value, source.attribute))
            for field, source in self.sources.items()
        }

    def build(self, fields: dict[str, Any]) -> Any:
        names = {field: s if isinstance(s, str) else field for field, s in self.sources.items()}
        built = self._build(**{names[field]: value for field, value in fields.items()})
        if self._check is not None:
            self._check(built)
        return built


class Schema(NamedTuple):
    records: Sequence[Record]
    rules: Sequence[Rule]  # the first that fits a value is used


class Unsupported(TypeError):
    """No record or rule covers the value."""


class Encoder:
    """Gathers `arrays` and `shared`, which what it returns refers to by position. Records
    are trimmed if there is a `keep`."""

    def __init__(self, schema: Schema, arrays: Sequence[np.ndarray] = (), keep: Any = None) -> None:
        self.keep = keep
        self.records, self.rules = {r.kind: r for r in schema.records}, schema.rules
        self.arrays = list(arrays)
        self.shared: list[Any] = []
        self.stand_ins: set[str] = set()  # types in object arrays that were kept as text
        self._positions: dict[Any, int] = {}  # in `arrays`, by content
        self._seen: dict[
            int, tuple[Any, int]
        ] = {}  # holds each object, so that its id is not reused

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
            return {"array": self._position(value)}
        if record := self.records.get(type(value)):
            return self._shared(record, value) if record.shared else self._record(record, value)
        if isinstance(value, tuple) and type(value).__module__.startswith("polgp."):
            raise Unsupported(type(value).__name__)  # it would come back as a plain tuple
        for rule in self.rules:
            if isinstance(value, rule.kind):
                return {rule.tag: [self(part) for part in rule.split(value)]}
        if type(value).__name__ in self.stand_ins:  # as a level of such a column
            return str(value)
        raise Unsupported(type(value).__name__)

    def _position(self, array: np.ndarray) -> int:
        """Equal arrays, such as a column and its cleaned copy, are stored once."""
        digest = hashlib.sha256(
            np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        ).digest()
        key = array.dtype, array.shape, array.flags.f_contiguous and array.ndim > 1, digest
        if key not in self._positions:
            self._positions[key] = len(self.arrays)
            self.arrays.append(array)
        return self._positions[key]

    def _record(self, record: Record, value: Any) -> Any:
        if record.trim is not None and self.keep is not None:
            value = record.trim(value, self.keep)
        fields = record.split(value).items()
        plain = {name: float(v) if isinstance(v, np.float64) else v for name, v in fields}
        return {record.name: {name: self(part) for name, part in plain.items()}}

    def _shared(self, record: Record, value: Any) -> Any:
        if id(value) not in self._seen:
            self.shared.append(self._record(record, value))
            self._seen[id(value)] = value, len(self.shared) - 1
        return {"shared": self._seen[id(value)][1]}

    def _cell(self, value: Any) -> Any:
        try:
            return self(value)
        except (Unsupported, RecursionError):
            self.stand_ins.add(type(value).__name__)
            return str(value)


class Decoder:
    """Turns a node of JSON back into its value, given the file's `arrays` and `shared` nodes."""

    def __init__(
        self, schema: Schema, arrays: Sequence[np.ndarray], shared: Sequence[Any] = ()
    ) -> None:
        self.records = {record.name: record for record in schema.records}
        self.rules, self.arrays = {rule.tag: rule for rule in schema.rules}, arrays
        self._used: set[int] = set()
        self._room = _FREE_BYTES + _MOST_COPIES * sum(array.nbytes for array in arrays)
        self.shared: list[Any] = []
        for node in shared:  # each refers only to earlier ones
            if not self.records[next(iter(node))].shared:  # lists of lists would double in size
                raise ValueError("it shares what cannot be shared")
            self.shared.append(self(node))

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, parts),) = node.items()
        if isinstance(parts, dict):
            return self.records[tag].build({name: self(part) for name, part in parts.items()})
        if tag == "float":
            return float(parts)
        if tag == "array":
            return self._array(parts)
        if tag == "shared":
            return self.shared[parts]
        if tag == "objects":
            return np.fromiter(map(self, parts[1]), object, len(parts[1])).reshape(parts[0])
        return self.rules[tag].build(*self(parts))

    def _array(self, position: int) -> np.ndarray:
        array = self.arrays[position]
        if position not in self._used:
            self._used.add(position)
            return array
        self._room -= array.nbytes
        if self._room < 0:
            require_trust("it would take far more memory than its arrays do")
        return array.copy("K")  # arrays that were only equal must not become one

"""What a report is made of, in no particular format. All text in blocks is unescaped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from polgp.report.cells import named

_SHORT_LABEL = 24  # a term and its only contrast share a line up to this length


@dataclass(frozen=True)
class Row:
    labels: tuple[str, ...]
    cells: tuple[str, ...]  # empty in a sub-heading
    beneath: tuple[str, ...] = ()  # a second line of cells, such as standard errors
    ruled: bool = False  # a line above it
    indented: bool = False
    footing: bool = False  # a fact about a whole column, such as N


@dataclass(frozen=True, eq=False)
class Table:
    """Cells that are already text, in a form that every format can write."""

    title: str
    stubs: tuple[str, ...]  # headings of the label columns; there is at least one
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    values: pd.DataFrame  # the same content unrounded, for CSV
    caption: str = ""  # a sentence under the title
    word_columns: frozenset[int] = frozenset()  # columns that hold no numbers

    def lines(self) -> Iterator[Row]:
        """The rows as printed: second lines written out, and repeated leading labels blank."""
        above: tuple[str, ...] = ()
        for row in self.rows:
            same = 0
            while same < len(above) - 1 and row.labels[same] == above[same]:
                same += 1
            yield replace(row, labels=("",) * same + row.labels[same:])
            if row.beneath:
                yield Row(("",) * len(row.labels), row.beneath, footing=row.footing)
            above = row.labels

    def cells(self, column: int) -> list[str]:
        return [line.cells[column] for line in self.lines() if line.cells]

    def nested(self) -> "Table":
        """A narrower table, with all label columns but the last turned into sub-headings."""
        if len(self.stubs) == 1:
            return self
        rows = []
        for outer, members in groupby(self.rows, lambda row: row.labels[:-1]):
            heading = ", ".join(
                named(stub, value) if stub else value
                for stub, value in zip(self.stubs, outer, strict=False)
                if value
            )
            group = list(members)
            last = group[0].labels[-1]
            joined = ": ".join(filter(None, [heading, last]))
            is_short = len(joined) <= _SHORT_LABEL and not self.stubs[-1]
            if len(group) == 1 and (is_short or not last):
                rows.append(replace(group[0], labels=(joined,)))
                continue
            if heading:
                rows.append(Row((heading,), ()))
            rows += [replace(row, labels=row.labels[-1:], indented=bool(heading)) for row in group]
        return replace(self, stubs=self.stubs[-1:], rows=tuple(rows))

    def panels(self, widths: Sequence[float], room: float) -> list["Table"]:
        """The fewest tables, of about equally many columns, whose `widths` each fit the room."""
        parts = [np.arange(len(widths))]
        while len(parts) < len(widths) and max(np.take(widths, p).sum() for p in parts) > room:
            parts = np.array_split(np.arange(len(widths)), len(parts) + 1)
        return [self._part(p[0], p[-1] + 1) for p in parts] if len(parts) > 1 else [self]

    def _part(self, start: int, stop: int) -> "Table":
        span = slice(start, stop)
        rows = tuple(replace(r, cells=r.cells[span], beneath=r.beneath[span]) for r in self.rows)
        words = frozenset(j - start for j in self.word_columns if start <= j < stop)
        return replace(self, columns=self.columns[span], rows=rows, word_columns=words)


@dataclass(frozen=True)
class Fields:
    """Named facts, such as the head of a summary."""

    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Notes:
    paragraphs: tuple[str, ...]


Block = Table | Fields | Notes

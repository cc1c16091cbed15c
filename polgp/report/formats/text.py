"""Plain text within 80 columns. Nothing is ever cut: long labels wrap or take their own line."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from polgp.report.blocks import Block, Fields, Row, Table
from polgp.report.cells import split_at_point

WIDTH = 80
_GAP = "  "
_LEAST_STUB = 12


def render(title: str, blocks: Sequence[Block]) -> str:
    bodies = [_table(block) if isinstance(block, Table) else [] for block in blocks]
    has_fields = any(isinstance(block, Fields) for block in blocks)
    width = WIDTH if has_fields else max((len(line) for body in bodies for line in body), default=0)
    lines = _wrap(title)
    if has_fields:
        lines = [line.center(WIDTH) for line in lines]
    lines.append("=" * width)
    for block, body in zip(blocks, bodies, strict=True):
        if isinstance(block, Fields):
            lines += [*_fields(block), "=" * width]
        elif isinstance(block, Table):
            if block.title:
                lines += ["", *_wrap(block.title), *_wrap(block.caption), "-" * len(body[-1])]
            lines += body if block.title else [*body[:-1], "=" * width]
        else:
            lines += [""] if has_fields else []
            lines += [line for note in block.paragraphs for line in _wrap(note, hang=_GAP)]
    return "\n".join(line.rstrip() for line in lines)


def _wrap(text: str, width: int = WIDTH, first: str = "", hang: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=hang,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _fields(fields: Fields) -> Iterator[str]:
    """Short pairs two to a line, flush right as in statsmodels; the first alone, long ones last."""
    half = WIDTH // 2 - 2
    waiting, long = "", []
    for position, (key, value) in enumerate(fields.pairs):
        if position == 0 or len(key) + len(value) + 2 > half:
            lines = _wrap(_breakable(f"{key}: {value}"), hang=_GAP)
            if position == 0:
                yield from lines
            else:
                long += lines
            continue
        pair = f"{key}:" + value.rjust(half - len(key) - 1)
        if waiting:
            yield waiting + pair.rjust(WIDTH - half)
        waiting = "" if waiting else pair
    yield from [waiting] if waiting else []
    yield from long


def _breakable(text: str) -> str:
    """A formula typed without spaces gets some, where it could not be wrapped otherwise."""
    too_long = rf"\S{{{WIDTH - len(_GAP) + 1},}}"
    return re.sub(too_long, lambda run: run[0].replace("+", " + ").replace(",", ", "), text)


class _Column:
    """Pads a column's cells to one width, on the decimal point if `aligned`."""

    def __init__(self, table: Table, position: int, aligned: bool) -> None:
        self.position = position
        self.words = position in table.word_columns
        self.aligned = aligned and not self.words
        cells = table.cells(position)
        self.fraction = max((len(split_at_point(cell)[1]) for cell in cells), default=0)
        widest = max((len(self._on_point(cell)) for cell in cells), default=0)
        self.heading = _wrap(table.columns[position], max(widest, 12))
        self.width = max([widest, *map(len, self.heading)])

    def _on_point(self, cell: str) -> str:
        whole, fraction = split_at_point(cell)
        return whole + fraction.ljust(self.fraction) if self.aligned else cell

    def pad(self, text: str) -> str:
        return _GAP + (text.ljust(self.width) if self.words else text.rjust(self.width))

    def cell(self, row: Row) -> str:
        return self.pad(self._on_point(row.cells[self.position]))


def _span(columns: Sequence[_Column]) -> int:
    return sum(len(_GAP) + column.width for column in columns)


def _stub_widths(table: Table) -> list[int]:
    labels = [table.stubs] + [
        (_GAP * row.indented + row.labels[0], *row.labels[1:]) for row in table.rows if row.cells
    ]
    return [max(map(len, column)) for column in zip(*labels, strict=True)]


def _table(table: Table) -> list[str]:
    """The first layout that fits: as it is, nested, unaligned, or in several panels."""
    positions = range(len(table.columns))
    columns = [_Column(table, j, aligned=True) for j in positions]
    widths = _stub_widths(table)
    if sum(widths) + len(_GAP) * (len(widths) - 1) + _span(columns) <= WIDTH:
        return _panel(table, widths, columns)

    table = table.nested()
    (wanted,) = _stub_widths(table)
    room = WIDTH - min(wanted, _LEAST_STUB)
    tight = [_Column(table, j, aligned=False) for j in positions]
    if _span(columns) > room >= _span(tight):
        columns = tight
    panels: list[list[_Column]] = [[]]
    for column in columns:
        if panels[-1] and _span([*panels[-1], column]) > room:
            panels.append([])
        panels[-1].append(column)
    stub = max(min(wanted, WIDTH - max(map(_span, panels))), 1)
    return [line for panel in panels for line in _panel(table, [stub], panel)]


def _panel(table: Table, widths: Sequence[int], columns: Sequence[_Column]) -> list[str]:
    stub = sum(widths) + len(_GAP) * (len(widths) - 1)
    rule = "-" * (stub + _span(columns))

    def labelled(row: Row, cells: str) -> list[str]:
        indent = _GAP * row.indented
        labels = (indent + row.labels[0], *row.labels[1:])
        text = _GAP.join(map(str.ljust, labels, widths)).rstrip()
        if len(text) <= stub:
            return [text.ljust(stub) + cells]
        return [*_wrap(text.strip(), first=indent, hang=indent + _GAP), " " * stub + cells]

    depth = max([1, *(len(column.heading) for column in columns)])
    headings = [
        "".join(column.pad(([""] * depth + column.heading)[level]) for column in columns)
        for level in range(-depth, 0)
    ]
    lines = [" " * stub + heading for heading in headings[:-1]]
    lines += [*labelled(Row(table.stubs, ()), headings[-1]), rule]
    for row in table.lines():
        lines += [rule] if row.ruled else []
        if row.cells or not table.columns:
            lines += labelled(row, "".join(column.cell(row) for column in columns))
        else:
            lines += _wrap(row.labels[0], hang=_GAP * 2)
    return [*lines, rule]

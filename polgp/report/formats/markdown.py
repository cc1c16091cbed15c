"""Markdown with pipe tables."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from polgp.report.blocks import Block, Fields, Table


def render(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"### {_escape(title)}"] if title else []
    for block in blocks:
        if isinstance(block, Table):
            parts += [f"#### {_escape(block.title)}"] if block.title else []
            parts += [_paragraph(block.caption)] if block.caption else []
            parts.append(_table(block))
        elif isinstance(block, Fields):
            parts.append("\n".join(f"- {_paragraph(f'{k}: {v}')}" for k, v in block.pairs))
        else:
            parts += map(_paragraph, block.paragraphs)
    return "\n\n".join(parts)


def _escape(text: str) -> str:
    # Entities for the characters that not every dialect lets a backslash escape.
    text = re.sub(r"[\\`*_\[\]{}|#]", r"\\\g<0>", escape(text, quote=False))
    return text.replace("$", "&#36;").replace("~", "&#126;")


def _paragraph(text: str) -> str:
    """Escaped, and not to be taken for an item of a list."""
    return re.sub(r"^([-+])|^(\d+)([.)] )", r"\2\\\1\3", _escape(text.strip()))


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _table(table: Table) -> str:
    sides = [":--" if j in table.word_columns else "--:" for j in range(len(table.columns))]
    lines = [
        _line(map(_escape, table.stubs + table.columns)),
        _line([":--"] * len(table.stubs) + sides),
    ]
    for row in table.lines():
        cells = list(map(_escape, row.labels + (row.cells or ("",) * len(sides))))
        lines.append(_line(["&emsp;" * row.indented + cells[0], *cells[1:]]))
    return "\n".join(lines)

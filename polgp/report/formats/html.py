"""HTML with inline styles, which survive notebooks and pasting, on light or dark pages."""

from collections.abc import Sequence
from html import escape

from polgp.report.blocks import Block, Fields, Table
from polgp.report.cells import split_at_point

_TABLE = (
    '<table style="border-collapse:collapse;margin:0.4em 0;border-top:2px solid;'
    'border-bottom:2px solid;font-variant-numeric:tabular-nums">'
)
_LEFT = "padding:0.1em 0.7em;text-align:left"
_RIGHT = "padding:0.1em 0.7em;text-align:right;white-space:nowrap"
_CENTRE = "padding:0.1em 0.7em;text-align:center"
_SMALL = '<p style="margin:0.2em 0;max-width:50em;font-size:0.9em">'


def render(title: str, blocks: Sequence[Block]) -> str:
    lines = ['<div class="polgp-report">']
    lines += [f"<p><strong>{escape(title)}</strong></p>"] if title else []
    for block in blocks:
        if isinstance(block, Table):
            lines += _table(block)
        elif isinstance(block, Fields):
            rows = [
                f'<tr><th scope="row" style="{_LEFT}">{escape(key)}</th>'
                f'<td style="{_LEFT}">{escape(value)}</td></tr>'
                for key, value in block.pairs
            ]
            lines += [_TABLE, *rows, "</table>"]
        else:
            lines += [f"{_SMALL}{escape(note)}</p>" for note in block.paragraphs]
    # A fragment declares no encoding, so it is safest as ASCII.
    return "\n".join([*lines, "</div>"]).encode("ascii", "xmlcharrefreplace").decode()


def _fraction_width(cell: str) -> float:
    """Width from the decimal point on, in digits. Punctuation is about half as wide."""
    return sum({".": 0.5, ")": 0.6, "-": 0.6, "*": 0.85}.get(c, 1) for c in split_at_point(cell)[1])


def _table(table: Table) -> list[str]:
    positions = range(len(table.columns))
    widest = [max(map(_fraction_width, table.cells(j)), default=0) for j in positions]

    def cell(j: int, text: str) -> str:
        if j in table.word_columns:
            return f'<td style="{_LEFT}">{escape(text)}</td>'
        gap = widest[j] - _fraction_width(text)
        return f'<td style="{_RIGHT};padding-right:calc(0.7em + {gap:.2f}ch)">{escape(text)}</td>'

    sides = [_LEFT] * len(table.stubs)
    sides += [_LEFT if j in table.word_columns else _CENTRE for j in positions]
    headings = "".join(
        f'<th scope="col" style="{side}">{escape(heading)}</th>'
        for side, heading in zip(sides, table.stubs + table.columns, strict=True)
    )
    lines = []
    if table.title:
        lines.append(f'<p style="margin:1em 0 0"><strong>{escape(table.title)}</strong></p>')
    if table.caption:
        lines.append(f"{_SMALL}{escape(table.caption)}</p>")
    lines += [_TABLE, f'<thead><tr style="border-bottom:1px solid">{headings}</tr></thead><tbody>']
    for row in table.lines():
        style = _LEFT + ";font-weight:normal" + ";padding-left:1.7em" * row.indented
        labels = [f'<th scope="row" style="{style}">{escape(text)}</th>' for text in row.labels]
        cells = map(cell, positions, row.cells or [""] * len(positions))
        start = '<tr style="border-top:1px solid">' if row.ruled else "<tr>"
        lines.append("".join([start, *labels, *cells, "</tr>"]))
    return [*lines, "</tbody></table>"]

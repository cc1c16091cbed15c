"""Word documents, through python-docx."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polgp.report.blocks import Block, Fields, Row, Table
from polgp.report.cells import split_at_point

# Lengths are in points.
_FONT = 9
_CHARACTER = 5
_DIGIT = 5  # rounded up, because a number that wraps is misread
_MARGINS = 14  # of a cell, left and right together
_TEXT_WIDTH = 468
_LEAST_STUB = 80


def write(title: str, blocks: Sequence[Block], path: Path) -> None:
    try:
        import docx
    except ImportError as error:
        raise ImportError(
            "Word output needs python-docx. Run `pip install python-docx`, "
            "or save as .html, which Word also opens."
        ) from error
    from docx.shared import Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    section = document.sections[0]
    section.left_margin = section.right_margin = Pt(72)
    style: Any = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(_FONT)
    style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(2), 1

    def heading(text: str, bold: bool) -> None:
        if text:
            paragraph = document.add_paragraph()
            paragraph.add_run(text).bold = bold
            paragraph.paragraph_format.keep_with_next = True

    heading(title, bold=True)
    for block in blocks:
        if isinstance(block, Table):
            if block.title:
                document.add_paragraph()
            heading(block.title, bold=True)
            heading(block.caption, bold=False)
            for position, panel in enumerate(_panels(block)):
                if position:  # Word joins tables that touch
                    document.add_paragraph()
                _table(document, panel)
        elif isinstance(block, Fields):
            for key, value in block.pairs:
                document.add_paragraph(f"{key}: {value}")
        else:
            for note in block.paragraphs:
                document.add_paragraph(note)
    document.save(str(path))


def _part_widths(table: Table, column: int) -> list[int]:
    """The widest parts of a column's cells before and after the decimal point."""
    parts = [("", ""), *map(split_at_point, table.cells(column))]
    return [_DIGIT * max(map(len, side)) for side in zip(*parts, strict=True)]


def _widths(table: Table) -> list[int]:
    labels = zip(table.stubs, *(row.labels for row in table.rows if row.cells), strict=True)
    widths = [_CHARACTER * (max(map(len, column)) + 2) for column in labels]
    widths += [
        max(sum(_part_widths(table, j)), _CHARACTER * max(map(len, name.split(" "))))
        for j, name in enumerate(table.columns)
    ]
    return [width + _MARGINS for width in widths]


def _panels(table: Table) -> list[Table]:
    if sum(_widths(table)) <= _TEXT_WIDTH:
        return [table]
    stub, *widths = _widths(table.nested())
    return table.nested().panels(widths, _TEXT_WIDTH - min(stub, _LEAST_STUB))


def _table(document: Any, table: Table) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
    from docx.shared import Pt

    widths = _widths(table)
    widths[0] = min(widths[0], max(_TEXT_WIDTH - sum(widths[1:]), _LEAST_STUB))
    stubs = len(table.stubs)
    points = {}
    for j in set(range(len(table.columns))) - table.word_columns:
        whole, fraction = _part_widths(table, j)
        points[stubs + j] = (widths[stubs + j] - _MARGINS + whole - fraction) / 2

    grid = document.add_table(rows=0, cols=len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width)
    rows = [Row(table.stubs, table.columns), *table.lines()]
    for i, row in enumerate(rows):
        cells = grid.add_row().cells
        if not row.cells:
            cells[0].merge(cells[-1])
        for j, (cell, text) in enumerate(zip(cells, row.labels + row.cells, strict=False)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text)
            if j == 0 and row.indented:
                paragraph.paragraph_format.left_indent = Pt(2 * _CHARACTER)
            elif j in points and i == 0:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            elif j in points:
                tab_stops = paragraph.paragraph_format.tab_stops
                tab_stops.add_tab_stop(Pt(points[j]), WD_TAB_ALIGNMENT.DECIMAL)
            _rule(cell, top=i <= 1 or row.ruled, bottom=i == len(rows) - 1)


def _rule(cell: Any, **sides: bool) -> None:
    """Draw lines along a cell. python-docx has no call for it."""
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    lines = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides if sides[side])
    borders = parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>")
    cell._tc.get_or_add_tcPr().append(borders)

"""LaTeX that needs booktabs and no other package."""

import re
import unicodedata
from collections.abc import Sequence

from polgp.report.blocks import Block, Fields, Row, Table
from polgp.report.cells import split_at_point

_ROWS_PER_PAGE = 42  # a tabular cannot break across pages
_LONGEST_LABEL = 18  # in a table that is too wide, longer ones wrap
_CHARACTERS_PER_LINE = 76  # in \small, on the text width of the article class

_LOWER_GREEK = (
    r"\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \varsigma \sigma \tau \upsilon \phi \chi \psi \omega"
)
_UPPER_GREEK = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma T \Upsilon \Phi X \Psi "
    r"\Omega"
)
_SYMBOLS = r"\leq \geq \approx \neq \infty \ell \partial"
_MATH = {
    **dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _LOWER_GREEK.split(), strict=True)),
    **dict(zip("ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ", _UPPER_GREEK.split(), strict=True)),
    **dict(zip("≤≥≈≠∞ℓ∂", _SYMBOLS.split(), strict=True)),
    **{"−": "-", "<": "<", ">": ">", "|": "|", "~": r"\sim"},
}
_ESCAPES = str.maketrans(
    {
        **{character: f"${command}$" for character, command in _MATH.items()},
        **{character: "\\" + character for character in "&%$#_{}"},
        # At the start of a row, [ and * would be read as arguments of the \\ before them.
        **{character: "{" + character + "}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
    }
)


def escape(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    return re.sub(r"-(?=-)", "-{}", text)  # two hyphens would become a dash


def render(title: str, blocks: Sequence[Block]) -> str:
    lines = [r"\begin{center}", r"\small"]
    lines += [rf"\textbf{{{escape(title)}}}\par\nopagebreak\medskip"] if title else []
    for block in blocks:
        if isinstance(block, Table):
            lines += _table(block)
        elif isinstance(block, Fields):
            lines += [r"\begin{tabular}{@{}lp{0.6\linewidth}@{}}", r"\toprule"]
            lines += [
                rf"{escape(k)} & \raggedright {escape(v)} \tabularnewline" for k, v in block.pairs
            ]
            lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
        else:
            lines += map(_note, block.paragraphs)
    return "\n".join([*lines, r"\end{center}"])


def _note(text: str) -> str:
    return rf"{{\footnotesize\raggedright {escape(text)}\par}}"


def _width(table: Table) -> int:
    """A rough width in characters."""
    lines = [row.labels + row.cells for row in table.lines() if row.cells]
    columns = zip(table.stubs + table.columns, *lines, strict=True)
    return sum(max(map(len, column)) + 2 for column in columns)


def _table(table: Table) -> list[str]:
    if _width(table) > _CHARACTERS_PER_LINE:
        table = table.nested()
    # A number fills two columns that meet at its decimal point.
    words = [j in table.word_columns for j in range(len(table.columns))]
    layout = "l" * len(table.stubs) + "".join("l" if word else "r@{}l" for word in words)
    headings = [escape(stub) for stub in table.stubs] + [
        escape(name) if word else rf"\multicolumn{{2}}{{c}}{{{escape(name)}}}"
        for name, word in zip(table.columns, words, strict=True)
    ]
    excess = _width(table) - _CHARACTERS_PER_LINE
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}" * (excess > 0)
    top = [rf"{{{size}\begin{{tabular}}{{{layout}}}", r"\toprule", _line(headings), r"\midrule"]
    bottom = [r"\bottomrule", r"\end{tabular}}\par\medskip"]

    lines = [rf"\textbf{{{escape(table.title)}}}\par\nopagebreak"] if table.title else []
    lines += [_note(table.caption) + r"\nopagebreak"] if table.caption else []
    lines += [r"\smallskip", *top]
    on_page = 0
    for row in table.lines():
        if on_page >= _ROWS_PER_PAGE and any(row.labels):
            lines += [*bottom, *top]
            on_page = 0
        lines += [r"\midrule"] if row.ruled else []
        lines.append(_row(row, words, wrap=excess > 10))
        on_page += 1
    return lines + bottom


def _line(cells: Sequence[str]) -> str:
    line = " & ".join(cells) + r" \\"
    return "{}" + line if line.startswith("(") else line  # booktabs rules look ahead for (


def _row(row: Row, words: Sequence[bool], wrap: bool) -> str:
    labels = [escape(text) for text in row.labels]
    if not row.cells:
        span = len(labels) + 2 * len(words) - sum(words)
        return _line([rf"\multicolumn{{{span}}}{{l}}{{{labels[0]}}}"])
    if wrap and len(row.labels[0]) > _LONGEST_LABEL:
        labels[0] = rf"\parbox[b]{{9em}}{{\raggedright\strut {labels[0]}}}"
    labels[0] = r"\quad " * row.indented + labels[0]
    cells = [escape(c) if word else _number(c) for c, word in zip(row.cells, words, strict=True)]
    return _line(labels + cells)


def _number(cell: str) -> str:
    whole, fraction = split_at_point(cell)
    digits = fraction.rstrip("*")
    stars = fraction.removeprefix(digits)
    digits = re.sub(
        r"e([+-]\d+)", lambda power: rf"${{\times}}10^{{{int(power[1])}}}$", escape(digits)
    )
    return escape(re.sub(r"^-", "−", whole)) + "&" + digits + (f"$^{{{stars}}}$" if stars else "")

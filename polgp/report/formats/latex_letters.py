"""Letters that pdflatex lacks, built from those that it has, with no package.

The table's source keeps the user's letters. Definitions before it tell pdflatex how to draw them;
XeLaTeX and LuaLaTeX ignore these, and a font package's own definitions come first. A table with
letters of another script says which engine it needs.
"""

import unicodedata

from polgp.report.formats.latex_text import escape

# pdflatex knows these, but its default font encoding does not hold them.
_IN_T1 = {
    letter: command
    for letters, commands in [
        ("ðÐþÞđĐŋŊ", r"\dh \DH \th \TH \dj \DJ \ng \NG"),
        ("«»‹›", r"\guillemotleft \guillemotright \guilsinglleft \guilsinglright"),
        ("„‚˛", r"\quotedblbase \quotesinglbase \k{}"),
        ("ąĄęĘįĮųŲǫǪ", r"\k{a} \k{A} \k{e} \k{E} \k{i} \k{I} \k{u} \k{U} \k{o} \k{O}"),
    ]
    for letter, command in zip(letters, commands.split(), strict=True)
}
_ABOVE = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c",
        "`'^~=u.\"rHv",
        strict=True,
    )
)
_BELOW = {"\u0323": "d", "\u0326": "textcommabelow", "\u0327": "c", "\u0331": "b"}
_SIGNS = "′″↔⇒⇔√∑∏∈∩∪∆≡∼∝≪≫∗⋅✓"
_COMMANDS = (
    r"' '' \leftrightarrow \Rightarrow \Leftrightarrow \surd \Sigma \Pi \in \cap \cup \Delta "
    r"\equiv \sim \propto \ll \gg \ast \cdot \surd"
)
# Beyond Latin Extended-A, what LaTeX itself defines.
_STANDARD_SIGNS = "ƒȷˆˇ฿ẞ‐‑‒–—―‖‘’“”†‡•‰‱※‽⁎⁒₡₤₦₩₫€₱℗℞℧℮←↑→↓␢␣◦◯♪⟨⟩\u3008\u3009\u200c\ufeff"
_ENGINE = "Use xelatex or lualatex, with fontspec and a font that has this table's letters"
_HOOK, _HORN = "\u0309", "\u031b"


def _turned(letter: str, scale: float) -> str:
    """Upside down, and `scale` times as large."""
    return (
        rf"\hbox{{\setbox0\hbox{{{letter}}}\kern{scale}\wd0\raise{scale}\ht0\hbox{{\pdfsave"
        rf"\pdfsetmatrix{{-{scale} 0 0 -{scale}}}\rlap{{\smash{{{letter}}}}}\pdfrestore}}}}"
    )


def _over(letter: str, mark: str, height: float) -> str:
    return rf"{{\ooalign{{{letter}\cr\hidewidth\raise{height:.2f}ex\hbox{{{mark}}}\hidewidth}}}}"


_DRAWN = {
    **dict.fromkeys("əǝ", _turned("e", 1)),
    "Ə": _turned("e", 1.55),
    "ɔ": _turned("c", 1),
    "Ɔ": _turned("C", 1),
    "ɛ": r"$\varepsilon$",
    "Ɛ": r"$\mathcal{E}$",
    "ħ": _over("h", r"\={}\kern.2em", 0),
    "Ħ": _over("H", "--", 0.55),
    "ŧ": _over("t", "-", 0),
    "Ŧ": _over("T", "-", 0.3),
    "⁄": "/",
    **dict(zip("₹₽₺₴₪₼₸", ["INR", "RUB", "TRY", "UAH", "ILS", "AZN", "KZT"], strict=True)),
    **dict.fromkeys("ʻʿ", "`"),
    **dict.fromkeys("ʼʾ", "'"),
    **dict.fromkeys("\u200b\u200e\u200f\u2060", ""),
    **{sign: f"${command}$" for sign, command in zip(_SIGNS, _COMMANDS.split(), strict=True)},
}


def definitions(source: str) -> list[str]:
    """Lines that define the letters of `source` which pdflatex may lack, until the group ends."""
    lines, lacking = [], dict[str, str]()
    for letter in sorted({letter for letter in source if not letter.isascii()}):
        name = _macro(letter)
        if letter in _IN_T1:
            drawing = rf"{{\fontencoding{{T1}}\selectfont{_IN_T1[letter]}}}"
            lines.append(rf"\expandafter\def\csname {name}{{{drawing}}}%")
        elif _is_standard(letter):
            continue
        elif (drawn := _drawing(letter)) is None:
            lacking.setdefault(unicodedata.name(letter, "").partition(" ")[0], letter)  # its script
        else:
            lines.append(
                rf"\ifcsname {name}\else\expandafter\def\csname {name}"
                rf"{{\leavevmode{_searchable(letter, drawn)}}}\fi"
            )
    return _engine_checks(list(lacking.values())) + lines


def _macro(letter: str) -> str:
    r"""What follows \csname in the name under which pdflatex looks a character up."""
    return rf"u8:\detokenize{{{letter}}}\endcsname"


def _engine_checks(letters: list[str]) -> list[str]:
    """Under pdflatex an error, unless a package has defined the letter. The other engines would
    leave out in silence a letter that the font lacks, so they warn."""
    lines = [f"% This table has {' '.join(letters)}. {_ENGINE}."] if letters else []
    for letter in letters:
        which = f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip()
        lines.append(
            rf"\ifdefined\Umathcode\iffontchar\font{ord(letter)} \else"
            rf"\PackageWarning{{polgp}}{{The main font lacks {which}}}\fi"
            rf"\else\ifcsname {_macro(letter)}\else"
            rf"\PackageError{{polgp}}{{{_ENGINE}: {which}}}{{}}\fi\fi"
        )
    return lines


def _is_standard(letter: str) -> bool:
    return letter in _STANDARD_SIGNS or (letter <= "ž" and letter not in "ħĦŧŦĿŀŉ")


def _searchable(letter: str, drawing: str) -> str:
    """So that a search of the PDF, or a copy from it, finds the letter and not its parts."""
    code = letter.encode("utf-16-be").hex()
    start = rf"\pdfliteral page{{/Span<</ActualText<feff{code}>>>BDC}}"
    return rf"{start}{{{drawing}}}\pdfliteral page{{EMC}}"


def _drawing(letter: str) -> str | None:
    """None for a letter of another script."""
    if letter in _DRAWN:
        return _DRAWN[letter]
    if letter in _ABOVE:  # on a letter that has no composed form
        return rf"\llap{{\raise.5ex\hbox{{\{_ABOVE[letter]}{{}}}}}}"
    tag = unicodedata.decomposition(letter).partition(" ")[0]
    if not tag:
        return escape(letter) if escape(letter).isascii() or _is_standard(letter) else None
    if not tag.startswith("<"):
        return _accented(*unicodedata.normalize("NFD", letter))
    parts = [_drawing(part) for part in unicodedata.normalize("NFKC", letter)]
    if None in parts:
        return None
    command = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}.get(tag, "")
    return f"{command}{{{''.join(map(str, parts))}}}"


def _accented(base: str, *marks: str) -> str | None:
    drawing = _drawing(base)
    if drawing is None or not set(marks) <= {*_ABOVE, *_BELOW, _HOOK, _HORN}:
        return None
    above = [mark for mark in marks if mark in _ABOVE or mark == _HOOK]
    if above and base == "i":
        drawing = r"\i"
    for mark in filter(_BELOW.__contains__, marks):
        drawing = rf"\{_BELOW[mark]}{{{drawing}}}"
    height = 0.6 * (base.isupper() or base in "bdfhklt")
    for level, mark in enumerate(above):
        shape = r"\raise.8ex\hbox{\tiny'}" if mark == _HOOK else rf"\{_ABOVE[mark]}{{}}"
        drawing = _over(drawing, shape, height + 0.5 * level)
    if _HORN in marks:
        drawing += rf"\kern-.2em\raise{height - 0.3:.1f}ex\hbox{{'}}\kern-.05em"
    return drawing

"""Tables as LaTeX for the booktabs package. Every string is typeset as text."""

import re
import unicodedata
from collections.abc import Sequence

from bandwise._utils.errors import InputError
from bandwise.reporting.cells import FormattedNumber, FormattedTable, pad_columns

_ESCAPES = {character: "\\" + character for character in "&%$#_{}"}
_ESCAPES |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # The default text font has no straight double quote.
    "[": "{[}",  # At the start of a row, these two would be arguments of the preceding \\.
    "*": "{*}",
}
# pdfLaTeX reads accented Latin letters as UTF-8, but has these characters only in math mode.
_SYMBOL_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi "
    "Omega le ge ne approx infty surd in sum partial"
)
_SYMBOLS = zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ≤≥≠≈∞√∈∑∂", _SYMBOL_NAMES.split(), strict=True)
_ESCAPES |= {symbol: rf"\ensuremath{{\{name}}}" for symbol, name in _SYMBOLS}
_ESCAPES |= {"−": r"\ensuremath{-}"}
_ESCAPES |= {digit: rf"\textsubscript{{{i}}}" for i, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_ESCAPES |= {digit: rf"\textsuperscript{{{i}}}" for i, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_TRANSLATION = str.maketrans(_ESCAPES)


def render_latex(
    caption: str, tables: Sequence[FormattedTable], notes: Sequence[str], label: str | None
) -> str:
    """Return a `table` float with a `tabular` for each of `tables`, and the notes below them."""
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./-]+", label)):
        raise InputError(f"label must consist of letters, digits and _:./-, got {label!r}")
    lines = [r"\begin{table}[htbp]", r"\centering"]
    if caption or label:
        lines.append(rf"\caption{{{_escape_latex(caption)}}}")
    if label:
        lines.append(rf"\label{{{label}}}")
    blocks = [_render_tabular(table) for table in tables]
    if notes:
        paragraphs = "\\par\n".join(map(_escape_latex, notes))
        blocks.append(f"\\parbox{{0.85\\linewidth}}{{\\footnotesize {paragraphs}}}")
    return "\n".join([*lines, "\n\\par\\medskip\n".join(blocks), r"\end{table}"]) + "\n"


def _escape_latex(text: str) -> str:
    escaped = unicodedata.normalize("NFC", text).translate(_TRANSLATION)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # Doubled, these form ligatures.


def _render_tabular(table: FormattedTable) -> str:
    cells = [list(map(_render_cell, row)) for row in (table.header, *table.rows, *table.footer)]
    lines = iter(pad_columns([row for row in cells if row], table.is_numeric))
    sections = [
        "\n".join(" & ".join(next(lines)) + r" \\" for _ in range(row_count))
        for row_count in (bool(table.header), len(table.rows), len(table.footer))
        if row_count
    ]
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.is_numeric) or "l"
    body = "\n\\midrule\n".join(sections)
    return f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{body}\n\\bottomrule\n\\end{{tabular}}"


def _render_cell(cell: str) -> str:
    if not isinstance(cell, FormattedNumber):
        return _escape_latex(cell)
    text = re.sub(r"(?<!e)-", "$-$", _escape_latex(cell)).replace("inf", r"$\infty$")
    text = re.sub(r"e([-+]\d+)", lambda match: rf"$\times 10^{{{int(match[1])}}}$", text)
    return text.replace("$$", "")

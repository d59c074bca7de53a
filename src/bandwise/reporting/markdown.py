"""Tables as GitHub-flavoured Markdown. Every string is rendered as text."""

import re
from collections.abc import Sequence
from html import escape

from bandwise.reporting.cells import FormattedNumber, FormattedTable, pad_columns

# The inline syntax of CommonMark, GitHub and Pandoc. An underscore within a word has no effect.
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]{}|~^$#@]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKER = re.compile(r"^(\d*)([-+.)])")  # Starts a list or a rule


def render_markdown(caption: str, tables: Sequence[FormattedTable], notes: Sequence[str]) -> str:
    blocks = [f"**{_escape_markdown(caption)}**"] if caption else []
    blocks += map(_render_table, tables)
    blocks += [_BLOCK_MARKER.sub(r"\1\\\2", _escape_markdown(note)) for note in notes]
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    return _INLINE_SYNTAX.sub(r"\\\g<0>", escape(text, quote=False))


def _render_table(table: FormattedTable) -> str:
    blank = [""] * len(table.is_numeric)  # Markdown has no table without a header.
    cells = [
        [cell if isinstance(cell, FormattedNumber) else _escape_markdown(cell) for cell in row]
        for row in (table.header or blank, *table.rows, *table.footer)
    ]
    _, header, *rows = pad_columns([["---"] * len(blank), *cells], table.is_numeric)
    rule = [
        ":".rjust(len(cell), "-") if is_numeric else ":".ljust(len(cell), "-")
        for cell, is_numeric in zip(header, table.is_numeric, strict=True)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

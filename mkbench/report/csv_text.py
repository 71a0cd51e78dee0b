"""Writes CSV, escaping text that a spreadsheet would take for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from mkbench.report.page import plain


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_field, row) for row in (header, *rows))
    return text.getvalue()


def _field(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""Formats figures as Markdown."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mkbench.spec.sweep import Shape

ABSENT = "n/a"
WIDTH = 100


def number(value: float | None, form: str = ".2f") -> str:
    return ABSENT if value is None else format(value, form)


def micros(value: float | None) -> str:
    """Format microseconds with three significant digits, or more from 1,000."""
    return number(value, ".2f" if not value or value < 10 else ".1f" if value < 100 else ".0f")


def times(ratio: float | None) -> str:
    return ABSENT if ratio is None else f"{ratio:.2f} x"


def mnk(shape: Shape) -> str:
    return f"{shape['m']}:{shape['n']}:{shape['k']}"


def short_commit(git: Mapping[str, Any]) -> str:
    """Name the commit of a checkout's state, as a record holds that."""
    return str(git.get("commit") or ABSENT)[:7]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Lay out a table whose first `left` columns are words, and whose others are numbers."""
    rule = "|" + "---|" * left + "--:|" * (len(header) - left)
    return "\n".join([_row(header), rule, *map(_row, rows)])


def _row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )

"""Defines the pages that reports write to: a terminal, or blocks for Markdown and HTML."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

Entry = str | tuple[str, str]  # text, or text and its style
T = TypeVar("T")
RowOf = Callable[[T], Sequence[Entry]]

STYLES = {
    **dict.fromkeys(("PASS", "FASTER", "ok"), "green"),
    **dict.fromkeys(("FAIL", "SLOWER", "wrong", "error", "fault", "timeout"), "bold red"),
    **dict.fromkeys(("NOT JUDGED", "CPU ONLY", "UNDECIDED"), "yellow"),
}


def plain(text: str) -> str:
    """Replace line breaks, control characters and whatever XML forbids by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+", " ", text)


def styled(word: str) -> Entry:
    return word, STYLES.get(word, "")


def figure(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def microseconds(value: float | None) -> str:
    return figure(value, ".0f" if value and value >= 1000 else ".2f")


class Page(Protocol):
    width: int

    def line(self, *entries: Entry) -> None: ...

    def note(self, text: str) -> None: ...

    def heading(self, text: str) -> None: ...

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Entry]], left: int = 1, gap: int = 2
    ) -> None:
        """Write a table whose first `left` columns are flush left, and the others flush right."""


def text_and_style(entry: Entry) -> tuple[str, str]:
    text, style = (entry, "") if isinstance(entry, str) else entry
    return plain(text), style


def capped_table(
    out: Page, header: list[str], row: RowOf[T], items: Sequence[T], most: int, left: int = 1
) -> None:
    """Write a row for each of the first `most` items, and say how many more there are."""
    out.table(header, map(row, items[:most]), left)
    if len(items) > most:
        out.note(f"And {len(items) - most} more, which --json lists.")


def columns_that_fit(
    first: Sequence[str], columns: Iterable[Sequence[Entry]], width: int, gap: int
) -> Iterator[tuple[list[str], list[Sequence[Entry]]]]:
    """Split columns into tables that fit the width, each of which repeats the column `first`.

    Every column begins with its name.
    """
    pages: list[list[Sequence[Entry]]] = [[]]
    used = margin = max(map(len, first))
    for column in columns:
        needed = gap + max(len(text_and_style(entry)[0]) for entry in column)
        if pages[-1] and used + needed > width:
            pages.append([])
            used = margin
        pages[-1].append(column)
        used += needed
    for page in pages:
        header, *rows = zip(first, *page, strict=True)
        yield [text_and_style(entry)[0] for entry in header], [*rows]


@dataclass(frozen=True)
class Block:
    kind: str  # "heading", "paragraph" or "table"
    rows: list[list[tuple[str, str]]]  # text and style; a table's first row is its header
    left: int = 0


@dataclass
class Blocks:
    """A page that keeps what is written to it."""

    width: int = 160
    blocks: list[Block] = field(default_factory=list)

    def line(self, *entries: Entry) -> None:
        if entries:
            self.blocks.append(Block("paragraph", [[*map(text_and_style, entries)]]))

    def note(self, text: str) -> None:
        self.line(text)

    def heading(self, text: str) -> None:
        self.blocks.append(Block("heading", [[text_and_style(text)]]))

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Entry]], left: int = 1, gap: int = 2
    ) -> None:
        cells = [[*map(text_and_style, row)] for row in (header, *rows)]
        self.blocks.append(Block("table", cells, left))


def verdict_line(out: Page, word: str, reason: str, at: str | None = None) -> None:
    out.line("VERDICT: ", styled(word), f" at {at}" if at else "", f" - {reason}")

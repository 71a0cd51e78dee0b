"""What a report is written to: a terminal, or blocks that become Markdown or HTML."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

Entry = str | tuple[str, str]  # text, or text and its style

STYLES = {
    **dict.fromkeys(("PASS", "FASTER", "ok"), "green"),
    **dict.fromkeys(("FAIL", "SLOWER", "wrong", "error", "fault", "timeout"), "bold red"),
    **dict.fromkeys(("NOT JUDGED", "CPU ONLY", "UNDECIDED"), "yellow"),
}


def plain(text: str) -> str:
    """One line, with no escape sequence in it, and nothing that XML forbids."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+", " ", text)


def styled(word: str) -> Entry:
    return word, STYLES.get(word, "")


def figure(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


class Page(Protocol):
    width: int

    def line(self, *entries: Entry) -> None: ...

    def note(self, text: str) -> None: ...

    def heading(self, text: str) -> None: ...

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Entry]], left: int = 1, gap: int = 2
    ) -> None:
        """The first `left` columns are flush left, and the others, of figures, flush right."""


def text_and_style(entry: Entry) -> tuple[str, str]:
    text, style = (entry, "") if isinstance(entry, str) else entry
    return plain(text), style


def columns_that_fit(
    first: Sequence[str], columns: Iterable[Sequence[Entry]], width: int, gap: int
) -> Iterator[tuple[list[str], list[Sequence[Entry]]]]:
    """The header and rows of as many tables as the width takes, each of which repeats `first`.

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

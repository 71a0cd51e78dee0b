"""Tables and lines that survive a pipe and NO_COLOR, and in which users' text stays text."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

WIDTH = 100
Entry = str | tuple[str, str]  # text, or text and its style

STYLES = {
    **dict.fromkeys(("PASS", "FASTER", "ok"), "green"),
    **dict.fromkeys(("FAIL", "SLOWER", "wrong", "error", "fault", "timeout"), "bold red"),
    **dict.fromkeys(("NOT JUDGED", "CPU ONLY", "UNDECIDED"), "yellow"),
}


def plain(text: str) -> str:
    """One line, with no escape sequence left in it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def styled(word: str) -> Entry:
    return word, STYLES.get(word, "")


def _text(entry: Entry) -> Text:
    text, style = (entry, "") if isinstance(entry, str) else entry
    return Text(plain(text), style)


class Terminal:
    def __init__(self) -> None:
        self._console = Console(width=None if sys.stdout.isatty() else WIDTH, highlight=False)

    def line(self, *entries: Entry) -> None:
        """Never broken, so that it can be searched for."""
        self._console.print(Text().join(map(_text, entries)), soft_wrap=True)

    def note(self, text: str) -> None:
        for line in _text(text).wrap(self._console, min(WIDTH, self._console.width)):
            self.line(line.plain.rstrip())

    def heading(self, text: str) -> None:
        self.line()
        self.line((text, "bold"))

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Entry]], left: int = 1, gap: int = 2
    ) -> None:
        """The first `left` columns are flush left, and the others, of figures, flush right."""
        table = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, gap))
        for index, name in enumerate(header):
            justify = index < left
            table.add_column(_text(name), justify="left" if justify else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(_text, row))
        for segments in self._console.render_lines(table, pad=False):
            line = Text.assemble(*((each.text, each.style or "") for each in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)

    def verdict(self, word: str, reason: str) -> None:
        self.line("VERDICT: ", styled(word), f" - {reason}")

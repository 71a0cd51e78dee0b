"""Tables and lines that survive a pipe and NO_COLOR, and in which users' text stays text."""

import io
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from mkbench.report.page import Entry, text_and_style, verdict_line

WIDTH = 100
_THEME = Theme(
    dict(faster="green", same="none", slower="red", undecided="yellow", failed="bold reverse red")
)


def _text(entry: Entry) -> Text:
    return Text(*text_and_style(entry))


class Terminal:
    width = WIDTH

    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond the locale's encoding
            sys.stdout.reconfigure(errors="replace")
        width = None if sys.stdout.isatty() else WIDTH
        self._console = Console(width=width, highlight=False, theme=_THEME)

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
        verdict_line(self, word, reason)

"""Prints tables and lines that survive a pipe and NO_COLOR, and never reads text as markup."""

import io
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from rich.cells import cell_len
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


def _widths(lines: Sequence[Sequence[Text]], room: int) -> list[int]:
    """Fit the widths by narrowing columns that can wrap, since rich would split a shape."""
    columns = [
        "\n".join(cell.plain for cell in column) for column in zip_longest(*lines, fillvalue=Text())
    ]
    widths = [min(room, max(map(cell_len, column.split("\n")))) for column in columns]
    words = [max(map(cell_len, column.split()), default=0) for column in columns]
    for _ in range(sum(widths) - room):
        if not (wider := [i for i, word in enumerate(words) if widths[i] > word]):
            break
        widths[max(wider, key=widths.__getitem__)] -= 1
    return widths


class Terminal:
    width = WIDTH

    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may lack a character
            sys.stdout.reconfigure(errors="replace")
        width = None if sys.stdout.isatty() else WIDTH
        self._console = Console(width=width, highlight=False, theme=_THEME)

    def line(self, *entries: Entry) -> None:
        """Print a line without wrapping it, so that it can be searched for."""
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
        names, *cells = self._fitted([[*map(_text, line)] for line in (header, *rows)], gap)
        for index, name in enumerate(names):
            table.add_column(name, justify="left" if index < left else "right", overflow="fold")
        for row in cells:
            table.add_row(*row)
        for segments in self._console.render_lines(table, pad=False):
            line = Text.assemble(*((each.text, each.style or "") for each in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)

    def verdict(self, word: str, reason: str) -> None:
        verdict_line(self, word, reason)

    def _fitted(self, lines: list[list[Text]], gap: int) -> list[list[Text]]:
        widths = _widths(lines, self._console.width - gap * (len(lines[0]) - 1))

        def broken(cell: Text, width: int) -> Text:
            if cell.cell_len <= width:
                return cell
            parts = cell.wrap(self._console, max(1, width))
            for part in parts:
                part.rstrip()
            return Text("\n").join(parts)

        return [[*map(broken, line, widths)] for line in lines]

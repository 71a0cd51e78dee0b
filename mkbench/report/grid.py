"""Shows a ratio for each shape, over two shape fields, coloured by its verdict."""

from collections.abc import Iterable

from mkbench.judge.grid import Grid, Square
from mkbench.judge.stats import FASTER, SAME, SLOWER, UNDECIDED
from mkbench.judge.verdict import count
from mkbench.report.page import Entry, Page, columns_that_fit
from mkbench.report.verdict import summary_text
from mkbench.spec.steps import Value
from mkbench.spec.sweep import value_text

_MARKS = {FASTER: "<", SAME: "=", SLOWER: ">", UNDECIDED: "?"}  # for where colour is lost
_LEGEND = "< faster, = same, > slower, ? undecided"
_GAP = 2


def show_grids(out: Page, grids: Iterable[Grid], regime: str) -> None:
    for grid in grids:
        where = "".join(f", {name}={_value(value)}" for name, value in grid.where.items())
        out.heading(f"Time of {grid.served} over that of {grid.over}, in {regime}{where}")
        _show_table(out, grid)
        figures = f"{summary_text(grid.summary)}; " if grid.summary else ""
        out.note(f"{figures}{grid.wrong} of {count(len(grid.squares), 'cell')} wrong")
        if any(square.word for square in grid.squares.values()):
            out.note(f"Verdicts: {_LEGEND}.")


def _show_table(out: Page, grid: Grid) -> None:
    first = [f"{grid.down.field} \\ {grid.across.field}", *map(_value, grid.down.values)]
    columns: list[list[Entry]] = [
        [_value(across), *(_entry(grid.squares.get((down, across))) for down in grid.down.values)]
        for across in grid.across.values
    ]
    for header, rows in columns_that_fit(first, columns, out.width, _GAP):
        out.table(header, rows, gap=_GAP)


def _value(value: Value | None) -> str:
    return "default" if value is None else value_text(value)


def _entry(square: Square | None) -> Entry:
    if square and square.failure:
        return f"{'baseline ' if square.of_baseline else ''}{square.failure}", "failed"
    if not (square and square.ratio):
        return "-"
    if not square.word:
        return f"{square.ratio:.2f}"
    return f"{square.ratio:.3f} {_MARKS[square.word]}", square.word.lower()

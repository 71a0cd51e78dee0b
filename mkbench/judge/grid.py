"""Lays out a sweep's served cells over two of its shape fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mkbench.judge.served import Served, grouped
from mkbench.judge.verdict import Summary, summary
from mkbench.record.types import FAILURES, Record
from mkbench.spec.steps import Value
from mkbench.spec.sweep import FLOOR, Shape, Variant

MAX_GAPS = 10_000  # places that no shape fills; scattered shapes leave about their number squared
Place = tuple[Value | None, Value | None]  # down and across; None where a shape omits the field


@dataclass(frozen=True)
class Axis:
    field: str
    values: tuple[Value | None, ...]


@dataclass(frozen=True)
class Square:
    ratio: float | None
    word: str | None  # the verdict against the baseline; the floor gives none
    failure: str | None  # the status of the served cell, or else of its baseline, if that failed
    of_baseline: bool = False


@dataclass(frozen=True)
class Grid:
    served: Variant
    over: Variant  # the baseline, or without one the floor
    where: dict[str, Value | None]  # the other fields that vary, which this grid holds still
    down: Axis
    across: Axis
    squares: dict[Place, Square]
    summary: Summary | None

    @property
    def wrong(self) -> int:
        return sum(square.failure is not None for square in self.squares.values())


def grids_of(record: Record, rows: Sequence[Served]) -> list[Grid]:
    """Make a grid for each served variant, and each combination of further fields that vary."""
    sweep = record.run.sweep
    if not record.run.kind.timed or not (axes := _axes(sweep.shapes)):
        return []
    down, across, *others = axes
    held = [axis.field for axis in others]
    groups = grouped(rows, lambda row: (row.cell.variant, tuple(map(row.cell.shape.get, held))))
    baseline = sweep.baseline if any(row.baseline for row in rows) else None
    grids = []
    for (served, values), group in groups.items():
        found = [(row.cell, _square(row, baseline is not None)) for row in group]
        squares = {(c.shape.get(down.field), c.shape.get(across.field)): each for c, each in found}
        overall = summary([(cell, each.ratio) for cell, each in found if each.ratio])
        if overall or any(each.failure for each in squares.values()):
            over, where = baseline or Variant(FLOOR), dict(zip(held, values, strict=True))
            grids.append(Grid(served, over, where, down, across, squares, overall))
    return grids


def _axes(shapes: Sequence[Shape]) -> list[Axis]:
    """List the fields that vary, longest first. Over two, every combination must be present."""
    fields = dict.fromkeys(name for shape in shapes for name in shape)
    axes = [axis for name in fields if len((axis := _axis(name, shapes)).values) > 1]
    gaps = math.prod(len(axis.values) for axis in axes) - len(shapes)
    if len(axes) < 2 or gaps > (MAX_GAPS if len(axes) == 2 else 0):
        return []
    return sorted(axes, key=lambda axis: -len(axis.values))


def _axis(field: str, shapes: Sequence[Shape]) -> Axis:
    values = dict.fromkeys(shape.get(field) for shape in shapes)
    numbers = sorted(each for each in values if isinstance(each, int | float))
    return Axis(field, (*numbers, *(each for each in values if not isinstance(each, int | float))))


def _square(row: Served, has_baseline: bool) -> Square:
    if row.cell.status in FAILURES:
        return Square(None, None, row.cell.status)
    if row.baseline and row.baseline.status in FAILURES:
        return Square(None, None, row.baseline.status, of_baseline=True)
    if row.comparison:
        return Square(row.comparison.ratio, row.comparison.word, None)
    return Square(None if has_baseline else row.over_floor, None, None)

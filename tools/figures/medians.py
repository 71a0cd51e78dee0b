"""Looks up a sweep's median times, and takes ratios of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from mkbench.judge.verdict import Summary, summary
from mkbench.record.types import Cell, Record
from mkbench.spec.steps import Value
from mkbench.spec.sweep import Shape


@dataclass(frozen=True)
class Medians:
    """The timed cells of one regime. A figure is None where no cell was timed for it."""

    record: Record
    regime: str

    @property
    def shapes(self) -> Sequence[Shape]:
        return self.record.run.sweep.shapes

    def values(self, field: str) -> list[Value]:
        """List the values that one field takes over the shapes, in the sweep's order."""
        return list(dict.fromkeys(shape[field] for shape in self.shapes))

    def where(self, **fields: Value) -> "Medians":
        """Keep only the shapes that have these values."""
        kept = [shape for shape in self.shapes if fields.items() <= shape.items()]
        return replace(self, record=with_shapes(self.record, kept))

    def cells(self, lane: str, shape: Shape) -> list[Cell]:
        wanted = (lane, shape, self.regime)
        return [c for c in self.record.cells if (c.lane, c.shape, c.regime) == wanted]

    def cell(self, lane: str, shape: Shape, **knobs: Value) -> Cell | None:
        """Find the lane's fastest cell with these knobs, whether they were set or picked.

        With no knobs given, the served lane counts only as it is served.
        """
        sweep = self.record.run.sweep
        cells = [c for c in self.cells(lane, shape) if knobs.items() <= c.resolved_knobs.items()]
        if lane == sweep.served and not knobs:
            cells = [cell for cell in cells if sweep.is_served(cell.variant)]
        return min((c for c in cells if c.samples_us), key=lambda c: c.median_us or 0, default=None)

    def us(self, lane: str, shape: Shape, **knobs: Value) -> float | None:
        cell = self.cell(lane, shape, **knobs)
        return cell.median_us if cell else None

    def mean_us(self, lane: str) -> float | None:
        """Take the geometric mean of a lane's times over the shapes."""
        found = [time for shape in self.shapes if (time := self.us(lane, shape))]
        return geometric_mean(found) if found else None

    def over(self, lane: str, other: str, shape: Shape) -> float | None:
        own, its = self.us(lane, shape), self.us(other, shape)
        return own / its if own and its else None

    def ratios(self, lane: str, other: str) -> Summary | None:
        """Sum up one lane's time over another's, on the shapes where both were timed."""
        pairs = ((self.cell(lane, shape), self.over(lane, other, shape)) for shape in self.shapes)
        return summary([(cell, ratio) for cell, ratio in pairs if cell and ratio])

    def geomean(self, lane: str, other: str) -> float | None:
        found = self.ratios(lane, other)
        return found.geomean if found else None


def with_shapes(record: Record, shapes: Sequence[Shape]) -> Record:
    """Cut a record down to some of its shapes."""
    run = replace(record.run, sweep=replace(record.run.sweep, shapes=tuple(shapes)))
    return replace(record, run=run, cells=tuple(c for c in record.cells if c.shape in shapes))

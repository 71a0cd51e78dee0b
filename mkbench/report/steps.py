"""Shows the times of a lane's steps as a table, and as a timeline for Perfetto."""

from collections.abc import Iterator
from typing import Any

from mkbench.judge.steps import Kind, kinds_of
from mkbench.record.types import Record, StepTimes
from mkbench.report.page import Page, figure, microseconds
from mkbench.spec.sweep import shape_text


def title_of(reading: StepTimes) -> str:
    return f"{reading.variant} at {shape_text(reading.shape)}"


def show_steps(out: Page, record: Record) -> None:
    for reading in record.steps:
        total = sum(step.added_us for step in reading.steps)
        out.heading(f"{title_of(reading)}: the us that each step adds")
        header = ["step", "count", "each", "floor", "over floor", "in all", "share"]
        out.table(header, (_row(kind, total) for kind in kinds_of(reading)))
        floor = f", and the floor {microseconds(reading.floor_us)}" if reading.floor_us else ""
        out.line(
            f"They add up to {microseconds(total)} us. "
            f"All {len(reading.steps)} together take {microseconds(reading.whole_us)}{floor}."
        )
    if record.steps:
        out.line()
        out.note(
            "each: the mean of the steps of that name. floor: their cold bytes, at the rate of the "
            "whole lane's floor. A step that prefetches beside the one before it can add less."
        )


def _row(kind: Kind, total_us: float) -> list[str]:
    times = map(figure, (kind.us, kind.floor_us, kind.over_floor))
    share = figure(kind.total_us / total_us if total_us else None, ".0%")
    return [kind.name, str(kind.count), *times, figure(kind.total_us, ".1f"), share]


def perfetto_trace(record: Record) -> dict[str, Any]:
    """Build a Chrome trace with a process for each reading, and tracks of steps and of floors."""
    events = (e for at, each in enumerate(record.steps, 1) for e in _events(at, each))
    return {"displayTimeUnit": "ns", "traceEvents": [*events]}


def _events(process: int, reading: StepTimes) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": title_of(reading)}}
    for track, name in enumerate(("steps", "floor"), 1):
        yield {
            "ph": "M",
            "name": "thread_name",
            "pid": process,
            "tid": track,
            "args": {"name": name},
        }
    start = 0.0
    for number, step in enumerate(reading.steps, 1):
        added, floor = max(step.added_us, 0), reading.floor_of(step.bytes_read)
        args = {"step": number, "bytes": step.bytes_read, "floor_us": floor}
        event = {"ph": "X", "name": step.name, "pid": process, "ts": start, "args": args}
        yield event | {"tid": 1, "dur": added}
        if floor:  # cut to the step, since a track's slices may not overlap
            yield event | {"tid": 2, "dur": min(floor, added)}
        start += added

"""Shows stamp readings as tables, and as a timeline for Perfetto."""

from itertools import pairwise
from typing import Any

from mkbench.judge.served import grouped
from mkbench.record.types import Record, StampReading
from mkbench.report.medians import shape_heading
from mkbench.report.page import Page, figure
from mkbench.spec.sweep import shape_text

_PHASES = {  # by their keys in a record: each one's column, and what it measures
    "skew": ("skew", "from the first block's entry to the last block's"),
    "wait": ("wait", "the PDL wait"),
    "first_record": ("first data", "from then until the first data has landed"),
    "loop": ("loop", "the main loop"),
    "fold": ("epilogue", "from then to exit, with any split-K reduction"),
    "tail": ("tail", "from the median exit to the last"),
    "span": ("span", "from the first entry to the last exit"),
    "handover": ("handover", "from then until the next launch's wait ends"),
}
_NOT_MARKS = ("unit", "block", "sm")


def show_stamps(out: Page, record: Record) -> None:
    kernels = grouped(record.stamps, lambda each: f"{each.variant} ({_function(each)})")
    for name, readings in kernels.items():
        least = min(reading.launches for reading in readings)
        out.heading(f"{name} in {readings[0].regime}: median us over at least {least} launches")
        header = [shape_heading(record), *(column for column, _ in _PHASES.values())]
        out.table([*header, "plain", "stamps cost"], map(_phase_row, readings))
        marks = _all_marks(readings)
        out.heading("when the median unit reaches each mark, in us from the first unit's start")
        header = [shape_heading(record), *(mark.replace("_", " ") for mark in marks)]
        out.table([*header, "blocks on the fullest SM"], (_mark_row(r, marks) for r in readings))
    if record.stamps:
        out.line()
        out.note(" ".join(f"{column}: {meaning}." for column, meaning in _PHASES.values()))
        out.note(
            f"The stamps' clock ticks every {record.stamps[0].tick_ns} ns. `plain` is the time "
            "without stamps, and `stamps cost` what they add to it."
        )


def _function(reading: StampReading) -> str:
    """Name the kernel without its template arguments, which differ from shape to shape."""
    return reading.kernel.partition("<")[0]


def _all_marks(readings: list[StampReading]) -> list[str]:
    """Merge the readings' marks into one order, since shapes may take different code paths."""
    marks: list[str] = []
    for reading in sorted(readings, key=lambda each: -len(each.marks_us)):
        place = 0
        for mark in sorted(reading.marks_us, key=reading.marks_us.__getitem__):
            if mark not in marks:
                marks.insert(place, mark)
            place = marks.index(mark) + 1
    return marks


def _phase_row(reading: StampReading) -> list[str]:
    phases = (figure(reading.medians_us.get(phase)) for phase in _PHASES)
    cost = f"{reading.stamped_us - reading.plain_us:+.2f}"
    return [shape_text(reading.shape), *phases, figure(reading.plain_us), cost]


def _mark_row(reading: StampReading, marks: list[str]) -> list[str]:
    times = (figure(reading.marks_us.get(mark)) for mark in marks)
    return [shape_text(reading.shape), *times, f"{reading.blocks_per_sm:g}"]


def marks_in_order(unit: dict[str, int]) -> list[str]:
    return sorted((name for name in unit if name not in _NOT_MARKS), key=unit.__getitem__)


def perfetto_trace(record: Record) -> dict[str, Any]:
    """Build a Chrome trace with a process for each reading, and a track for each block."""
    events: list[dict[str, Any]] = []
    for process, reading in enumerate(record.stamps, 1):
        title = f"{reading.variant} at {shape_text(reading.shape)} ({_function(reading)})"
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}})
        for block, sm in {unit["block"]: unit["sm"] for unit in reading.timeline}.items():
            track = {"pid": process, "tid": block + 1, "args": {"name": f"block {block}, SM {sm}"}}
            events.append({"ph": "M", "name": "thread_name", **track})
        for unit in reading.timeline:
            track = {"pid": process, "tid": unit["block"] + 1, "args": {"unit": unit["unit"]}}
            for begin, end in pairwise(marks_in_order(unit)):
                times = {"ts": unit[begin] / 1000, "dur": (unit[end] - unit[begin]) / 1000}
                events.append({"ph": "X", "name": f"{begin} to {end}", **times, **track})
    return {"displayTimeUnit": "ns", "traceEvents": events}

"""The analysis of one trace, or of two side by side, for the terminal."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mkbench.judge.verdict import count
from mkbench.report.kernel_names import ShortNames
from mkbench.report.page import figure
from mkbench.report.terminal import Terminal
from mkbench.trace.analysis import Analysis
from mkbench.trace.positions import Pair, Position

SUMMARY_ROWS, POSITION_ROWS = 20, 1000
T = TypeVar("T")


def show_trace(out: Terminal, found: Analysis) -> None:
    short = ShortNames()
    _show_summary(out, found, short, "")
    if found.positions:
        _show_positions(out, found.positions, short)
        out.line()
        _show_matched(out, found, "These launches")
        if any(each.steps < found.steps - found.warm_up_steps for each in found.positions):
            out.note("Some steps lack a launch, and those of its name after it then move up.")
    elif found.positions is not None:
        out.line()
        out.note("No kernel of that name runs within the steps that are counted.")


def show_traces(out: Terminal, a: Analysis, b: Analysis, pairs: Sequence[Pair]) -> None:
    short = ShortNames()
    _show_summary(out, a, short, "A: ")
    out.line()
    _show_summary(out, b, short, "B: ")

    def row(pair: Pair) -> list[str]:
        sides = (pair.a, pair.b)
        return [
            "/".join(dict.fromkeys(str(each.position) if each else "-" for each in sides)),
            " -> ".join(dict.fromkeys(short(each.kernel) for each in sides if each)),
            *(figure(each.median_us if each else None) for each in sides),
            figure(pair.change_us, "+.2f"),
            figure(pair.ratio, ".3f"),
            *(figure(each.gap_us if each else None) for each in sides),
            *(figure(each.overlap_us if each else None) for each in sides),
        ]

    out.heading("B against A, position by position: median us")
    header = ["#", "kernel", "A", "B", "change", "B / A", "gap A", "gap B", "over A", "over B"]
    _table(out, header, pairs, row, POSITION_ROWS, left=2)
    out.note("`over` is the overlap with other streams.")
    if not all(pair.a and pair.b for pair in pairs):
        out.note("Where one trace has more launches of a kernel, only their grids can pair them.")
    out.line()
    _show_matched(out, a, "A's launches")
    _show_matched(out, b, "B's launches")


def _show_matched(out: Terminal, found: Analysis, subject: str) -> None:
    if matched := found.matched:
        summed, busy = figure(matched.kernel_time_us), figure(matched.busy_us)
        out.note(f"{subject} sum to {summed} us in the median step, in {busy} us of wall time.")


def _show_summary(out: Terminal, found: Analysis, short: ShortNames, label: str) -> None:
    out.line((label + found.file, "bold"), f": {count(found.kernels, 'kernel')} on GPU {found.gpu}")
    for sentence in _choices(found, short):
        out.note(sentence)
    out.heading("streams: us over the whole trace, and exposed us in the median step")
    _table(
        out,
        ["stream", "kernels", "kernel time", "busy", "exposed"],
        sorted(found.streams, key=lambda s: (s.stream != found.main_stream, -s.kernel_time_us)),
        lambda each: [
            str(each.stream) + " (main)" * (each.stream == found.main_stream),
            str(each.kernels),
            *map(figure, (each.kernel_time_us, each.busy_us)),
            "-" if each.stream == found.main_stream else figure(each.exposed_us),
        ],
        SUMMARY_ROWS,
    )
    if found.exposure:
        out.heading("kernels off the main stream: us in the median step")
        _table(
            out,
            ["kernel", "streams", "launches", "steps", "busy", "exposed"],
            found.exposure,
            lambda each: [
                short(each.kernel),
                ", ".join(map(str, each.streams[:3])) + ", .." * (len(each.streams) > 3),
                *map(str, (each.launches, each.steps)),
                *map(figure, (each.busy_us, each.exposed_us)),
            ],
            SUMMARY_ROWS,
        )


def _choices(found: Analysis, short: ShortNames) -> list[str]:
    """What was picked or left out, and why."""
    before = found.kernels_before_anchor
    lead = f", {count(before, 'kernel')} after its start" if before else ""
    other, times = found.runner_up or (None, 0)
    guessed = found.kernels_placed_by_start
    source = {
        "anchor": f"each from a launch of {short(found.anchor)}",
        "markers": "from the profiler's step markers",
        "period": f"found by {short(found.anchor)}, which recurs once a period{lead}",
        "whole trace": "since nothing in it marks a step; --anchor cuts it into more",
    }[found.steps_from]
    empty = f"; {found.empty_steps} of them with no kernel" if found.empty_steps else ""
    warm_up = f"the first {count(found.warm_up_steps, 'step').removeprefix('1 ')}"
    others = ", ".join(str(gpu) for gpu in found.gpus[:20] if gpu != found.gpu)
    sentences = {
        f"Other GPUs with kernels, for --gpu: {others}. The default is the busiest.": others,
        f"Main stream {found.main_stream}: {found.why_main_stream}.": True,
        f"{count(found.steps, 'step')}, {source}{empty}.": True,
        f"{short(other)} recurs too, {times} times; --anchor can take it instead.": other,
        f"With no launch in the trace, {count(guessed, 'kernel')} went by start time, which is "
        "wrong if the host runs ahead; --anchor does not depend on that.": guessed,
        f"Left out as warm-up: {warm_up}, {found.why_warm_up}.": found.warm_up_steps,
        f"In no step: {count(found.kernels_outside_steps, 'kernel')}.": found.kernels_outside_steps,
        f"Skipped: {count(found.skipped_events, 'kernel event')} with no usable time or stream.": (
            found.skipped_events
        ),
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _show_positions(out: Terminal, positions: Sequence[Position], short: ShortNames) -> None:
    out.heading("launch positions within a step: us")
    _table(
        out,
        ["#", "kernel", "stream", "steps", "median", "p10", "p90", "gap", "overlap"],
        positions,
        lambda each: [
            str(each.position),
            short(each.kernel),
            *map(str, (each.stream, each.steps)),
            *map(figure, (each.median_us, each.p10_us, each.p90_us, each.gap_us, each.overlap_us)),
        ],
        POSITION_ROWS,
        left=2,
    )
    out.heading("their usual neighbours and launches")
    _table(
        out,
        ["#", "after", "beside", "grid", "regs", "shared"],
        positions,
        lambda each: [
            str(each.position),
            *map(short, (each.predecessor, each.beside)),
            "x".join(map(str, each.grid or "-")),
            *("-" if n is None else str(n) for n in (each.registers, each.shared_bytes)),
        ],
        POSITION_ROWS,
        left=3,
    )


def _table(
    out: Terminal,
    header: Sequence[str],
    items: Sequence[T],
    row: Callable[[T], list[str]],
    most: int,
    left: int = 1,
) -> None:
    out.table(header, map(row, items[:most]), left)
    if len(items) > most:
        out.note(f"And {len(items) - most} more, which --json lists.")

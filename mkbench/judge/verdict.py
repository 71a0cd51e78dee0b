"""The verdict on a whole record. It is derived from the samples every time, and never stored."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mkbench.judge.served import Served, by_shape, judge_shape, judged_variants
from mkbench.record.types import FAILURES, Cell, Record
from mkbench.spec.sweep import FLOOR, shape_key, shape_text

PASS, FAIL, NOT_JUDGED, CPU_ONLY = "PASS", "FAIL", "NOT JUDGED", "CPU ONLY"
EXIT_CODES = {PASS: 0, CPU_ONLY: 0, FAIL: 1, NOT_JUDGED: 3}


@dataclass(frozen=True)
class Summary:
    """Of a ratio over shapes, where lower is better."""

    geomean: float
    best: float
    best_shape: str
    worst: float
    worst_shape: str


@dataclass(frozen=True)
class Verdict:
    word: str
    reason: str
    rows: tuple[Served, ...] = ()
    over_baseline: Summary | None = None
    over_floor: Summary | None = None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.word]


def label(cell: Cell) -> str:
    return f"{cell.variant} at {shape_text(cell.shape)}"


def once_each(cells: Sequence[Cell]) -> list[Cell]:
    """One cell for each shape, variant and status, whatever the regime."""
    return list({(shape_key(c.shape), c.variant, c.status): c for c in cells}.values())


def judge(record: Record) -> Verdict:
    sweep, on_cpu = record.run.sweep, record.run.device == "cpu"
    regime = _regimes(record)[0]
    shapes = by_shape(record.cells, regime).values()
    rows = tuple(row for cells in shapes for row in judge_shape(sweep, cells))
    over_baseline = _summary([(row, row.comparison.ratio) for row in rows if row.comparison])
    over_floor = _summary([(row, row.over_floor) for row in rows if row.over_floor])
    suffix = f" ({CPU_ONLY})" if on_cpu else ""
    if failures := list(_failures(record, rows)):
        word, reason = FAIL, first_of(failures) + suffix
    elif gaps := list(_gaps(record, rows)):
        word, reason = NOT_JUDGED, first_of(gaps) + suffix
    elif on_cpu:
        word, reason = CPU_ONLY, _cpu_reason(record)
    else:
        word, reason = PASS, _pass_reason(record, rows, over_baseline)
    return Verdict(word, reason, rows, over_baseline, over_floor)


def _regimes(record: Record) -> Sequence[str | None]:
    return (record.run.command == "sweep" and record.run.sweep.regimes) or (None,)


def _summary(ratios: Sequence[tuple[Served, float]]) -> Summary | None:
    if not ratios:
        return None
    ordered = sorted((ratio, shape_text(row.cell.shape)) for row, ratio in ratios)
    geomean = statistics.geometric_mean(ratio for ratio, _ in ordered)
    return Summary(geomean, *ordered[0], *ordered[-1])


def first_of(reasons: Sequence[str]) -> str:
    return reasons[0] + (f", and {len(reasons) - 1} more" if len(reasons) > 1 else "")


def _failures(record: Record, rows: Sequence[Served]) -> Iterator[str]:
    for cell in once_each(record.cells):
        if cell.status in FAILURES:
            yield f"{label(cell)}: {cell.status}"
    for row in rows:
        if row.too_slow and row.comparison:
            beyond = f", beyond its known {row.known.up_to:g}" if row.known else ""
            ratio, baseline = row.comparison.ratio, record.run.sweep.baseline
            yield f"{label(row.cell)} takes {ratio:.3f} x the time of {baseline}{beyond}"


def _gaps(record: Record, rows: Sequence[Served]) -> Iterator[str]:
    """Everything that stands between a record with no failures and a pass."""
    run, sweep = record.run, record.run.sweep
    present = {(shape_key(cell.shape), cell.variant, cell.regime) for cell in record.cells}
    wanted = [
        (key, variant, regime)
        for key in map(shape_key, sweep.shapes)
        for variant in sweep.variants
        for regime in _regimes(record)
    ]
    missing = sum(each not in present for each in wanted)
    if missing or not record.complete:
        state = "is whole, but" if record.complete else "is incomplete:"
        yield f"the record {state} {missing} of {len(wanted)} cells are missing"
        return
    if not _right(record):
        why = next((f": {label(c)}: {c.detail}" for c in record.cells if c.detail), "")
        yield f"nothing was measured{why}"
        return
    if run.device == "cpu":
        return
    if run.command == "stamps":
        yield from (f"{label(c)}: {c.detail}" for c in record.cells if c.status != "ok")
        return
    yield from _lanes_that_never_ran(record)
    timed = run.command == "sweep"
    if timed and sweep.baseline and not rows:
        yield f"no cell runs {sweep.served} as it is served; add `auto` or the default to its knobs"
    for row in rows:
        for cell in (row.cell, *([row.baseline] if timed and row.baseline else [])):
            if cell.status != "ok" or (timed and not cell.samples_us):
                yield f"{label(cell)} has no result: {cell.detail or cell.status}"
        if timed and sweep.baseline and judged_variants(sweep) and not row.baseline:
            yield f"{label(row.cell)} has no {sweep.baseline} to be compared with"
        if row.may_be_too_slow and row.comparison:
            yield f"{label(row.cell)} is undecided: {row.comparison.doubt}"


def _lanes_that_never_ran(record: Record) -> Iterator[str]:
    sweep = record.run.sweep
    for lane in dict.fromkeys([sweep.served, *([sweep.baseline.lane] if sweep.baseline else [])]):
        cells = [cell for cell in record.cells if cell.lane == lane]
        if cells and all(cell.status != "ok" for cell in cells):
            yield f"no cell of {lane} ran: {label(cells[0])}: {cells[0].detail or cells[0].status}"


def _right(record: Record) -> list[Cell]:
    return [cell for cell in record.cells if cell.status == "ok" and cell.lane != FLOOR]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _cpu_reason(record: Record) -> str:
    right = _right(record)
    lanes = ", ".join(dict.fromkeys(cell.lane for cell in right))
    reason = f"{count(len(right), 'cell')} of {lanes} right on the CPU"
    idle = sum(cell.status == "not_run" for cell in record.cells)
    return f"{reason}; {idle} not run, since that takes a GPU" if idle else reason


def _pass_reason(record: Record, rows: Sequence[Served], over_baseline: Summary | None) -> str:
    sweep = record.run.sweep
    reason = f"{count(len(_right(record)), 'cell')} right"
    if record.run.command == "stamps":
        return f"{reason} and stamped; stamped times are not judged"
    if record.run.command != "sweep":
        return f"{reason} on {count(len(sweep.shapes), 'shape')}"
    if not over_baseline:
        why = f"{sweep.served} is its own baseline" if sweep.baseline else "there is no baseline"
        return f"{reason}; {why}, so exactness alone decides"
    words = [row.comparison.word.lower() for row in rows if row.comparison]
    tally = ", ".join(f"{words.count(word)} {word}" for word in dict.fromkeys(words))
    if "slower" in words:
        tally += ", as known_slower allows"
    ratio = f"{over_baseline.geomean:.3f} x the time of {sweep.baseline}"
    return f"{reason}; {sweep.served} takes {ratio} ({tally})"

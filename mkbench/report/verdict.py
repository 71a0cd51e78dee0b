"""The verdict table: each served cell beside its baseline and its floor."""

from typing import Any

from mkbench.judge.rivals import rivals_of
from mkbench.judge.runs import same_code
from mkbench.judge.served import Served
from mkbench.judge.stats import SLOWER, UNDECIDED, spread
from mkbench.judge.verdict import Summary, Verdict, label
from mkbench.record.types import Cell, Record
from mkbench.report.medians import microseconds, shape_heading
from mkbench.report.page import Entry, Page, figure, styled
from mkbench.spec.sweep import shape_text


def gigabytes_per_second(cell: Cell) -> float | None:
    if not (cell.cold_bytes and cell.median_us):
        return None
    return cell.cold_bytes / cell.median_us / 1000


def largest_launch(cell: Cell) -> dict[str, Any]:
    """Of several, the one with the most registers. One that only prepares may have more units."""
    return max(cell.launches, key=lambda launch: launch.get("registers") or 0, default={})


def units_and_waves(cell: Cell) -> tuple[int | None, float | None]:
    largest = largest_launch(cell)
    units, slots = largest.get("units"), largest.get("slots")
    return units, units / slots if units and slots else None


def show_served(out: Page, record: Record, verdict: Verdict) -> None:
    sweep = record.run.sweep
    if all(row.cell.status == "not_run" for row in verdict.rows):
        return
    against = f" against {sweep.baseline}" if any(row.baseline for row in verdict.rows) else ""
    out.heading(f"{sweep.served}{against} in {sweep.regimes[0]}, threshold {sweep.threshold:.1%}")
    header = [shape_heading(record), "us", "spread", "baseline", "ratio", "verdict"]
    header += ["x floor", "GB/s", "units", "waves", "exact"]
    several = len({row.cell.variant for row in verdict.rows}) > 1
    out.table(header, [_row(row, several) for row in verdict.rows])
    show_summary(out, "ratio", verdict.over_baseline)
    show_summary(out, "x floor", verdict.over_floor)
    rivals = [row for row in verdict.rows if row.baseline and record.run.git.get("against")]
    if same := sum(bool(same_code(row.cell, row.baseline or row.cell)) for row in rivals):
        out.note(f"The machine code is identical in {same} of {len(rivals)} cells.")
    accepted: dict[tuple[float, str], list[Cell]] = {}
    for row in verdict.rows:
        if row.comparison and (row.comparison.word == UNDECIDED or row.may_be_too_slow):
            out.note(f"undecided: {label(row.cell)}: {row.comparison.doubt}")
        if row.comparison and row.comparison.word == SLOWER and row.known:
            accepted.setdefault((row.known.up_to, row.known.why), []).append(row.cell)
    for (up_to, why), cells in accepted.items():
        more = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
        out.note(f"known slower, up to {up_to:g}: {label(cells[0])}{more}: {why}")


def _row(row: Served, several: bool) -> list[Entry]:
    cell, found = row.cell, row.comparison
    units, waves = units_and_waves(cell)
    return [
        label(cell) if several else shape_text(cell.shape),
        _time(cell),
        figure(spread(cell.samples_us) if cell.samples_us else None, ".1%"),
        _time(row.baseline),
        figure(found.ratio if found else None, ".3f"),
        styled(found.word) if found else "-",
        figure(row.over_floor, ".2f"),
        figure(gigabytes_per_second(cell), ".0f"),
        figure(units, "d"),
        figure(waves, ".2f"),
        styled(cell.status),
    ]


def _time(cell: Cell | None) -> str:
    return microseconds(cell.median_us) if cell and cell.median_us else "-"


def show_summary(out: Page, name: str, summary: Summary | None) -> None:
    if summary:
        out.note(f"{name}: {summary_text(summary)}")


def summary_text(summary: Summary) -> str:
    return (
        f"geomean {summary.geomean:.3f}, best {summary.best:.3f} at {summary.best_shape}, "
        f"worst {summary.worst:.3f} at {summary.worst_shape}"
    )


def show_rivals(out: Page, record: Record) -> None:
    """Only where there is more to say than the verdict table does."""
    sweep, rivals = record.run.sweep, rivals_of(record)
    if all(sweep.baseline and rival.lane == sweep.baseline.lane for rival in rivals):
        return
    out.heading(f"How many times as fast {sweep.served} is as each lane at its best")
    rows = [
        [
            *(rival.lane, rival.regime),
            *(figure(each) for each in (rival.speedup.geomean, rival.speedup.worst)),
            *(figure(rival.speedup.best), rival.speedup.best_shape),
            f"{rival.wins} of {rival.shapes}",
        ]
        for rival in rivals
    ]
    out.table(["lane", "regime", "geomean", "most", "least", "at", "FASTER on"], rows, left=2)

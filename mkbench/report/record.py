"""A whole record for the terminal. A finished run and `mkbench show` print the same."""

from collections import defaultdict

from mkbench.judge.verdict import Verdict, label, once_each
from mkbench.record.types import FAILURES, Record, Run
from mkbench.report import grid
from mkbench.report.page import Blocks, Page, styled, verdict_line
from mkbench.report.stamps import show_stamps
from mkbench.report.verdict import show_served
from mkbench.spec.sweep import shape_text

_NAMED_SHAPES = 3


def show_record(out: Page, record: Record, verdict: Verdict) -> None:
    """Everything but the VERDICT line."""
    run = record.run
    _show_header(out, run)
    if run.command == "sweep":
        for regime in run.sweep.regimes if record.cells else ():
            grid.show_medians(out, record, regime)
        if record.cells:
            out.line(grid.LEGEND)
    elif run.command == "stamps":
        show_stamps(out, record)
    elif record.cells:
        grid.show_statuses(out, record)
        checks = dict.fromkeys(name for cell in record.cells for name in cell.checks)
        if checks:
            out.note(f"Checked: {', '.join(checks)}.")
    _show_reasons(out, record)
    if run.command == "sweep":
        show_served(out, record, verdict)
    out.line()


def record_blocks(record: Record, verdict: Verdict) -> Blocks:
    page = Blocks()
    show_record(page, record, verdict)
    verdict_line(page, verdict.word, verdict.reason)
    return page


def describe_run(run: Run) -> str:
    """Where, when and at which commit."""
    parts = [run.model, *([f"{run.gpu['sms']} SMs"] if "sms" in run.gpu else []), run.started]
    if commit := str(run.git.get("commit") or "")[:12]:
        parts.append(f"commit {commit}{' with changes' if run.git.get('dirty') else ''}")
    if against := run.git.get("against"):
        parts.append(f"against {str(against)[:12]}")
    if run.sweep.shard:
        parts.append(f"shard {run.sweep.shard}")
    return ", ".join(filter(None, parts))


def _show_header(out: Page, run: Run) -> None:
    out.line((f"{run.command} {run.sweep.name}", "bold"), f" on {describe_run(run)}")
    if run.empty_kernel_us:
        times = ", ".join(f"{us:.2f} us in {name}" for name, us in run.empty_kernel_us.items())
        out.note(f"An empty kernel takes {times}. It is not subtracted.")


def _show_reasons(out: Page, record: Record) -> None:
    """Why each `-` is there, once for each reason, and then each failure."""
    cells = once_each(record.cells)
    skipped: dict[tuple[str, str | None], list[tuple[str, str]]] = defaultdict(list)
    for cell in cells:
        if cell.status in ("unsupported", "not_run"):
            skipped[cell.status, cell.detail].append((str(cell.variant), shape_text(cell.shape)))
    failed = [cell for cell in cells if cell.status in FAILURES]
    if skipped or failed or record.run.lane_notes:
        out.line()
    for lane, note in record.run.lane_notes.items():
        out.note(f"{lane} {note}.")
    for (status, detail), places in skipped.items():
        variants, shapes = (list(dict.fromkeys(each)) for each in zip(*places, strict=True))
        where = ", ".join(shapes) if len(shapes) <= _NAMED_SHAPES else f"{len(shapes)} shapes"
        out.note(f"{status.replace('_', ' ')}: {', '.join(variants)} at {where}: {detail}")
    for cell in failed:
        out.line(styled(cell.status), f": {label(cell)}: {cell.detail}")

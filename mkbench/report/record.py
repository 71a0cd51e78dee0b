"""A whole record for the terminal. A finished run and `mkbench show` print the same."""

from collections import defaultdict

from mkbench.judge.verdict import Verdict, label, once_each
from mkbench.record.types import FAILURES, Record, Run
from mkbench.report import grid
from mkbench.report.stamps import show_stamps
from mkbench.report.terminal import Terminal, styled
from mkbench.report.verdict import show_served
from mkbench.spec.sweep import shape_text

_NAMED_SHAPES = 3


def show_record(out: Terminal, record: Record, verdict: Verdict) -> None:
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


def _show_header(out: Terminal, run: Run) -> None:
    card = str(run.gpu.get("name", "an unknown GPU"))
    if "sms" in run.gpu:
        card += f", {run.gpu['sms']} SMs"
    commit = str(run.git.get("commit") or "")[:12]
    state = f", commit {commit}{' with changes' if run.git.get('dirty') else ''}" if commit else ""
    out.line((f"{run.command} {run.sweep.name}", "bold"), f" on {card}, {run.started}{state}")
    if run.empty_kernel_us:
        times = ", ".join(f"{us:.2f} us in {name}" for name, us in run.empty_kernel_us.items())
        out.note(f"An empty kernel takes {times}. It is not subtracted.")


def _show_reasons(out: Terminal, record: Record) -> None:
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

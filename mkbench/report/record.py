"""Shows a whole record. A finished run and `mkbench show` print the same."""

from collections import defaultdict

from mkbench.judge.calibration import LEAST_DETECTED, LEAST_SAME, MOST_FALSE_ALARMS, calibration_of
from mkbench.judge.grid import grids_of
from mkbench.judge.health import health_text
from mkbench.judge.rerun import rerun_command
from mkbench.judge.verdict import IDLE, Problem, Verdict, label, once_each
from mkbench.record.types import FAILURES, Cell, Record, Run
from mkbench.report.folded import is_long, show_folded
from mkbench.report.magnitudes import show_magnitudes
from mkbench.report.markdown import markdown
from mkbench.report.medians import show_medians, show_statuses
from mkbench.report.overlap import show_overlaps
from mkbench.report.page import Page, styled, verdict_line
from mkbench.report.profile import show_profiles
from mkbench.report.roofline import show_bounds
from mkbench.report.search import show_search
from mkbench.report.stamps import show_stamps
from mkbench.report.steps import show_steps
from mkbench.report.suite import show_suite
from mkbench.report.verdict import show_grids, show_rivals, show_served
from mkbench.spec.sweep import RACECHECK, shape_key, shape_text

_NAMED_SHAPES = 3
_PREPARED = "its plan depends on the contents of {}, so some work on them may not be timed"


def show_record(out: Page, record: Record, verdict: Verdict) -> None:
    """Show everything but the VERDICT line."""
    run = record.run
    _show_header(out, record)
    if run.sweep.space:
        show_search(out, record, verdict)
        return
    if run.kind.of_problems:
        show_suite(out, record)
        out.line()
        return
    if run.calibration:
        _show_calibration(out, record)
    elif run.sweep.magnitudes:
        show_magnitudes(out, record)
    elif record.readings:
        for show_readings in (show_stamps, show_steps, show_profiles, show_overlaps):
            show_readings(out, record)
    elif record.cells and out.folds and is_long(record):
        record = show_folded(out, record)
    elif record.cells:
        (show_medians if run.kind.timed else show_statuses)(out, record)
    _show_reasons(out, record)
    if run.kind.timed and not run.calibration:
        show_rivals(out, record)
        show_served(out, record, verdict)
        show_bounds(out, record)
        show_grids(out, record, verdict)
        for problem in (each for each in verdict.problems if each.of_time):
            show_problem(out, run, problem, problem.text)
    out.line()


def record_markdown(record: Record, verdict: Verdict) -> str:
    """Write the record as Markdown. Any grids come first, and the longer tables are collapsed."""
    whole, lead, last = Page(), Page(), Page()
    show_record(whole, record, verdict)
    verdict_line(last, verdict.word, verdict.reason)
    tables = markdown(whole)
    if grids_of(record, verdict.rows):
        _show_header(lead, record)
        show_grids(lead, record, verdict)
        tables = f"<details><summary>All tables</summary>\n\n{tables}\n</details>\n"
        return f"{markdown(lead)}\n{tables}\n{markdown(last)}"
    return f"{tables}\n{markdown(last)}"


def describe_run(run: Run) -> str:
    """Say where, when and at which commit a run was made."""
    parts = [run.model, *([f"{run.gpu['sms']} SMs"] if "sms" in run.gpu else []), run.started]
    if commit := str(run.git.get("commit") or "")[:12]:
        parts.append(f"commit {commit}{' with changes' if run.git.get('dirty') else ''}")
    if against := run.git.get("against"):
        parts.append(f"against {str(against)[:12]}")
    if run.sweep.shard:
        parts.append(f"shard {run.sweep.shard}")
    return ", ".join(filter(None, parts))


def show_origin(out: Page, run: Run) -> None:
    if run.origin:
        out.note(f"The family {run.sweep.family} is from {run.origin}.")
    if why := run.git.get("no_commit"):
        out.note(f"No commit is recorded: {why}.")


def show_problem(out: Page, run: Run | None, problem: Problem, text: str | None = None) -> None:
    """Show a problem, or `text` in its place, and the command that runs its cell again."""
    out.line(styled(problem.word), f": {text or problem.in_full}")
    if run and (command := rerun_command(run, problem)):
        out.line(f"  rerun: {command}")


def _show_header(out: Page, record: Record) -> None:
    run = record.run
    title = "calibration" if run.calibration else f"{run.command} {run.sweep.name}"
    out.line((title, "bold"), f" on {describe_run(run)}")
    show_origin(out, run)
    if run.empty_kernel_us:
        times = ", ".join(f"{us:.2f} us in {name}" for name, us in run.empty_kernel_us.items())
        out.note(f"An empty kernel takes {times}. It is not subtracted.")
    if run.health:
        of_shapes = {shape_key(cell.shape): cell.health for cell in record.cells if cell.health}
        seen = [*of_shapes.values(), *(each.health for each in record.overlaps if each.health)]
        out.note(f"Health: {health_text(seen or [run.health])}.")
    for name, source in run.data.items():
        tensor = f"{source['tensor']} in " if source.get("tensor") else ""
        out.note(f"{name} is read from {tensor}{source.get('file')}.")


def _show_calibration(out: Page, record: Record) -> None:
    def row(what: str, times: int, of: int, wanted: str) -> list[str]:
        return [what, f"{times} of {of}", f"{times / of:.1%}", wanted]

    if not (found := calibration_of(record)):
        return
    out.heading(f"A kernel of {found.kernel_us:.2f} us in chain, threshold {found.threshold:.1%}")
    false_alarms = "false alarms: identical pairs called faster or slower"
    same = "identical pairs called SAME"
    detection = f"detection: a planted {found.slowdown:.2%} called slower"
    rows = [
        row(false_alarms, found.false_alarms, found.identical, f"at most {MOST_FALSE_ALARMS:.0%}"),
        row(same, found.same, found.identical, f"{LEAST_SAME:.0%} or more"),
        row(detection, found.detected, found.planted, f"{LEAST_DETECTED:.0%} or more"),
    ]
    out.table(("", "pairs", "rate", "wanted"), rows)
    least = "unknown" if found.resolution is None else f"{found.resolution:.2%}"
    out.note(f"The smallest difference that this machine resolves is {least}.")
    mean = f"{found.seconds_per_cell:.3f} s and {found.rounds:.0f} rounds on average"
    out.note(f"A cell took {mean}, and {found.most_seconds:.3f} s at most.")


def _show_reasons(out: Page, record: Record) -> None:
    """Explain the cells that did not run, once for each reason, then warnings and failures."""
    cells = once_each(record.cells)
    remarks: dict[tuple[str, str | None], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.status in IDLE:
            remarks[cell.status.replace("_", " "), cell.detail].append(cell)
        if cell.disturbed:
            remarks["disturbed", cell.disturbed].append(cell)
        for warning in cell.warnings if cell.status == "ok" else ():
            remarks["warning", warning].append(cell)
        for check, cause in cell.unchecked.items() if cell.status == "ok" else ():
            if check != RACECHECK:  # which the line of checks has
                remarks["not checked", f"{check}, since {cause}"].append(cell)
        if cell.prepared and cell.status == "ok":
            remarks["prepared", _PREPARED.format(", ".join(cell.prepared))].append(cell)
    for cell in (each for each in record.cells if each.too_fast):
        remarks["warning", cell.too_fast].append(cell)
    failed = [cell for cell in cells if cell.status in FAILURES]
    # Where a lane that is not served goes wrong is in the table of magnitudes.
    failed = [cell for cell in failed if not cell.points or cell.lane == record.run.sweep.served]
    if remarks or failed or record.run.lane_notes:
        out.line()
    for lane, note in record.run.lane_notes.items():
        out.note(f"{lane} {note}.")
    for (kind, detail), which in remarks.items():
        variants = dict.fromkeys(str(cell.variant) for cell in which)
        shapes = dict.fromkeys(shape_text(cell.shape) for cell in which)
        where = ", ".join(shapes) if len(shapes) <= _NAMED_SHAPES else f"{len(shapes)} shapes"
        out.note(f"{kind}: {', '.join(variants)} at {where}: {detail}")
        if kind == "warning":
            timed = which[0].too_fast == detail
            if command := rerun_command(record.run, Problem(kind, "", which[0], timed)):
                out.line(f"  rerun: {command}")
    for cell in failed:
        show_problem(out, record.run, Problem(cell.status, f"{label(cell)}: {cell.detail}", cell))

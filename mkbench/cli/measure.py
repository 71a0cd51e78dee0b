"""What `sweep`, `exact` and `stamps` have in common: read, run, record, judge, report."""

from collections.abc import Callable
from pathlib import Path

from mkbench.cli.common import print_json, warn
from mkbench.errors import CannotJudge
from mkbench.judge.verdict import judge
from mkbench.record.types import Record
from mkbench.record.writer import RecordWriter, check_replaceable
from mkbench.report.document import record_document
from mkbench.report.progress import progress
from mkbench.report.record import show_record
from mkbench.report.terminal import Terminal
from mkbench.run.runner import Runner
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Sweep
from mkbench.spec.target import find_target


def measure(
    command: str,
    target: str,
    narrow: Callable[[Sweep, Outline], Sweep] = lambda sweep, _: sweep,
    *,
    device: str,
    out: Path | None,
    timeout: float,
) -> tuple[Record, Path]:
    """A run that is cut short still gives its record, which then reads as incomplete."""
    found = find_target(target)
    if out:
        check_replaceable(out)
    with Runner(found, timeout) as runner:
        sweep = narrow(runner.read_sweep(), runner.outline)
        run, no_gpu = runner.open(command, sweep, device)
        if no_gpu:
            warn(f"No GPU ({no_gpu}), so this runs on the CPU.")
        writer = RecordWriter(out, run)
        try:
            with progress() as show:
                runner.measure(writer, show)
        except KeyboardInterrupt:
            warn("Interrupted. The cells that were finished are in the record.")
        except CannotJudge as error:
            warn(f"Stopped: {error}")
    return writer.close(), writer.path


def report(record: Record, path: Path, as_json: bool) -> int:
    verdict = judge(record)
    if as_json:
        print_json({"record": str(path), **record_document(record, verdict)})
    else:
        terminal = Terminal()
        show_record(terminal, record, verdict)
        terminal.line(f"Record: {path}")
        terminal.verdict(verdict.word, verdict.reason)
    return verdict.exit_code

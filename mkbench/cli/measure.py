"""What `sweep`, `exact` and `stamps` have in common: read, run, record, judge, report."""

from dataclasses import replace
from pathlib import Path

from mkbench.cli.common import print_json, warn
from mkbench.judge.verdict import judge
from mkbench.record.types import Record
from mkbench.report.document import record_document
from mkbench.report.progress import progress
from mkbench.report.record import show_record
from mkbench.report.terminal import Terminal
from mkbench.run import measure as run
from mkbench.run.client import Deadlines
from mkbench.run.lock import GpuLock
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Shard, Sweep
from mkbench.spec.target import find_target


def measure(
    command: str,
    target: str,
    narrow: run.Narrow = run.whole,
    *,
    device: str,
    out: Path | None,
    shard: Shard | None,
    timeout: float,
    wait: float,
    against: str | None = None,
) -> tuple[Record, Path]:
    def own_part(sweep: Sweep, family: Outline) -> Sweep:
        return replace(narrow(sweep, family), shard=shard)

    with GpuLock(wait, warn) as lock:
        setting = run.Setting(
            device=device, lock=lock, deadlines=Deadlines(timeout), progress=progress, warn=warn
        )
        measured = run.measure(command, find_target(target), own_part, setting, out, against)
    if measured.stopped:
        warn(f"Stopped: {measured.stopped}. The cells that were finished are in the record.")
    return measured.record, measured.path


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

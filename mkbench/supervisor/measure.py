"""One run from end to end: fetch the family, lock the card, measure, and keep the record."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mkbench.engine.bench import Bench, Card
from mkbench.engine.job import Job
from mkbench.errors import CannotJudge
from mkbench.judge.build import Built
from mkbench.pins.git import TIMEOUT_S
from mkbench.record.reader import read_record
from mkbench.record.resume import what_stays
from mkbench.record.types import Record
from mkbench.record.writer import RecordWriter, check_replaceable
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Sweep, shape_key
from mkbench.spec.target import Target
from mkbench.supervisor import runner
from mkbench.supervisor.client import Deadlines, Host
from mkbench.supervisor.lock import GpuLock
from mkbench.supervisor.racecheck import Racecheck
from mkbench.supervisor.runner import Progress, listener, measure_part, parts_of
from mkbench.supervisor.sanitizer import Sanitizer, Tool, sanitized
from mkbench.supervisor.source import fetched, require_unchanged

Narrow = Callable[[Sweep, Outline], Sweep]
Task = Callable[[Host, Job, RecordWriter, Progress], None]  # adds the lines between `run` and `end`
INTERRUPTED = "interrupted"
NOTHING_RACED = (
    "--against races nothing, since --lane or --set has left out the served cell or the old one. "
    "The checks alone will decide; `--lane both` keeps the two lanes."
)


@dataclass(frozen=True)
class Setting:
    """What the runs of one command share."""

    device: str
    lock: GpuLock
    deadlines: Deadlines
    progress: Callable[[], AbstractContextManager[Progress]]
    warn: Callable[[str], None]
    alone: bool = False  # refuse a card on which another process is idle, as well as a busy one


@dataclass(frozen=True)
class Measured:
    record: Record
    path: Path
    stopped: str | None  # why it was cut short


def measure(
    job: Job,
    target: Target,
    narrow: Narrow,
    setting: Setting,
    out: Path | None,
    against: str | None = None,
    resume: Path | None = None,
    task: Task | None = None,
) -> Measured:
    """Runs the job on every part of the narrowed sweep, unless `task` is given to do that."""
    if out:
        check_replaceable(out)
    if resume:
        read_record(resume)  # so that a slip is refused before the wait for the card
    timeout_s = min(TIMEOUT_S, setting.deadlines.left_s())
    with fetched(target, against, timeout_s) as source, Host(source, setting.deadlines) as host:
        sweep = narrow(host.read_sweep(), host.outline)
        if against is not None and not sweep.baseline:
            setting.warn(NOTHING_RACED)
        data = host.check_inputs(sweep)
        run = runner.open_run(host, job, sweep, take_card(host, setting), setting.alone)
        with setting.progress() as progress:
            run, built = runner.build_first(host, replace(run, data=data), progress)
            if resume:
                kept = what_stays(resume, read_record(resume), run)
                writer = RecordWriter(out, kept.run, (resume, kept))
            else:
                writer = RecordWriter(out, run)

            def work() -> None:
                (task or partial(_measure_parts, built))(host, job, writer, progress)
                require_unchanged(source)

            return recorded(writer, work)


def recorded(writer: RecordWriter, work: Callable[[], None]) -> Measured:
    """Does the work and closes its record, which reads as incomplete if the work was cut short."""
    stopped = None
    try:
        work()
        writer.end()
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    except CannotJudge as error:
        stopped = str(error)
    return Measured(writer.close(), writer.path, stopped)


def take_card(host: Host, setting: Setting) -> Card:
    card = host.call(Bench.find_card, setting.device)
    if card.no_gpu:
        setting.warn(f"No GPU ({card.no_gpu}), so this runs on the CPU.")
    with setting.deadlines.paused():
        setting.lock.take(card.name)
    return card


def _measure_parts(
    built: list[Built], host: Host, job: Job, writer: RecordWriter, progress: Progress
) -> None:
    """Measures all cells that the writer does not have yet."""
    run, parts = writer.run, parts_of(writer.run)
    written = {item.key[:2] for item in writer.items}
    with ExitStack() as stack:
        sanitizers: list[Tool] = [
            stack.enter_context(Sanitizer(host, run, t)) for t in run.sweep.sanitize
        ]
        sanitizers += [Racecheck(host, run, built)] if run.sweep.racecheck else []
        for done, (label, part) in enumerate(parts):
            show, shape = listener(progress, done, len(parts), label), shape_key(part.shapes[0])
            left = tuple(each for each in part.variants if (shape, each) not in written)
            with sanitized(sanitizers, writer.add, show) as keep:
                measure_part(host, job, run, replace(part, variants=left), keep, show)
        for sanitizer in sanitizers:
            sanitizer.finish()

"""One run from end to end: fetch the family, lock the card, measure, and keep the record."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from mkbench.errors import CannotJudge
from mkbench.pins.git import TIMEOUT_S
from mkbench.record.types import Record
from mkbench.record.writer import RecordWriter, check_replaceable
from mkbench.run.client import Deadlines
from mkbench.run.lock import GpuLock
from mkbench.run.runner import Progress, Runner
from mkbench.run.source import fetched, require_unchanged
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Sweep
from mkbench.spec.target import Target, with_exact_cells, with_lanes

Narrow = Callable[[Sweep, Outline], Sweep]
INTERRUPTED = "interrupted"


@dataclass(frozen=True, kw_only=True)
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
    command: str,
    target: Target,
    narrow: Narrow,
    setting: Setting,
    out: Path | None,
    against: str | None = None,
) -> Measured:
    """A run that is cut short still gives its record, which then reads as incomplete."""
    if out:
        check_replaceable(out)
    timeout_s = min(TIMEOUT_S, setting.deadlines.left_s())
    with fetched(target, against, timeout_s) as source, Runner(source, setting.deadlines) as runner:
        sweep = narrow(runner.read_sweep(), runner.outline)
        card = runner.find_card(setting.device)
        if card.no_gpu:
            setting.warn(f"No GPU ({card.no_gpu}), so this runs on the CPU.")
        with setting.deadlines.paused():
            setting.lock.take(card.name)
        writer = RecordWriter(out, runner.open(command, sweep, card.device, setting.alone))
        stopped = None
        try:
            with setting.progress() as show:
                runner.measure(writer, show)
            require_unchanged(source)
            writer.end()
        except KeyboardInterrupt:
            stopped = INTERRUPTED
        except CannotJudge as error:
            stopped = str(error)
    return Measured(writer.close(), writer.path, stopped)


def whole(sweep: Sweep, family: Outline) -> Sweep:
    return sweep


def exact_cells(lanes: str) -> Narrow:
    return lambda sweep, family: with_lanes(with_exact_cells(sweep), lanes, family)

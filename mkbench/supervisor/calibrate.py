"""Races pairs of lanes whose true difference is known, each exactly as a sweep of one shape."""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mkbench.engine.job import Part
from mkbench.engine.jobs.sweep import SWEEP
from mkbench.errors import CannotJudge
from mkbench.judge.calibration import FIRST, SECOND
from mkbench.record.types import Cell, Reading, Run
from mkbench.record.writer import RecordWriter, check_replaceable
from mkbench.spec.sweep import Shape, Variant
from mkbench.spec.target import Target
from mkbench.supervisor.client import Host
from mkbench.supervisor.measure import Measured, Setting, recorded, take_card
from mkbench.supervisor.runner import Progress, measure_part, open_run
from mkbench.supervisor.source import fetched

FOLDER = Path(__file__).with_name("calibration_family")
IDENTICAL_PER_PLANTED = 3
PILOT_STEPS, MAX_STEPS = 100, 20_000
PILOTS = (3, 12, 12)  # races at each approach to the slowdown that is wanted


def calibrate(setting: Setting, threshold: float, pairs: int, out: Path | None) -> Measured:
    """Races identical `pairs`, and a third as many with a slowdown of twice the threshold."""
    if out:
        check_replaceable(out)
    with fetched(Target(FOLDER, None)) as source, Host(source, setting.deadlines) as host:
        sweep = replace(host.read_sweep(), name="calibration", family="calibration")
        sweep = replace(sweep, served=SECOND, baseline=Variant(FIRST), threshold=threshold)
        card = take_card(host, setting)
        plain: Shape = {"pair": 0, "extra": 0, "device": card.device}
        sweep = replace(sweep, shapes=(plain,), regimes=("chain",))
        run = replace(open_run(host, SWEEP, sweep, card), calibration=True)
        with setting.progress() as progress:
            extra = _steps_for(1 + 2 * threshold, lambda more: _race(host, run, plain | more))
            shapes = _shapes(plain, extra, pairs)
            writer = RecordWriter(out, replace(run, sweep=replace(sweep, shapes=shapes)))
            return recorded(writer, lambda: _race_all(host, writer, progress))


def _shapes(plain: Shape, extra: int, pairs: int) -> tuple[Shape, ...]:
    """Spreads the planted pairs among the others, so that both kinds meet the same machine."""
    cycle = IDENTICAL_PER_PLANTED + 1
    numbers = range(1, pairs + pairs // IDENTICAL_PER_PLANTED + 1)
    return tuple(plain | {"pair": n, "extra": 0 if n % cycle else extra} for n in numbers)


def _race_all(host: Host, writer: RecordWriter, progress: Progress) -> None:
    shapes = writer.run.sweep.shapes
    for done, shape in enumerate(shapes):
        progress(done, len(shapes), "", "racing")
        for cell in _race(host, writer.run, shape):
            writer.add(cell)


def _race(host: Host, run: Run, shape: Shape) -> list[Cell]:
    """Races one pair, and notes how long that took from making the inputs to the last round."""
    sweep = replace(run.sweep, shapes=(shape,), seed=abs(int(shape["pair"])))
    told: list[Cell | Reading] = []
    part, start = Part(sweep, (shape,), sweep.variants), time.monotonic()
    measure_part(host, SWEEP, run, part, told.append, lambda _: None)
    cells = [each for each in told if isinstance(each, Cell)]
    took_s = round((time.monotonic() - start) / len(cells), 4)
    return [replace(cell, took_s=took_s) for cell in cells]


def _steps_for(wanted: float, race: Callable[[Shape], list[Cell]]) -> int:
    """Finds how many extra steps make that ratio here. The pilots' own samples are dropped."""
    steps, pairs = PILOT_STEPS, itertools.count(-1, -1)
    for races in PILOTS:
        ratios: list[float] = []
        for _ in range(races):
            cells = {cell.lane: cell for cell in race({"pair": next(pairs), "extra": steps})}
            if failed := [cell for cell in cells.values() if not cell.samples_us]:
                raise CannotJudge(f"the calibration kernel did not run: {failed[0].detail}")
            rounds = zip(cells[SECOND].samples_us, cells[FIRST].samples_us, strict=True)
            ratios += [second / first for second, first in rounds]
        gain = (wanted - 1) / max(statistics.median(ratios) - 1, (wanted - 1) / 10)
        steps = max(1, min(round(steps * gain), MAX_STEPS))
    return steps

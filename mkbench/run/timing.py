"""Times the cells of one shape in interleaved, order-balanced rounds."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from mkbench.device.base import Work
from mkbench.judge.served import comparisons_in, is_clear
from mkbench.judge.stats import LOOKS, least_rounds
from mkbench.record.types import Cell
from mkbench.run import floor
from mkbench.run.case import Case
from mkbench.run.exactness import verify
from mkbench.run.instance import Instance, Memory
from mkbench.run.plan import Plan
from mkbench.run.regimes import copies_for, launches_for, make_work
from mkbench.run.trial import Stage, Trial, alive
from mkbench.spec.sweep import FLOOR

SECONDS_PER_SHAPE = {"cuda": 20.0, "cpu": 2.0}
LONE_CPU_ROUNDS, LONE_CPU_SECONDS = 8, 0.3  # with one lane: just enough to compare two runs
FLOOR_RACE_ROUNDS = 5
T = TypeVar("T")


@dataclass(eq=False)
class Timed:
    """A cell under the clock."""

    trial: Trial
    regime: str
    instance: Instance
    work: Work
    samples: list[float] = field(default_factory=list)


def time_shape(stage: Stage, trials: list[Trial], case: Case) -> None:
    """`trials` have passed their checks on `case`. The floor's, if it is among them, has not."""
    memory = Memory(stage.device, case)
    cells: list[Timed] = []
    for trial in alive(trials):
        with stage.attempt("checking the launches to be timed", trial):
            if trial.variant.lane == FLOOR:
                cells += _fastest_floors(stage, trial, case)
            else:
                cells += set_up(stage, trial, trial.plan, memory, stage.sweep.regimes)
    _run_rounds(stage, cells)
    for cell in cells:
        if not cell.trial.settled:
            with stage.attempt(f"checking what was timed in {cell.regime}", cell.trial):
                verify(cell.instance, cell.trial.lane, cell.work.run, 1)
    for result in _results(stage, cells):
        stage.tell(result)


def set_up(
    stage: Stage, trial: Trial, plan: Plan, memory: Memory, regimes: Sequence[str]
) -> list[Timed]:
    """Builds each regime's work and checks its output, which also warms it."""
    device = stage.device
    copies = copies_for(device, plan.cold_bytes(memory.case), regimes)
    instance = Instance(plan, stage.compiler, memory, trial.scratch, copies)
    cells = []
    for regime in regimes:
        launches = launches_for(device, regime, copies, instance.action())
        action = (lambda _: instance.action()) if regime == "warm" else instance.action
        work = make_work(device, regime, launches, action, instance.hot)
        verify(instance, trial.lane, work.run, 1)
        cells.append(Timed(trial, regime, instance, work))
    return cells


def balanced_orders(items: Sequence[T], seed: int) -> Iterator[list[T]]:
    """Each shuffled order is followed by its reverse, so steady drift favours no cell."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(items, len(items))
        yield order
        yield order[::-1]


def _fastest_floors(stage: Stage, trial: Trial, case: Case) -> list[Timed]:
    """The race's own samples are dropped: the least of several medians is biased low."""
    device, regimes = stage.device, stage.sweep.regimes
    memory = Memory(device, floor.floor_case(case, device.memory))
    plans = floor.floor_plans(memory.case, device.gpu)
    entries = [cell for plan in plans for cell in set_up(stage, trial, plan, memory, regimes)]

    def median_us(cell: Timed) -> float:
        return statistics.median(device.sample_us(cell.work) for _ in range(FLOOR_RACE_ROUNDS))

    return [min((e for e in entries if e.regime == each), key=median_us) for each in regimes]


def _run_rounds(stage: Stage, cells: list[Timed]) -> None:
    kind = stage.device.kind
    alone = kind == "cpu" and len({cell.trial for cell in cells}) == 1
    deadline = time.monotonic() + (LONE_CPU_SECONDS if alone else SECONDS_PER_SHAPE[kind])
    least = least_rounds(comparisons_in(stage.sweep)) if not alone else LONE_CPU_ROUNDS
    orders = balanced_orders(cells, stage.sweep.seed)
    for rounds in range(1, LOOKS[-1] + 1):
        for cell in next(orders):
            if not cell.trial.settled:
                with stage.attempt("timing", cell.trial):
                    cell.samples.append(round(stage.device.sample_us(cell.work), 4))
        if rounds in LOOKS and is_clear(stage.sweep, _results(stage, cells)):
            return
        if rounds >= least and rounds % 2 == 0 and time.monotonic() > deadline:
            return


def _results(stage: Stage, cells: list[Timed]) -> list[Cell]:
    return [
        stage.cell(
            cell.trial,
            cell.regime,
            "ok",
            launches=cell.instance.plan.describe(stage.compiler, stage.device),
            checks=[*cell.trial.checks, "the timed launches"],
            cold_bytes=cell.instance.plan.cold_bytes(cell.instance.memory.case),
            samples_us=cell.samples,
        )
        for cell in cells
        if not cell.trial.settled
    ]

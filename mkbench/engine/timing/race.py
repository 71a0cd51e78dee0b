"""Times the cells of one shape in interleaved, order-balanced rounds."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from mkbench.device.arena import Arena
from mkbench.engine.case import Case
from mkbench.engine.instance import Memory
from mkbench.engine.timing import floor
from mkbench.engine.timing.sampling import Sampler, samplers_for
from mkbench.engine.timing.watch import Watch
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.judge.served import comparisons_in, is_clear
from mkbench.judge.stats import LOOKS, least_rounds
from mkbench.record.types import Cell
from mkbench.spec.sweep import FLOOR

SECONDS_PER_SHAPE = {"cuda": 20.0, "cpu": 2.0}
LONE_CPU_ROUNDS, LONE_CPU_SECONDS = 8, 0.3  # with one lane: just enough to compare two runs
FLOOR_RACE_ROUNDS = 5
ARENA_SLACK = {"cuda": 256 << 20, "cpu": 1 << 20}  # bytes that the gaps between buffers share
T = TypeVar("T")


def time_shape(stage: Stage, trials: list[Trial], case: Case) -> None:
    """`trials` have passed their checks on `case`. The floor's, if it is among them, has not."""
    device, memory = stage.device, Memory(stage.device, case)
    arena = Arena(device.memory, ARENA_SLACK[device.kind], (stage.sweep.seed, stage.shape))
    cells: list[Sampler] = []
    for trial in alive(trials):
        with stage.attempt("checking the launches to be timed", trial):
            if trial.variant.lane == FLOOR:
                cells += _fastest_floors(stage, trial, case, arena)
            else:
                cells += samplers_for(stage, trial, trial.plan, memory, arena)
    watch = _run_rounds(stage, cells)
    health = watch.health()
    _round(stage, [cell for cell in cells if not cell.trial.lane.deterministic], thorough=True)
    for result in _results(stage, cells):
        stage.tell(replace(result, health=health, disturbed=watch.disturbed))


def balanced_orders(items: Sequence[T], seed: int) -> Iterator[list[T]]:
    """Each shuffled order is followed by its reverse, so steady drift favours no cell."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(items, len(items))
        yield order
        yield order[::-1]


def _fastest_floors(stage: Stage, trial: Trial, case: Case, arena: Arena) -> list[Sampler]:
    """The race's own samples are dropped: the least of several medians is biased low."""
    memory = Memory(stage.device, floor.floor_case(case, stage.device.memory))
    plans = floor.floor_plans(memory.case, stage.device.gpu)
    nbytes, regimes = memory.case.cold_bytes(plans[0]), stage.sweep.regimes
    copies = floor.copies_wanted(stage.device.gpu, nbytes) if "chain" in regimes else 1
    entries = [c for plan in plans for c in samplers_for(stage, trial, plan, memory, arena, copies)]

    def shares_copies(cell: Sampler) -> bool:
        (launch,) = cell.instance.program.describe(stage.device)
        overlaps = cell.regime == "chain" and launch["pdl"]
        return bool(overlaps and floor.launches_at_once(launch) > cell.instance.copies)

    entries = [cell for cell in entries if not shares_copies(cell)]

    def median_us(cell: Sampler) -> float:
        return statistics.median(cell.sample_us() for _ in range(FLOOR_RACE_ROUNDS))

    return [min((e for e in entries if e.regime == each), key=median_us) for each in regimes]


def _run_rounds(stage: Stage, cells: list[Sampler]) -> Watch:
    kind = stage.device.kind
    alone = kind == "cpu" and len({cell.trial for cell in cells}) == 1
    deadline = time.monotonic() + (LONE_CPU_SECONDS if alone else SECONDS_PER_SHAPE[kind])
    least = least_rounds(comparisons_in(stage.sweep)) if not alone else LONE_CPU_ROUNDS
    orders, watch = balanced_orders(cells, stage.sweep.seed), Watch(stage.device, deadline)
    for rounds in range(1, LOOKS[-1] + 1):
        order = next(orders)
        samples = _round(stage, order)
        while watch.asks_for_a_repeat():
            samples = _round(stage, order)
        for cell, sample in samples.items():
            cell.samples.append(round(sample, 4))
        if rounds in LOOKS and is_clear(stage.sweep, _results(stage, cells)):
            break
        if rounds >= least and rounds % 2 == 0 and (watch.disturbed or time.monotonic() > deadline):
            break
    return watch


def _round(stage: Stage, order: list[Sampler], *, thorough: bool = False) -> dict[Sampler, float]:
    samples = {}
    for cell in order:
        if not cell.trial.settled:
            with stage.attempt(f"timing in {cell.regime}", cell.trial):
                samples[cell] = cell.sample_us(thorough=thorough)
    return samples


def _results(stage: Stage, cells: list[Sampler]) -> list[Cell]:
    return [
        stage.cell(
            cell.trial,
            cell.regime,
            "ok",
            launches=cell.instance.program.describe(stage.device),
            checks=[*cell.trial.checks, "the timed launches"],
            cold_bytes=cell.instance.case.cold_bytes(cell.instance.plan),
            samples_us=cell.samples,
        )
        for cell in cells
        if not cell.trial.settled
    ]

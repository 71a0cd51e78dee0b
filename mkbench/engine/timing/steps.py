"""Finds the time that each step adds to a lane.

An event between two launches would end their overlap. So a step's time is the difference between
two graphs, of which one ends with it and the other just before it. Both start a few steps earlier,
from the memory that the lane has by then, since a long graph's noise would drown a short step.
"""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from torch import Tensor

from mkbench.device.base import Work, in_order
from mkbench.device.buffers import Poison, span_bytes
from mkbench.engine.case import Case
from mkbench.engine.checks.exactness import check_shape, require_right
from mkbench.engine.instance import Instance, Memory
from mkbench.engine.job import Working
from mkbench.engine.timing import floor
from mkbench.engine.timing.floor_race import fastest_floors
from mkbench.engine.timing.rounds import medians_us
from mkbench.engine.timing.sampling import arena_for, only_eager
from mkbench.engine.traffic import cold_bytes_to_read
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.record.types import StepTime, StepTimes
from mkbench.runtime.plan import name_of
from mkbench.runtime.program import Action
from mkbench.spec.buffers import InOut
from mkbench.spec.pointers import parts_of
from mkbench.spec.steps import Step, Unsupported
from mkbench.spec.sweep import FLOOR, Variant

STEPS_AT_ONCE, STEPS_BEFORE = 8, 4
ROUNDS = 10


def time_steps(stage: Stage, variants: Sequence[Variant]) -> None:
    trials = stage.trials(variants)
    case = check_shape(stage, trials)
    if not (case and alive(trials)):
        return
    floor_us = None
    with stage.attempt("timing the floor", *alive(trials), patient=True):
        floor_us = _floor_us(stage, case)
    memory = Memory(stage.device, case)
    for trial in alive(trials):
        with stage.attempt("timing its steps", trial):
            stage.tell(_timed(stage, trial, memory, floor_us))
            stage.settle(trial, "ok")


def _floor_us(stage: Stage, case: Case) -> float | None:
    """Times one read of the bytes that a right lane must read."""
    if not (stage.cuda and cold_bytes_to_read(case)):
        return None
    trial = Trial(Variant(FLOOR), floor.FAMILY.lane(FLOOR))
    (sampler,) = fastest_floors(stage, trial, case, [], arena_for(stage, stage.sweep.seed))
    return round(statistics.median(sampler.sample_us() for _ in range(ROUNDS)), 4)


def _timed(stage: Stage, trial: Trial, memory: Memory, floor_us: float | None) -> StepTimes:
    if len(steps := trial.plan.steps) == 1:
        raise Unsupported("it has only one step; `mkbench stamps` looks inside a kernel")
    if trial.eager:
        raise Unsupported(only_eager(trial))
    instance = Instance(trial.plan, stage.compiler, memory, trial.scratch)
    instance.poison()
    times = [*_added_us(stage, trial, instance)]
    require_right(instance, instance.action(), instance.outputs(), {}, Poison.NAN)
    (whole,) = _medians_us(stage, instance, [instance.steps()], instance.reset)
    (empty,) = _medians_us(stage, instance, [[]], instance.reset)
    each = zip(steps, times, strict=True)
    return StepTimes(
        **stage.subject(trial),
        steps=[StepTime(_name(step), us, _bytes_read(memory.case, step)) for step, us in each],
        whole_us=round(whole - empty, 4),
        floor_us=floor_us,
        floor_bytes=cold_bytes_to_read(memory.case),
    )


def _added_us(stage: Stage, trial: Trial, instance: Instance) -> Iterator[float]:
    """The last graph leaves the outputs of one whole launch."""
    actions, done = instance.steps(), 0
    buffers = [each.data for each in instance.writable.values()]
    saved = [each.clone() for each in buffers]
    restore = in_order([partial(to.copy_, old) for to, old in zip(buffers, saved, strict=True)])
    for first in range(0, len(actions), STEPS_AT_ONCE):
        stage.tell(Working(f"timing step {first + 1}", trial.variant))
        start, last = max(0, first - STEPS_BEFORE), min(first + STEPS_AT_ONCE, len(actions))
        in_order([restore, *actions[done:start]])()
        for old, now in zip(saved, buffers, strict=True):
            old.copy_(now)
        done = start
        ends = _medians_us(
            stage, instance, [actions[start:end] for end in range(first, last + 1)], restore
        )
        yield from (round(after - before, 4) for before, after in pairwise(ends))
    in_order([restore, *actions[done:]])()


def _medians_us(
    stage: Stage, instance: Instance, runs: Sequence[Sequence[Action]], reset: Action
) -> list[float]:
    """Each run follows an empty kernel, which takes the graph's own start-up."""
    device, lead = stage.device, [stage.cuda.empty_kernel] if stage.cuda else []
    works = [Work(device.batch([*lead, *run]), 1, True, instance.hot, reset) for run in runs]
    for work in works:  # a graph's first replay also uploads it
        reset()
        work.run()
    places = range(len(works))
    medians = medians_us(
        device, places, lambda at: device.sample_us(works[at]), ROUNDS, stage.sweep.seed
    )
    return [medians[at] for at in places]


def _name(step: Step) -> str:
    return step.name or name_of(step).partition("<")[0]


def _bytes_read(case: Case, step: Step) -> int:
    if step.bytes_read is not None:
        return step.bytes_read
    given = (arg.tensor if isinstance(arg, InOut) else arg for arg in parts_of(step.args))
    tensors = {id(each): each for each in given if isinstance(each, Tensor)}
    return sum(span_bytes(each) for each in tensors.values() if not case.is_hot(each))

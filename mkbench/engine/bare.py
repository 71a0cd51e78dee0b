"""Launches a cell with nothing around it, in a worker that one of NVIDIA's tools watches.

Buffers have no guards and outputs no poison, which would hide their ends and what is unwritten.
There is no reference, and a sanitizer's inputs are made on the CPU where they can be, so that
nearly every kernel that it sees is the lane's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from mkbench.device.buffers import Buffer
from mkbench.engine.case import Case
from mkbench.engine.instance import Instance, Memory
from mkbench.engine.job import ContextLost, Working
from mkbench.engine.trial import Stage, classify
from mkbench.spec.buffers import Scratch
from mkbench.spec.sweep import Variant


def bare_cases(stage: Stage) -> list[Case]:
    on = stage.device.memory if stage.loaded.follows_inputs else torch.device("cpu")
    return [stage.case(name, on) for name in stage.fixtures]


def launch_bare(stage: Stage, cases: list[Case], variant: Variant) -> None:
    scratch: dict[Scratch, Buffer] = {}
    for case in cases:
        stage.tell(Working(f"sanitizing on {case.name}", variant, patient=True))
        with _or_lost(stage):
            instance = _instance(stage, case, variant, scratch)
            instance.reset()
            instance.action()()
            stage.device.synchronize()


def launch_profiled(stage: Stage, variant: Variant) -> None:
    stage.tell(Working("profiling", variant, patient=True))
    with _or_lost(stage):
        instance = _instance(stage, stage.case_to_plan(), variant, {})
        run = instance.action()
        instance.reset()
        run()  # a first launch may load, compile or tune
        instance.reset()
        if stage.cuda:
            stage.cuda.profile(run)


def _instance(
    stage: Stage, case: Case, variant: Variant, scratch: dict[Scratch, Buffer]
) -> Instance:
    """Binds a plan. Keep the result until its launches end, since they hold only addresses."""
    plan = stage.plan(case, variant)
    memory = Memory(stage.device, case, guard_bytes=0)
    return Instance(replace(plan, lineinfo=True), stage.compiler, memory, scratch)


@contextmanager
def _or_lost(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ContextLost(classify(error, stage.loaded)[1]) from error

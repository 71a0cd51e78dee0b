"""Launches a cell with nothing around it, in the worker that compute-sanitizer watches.

Buffers have no guards and outputs no poison, which would hide their ends and what is unwritten.
Inputs are made on the CPU, and there is no reference, so that nearly every kernel is the lane's.
"""

from dataclasses import replace

import torch

from mkbench.device.buffers import Buffer
from mkbench.run.case import Case, fixtures_of
from mkbench.run.instance import Instance, Memory
from mkbench.run.messages import Working
from mkbench.run.plan import make_plan
from mkbench.run.trial import ContextLost, Stage, classify
from mkbench.spec.steps import Scratch
from mkbench.spec.sweep import Variant


def bare_cases(stage: Stage) -> list[Case]:
    family, sweep, cpu = stage.loaded.family, stage.sweep, torch.device("cpu")
    fixtures = fixtures_of(family, sweep.data_for(stage.shape)).items()
    return [Case(family, name, each, stage.shape, sweep.seed, cpu) for name, each in fixtures]


def launch_bare(stage: Stage, cases: list[Case], variant: Variant) -> None:
    scratch: dict[Scratch, Buffer] = {}
    for case in cases:
        stage.tell(Working(f"sanitizing on {case.name}", variant, patient=True))
        try:
            plan = make_plan(case, variant, stage.loaded.folder, stage.device.gpu)
            memory = Memory(stage.device, case, guard_bytes=0)
            instance = Instance(replace(plan, lineinfo=True), stage.compiler, memory, scratch)
            instance.action()()
            stage.device.synchronize()
        except Exception as error:
            raise ContextLost(classify(error, stage.loaded)[1]) from error

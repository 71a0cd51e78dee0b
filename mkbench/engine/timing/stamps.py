"""Runs a stamped build beside the plain one, and reads its stamps."""

import statistics
from dataclasses import asdict

import numpy as np
import torch

from mkbench.device.base import Work
from mkbench.engine.case import Case
from mkbench.engine.checks.exactness import compile_all, verify
from mkbench.engine.instance import Instance, Memory
from mkbench.engine.timing.regimes import copies_for, launches_for, work_of
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.judge.stamps import read_stamps
from mkbench.record.types import StampReading
from mkbench.runtime.plan import stamps_of
from mkbench.spec.steps import Unsupported

LAUNCHES = 100  # at least this many are read
LEAST_REPLAYS = 9  # for the two times whose difference is the stamps' cost


def stamp_shape(stage: Stage, trials: list[Trial], case: Case, tick_ns: int) -> None:
    memory = Memory(stage.device, case)
    compile_all(stage, (j for trial in alive(trials) for j in trial.plan.stamped().jobs.values()))
    for trial in alive(trials):
        with stage.attempt("stamping", trial):
            for reading in _stamp(stage, trial, memory, tick_ns):
                stage.tell(reading)
            trial.checks.append("the stamped launches")
            stage.settle(trial, "ok")


def _stamp(stage: Stage, trial: Trial, memory: Memory, tick_ns: int) -> list[StampReading]:
    if not any(map(stamps_of, trial.plan.jobs)):
        raise Unsupported("no launch has a Stamps argument; docs/stamps.md shows how to add one")
    device, regime = stage.device, stage.sweep.regimes[0]
    copies = copies_for(device, memory.case.cold_bytes(trial.plan), [regime])
    plain = Instance(trial.plan, stage.compiler, memory, trial.scratch, copies)
    launches = launches_for(device, regime, copies, plain.action())
    instance = Instance(
        trial.plan.stamped(), stage.compiler, memory, trial.scratch, copies, launches
    )
    plain_work, work = (work_of(each, regime, launches) for each in (plain, instance))
    verify(plain, trial.lane, plain_work.run, 1)
    verify(instance, trial.lane, work.run, 1)

    plain_us, stamped_us, rows = [], [], []
    for _ in range(max(LEAST_REPLAYS, -(-LAUNCHES // launches))):
        plain_us.append(device.sample_us(plain_work))
        sample_us, replay = _replay(instance, work)
        stamped_us.append(sample_us)
        rows.append(replay)

    readings = []
    for index, launch in enumerate(instance.stamps):
        stamps = stamps_of(launch)
        assert stamps is not None
        phases = read_stamps(np.stack([replay[index].numpy() for replay in rows]), stamps.marks)
        readings.append(
            StampReading(
                family=stage.sweep.family,
                shape=stage.shape,
                lane=trial.variant.lane,
                knobs=trial.variant.knobs,
                regime=regime,
                kernel=launch.kernel,
                tick_ns=tick_ns,
                plain_us=round(statistics.median(plain_us), 4),
                stamped_us=round(statistics.median(stamped_us), 4),
                **asdict(phases),
            )
        )
    return readings


def _replay(instance: Instance, work: Work) -> tuple[float, list[torch.Tensor]]:
    """One sample, and for each stamped kernel its rows as [launches, units, columns]."""
    buffers = instance.stamps.values()
    for buffer in buffers:
        buffer.data.zero_()
    sample_us = instance.memory.device.sample_us(work)
    rows = [each.data.cpu().view(torch.int64).view(each.copies, *each.shape) for each in buffers]
    return sample_us, rows

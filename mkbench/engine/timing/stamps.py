"""Runs a stamped build beside the plain one, and reads its stamps."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import torch

from mkbench.engine.checks.exactness import check_shape, verify
from mkbench.engine.instance import Instance, Memory
from mkbench.engine.timing.regimes import copies_for, fit_to, work_of
from mkbench.engine.timing.rounds import medians_us
from mkbench.engine.timing.sampling import only_eager
from mkbench.engine.timing.spares import provide_spares
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.judge.stamps import read_stamps
from mkbench.record.types import StampReading
from mkbench.runtime.plan import stamps_of
from mkbench.spec.steps import Unsupported
from mkbench.spec.sweep import EAGER, Variant

LAUNCHES = 100  # at least this many are read
LEAST_REPLAYS = 9  # for the two times whose difference is the stamps' cost


def stamp_shape(stage: Stage, variants: Sequence[Variant]) -> None:
    trials = stage.trials(variants)
    case = check_shape(stage, trials)
    if not (case and alive(trials) and stage.cuda):
        stage.settle_rest(trials, "not_run", "stamps need a GPU")
        return
    memory, tick_ns = Memory(stage.device, case), stage.cuda.stamp_tick_ns()
    stage.compile(trial.plan.stamped() for trial in alive(trials))
    for trial in alive(trials):
        with stage.attempt("stamping", trial):
            for reading in list(_stamp(stage, trial, memory, tick_ns)):  # all or none
                stage.tell(reading)
            trial.checks.append("the stamped launches")
            stage.settle(trial, "ok")


def _stamp(stage: Stage, trial: Trial, memory: Memory, tick_ns: int) -> Iterator[StampReading]:
    if not any(map(stamps_of, trial.plan.jobs)):
        raise Unsupported("no launch has a Stamps argument; docs/guide/profiling.md shows one")
    if trial.eager and stage.sweep.regimes[0] != EAGER:
        raise Unsupported(only_eager(trial))
    device, regime = stage.device, stage.sweep.regimes[0]
    cold = memory.case.cold_bytes(trial.plan)
    copies = copies_for(device, cold, memory.case.needed_bytes(cold), regime)
    plain = Instance(trial.plan, stage.compiler, memory, trial.scratch, copies)
    launches = fit_to(plain, regime)
    stamped = trial.plan.stamped()
    instance = Instance(stamped, stage.compiler, memory, trial.scratch, copies, launches)
    provide_spares(instance, launches, 1 if regime == "warm" else copies)
    plain_work, work = (work_of(each, regime, launches) for each in (plain, instance))
    verify(plain, plain_work.run, 1)
    verify(instance, work.run, 1)

    rows = []  # of each replay: for each stamped kernel, [launches, units, columns]

    def sample_us(which: Instance) -> float:
        if which is plain:
            return device.sample_us(plain_work)
        buffers = instance.stamps.values()
        for buffer in buffers:
            buffer.data.zero_()
        taken = device.sample_us(work)
        rows.append([b.data.cpu().view(torch.int64).view(b.copies, *b.shape) for b in buffers])
        return taken

    replays = max(LEAST_REPLAYS, -(-LAUNCHES // launches))
    medians = medians_us(device, [plain, instance], sample_us, replays, stage.sweep.seed)
    for index, launch in enumerate(instance.stamps):
        stamps = stamps_of(launch)
        assert stamps is not None
        phases = read_stamps(np.stack([replay[index].numpy() for replay in rows]), stamps.marks)
        yield StampReading(
            **stage.subject(trial),
            regime=regime,
            kernel=launch.kernel,
            tick_ns=tick_ns,
            plain_us=round(medians[plain], 4),
            stamped_us=round(medians[instance], 4),
            **asdict(phases),
        )

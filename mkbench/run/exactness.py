"""Checks every lane of one shape on every fixture."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mkbench.device.base import Action
from mkbench.device.compiler import Job
from mkbench.run.case import Case, fixtures_of
from mkbench.run.instance import Instance, Memory
from mkbench.run.messages import Working
from mkbench.run.plan import Wrong, make_plan
from mkbench.run.trial import Stage, Trial, alive
from mkbench.spec.checks import as_bytes
from mkbench.spec.family import Lane


def check_shape(stage: Stage, trials: list[Trial], launches: int) -> Case | None:
    """Settles the trials that fail, and returns the random case that the others are planned for."""
    family, case = stage.loaded.family, None
    for name, fixture in fixtures_of(family):
        case = None  # frees the previous fixture first
        if alive(trials):
            with stage.attempt(f"making {name}", *alive(trials), patient=True):
                case = Case(
                    family, name, fixture, stage.shape, stage.sweep.seed, stage.device.memory
                )
        if case is None:
            return None
        _plan_all(stage, trials, case)
        memory = Memory(stage.device, case)
        for trial in alive(trials):
            with stage.attempt(f"computing the reference for {name}", trial, patient=True):
                case.want(trial.lane)
                case.require_unchanged(by="the reference")
            if not trial.settled:
                with stage.attempt(f"checking {name}", trial):
                    instance = Instance(trial.plan, stage.compiler, memory, trial.scratch)
                    verify(instance, trial.lane, instance.action(), launches)
                    trial.checks.append(name)
    for trial in alive(trials):
        if trial.lane.deterministic:
            trial.checks.append(f"{launches} launches agree")
    return case


def compile_all(stage: Stage, jobs: Iterable[Job]) -> None:
    stage.tell(Working("compiling", patient=True))
    stage.compiler.compile_all(
        jobs, lambda done, of: stage.tell(Working(f"compiling {done}/{of}", patient=True))
    )


def _plan_all(stage: Stage, trials: list[Trial], case: Case) -> None:
    for trial in alive(trials):
        with stage.attempt("planning", trial, patient=True):
            trial.plan = make_plan(case, trial.variant, stage.loaded.folder, stage.device.gpu)
    compile_all(stage, (job for trial in alive(trials) for job in trial.plan.jobs.values()))
    for trial in alive(trials):
        with stage.attempt("loading", trial):
            trial.launches = trial.plan.describe(stage.compiler, stage.device)
            if trial.plan.needs_gpu and stage.device.kind == "cpu":
                done = "compiled and planned, but " if trial.plan.jobs else ""
                stage.settle(trial, "not_run", f"{done}it needs a GPU to run")


def verify(instance: Instance, lane: Lane, run: Action, launches: int) -> None:
    """Poisons, runs and checks, `launches` times, with the two poisons in turn."""
    case = instance.memory.case
    first: dict[str, Tensor] = {}
    for launch in range(launches):
        instance.poison(finite=launch % 2 == 1)
        run()
        instance.memory.device.synchronize()
        got = instance.outputs()
        instance.require_no_damage()
        changed = [name for name in first if not _same(first[name], got[name])]
        if first and not changed:
            continue
        first = first or {name: tensor.clone() for name, tensor in got.items()}
        which = f"in launch {launch + 1}, " if launch else ""
        try:
            fault = case.check(lane)(got, case.want(lane), case.inputs)
        except AssertionError as failed:  # as from torch.testing.assert_close
            fault = " ".join(str(failed).split()) or "an assertion in the check failed"
        if not isinstance(fault, str | None):
            raise TypeError(f"a check returns None or a sentence, not {fault!r}")
        if fault is not None:
            raise Wrong(f"{which}{fault}")
        if changed and lane.deterministic:
            raise Wrong(f"{which}{changed[0]!r} has other bits than in launch 1 on the same inputs")


def _same(a: Tensor, b: Tensor) -> bool:
    return torch.equal(as_bytes(a), as_bytes(b))

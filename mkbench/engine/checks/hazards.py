"""Checks a lane that is right by itself for faults that show only among other launches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mkbench.device.base import in_order
from mkbench.device.buffers import Buffer
from mkbench.engine.case import Case, Wrong
from mkbench.engine.checks.eager import check_order, why_eager
from mkbench.engine.instance import Instance, Outputs
from mkbench.engine.job import Working
from mkbench.engine.trial import Stage, Trial
from mkbench.runtime.program import Action
from mkbench.spec.steps import Launch

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice

REPLAY = "a graph's replay"
GATES_NS = (500_000, 5_000_000, 50_000_000)  # the host must queue two launches in one of these


def check_all(
    stage: Stage, cuda: "CudaDevice", trial: Trial, instance: Instance, right: Outputs
) -> None:
    """Raises Wrong, or notes the checks that applied. `right` has passed."""
    steps = instance.plan.steps
    if instance.plan.runs_host_code:
        trial.eager = why_eager(stage, trial, instance)
        stage.tell(Working("checking it among other launches", trial.variant))
        if trial.eager:
            trial.unchecked[REPLAY] = f"no graph can capture it: {trial.eager}"
            check_order(cuda, instance, right)
            trial.checks.append("its stream's order")
            return
        _replay(cuda, trial, instance, right)
        trial.checks.append(REPLAY)
    if not cuda.gpu.has_pdl:
        return
    # A Call may launch with PDL as well, and does not say.
    early = [i for i, step in enumerate(steps) if not isinstance(step, Launch) or step.pdl]
    tested = [_behind_late_producer(cuda, instance, right, index) for index in early]
    if isinstance(steps[0], Launch) and steps[0].pdl and not instance.hot:
        trial.warnings.append("it takes no `hot` input, so no read before its PDL wait was tested")
    if tested and all(tested):
        trial.checks.append("a late producer")


def _replay(cuda: "CudaDevice", trial: Trial, instance: Instance, right: Outputs) -> None:
    """Checks a graph's replay. It captures on blank inputs, since escaping work runs at once."""
    for buffer in instance.inputs.values():
        buffer.data.zero_()
    instance.reset()
    cuda.synchronize()
    replay = cuda.batch([instance.action()])
    cuda.synchronize()
    instance.restore_inputs()
    if fault := instance.case.fault_after(instance.lane, instance.launch(replay), right):
        cause = "its work escapes to another stream or to the host, where no graph or timer sees it"
        if instance.plan.returned:  # which only a replay is sure to poison
            cause = f"it leaves some of what it returns unwritten, or {cause}"
        raise Wrong(f"{cause}; in a graph's replay, {fault}")
    if trial.other:
        _replay_twice(cuda, instance, trial.other.case)


def _replay_twice(cuda: "CudaDevice", instance: Instance, other: Case) -> None:
    """Checks a graph of two launches, between which the inputs take other contents."""
    run = instance.action()

    def on_other_contents() -> None:
        with instance.serving(other):
            instance.reset()
            cuda.empty_kernel()  # so that a launch with PDL follows a kernel, as in a model
            run()

    on_other_contents()  # which brings them to the device, as no capture may
    got = instance.launch(cuda.batch([run, on_other_contents]))
    if fault := other.fault(instance.lane, got):
        cause = "what a graph captures of it does not follow its inputs"
        raise Wrong(f"{cause}; in a graph's second launch, on other contents, {fault}")


def _behind_late_producer(
    cuda: "CudaDevice", instance: Instance, right: Outputs, index: int
) -> bool:
    """Checks step `index` behind a launch that delivers its results only after a long delay.

    Returns whether that was a test: there is such a thing, and the host was quick enough.
    """
    steps = instance.steps()
    for gate_ns in GATES_NS:
        instance.poison()
        if index:
            late, source = _written_by(instance, steps[:index]), "the previous step's results"
        else:
            late, source = _blanked(instance), "its hot inputs"
        # A later step may write what no earlier one touches.
        watched = {} if index else instance.writable
        before = {name: each.data[0].clone() for name, each in watched.items()}
        during = {name: torch.empty_like(each) for name, each in before.items()}
        looks = [(watched[name].data[0], copy) for name, copy in during.items()]
        in_time = cuda.after_late_producer([*looks, *late], in_order(steps[index:]), gate_ns)
        step = f"step {index + 1}" if len(steps) > 1 else "it"
        if fault := instance.case.fault_after(instance.lane, instance.outputs(), right):
            cause = f"{step} reads {source} before its PDL wait"
            raise Wrong(f"{cause}; behind a late producer, {fault}")
        if names := [name for name in before if not torch.equal(before[name], during[name])]:
            raise Wrong(f"{step} writes {names[0]!r} before its PDL wait")
        if in_time:
            return bool(late)
    return False


def _blanked(instance: Instance) -> list[tuple[Tensor, Tensor]]:
    """Zeroes the hot inputs, which is least likely to fault where they are indices or lengths."""
    for buffer in instance.hot:
        buffer.data.zero_()
    return [(buffer.values, buffer.data[0]) for buffer in instance.hot]


def _written_by(instance: Instance, steps: Sequence[Action]) -> list[tuple[Tensor, Tensor]]:
    """Runs the steps, and takes back what the last one wrote."""
    for buffer in instance.scratch.values():  # or it would hold the right values already
        buffer.data.zero_()
    in_order(steps[:-1])()
    before: dict[Buffer, Tensor] = {b: b.data[0].clone() for b in instance.writable.values()}
    steps[-1]()
    changed = [buffer for buffer, old in before.items() if not torch.equal(buffer.data[0], old)]
    late = [(buffer.data[0].clone(), buffer.data[0]) for buffer in changed]
    for buffer in changed:
        buffer.data[0].copy_(before[buffer])
    return late

"""Finds a dropped tail, which a tolerance hides: 32 terms of 16384 are 0.2% of their sum.

The last slice of an input, along one axis, is made as loud as the whole axis, and for contrast the
first. A lane answers only for elements that do not move at all when its own check says that they
must. So overflow or lost precision on such odd data is never held against it, and nor is an input
that it does not read.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps
from mkbench.run.case import Case
from mkbench.run.instance import Instance, Memory, Outputs
from mkbench.run.plan import make_plan
from mkbench.spec.checks import other_bits
from mkbench.spec.family import Lane

MAX_PROBES = 16


def dropped_tail(instance: Instance, lane: Lane, got: Outputs) -> str | None:
    """`got` is the lane's output on the instance's own inputs."""
    for name, axis in [*_axes(instance.case)][:MAX_PROBES]:
        try:
            if _is_deaf(instance, lane, got, name, axis):
                last = instance.case.inputs[name].shape[axis] - 1
                where = f"{name!r} at index {last} of axis {axis}"
                return f"it drops a tail: the right answer depends on {where}, and its own does not"
        except Exception:  # the family or the lane refuses such values, which is their right
            instance.device.synchronize()  # but a fault stays one
    return None


def _axes(case: Case) -> Iterator[tuple[str, int]]:
    """Integers may be indices, and a one-byte float has no room to be loud in."""
    for name, tensor in case.tensors.items():
        wide = tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel()
        if wide and name not in case.family.bounded:
            yield from ((name, a) for a in reversed(range(tensor.dim())) if tensor.shape[a] > 1)


def _is_deaf(instance: Instance, lane: Lane, got: Outputs, name: str, axis: int) -> bool:
    def moved(outputs: Outputs) -> dict[str, Tensor]:
        if lane.deterministic:
            return {key: other_bits(got[key], outputs[key]) for key in got}
        refused = instance.case.fault(lane, outputs) is not None
        return {key: torch.full_like(got[key], refused, dtype=torch.bool) for key in got}

    loud, heard = _launch_loud(instance, name, axis, -1)
    by_tail = moved(heard)
    twice = 2 * _count(by_tail)
    if twice >= sum(each.numel() for each in got.values()):
        return False
    if twice >= _count(moved(_launch_loud(instance, name, axis, 0)[1])):
        return False
    # Only now is a reference worth its cost. What did move is taken to be right.
    if twice:
        right = {key: loud.want(lane)[key].to(each.dtype) for key, each in heard.items()}
        if loud.fault(lane, right):
            return False
        heard = {key: right[key].where(by_tail[key], each) for key, each in heard.items()}
    return loud.fault(lane, heard) is not None


def _count(masks: dict[str, Tensor]) -> int:
    return sum(int(mask.sum()) for mask in masks.values())


def _launch_loud(instance: Instance, name: str, axis: int, index: int) -> tuple[Case, Outputs]:
    tensor, old = clone_with_gaps(instance.case.inputs[name]), instance.plan
    peak = float(tensor.abs().nan_to_num(0, 0).max()) or 1.0
    tensor.select(axis, index).fill_(min(peak * tensor.shape[axis], torch.finfo(tensor.dtype).max))
    loud = instance.case.with_input(name, tensor)
    plan = make_plan(loud, old.variant, old.folder, old.gpu)
    probe = Instance(plan, instance.compiler, Memory(instance.device, loud), {})
    return loud, probe.launch(probe.action())

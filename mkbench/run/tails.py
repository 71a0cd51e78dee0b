"""Finds a dropped tail, which a tolerance hides: 32 terms of 16384 are 0.2% of their sum.

The last slice of an input, along one axis, is made as loud as the whole axis. A lane fails only if
its output stays as it was, and its own check refuses that for the changed inputs. So overflow or
lost precision on such odd data is never held against it.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from mkbench.run.case import Case
from mkbench.run.instance import Instance, Memory, Outputs
from mkbench.run.plan import make_plan
from mkbench.spec.checks import differing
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
    case, old = instance.case, instance.plan
    loud = case.with_input(name, _with_loud_tail(case.inputs[name], axis))
    plan = make_plan(loud, old.variant, old.folder, old.gpu)
    probe = Instance(plan, instance.compiler, Memory(instance.device, loud), {})
    heard = probe.launch(probe.action())
    unmoved = not differing(got, heard) if lane.deterministic else not case.fault(lane, heard)
    return unmoved and loud.fault(lane, heard) is not None


def _with_loud_tail(tensor: Tensor, axis: int) -> Tensor:
    loud = tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor.detach())
    peak = float(loud.abs().nan_to_num(0, 0).max()) or 1.0
    loud.select(axis, -1).fill_(min(peak * tensor.shape[axis], torch.finfo(tensor.dtype).max))
    return loud

"""Finds a dropped tail, which a tolerance hides: 32 terms of 16384 are 0.2% of their sum.

Along one axis of an input, the last slice is made as loud as the whole axis, and then the first. A
lane answers only for elements that do not move at all when its own check says that they must. So
overflow or lost precision on such odd data is never held against it, and nor is an input that it
does not read.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps
from mkbench.engine.case import Case
from mkbench.engine.checks.activations import finite_peak
from mkbench.engine.instance import Instance, Memory, Outputs
from mkbench.engine.masks import count_true
from mkbench.engine.redraw import is_wide_float
from mkbench.spec.checks import differing, other_bits
from mkbench.spec.family import Lane, Named

MAX_PROBES = 16


def dropped_tail(instance: Instance, got: Outputs) -> str | None:
    """Names an end of an input that the lane ignores. `got` is its output on the real inputs."""
    for name, axis in [*_axes(instance.case)][:MAX_PROBES]:
        try:
            if (index := _unheard_end(instance, got, name, axis)) is not None:
                where = f"{name!r} at index {index} of axis {axis}"
                cause = f"the right answer depends on {where}, and its own does not"
                unless = "if that input's structure makes this right, name it in `constrained`"
                return f"it drops a {'tail' if index else 'head'}: {cause} ({unless})"
        except Exception:  # the family or the lane refuses such values, which is their right
            instance.device.synchronize()  # but a fault stays one
    return None


def _axes(case: Case) -> Iterator[tuple[str, int]]:
    """Yields the axes to probe. Integers may be indices, and one-byte floats cannot be loud."""
    for name, tensor in case.tensors.items():
        wide = is_wide_float(tensor) and tensor.numel()
        if wide and name not in case.family.constrained:
            yield from ((name, a) for a in reversed(range(tensor.dim())) if tensor.shape[a] > 1)


def _unheard_end(instance: Instance, got: Outputs, name: str, axis: int) -> int | None:
    case, lane = instance.case, instance.lane
    size, tensor = case.inputs[name].shape[axis], case.inputs[name].detach()
    loudness = (finite_peak(tensor) or 1.0) * size
    trials = []
    for index in (size - 1, 0):
        loud = _with_slice(case, name, axis, index, min(loudness, torch.finfo(tensor.dtype).max))
        heard = _launch(instance, loud)
        moved = _moved(case, lane, got, heard)
        trials.append((sum(map(count_true, moved.values())), index, loud, heard, moved))
    (few, index, loud, heard, moved), (many, *_) = sorted(trials, key=lambda each: each[0])
    if 2 * few >= many:  # only beyond this is a reference worth its cost
        return None
    if not loud.fault(lane, heard):  # in an output whose order is free, what moves tells nothing
        return None
    if _same_answer(case.want(lane), loud.want(lane), got):
        return None
    if few:  # what did move is taken to be right
        right = {key: loud.want(lane)[key].to(each.dtype) for key, each in heard.items()}
        mended = {key: right[key].where(moved[key], each) for key, each in heard.items()}
        if loud.fault(lane, right) or not loud.fault(lane, mended):
            return None
    silent = _with_slice(case, name, axis, index, 0)
    return None if _accounts_for(case.want(lane), silent.want(lane), got, moved) else index


def _same_answer(want: Named, loud: Named, got: Outputs) -> bool:
    """Says whether the loud slice leaves the reference unchanged, and so does not count."""
    known = all(isinstance(want.get(name), Tensor) for name in got)
    return known and not differing({name: want[name] for name in got}, loud)


def _accounts_for(want: Named, without: Named, got: Outputs, moved: Outputs) -> bool:
    """Says whether the unmoved elements, on real data, are nearer the answer with the slice than
    its share in them. Then the slice is all zeros or repeats another, as in a triangular or a
    symmetric matrix, and only making it loud broke that.
    """
    for name, tensor in got.items():
        if not (tensor.is_floating_point() and isinstance(want.get(name), Tensor)):
            return False
        share = (want[name].double() - without[name].double()).abs()
        error = (want[name].double() - tensor.double()).abs()
        telling = ~moved[name] & (share > 0) & error.isfinite()
        if telling.any() and 2 * error[telling].norm() >= share[telling].norm():
            return False
    return True


def _moved(case: Case, lane: Lane, got: Outputs, heard: Outputs) -> Outputs:
    """Marks what moved. A lane that need not repeat has moved as a whole if its check now fails."""
    if lane.deterministic:
        return {name: other_bits(got[name], heard[name]) for name in got}
    refused = case.fault(lane, heard) is not None
    return {name: torch.full_like(got[name], refused, dtype=torch.bool) for name in got}


def _with_slice(case: Case, name: str, axis: int, index: int, value: float) -> Case:
    tensor = clone_with_gaps(case.inputs[name])
    tensor.select(axis, index).fill_(value)
    return case.with_input(name, tensor)


def _launch(like: Instance, case: Case) -> Outputs:
    plan = case.plan(like.plan.variant, like.plan.folder, like.plan.gpu)
    instance = Instance(plan, like.compiler, Memory(like.device, case), {})
    return instance.launch(instance.action())

"""Decides how many copies of its InOut buffers the timed launches of one sample need.

Nothing can be restored between two timed launches. So a copy is launched on again only for as long
as its values stay sane, which is tried first.
"""

import math

import torch
from torch import Tensor

from mkbench.device.buffers import span_bytes
from mkbench.engine.instance import Instance
from mkbench.engine.masks import count_true

MOST_SPARE_BYTES = 8 << 30
_INDEX_TYPES = (torch.int32, torch.int64)
_MORE_DEAD = 0.25  # the share of elements that may become zero or subnormal beyond the first's


def provide_spares(instance: Instance, launches: int, cycle: int) -> int:
    """Makes the spare copies, and returns how many launches they allow. Cold ones take turns."""
    tensors = [each.tensor for each in instance.plan.in_place]
    if not tensors or launches == 1:
        return launches
    uses = _sane_launches(instance, launches - 1)
    room = max(1, MOST_SPARE_BYTES // max(1, sum(map(span_bytes, tensors))))
    copies = min(math.ceil((launches - 1) / uses), room)
    instance.make_spares(max(copies, min(cycle, launches - 1)), copies)
    return min(launches, copies * uses + 1)


def _sane_launches(instance: Instance, most: int) -> int:
    """Counts the launches on one copy after which its values are as sane as after the first."""
    buffers = instance.in_place.checked.values()
    if any(each.dtype in _INDEX_TYPES for each in buffers):
        return 1  # a length that grows with each launch may lead a right kernel out of bounds
    floats = [each.tensor() for each in buffers if each.dtype.is_floating_point]
    run, done, sane = instance.action(), 1, 1
    instance.reset()
    run()
    first = [*map(_census, floats)]
    while done < most:
        for _ in range(min(done, most - done)):
            run()
            done += 1
        for tensor, (not_finite, dead) in zip(floats, first, strict=True):
            now = _census(tensor)
            if now[0] > not_finite or now[1] > dead + _MORE_DEAD * tensor.numel():
                return sane
        sane = done
    return sane


def _census(tensor: Tensor) -> tuple[int, int]:
    """Counts the elements that are not finite, and those that are zero or subnormal."""
    sizes = (tensor.half() if tensor.element_size() == 1 else tensor).abs()
    return count_true(~sizes.isfinite()), count_true(sizes < torch.finfo(tensor.dtype).tiny)

"""Sorts a plan's buffers by where their memory comes from when no harness gives it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from mkbench.runtime.plan import Plan
from mkbench.spec.buffers import InOut, Out, Scratch

ALIGNMENT = 256  # of each scratch buffer


class Where(NamedTuple):
    slot: int
    offset: int = 0  # in bytes


class Slots:
    """Numbers the allocations of one call.

    They are the caller's tensors, the outputs, the tensors that the lane made itself, all temporary
    scratch, and all other scratch.
    """

    def __init__(self, plan: Plan, given: Sequence[Tensor]) -> None:
        """`given` are the tensors that the lane planned with."""
        self.outs = [*dict.fromkeys(arg for arg in plan.args if isinstance(arg, Out))]
        # An InOut that starts from a tensor of the lane's own is an output, with those contents.
        self.started = [each for each in plan.in_place if _within(given, each.tensor) is None]
        own = {id(each.tensor): each.tensor for each in self.started}
        own |= {id(each): each for each in plan.tensors if _within(given, each) is None}
        self.made = [*own.values()]
        self.first_out, self.first_made = len(given), len(given) + len(self.outs)
        self.temporary = self.first_made + len(self.made)
        self.lasting = self.temporary + 1
        self._tensors = {id(t): where for t in plan.tensors if (where := _within(given, t))}
        self._tensors |= {id(t): Where(slot) for slot, t in enumerate(self.made, self.first_made)}
        self._buffers: dict[Out | Scratch, Where] = {
            out: Where(slot) for slot, out in enumerate(self.outs, self.first_out)
        }
        scratch = [*dict.fromkeys(arg for arg in plan.args if isinstance(arg, Scratch))]
        self.temporary_bytes = self._lay_out((s for s in scratch if s.temporary), self.temporary)
        self.lasting_bytes = self._lay_out((s for s in scratch if not s.temporary), self.lasting)

    def of(self, buffer: Any) -> Where | None:
        """Finds an argument's memory, if it has any."""
        if isinstance(buffer, Out | Scratch):
            return self._buffers[buffer]
        return self._tensors.get(id(buffer.tensor if isinstance(buffer, InOut) else buffer))

    def _lay_out(self, scratch: Iterable[Scratch], slot: int) -> int:
        end = 0
        for each in scratch:
            self._buffers[each] = Where(slot, end)
            nbytes = max(1, math.prod(each.shape) * each.dtype.itemsize)
            end += nbytes + -nbytes % ALIGNMENT
        return end


def share_memory(first: Tensor, second: Tensor) -> bool:
    """Unlike a comparison of addresses, this also holds on the meta device."""
    return first.untyped_storage() is second.untyped_storage()


def extent_bytes(shape: Sequence[int], strides: Sequence[int], item_bytes: int) -> int:
    """Counts the bytes from a tensor's first element to the end of its last."""
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return (1 + reach) * item_bytes if all(shape) else 0


def _within(given: Sequence[Tensor], tensor: Tensor) -> Where | None:
    for slot, each in enumerate(given):
        if each is tensor:
            return Where(slot)
    for slot, each in enumerate(given):
        offset = _start(tensor) - _start(each)
        if share_memory(each, tensor) and 0 <= offset <= _extent(each) - _extent(tensor):
            return Where(slot, offset)
    return None


def _start(tensor: Tensor) -> int:
    return int(tensor.storage_offset()) * tensor.element_size()


def _extent(tensor: Tensor) -> int:
    return extent_bytes(tensor.shape, tensor.stride(), tensor.element_size())

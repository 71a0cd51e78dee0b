"""Memory that the harness owns: guarded copies of a tensor, and the arena that they move in."""

import random
from collections.abc import Sequence
from enum import Enum

import torch
from torch import Tensor

GUARD_BYTES = 4096
ALIGNMENT = 1024
_GUARD = 0xFF  # NaN in every float type, so that padding read and multiplied by zero still shows


class Poison(Enum):
    """What a launch finds in memory that it must write before it reads. The value is one word."""

    NAN = 0xFFFFFFFF
    HUGE = 0x7B7B7B7B  # finite in fp32, bf16 and f16, since fmaxf and comparisons swallow NaN
    ZERO = 0  # only to find out why a launch failed


class Buffer:
    """Several copies of a tensor, each with a guard at both ends."""

    def __init__(self, like: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        """Takes the shape, strides and type of `like`, and not its values."""
        self.shape, self.strides, self.dtype = like.shape, like.stride(), like.dtype
        self.copies, self.nbytes, self._guard_bytes = copies, span_bytes(like), guard_bytes
        aligned = guard_bytes or copies > 1
        self._pitch = (_aligned(self.nbytes) if aligned else self.nbytes) + guard_bytes
        self.size = guard_bytes + copies * self._pitch
        self.move(torch.empty(self.size, dtype=torch.uint8, device=device))

    def move(self, memory: Tensor) -> None:
        """Lives in these `size` bytes from now on. Only an input takes its values along."""
        self._front = memory[: self._guard_bytes]
        slots = memory[self._guard_bytes :].view(self.copies, self._pitch)
        self.data, self._backs = slots[:, : self.nbytes], slots[:, self.nbytes :]  # [copies, bytes]
        self._start = slots.data_ptr()
        self.restore()

    def restore(self) -> None:
        self.fill_guards(_GUARD)

    def fill_guards(self, byte: int) -> None:
        self._front.fill_(byte)
        self._backs.fill_(byte)

    def address(self, copy: int = 0) -> int:
        return self._start + copy % self.copies * self._pitch

    def tensor(self, copy: int = 0) -> Tensor:
        elements = self.data[copy % self.copies].view(self.dtype)
        return elements.as_strided(self.shape, self.strides)

    def damage_flags(self) -> list[Tensor]:
        """Queues a few bools on the device, of which any means damage, and does not wait."""
        guards = (self._front, self._backs)
        return [guard.min() != _GUARD for guard in guards if guard.numel()]

    def broken_guard(self) -> str | None:
        """Says which end was written, if any, and mends the guards for the next lane."""
        for end, guard in (("before the start", self._front), ("past the end", self._backs)):
            if (guard != _GUARD).any():
                self.fill_guards(_GUARD)
                return end
        return None


class InputBuffer(Buffer):
    def __init__(self, source: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        self.source = source  # kept alive, since buffers are shared by its identity
        self.values = _span(source).view(torch.uint8).to(device)
        super().__init__(source, device, copies, guard_bytes)

    def restore(self) -> None:
        super().restore()
        data, values = self._widest()
        data.copy_(values)

    def damage_flags(self) -> list[Tensor]:
        return [*super().damage_flags(), torch.ne(*self._widest()).any()]

    def was_changed(self) -> bool:
        """Says whether the values were changed, and puts them back for the next lane."""
        data, values = self._widest()
        changed = bool((data != values).any())
        if changed:
            data.copy_(values)
        return changed

    def _widest(self) -> tuple[Tensor, Tensor]:
        """Views the copies and the values as 64-bit words, which move eight times as fast."""
        if not self.nbytes or self.nbytes % 8 or self.values.storage_offset() % 8:
            return self.data, self.values
        return self.data.view(torch.int64), self.values.view(torch.int64)


class Arena:
    """One stretch of memory in which every lane's buffers take turns, at random places."""

    def __init__(self, device: torch.device, slack_bytes: int, seed: object) -> None:
        self._device, self._slack_bytes = device, slack_bytes
        self._random = random.Random(repr(seed))
        self._memory = torch.empty(0, dtype=torch.uint8, device=device)

    def scatter(self, sizes: Sequence[int]) -> list[Tensor]:
        """Finds a place for each size, in random order with random gaps. Earlier places lapse."""
        needed = sum(map(_aligned, sizes))
        if needed + self._slack_bytes // 2 > len(self._memory):
            size = needed + self._slack_bytes
            self._memory = torch.empty(size, dtype=torch.uint8, device=self._device)
        free = (len(self._memory) - needed) // ALIGNMENT
        gaps = sorted(self._random.randint(0, free) * ALIGNMENT for _ in sizes)
        order = self._random.sample(range(len(sizes)), len(sizes))
        starts, used = {}, 0
        for index, gap in zip(order, gaps, strict=True):
            starts[index] = gap + used
            used += _aligned(sizes[index])
        return [self._memory[starts[i] : starts[i] + size] for i, size in enumerate(sizes)]


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def span_bytes(tensor: Tensor) -> int:
    """Counts the bytes from a tensor's first element to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def _span(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((span_bytes(tensor) // tensor.element_size(),), (1,))


def clone_with_gaps(tensor: Tensor) -> Tensor:
    """Copies a tensor and, unlike Tensor.clone, keeps any strides."""
    return _span(tensor).clone().as_strided(tensor.shape, tensor.stride())


def poison(buffer: Buffer, kind: Poison) -> None:
    if kind is Poison.HUGE and buffer.dtype.is_floating_point:
        buffer.tensor().fill_(torch.finfo(buffer.dtype).max)
    else:
        is_flag = kind is Poison.HUGE and buffer.dtype == torch.bool
        buffer.data.fill_(0 if is_flag else kind.value & 0xFF)

"""Memory that the harness owns: guarded copies of a tensor, and the arena that they move in."""

import random
from collections.abc import Sequence
from enum import Enum

import torch
from torch import Tensor

GUARD_BYTES = 4096
ALIGNMENT = 1024
_WIDEST_GUARD_BYTES = 16 << 20
_GUARD = 0xFF  # NaN in every float type, so that padding read and multiplied by zero still shows


class Poison(Enum):
    """What a launch finds in memory that it must write before it reads. The value is one word."""

    NAN = 0xFFFFFFFF
    HUGE = 0x7B7B7B7B  # finite in fp32, bf16 and f16, since fmaxf and comparisons swallow NaN
    ZERO = 0  # only to find out why a launch failed


class Buffer:
    """Several copies of a tensor, each with a guard at both ends."""

    def __init__(self, like: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        """Takes the shape, strides, type and misalignment of `like`, and not its values."""
        self.shape, self.strides, self.dtype = like.shape, like.stride(), like.dtype
        self.copies, self.nbytes = copies, span_bytes(like)
        self.misalignment = _offset_bytes(like)
        self._front_bytes = guard_bytes + self.misalignment
        aligned = guard_bytes or copies > 1
        self._pitch = (_aligned(self.nbytes) if aligned else self.nbytes) + guard_bytes
        self.size = self._front_bytes + copies * self._pitch
        self.move(torch.empty(self.size, dtype=torch.uint8, device=device))

    def move(self, memory: Tensor) -> None:
        """Lives in these `size` bytes from now on. Only an input takes its values along."""
        self.point_at(memory)
        self.restore()

    def point_at(self, memory: Tensor) -> None:
        """Takes these bytes as they are, for its guards and its copies."""
        self.memory, self._front = memory, memory[: self._front_bytes]
        slots = memory[self._front_bytes :].view(self.copies, self._pitch)
        self.data, self._backs = slots[:, : self.nbytes], slots[:, self.nbytes :]  # [copies, bytes]
        self._start = slots.data_ptr()

    @property
    def changes(self) -> bool:
        return True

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

    def element_bytes(self, span: Tensor) -> Tensor:
        """Views the bytes of one copy's elements, without those that lie between them."""
        size = self.dtype.itemsize
        return span.as_strided((*self.shape, size), (*(size * each for each in self.strides), 1))

    def guards(self) -> list[Tensor]:
        """Gives rows of bytes in which any write to its guards shows."""
        return [self._front, self._backs[0] if self.copies == 1 else self._backs.amin(0)]

    def damage_flags(self) -> list[Tensor]:
        """Queues bools on the device for any other damage, and does not wait."""
        return []

    def broken_guard(self) -> str | None:
        """Says which end was written, if any, and mends the guards for the next lane."""
        for end, guard in (("before the start", self._front), ("past the end", self._backs)):
            if (guard != _GUARD).any():
                self.fill_guards(_GUARD)
                return end
        return None


class OutputBuffer(Buffer):
    """One copy, in which the gaps that strides leave between the elements are guards too."""

    def __init__(self, like: Tensor, device: torch.device, guard_bytes: int) -> None:
        self._has_gaps = bool(guard_bytes) and like.nbytes < span_bytes(like)
        self._between: Tensor | int = _GUARD
        if guard_bytes and (self._has_gaps or like.storage_offset()):  # a slice of a larger buffer
            around = max([int(like.storage_offset()), *like.stride()]) * like.element_size()
            guard_bytes = _aligned(min(max(guard_bytes, around), _WIDEST_GUARD_BYTES))
        super().__init__(like, device, 1, guard_bytes)

    def restore(self) -> None:
        super().restore()
        if self._has_gaps:
            self.data[:] = self._between

    def damage_flags(self) -> list[Tensor]:
        return [self._written_gaps().any()] if self._has_gaps else []

    def broken_guard(self) -> str | None:
        if self._has_gaps and (written := self._written_gaps()).any():
            first = int(written.byte().argmax()) // self.dtype.itemsize
            self.restore()
            return f"between the elements, first at offset {first},"
        return super().broken_guard()

    def _written_gaps(self) -> Tensor:
        written: Tensor = self.data[0] != self._between
        self.element_bytes(written).fill_(False)
        return written


class InOutBuffer(OutputBuffer):
    """An output that starts from given contents, which its gaps must keep."""

    def __init__(self, values: Tensor, source: Tensor, guard_bytes: int) -> None:
        self.source, self.values = source, values
        super().__init__(source, values.device, guard_bytes)
        self.start_from(values)

    def start_from(self, contents: Tensor) -> None:
        self._between = contents
        self.data.copy_(contents)

    def move(self, memory: Tensor) -> None:
        super().move(memory)
        self.start_from(self.values)

    def tensor(self, copy: int = 0) -> Tensor:
        return super().tensor().data  # whose version counter misses the harness's writes


class InputBuffer(Buffer):
    # Whether torch's version counter misses new contents, as it does those that a kernel writes.
    hides_writes = False

    def __init__(self, source: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        self.source = source  # kept alive, since buffers are shared by its identity
        self.values = bytes_of(source, device)
        self.held = self.values[None]  # [contents, bytes], which the copies hold in turn
        super().__init__(source, device, copies, guard_bytes)

    def tensor(self, copy: int = 0) -> Tensor:
        return super().tensor(copy).data if self.hides_writes else super().tensor(copy)

    @property
    def changes(self) -> bool:
        return self.hides_writes

    def hold(self, contents: Tensor) -> None:
        """Puts other contents at the same addresses. Their number must divide the copies."""
        self.held = contents
        data, held = self._widest()
        data.copy_(held)

    def restore(self) -> None:
        super().restore()
        self.hold(self.held)

    def damage_flags(self) -> list[Tensor]:
        return [torch.ne(*self._widest()).any()]

    def is_intact(self) -> bool:
        data, held = self._widest()
        return data.equal(held.expand_as(data))

    def was_changed(self) -> bool:
        """Says whether the values were changed, and puts them back for the next lane."""
        data, held = self._widest()
        changed = bool((data != held).any())
        if changed:
            data.copy_(held)
        return changed

    def _widest(self) -> tuple[Tensor, Tensor]:
        """Views the copies and their contents as 64-bit words, which move eight times as fast."""
        data, held = self.data, self.held
        if self.nbytes and not (self.nbytes | self.misalignment | int(held.storage_offset())) % 8:
            data, held = data.view(torch.int64), held.view(torch.int64)
        return (data if len(held) == 1 else data.unflatten(0, (-1, len(held)))), held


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


def any_damaged(buffers: Sequence[Buffer]) -> bool:
    """Looks at all the buffers with few launches and one wait, since every sample does it."""
    flags = [flag for buffer in buffers for flag in buffer.damage_flags()]
    if guards := [row for buffer in buffers for row in buffer.guards() if row.numel()]:
        flags.append(torch.cat(guards).min() != _GUARD)
    return bool(flags and torch.stack(flags).any())


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def span_bytes(tensor: Tensor) -> int:
    """Counts the bytes from a tensor's first element to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def bytes_of(tensor: Tensor, device: torch.device) -> Tensor:
    """Gives a tensor's bytes, gaps included. They are a copy only on another device."""
    return _span(tensor).view(torch.uint8).to(device)


def _span(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((span_bytes(tensor) // tensor.element_size(),), (1,))


def _offset_bytes(tensor: Tensor) -> int:
    """Says how far past an aligned address a view begins, since every storage begins at one."""
    return int(tensor.storage_offset()) * tensor.element_size() % ALIGNMENT


def clone_with_gaps(tensor: Tensor, device: torch.device | None = None) -> Tensor:
    """Copies a tensor and, unlike Tensor.clone, keeps any strides and its misalignment."""
    span, lead = _span(tensor), _offset_bytes(tensor) // tensor.element_size()
    copy = span.new_empty(lead + len(span), device=device)
    copy[lead:] = span
    return copy.as_strided(tensor.shape, tensor.stride(), lead)


def poison(buffer: Buffer, kind: Poison) -> None:
    if kind is Poison.HUGE and buffer.dtype.is_floating_point:
        buffer.tensor().fill_(torch.finfo(buffer.dtype).max)
    else:
        is_flag = kind is Poison.HUGE and buffer.dtype == torch.bool
        dense = buffer.tensor().nbytes == buffer.nbytes
        elements = buffer.data if dense else buffer.element_bytes(buffer.data[0])
        elements.fill_(0 if is_flag else kind.value & 0xFF)
